"""Each kind of Linux system and of Python installation gets a sandbox, or is told the real reason why not."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from uv import find_uv_bin

from tests.support import machine
from tests.support.agent import COMMAND, with_temp, write_config
from tests.support.index import NO_USER_SETTINGS, running_index

_SITE_PACKAGES = sysconfig.get_path("purelib")
_MAIN = ("-c", "from kernel_gateway.cli import main; raise SystemExit(main())")


@pytest.fixture
def run(tmp_path):
    def run(*command, env=(), **sandbox):
        config = write_config(tmp_path, {"sandbox": {"node": "local", **sandbox}})
        environment = with_temp({"HOME": str(tmp_path), "PATH": "/usr/bin:/bin", **NO_USER_SETTINGS, **dict(env)})
        line = [*map(str, command), "--config", config]
        done = subprocess.run(line, capture_output=True, text=True, env=environment, cwd=tmp_path)
        assert "Traceback" not in done.stderr, done.stderr
        return done

    return run


def hiding(*files):
    """A prefix that runs a command with these files emptied, in a mount namespace of its own."""
    script = 'while [ "$1" != -- ]; do mount --bind /dev/null "$1" || exit; shift; done; shift; exec "$@"'
    return ["unshare", "-Urm", "sh", "-c", script, "sh", *files, "--"]


@pytest.mark.parametrize(
    ("kind", "sandbox", "tier"),
    [
        ("rhel", {}, "namespaces tier (namespaces + seccomp)"),
        ("docker", {"max_landlock_abi": 1}, "landlock tier (seccomp + Landlock ABI 1)"),
    ],
    ids=["RHEL 9.5", "Docker on Ubuntu 22.04"],
)
def test_doctor_shows_what_an_older_linux_uses(run, kind, sandbox, tier):
    done = run(*machine.prefix("same", kind), COMMAND, "doctor", **sandbox)
    assert done.returncode == 0 and f"Sandbox: {tier}" in done.stdout, done.stdout
    assert re.search("(ok|note) +Hard limits: ", done.stdout)


@pytest.mark.parametrize(
    ("prefix", "cause", "fix"),
    [
        (machine.prefix("same", "wsl"), "already listens to seccomp", "networkingMode=mirrored"),
        (machine.prefix("same", "bare"), "Landlock is not available", "user.max_user_namespaces"),
        (["setarch", "--uname-2.6", *machine.prefix("same", "bare")], "is too old", "Linux 5.13 or later"),
    ],
    ids=["WSL in mirrored mode", "neither tier", "RHEL 8"],
)
def test_a_refusal_names_the_cause_and_its_fix(run, prefix, cause, fix):
    done = run(*prefix, COMMAND, "run", "-c", "print('ran')")
    assert (done.returncode, done.stdout) == (2, "") and cause in done.stderr and fix in done.stderr, done.stderr


def test_a_system_without_libseccomp_is_told_to_install_it(run):
    from kernel_gateway.sandbox import libseccomp  # noqa: F401

    library = re.search(r"/\S+/libseccomp\.so\S*", Path("/proc/self/maps").read_text())[0]
    done = run(*hiding(library, "/sbin/ldconfig"), COMMAND, "run", "-c", "1", env={"PATH": "/usr/bin"})
    assert done.returncode == 2 and "Install the package libseccomp2" in done.stderr


def test_libseccomp_is_found_without_ldconfig_or_a_compiler(run):
    finders = ["/sbin/ldconfig", *filter(None, map(shutil.which, ("gcc", "cc", "ld")))]
    search = "import ctypes.util; print(ctypes.util.find_library('seccomp'))"
    assert run(*hiding(*finders), sys.executable, "-c", search).stdout == "None\n"
    assert run(*hiding(*finders), COMMAND, "run", "-c", "6 * 7").stdout.strip() == "42"


def test_uv_run_with_gives_cells_both_environments_but_not_the_project(run, tmp_path):
    (tmp_path / "secret").write_text("canary")
    code = f"import added, msgspec; print(added.VERSION); open({str(tmp_path / 'secret')!r})"
    with running_index() as index:
        index.wheel("added")
        uv = find_uv_bin(), "run", "--no-project", "--python", sys.executable, "--default-index", f"{index.url}/simple"
        done = run(*uv, "--with", "added", "python", *_MAIN, "run", "-c", code)
    assert done.stdout.startswith("1.0\n") and re.search("PermissionError|FileNotFoundError", done.stdout), done


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """Folders as in Nix's store: a Python that needs a library from outside its prefix, and one that it does not."""
    store = tmp_path_factory.mktemp("store").resolve()
    for name in ("needed", "other"):
        (store / name).mkdir()
        command = ["gcc", "-shared", "-fPIC", "-x", "c", "-", "-o", store / name / f"lib{name}.so"]
        subprocess.run(command, input=f"int {name}(void) {{ return 42; }}", text=True, check=True)
    (store / "python/bin").mkdir(parents=True)
    shutil.copy(os.path.realpath(sys.executable), program := store / "python/bin/python")
    paths = f"{store}/needed:{sysconfig.get_config_var('LIBDIR')}"
    for change in (["--add-needed", "libneeded.so"], ["--set-rpath", paths]):
        subprocess.run(["patchelf", *change, program], check=True)
    (store / "python/pyvenv.cfg").write_text(f"home = {sys.base_prefix}/bin\n")
    (packages := store / "python" / os.path.relpath(_SITE_PACKAGES, sys.prefix)).mkdir(parents=True)
    (packages / "joined.pth").write_text(f"import site; site.addsitedir({_SITE_PACKAGES!r})\n")
    return store


@pytest.mark.parametrize("tier", ["namespaces", "landlock"])
def test_python_gets_its_libraries_from_a_store_and_the_rest_is_shared_only_by_a_mount(run, store, tier):
    code = f"""
import ctypes, subprocess, sys
subprocess.run([sys.executable, "-c", "import ctypes; print(ctypes.CDLL('libneeded.so').needed())"])
print(ctypes.CDLL("{store}/other/libother.so").other())
"""
    command = store / "python/bin/python", *_MAIN, "run", "-c", code
    done = run(*command, tier=tier)
    assert done.stdout.startswith("42\n") and "cannot open shared object" in done.stdout, done
    assert run(*command, tier=tier, mounts=[{"source": str(store)}]).stdout == "42\n42\n"
