"""The committed build of the panel."""

import re
import shutil
import subprocess
import sys

import pytest

from labextension.build import HERE, STALE, is_fresh


def test_it_was_built_from_these_sources():
    assert is_fresh(HERE), STALE


@pytest.mark.parametrize("changed", ["src/session/cells.tsx", "src/new.ts", "style/parts.css", "package.json"])
def test_the_check_fails_once_a_source_has_changed(tmp_path, changed):
    shutil.copytree(HERE, tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("node_modules", "lib"))
    assert is_fresh(tmp_path)
    with open(tmp_path / changed, "a") as file:
        file.write("\n")
    done = subprocess.run([sys.executable, tmp_path / "build.py", "--check"], capture_output=True, text=True)
    assert (done.returncode, done.stderr.strip()) == (1, STALE)


def test_it_is_small_and_names_no_folder_or_host():
    text = "".join(file.read_text("utf-8") for file in HERE.glob("bundle/**/*.*"))
    assert len(text) < 150_000
    assert str(HERE) not in text
    assert set(re.findall(r"https?://([\w.-]+)", text)) <= {"www.w3.org"}
