import itertools
import os

import pytest

from kernel_gateway.config.settings import Settings
from kernel_gateway.packages.installer import Installer
from tests.support.index import NO_USER_SETTINGS, running_index


@pytest.fixture(scope="module")
def index():
    with running_index() as index:
        yield index


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A user with no settings of their own."""
    for name in os.environ:
        if name.upper().startswith(("PIP_", "UV_", "NPM_", "XDG_")) or name.upper().endswith("_PROXY"):
            monkeypatch.delenv(name)
    (home := tmp_path / "home").mkdir()
    for name, value in {"HOME": str(home), **NO_USER_SETTINGS}.items():
        monkeypatch.setenv(name, value)
    return home


@pytest.fixture
def session(index, home, tmp_path):
    """Makes a session's packages, each as a new gateway would, with one cache for the test."""
    numbers = itertools.count()

    def session(folder=None, node=None, **settings):
        folder = folder or tmp_path / f"session{next(numbers)}"
        folder.mkdir(exist_ok=True)
        settings = Settings(state_dir=tmp_path / "state", packages=index.settings | settings)

        async def ask_node():
            return node

        packages = Installer(settings, node and ask_node).session(folder)
        packages.path = folder
        return packages

    return session
