"""Type-checks, lints and builds the panel. Needs Node 20 or later.

python3 labextension/build.py          writes bundle/, which is committed so that installing needs no Node
python3 labextension/build.py --check  fails if bundle/ was not built from these sources, and leaves it as it is
"""

import hashlib
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
STAMP = "bundle/sources.sha256"
STALE = "labextension/bundle is older than its sources. Run `python3 labextension/build.py` and commit the result."

_STEPS = (
    "npm install --prefer-offline",
    "npm exec --no -- biome ci --error-on-warnings",
    "npm exec --no -- tsc",
    "node node_modules/@jupyter/builder/lib/build-labextension.js"
    " --core-package-file node_modules/@jupyterlab/core-meta/core.package.json .",
)


def digest(folder: Path) -> str:
    """Of the sources, since the bundle's own bytes differ from one clone to the next."""
    files = [folder / "package.json", folder / "tsconfig.json", *folder.glob("src/**/*.ts*"), *folder.glob("style/*.*")]
    whole = hashlib.sha256()
    for name in sorted(file.relative_to(folder).as_posix() for file in files):
        whole.update(f"{name}\0{(folder / name).read_text('utf-8')}\0".encode())
    return whole.hexdigest()


def is_fresh(folder: Path) -> bool:
    return (folder / STAMP).exists() and (folder / STAMP).read_text().strip() == digest(folder)


def build(folder: Path) -> None:
    shutil.rmtree(folder / "lib", ignore_errors=True)
    for step in _STEPS:
        program, *arguments = step.split()
        if not (found := shutil.which(program)):
            sys.exit(f"Building the panel needs {program}. Install Node 20 or later.")
        if subprocess.run([found, *arguments], cwd=folder, check=False).returncode:
            sys.exit(f"Failed: {step}")
    (folder / STAMP).write_text(digest(folder) + "\n")


def check() -> None:
    if not is_fresh(HERE):
        sys.exit(STALE)
    with tempfile.TemporaryDirectory() as scratch:
        shutil.copytree(HERE, scratch, dirs_exist_ok=True, ignore=shutil.ignore_patterns("node_modules", "bundle"))
        build(Path(scratch))


if __name__ == "__main__":
    match sys.argv[1:]:
        case []:
            build(HERE)
        case ["--check"]:
            check()
        case _:
            sys.exit(__doc__)
