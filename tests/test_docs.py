"""The settings and links that the docs show are real."""

import re
import tomllib
from pathlib import Path

import pytest

from kernel_gateway.config.settings import Settings

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]


def shown_in(page):
    texts = re.findall(r"```toml\n(.*?)```", page.read_text(), re.DOTALL)
    return [Settings.model_validate(tomllib.loads(text)) for text in texts]


def test_the_documented_defaults_are_the_defaults():
    (shown,) = shown_in(ROOT / "docs/interface.md")
    assert shown.model_dump() == Settings().model_dump()


def test_the_views_documented_defaults_are_the_defaults():
    assert [shown.view for shown in shown_in(ROOT / "docs/view.md")] == [Settings().view]


def test_every_config_that_is_shown_loads():
    assert sum(len(shown_in(page)) for page in PAGES) > 10


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#\s]*)(?:#([^)]+))?\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
