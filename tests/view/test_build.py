"""The committed build of the view."""

import shutil

import pytest

from view.build import HERE, PAGE, SOURCES, STALE, is_fresh

ROOT = HERE.parent


def test_it_was_built_from_these_sources():
    assert is_fresh(ROOT), STALE


@pytest.mark.parametrize("changed", ["view/src/cell.tsx", "view/src/new.ts", "labextension/src/format.ts"])
def test_the_check_fails_once_a_source_has_changed(tmp_path, changed):
    for file in (file for pattern in (*SOURCES, PAGE) for file in ROOT.glob(pattern)):
        (copy := tmp_path / file.relative_to(ROOT)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, copy)
    assert is_fresh(tmp_path)
    with open(tmp_path / changed, "a") as file:
        file.write("\n")
    assert not is_fresh(tmp_path)


def test_it_is_small_and_names_no_folder():
    page = (ROOT / PAGE).read_text("utf-8")
    assert len(page) < 350_000 and str(ROOT) not in page
