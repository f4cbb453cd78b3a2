"""Sets up .venv with only Python and pip, then runs a command or the tests.

python3 bootstrap.py setup [CLIENT] [options]   puts an MCP client's servers behind the gateway
python3 bootstrap.py demo [--no-sandbox]
python3 bootstrap.py quick [pytest arguments]   the tests in tests/quick.txt, with a small install
python3 bootstrap.py test [pytest arguments]    all tests
python3 bootstrap.py install                    only installs what all tests and the linters need
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts" if os.name == "nt" else "bin") / "python"
WORKERS = min((os.cpu_count() or 1) + 1, 4)  # the extra one uses the time that the others spend waiting
PYTEST = ["-m", "pytest", "-n", str(WORKERS), "--dist", "loadfile"]
# For each task: what to install, and the arguments to run Python with.
TASKS = {
    "setup": (".", ["-P", "-m", "kernel_gateway", "setup"]),
    "demo": (".", ["-m", "kernel_gateway", "demo"]),
    "quick": (".[test]", [*PYTEST, "@tests/quick.txt"]),
    "test": (".[dev]", PYTEST),
    "install": (".[dev]", []),
}


def install(requirement: str) -> None:
    """Does nothing if this requirement was already installed from the same pyproject.toml."""
    digest = hashlib.sha256(requirement.encode() + (ROOT / "pyproject.toml").read_bytes()).hexdigest()
    stamp = VENV / f"installed-{digest[:16]}"
    if stamp.exists():
        return
    print(f"Installing into {VENV} ...", flush=True)
    venv.create(VENV, with_pip=True, symlinks=os.name != "nt")
    subprocess.run([PYTHON, "-m", "pip", "install", "--quiet", "--editable", requirement], cwd=ROOT, check=True)
    stamp.touch()


def main() -> int | str:
    if sys.version_info < (3, 11):  # noqa: UP036
        return f"Kernel Gateway needs Python 3.11 or later, and this is {sys.version.split()[0]}."
    if len(sys.argv) < 2 or sys.argv[1] not in TASKS:
        return str(__doc__)
    requirement, command = TASKS[sys.argv[1]]
    try:
        install(requirement)
    except subprocess.CalledProcessError:
        return "Setting up .venv failed; the reason is above. On Debian and Ubuntu, it needs the python3-venv package."
    if not command:
        return 0
    folder = Path.cwd() if sys.argv[1] == "setup" else ROOT  # `setup` takes the current folder as the open project
    return subprocess.run([PYTHON, *command, *sys.argv[2:]], cwd=folder, check=False).returncode


if __name__ == "__main__":
    sys.exit(main())
