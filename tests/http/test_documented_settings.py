"""The operator's page shows settings that are real."""

import re
import textwrap
import tomllib
from pathlib import Path

from kernel_gateway.config.http import CallerLimits
from kernel_gateway.config.settings import Settings


def test_every_example_loads_and_the_limits_shown_are_the_defaults():
    page = (Path(__file__).parents[2] / "docs/service.md").read_text()
    examples = [tomllib.loads(textwrap.dedent(text)) for text in re.findall(r"```toml\n(.*?)```", page, re.DOTALL)]
    for example in examples:
        Settings.model_validate(example)
    (shown,) = [example["http"]["limits"] for example in examples if "limits" in example.get("http", {})]
    assert shown == CallerLimits().model_dump(exclude_none=True)
