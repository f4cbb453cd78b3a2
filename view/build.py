"""Type-checks, lints and builds the view. Needs Node 20 or later.

python3 view/build.py          writes the page, which is committed so that installing needs no Node
python3 view/build.py --check  fails if the page is not what these sources build, and leaves it as it is
"""

import hashlib
import shutil
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
PAGE = "kernel_gateway/server/view/view.html"
STALE = f"{PAGE} is not built from its sources. Run `python3 view/build.py` and commit the result."
SHARED = ("labextension/src/format.ts", "labextension/src/outcomes.ts")
SOURCES = ("view/*.json", "view/bundle.mjs", "view/page.html", "view/src/*", *SHARED)

_CHECKS = (
    "npm install --prefer-offline",
    "npm exec --no -- biome ci --colors=off --error-on-warnings",
    "npm exec --no -- tsc",
)


def stamp(root: Path) -> str:
    """Returns the page's last line, which lets a test without Node tell that a source has changed."""
    whole = hashlib.sha256()
    for name in sorted(file.relative_to(root).as_posix() for pattern in SOURCES for file in root.glob(pattern)):
        whole.update(f"{name}\0{(root / name).read_text('utf-8')}\0".encode())
    return f"<!-- sources {whole.hexdigest()} -->\n"


def is_fresh(root: Path) -> bool:
    return (root / PAGE).read_text("utf-8").endswith(stamp(root))


def built() -> str:
    for step in _CHECKS:
        _run(step)
    return _run("node bundle.mjs", stdout=subprocess.PIPE) + stamp(HERE.parent)


def _run(step: str, stdout: int | None = None) -> str:
    program, *arguments = step.split()
    if not (found := shutil.which(program)):
        sys.exit(f"Building the view needs {program}. Install Node 20 or later.")
    done = subprocess.run([found, *arguments], cwd=HERE, check=False, stdout=stdout, encoding="utf-8")
    if done.returncode:
        sys.exit(f"Failed: {step}")
    return done.stdout


if __name__ == "__main__":
    match sys.argv[1:]:
        case []:
            (HERE.parent / PAGE).write_text(built(), "utf-8", newline="\n")
        case ["--check"]:
            sys.exit(0 if is_fresh(HERE.parent) and (HERE.parent / PAGE).read_text("utf-8") == built() else STALE)
        case _:
            sys.exit(__doc__)
