"""The settings that the docs show are real."""

import re
import tomllib
from pathlib import Path

from kernel_gateway.config.settings import Settings

ROOT = Path(__file__).parents[1]


def shown_in(page):
    (text,) = re.findall(r"```toml\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    return Settings.model_validate(tomllib.loads(text))


def test_the_documented_defaults_are_the_defaults():
    assert shown_in("docs/interface.md").model_dump() == Settings().model_dump()


def test_the_readmes_config_loads():
    assert shown_in("README.md").servers["files"].command == "npx"
