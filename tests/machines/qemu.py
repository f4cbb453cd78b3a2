"""Runs tests of the sandbox and the service on Debian 12's kernels, in QEMU. Run it as root; see CONTRIBUTING.md.

    python tests/machines/qemu.py GUEST [pytest arguments, in place of the guest's usual ones]

A guest has one CPU and no network device. Its system is built on first use and kept in the folder `--cache`.
"""

import argparse
import compileall
import shlex
import shutil
import subprocess
import sys
import tempfile
import tomllib
import uuid
from dataclasses import dataclass
from pathlib import Path

from uv import find_uv_bin

CLONE = Path(__file__).resolve().parents[2]

_DEBIAN_PACKAGES = """
    base-files bash busybox-static coreutils curl dash findutils git grep libseccomp2 libstdc++6 mount nginx openssl
    passwd python3 sed systemd tar tzdata util-linux
""".split()
_TEST_PACKAGES = ("deno", "httpx", "joblib", "requests", "trustme")
_MODULES = ("virtio_pci", "virtio_blk", "crc32c_generic", "ext4")
_SITE_PACKAGES = "venv/lib/python3.11/site-packages"
# With random addresses, QEMU would translate each program afresh every time that it runs.
_BOOT_OPTIONS = "quiet loglevel=1 panic=-1 norandmaps mitigations=off init_on_alloc=0 transparent_hugepage=never"
_PASSED = "The guest's tests passed."


@dataclass(frozen=True)
class Architecture:
    debian: str
    linux: str
    machine: str
    console: str


@dataclass(frozen=True)
class Guest:
    architecture: Architecture
    tests: str
    boot_options: str = ""
    has_real_time: bool = False  # which is quicker for tests that keep the processor busy for a time


_ARM = Architecture("arm64", "aarch64", "-machine virt -cpu cortex-a72", "ttyAMA0")
_X86 = Architecture("amd64", "x86_64", "-machine q35 -cpu Nehalem", "ttyS0")
_REACH = "tests/sandbox/test_blocked_access.py tests/sandbox/test_mounts.py"
GUESTS = {
    "arm64": Guest(_ARM, f"{_REACH} -k 'user-namespaces-abi4 or root-docker-abimax'"),
    "no-landlock": Guest(_X86, f"{_REACH} -k user-namespaces-abi4", "lsm=yama"),
    "cgroups": Guest(_X86, "tests/machines/with_cgroups.py"),
    "service": Guest(_X86, "tests/machines/as_documented.py -rP", has_real_time=True),
}

_FIRST_PROGRAM = """#!/busybox sh
for module in /modules/*; do /busybox insmod $module; done
/busybox mount -t devtmpfs dev /dev
/busybox mount -t ext4 /dev/vda /root
/busybox mount -t ext4 /dev/vdb /root/clone
/busybox mount --move /dev /root/dev
exec /busybox switch_root /root /lib/systemd/systemd --unit=tests.service
"""
_SERVICE = """
[Unit]
DefaultDependencies=no
SuccessAction=poweroff-immediate
FailureAction=poweroff-immediate

[Service]
ExecStart=/bin/sh /clone/run
WorkingDirectory=/clone
Environment=PATH=/venv/bin:/usr/bin:/bin:/usr/sbin:/sbin HOME=/root LANG=C.UTF-8 CI=true
StandardOutput=tty
TasksMax=infinity
"""
# Root's kernels get cgroups in this scope. Loading the other plugins of pytest would take minutes.
_RUN = """
echo "$(uname -srvm), with the security modules $(cat /sys/kernel/security/lsm)"
pytest="python -m pytest -v --color=no --disable-plugin-autoload -p anyio.pytest_plugin -p timeout -p no:cacheprovider"
systemd-run --quiet --scope -p Delegate=yes $pytest --timeout=900 {tests} && echo "{passed}"
"""


def run(*command, **options):
    return subprocess.run(list(map(str, command)), check=True, **options)


def build_system(architecture, folder):
    """Makes the kernel, the first RAM disk and the root disk in `folder`. It runs none of the guest's programs."""
    root = folder / "root"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    packages = ",".join([*_DEBIAN_PACKAGES, f"linux-image-{architecture.debian}"])
    run("mmdebstrap", "--variant=extract", f"--arch={architecture.debian}", f"--include={packages}", "bookworm", root)
    (root / "etc/passwd").write_text("root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/:/bin/sh\n")
    (root / "etc/hosts").write_text("127.0.0.1 localhost\n")
    (root / "etc/group").write_text("root:x:0:\nnogroup:x:65534:\n")
    (root / "etc/machine-id").write_text(uuid.uuid4().hex + "\n")
    (root / "etc/systemd/system/tests.service").write_text(_SERVICE)
    (root / "clone").mkdir()
    _install_python_packages(architecture, root)
    (kernel,) = root.glob("boot/vmlinuz-*")
    _make_ram_disk(root, kernel.name.removeprefix("vmlinuz-"), folder / "initrd")
    kernel.rename(folder / "kernel")
    shutil.rmtree(root / "lib/modules")
    _make_disk(root, folder / "unfinished", "4G")
    shutil.rmtree(root)
    (folder / "unfinished").rename(folder / "disk")


