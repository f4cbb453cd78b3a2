"""These tests run on Linux, macOS and Windows, and under Wine. They need the extras `test`, `js` and `lab`."""

import json
import os
import sys

import pytest

from tests.support.agent import COMMAND, PATIENT, served
from tests.support.upstream import FIXTURE

# The command that reaches a Linux node. Another system has none unless it is given one.
_NODE = json.loads(os.environ.get("TEST_NODE", "null")) or ([COMMAND, "node"] if sys.platform == "linux" else None)


def pytest_generate_tests(metafunc):
    """Runs each test in each place where kernels can be. On Linux, other tests cover unconfined kernels."""
    if "kernels" in metafunc.fixturenames:
        places = ["node"] * bool(_NODE) + ["unconfined"] * (sys.platform != "linux")
        if metafunc.definition.get_closest_marker("needs_node"):
            places = [place for place in places if place == "node"]
        metafunc.parametrize("kernels", places, scope="module")


@pytest.fixture(scope="module")
def serve(kernels):
    """Starts a gateway in a folder. Its server's tool `mirror` needs a person's approval."""

    def serve(folder, settings=None, **options):
        settings = {
            "servers": {"fx": FIXTURE},
            "policy": {"ask": ["fx.mirror"]},
            "limits": PATIENT,
            **(settings or {}),
        }
        if kernels == "node":
            return served(folder, settings | {"sandbox": {"node": _NODE}}, **options)
        return served(folder, settings, flags=["--no-sandbox"], **options)

    return serve


@pytest.fixture(scope="module")
async def gateway(anyio_backend, serve, tmp_path_factory):
    async with serve(tmp_path_factory.mktemp("zoë's gateway")) as agent:
        yield agent