def _install_python_packages(architecture, root):
    project = tomllib.loads((CLONE / "pyproject.toml").read_text())["project"]
    wanted = [*project["dependencies"], *project["optional-dependencies"]["test"], *_TEST_PACKAGES]
    target = f"--python-platform={architecture.linux}-manylinux_2_36", "--python-version=3.11", "--only-binary=:all:"
    run(find_uv_bin(), "pip", "install", "-q", *target, "--python", sys.executable, "--prefix", root / "venv", *wanted)
    (root / "venv/pyvenv.cfg").write_text("home = /usr/bin\n")
    (root / "venv/bin/python").symlink_to("/usr/bin/python3")
    (root / _SITE_PACKAGES / "clone.pth").write_text("/clone\n")
    command = root / "venv/bin/kernel-gateway"
    command.write_text("#!/venv/bin/python\nfrom kernel_gateway.cli import main\nraise SystemExit(main())\n")
    command.chmod(0o755)
    for folder in (_SITE_PACKAGES, "usr/lib/python3.11"):  # far quicker here than in the guest
        compileall.compile_dir(root / folder, quiet=2, stripdir=str(root), prependdir="/")


def _make_ram_disk(root, version, path):
    run("depmod", "--basedir", root, version)
    listing = run("modprobe", "-a", "-d", root, "-S", version, "--show-depends", *_MODULES, capture_output=True).stdout
    modules = dict.fromkeys(line.split()[1] for line in listing.decode().splitlines() if line.startswith("insmod"))
    with tempfile.TemporaryDirectory() as name, open(path, "wb") as archive:
        folder = Path(name)
        for empty in ("dev", "root", "modules"):
            (folder / empty).mkdir()
        for number, module in enumerate(modules):
            shutil.copy(module, folder / f"modules/{number:02}.ko")
        shutil.copy(root / "bin/busybox", folder)
        (folder / "init").write_text(_FIRST_PROGRAM)
        (folder / "init").chmod(0o755)
        names = "\n".join(str(file.relative_to(folder)) for file in sorted(folder.rglob("*")))
        run("cpio", "--create", "--quiet", "--format=newc", input=names.encode(), cwd=folder, stdout=archive)


def _make_disk(folder, path, size):
    run("mke2fs", "-q", "-t", "ext4", "-d", folder, path, size, stdout=subprocess.DEVNULL)


def boot(guest, system, tests):
    """Runs pytest in the guest on a copy of this clone, shows what it prints, and tells whether it passed."""
    with tempfile.TemporaryDirectory() as name:
        clone, disk = Path(name, "clone"), Path(name, "disk")
        for folder in ("kernel_gateway", "tests", "benchmarks", "docs"):
            shutil.copytree(CLONE / folder, clone / folder, ignore=shutil.ignore_patterns("__pycache__"))
        for folder in ("kernel_gateway", "tests/support"):
            compileall.compile_dir(clone / folder, quiet=2, stripdir=str(clone), prependdir="/clone")
        shutil.copy(CLONE / "pyproject.toml", clone)
        (clone / "run").write_text(_RUN.format(tests=tests, passed=_PASSED))
        _make_disk(clone, disk, "256M")
        architecture = guest.architecture
        command = [
            f"qemu-system-{architecture.linux}",
            *architecture.machine.split(),
            *"-accel tcg -smp 1 -m 3G -nodefaults -nic none -display none -serial stdio -no-reboot".split(),
            # The guest's clock counts its instructions, so slow emulation does not set off the gateway's time limits.
            *(() if guest.has_real_time else ("-icount", "shift=0")),
            *("-kernel", system / "kernel", "-initrd", system / "initrd"),
            *("-append", f"console={architecture.console} {_BOOT_OPTIONS} {guest.boot_options}"),
            *("-drive", f"file={system / 'disk'},format=raw,if=virtio,snapshot=on"),
            *("-drive", f"file={disk},format=raw,if=virtio,cache=unsafe"),
        ]
        has_passed = False
        with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, errors="replace") as qemu:
            for line in qemu.stdout:
                print(line, end="", flush=True)
                has_passed |= line.strip() == _PASSED
        return has_passed


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cache", type=Path, default=CLONE / ".pytest_cache/guests")
    parser.add_argument("guest", choices=GUESTS)
    parser.add_argument("tests", nargs=argparse.REMAINDER)
    arguments = parser.parse_args()
    guest = GUESTS[arguments.guest]
    system = arguments.cache.resolve() / guest.architecture.debian
    if not (system / "disk").exists():
        build_system(guest.architecture, system)
    return int(not boot(guest, system, shlex.join(arguments.tests) or guest.tests))


if __name__ == "__main__":
    sys.exit(main())
