"""Settings that the sandbox cannot honour stop the gateway at start."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from kernel_gateway.config.file import load_settings
from kernel_gateway.config.settings import Settings
from kernel_gateway.errors import ConfigError
from kernel_gateway.hosts.spec import launcher_spec
from kernel_gateway.sandbox.mounts import MountError, share
from kernel_gateway.sandbox.runtime import find_runtime
from tests.support import machine
from tests.support.agent import COMMAND, write_config


@pytest.fixture
def mounting(tmp_path, monkeypatch):
    """Checks mounts as the fork server does, with nothing mounted."""
    for name in (
        "etc",
        "var/state/sessions",
        "temp/data",
        "keys",
        "home/settings",
        "data/in",
        "other",
        "links",
        "cache",
        "bin",
    ):
        (tmp_path / name).mkdir(parents=True)
    for name in ("etc/config.toml", "other/server.py", "keys/env"):
        (tmp_path / name).touch()
    for name, target in {"links/etc": "../etc", "links/data": "../data", "shortcut": "var"}.items():
        (tmp_path / name).symlink_to(target)
    os.mkfifo(tmp_path / "pipe")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "home/settings"))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "temp"))

    paths = {"cwd": str(tmp_path / "other"), "envFile": str(tmp_path / "keys/env")}

    def mounting(*mounts):
        settings = Settings(
            state_dir=tmp_path / "var/state",
            packages={"cache_dir": tmp_path / "cache"},
            servers={"mine": {"command": "python", "args": ["server.py"], **paths}},
            sandbox={"mounts": [mount | {"source": str(tmp_path / mount["source"])} for mount in mounts]},
        )
        spec = launcher_spec(settings, tmp_path / "links/etc/config.toml")
        return share(find_runtime(), spec, str(tmp_path / "temp")).mounts

    return mounting


def shared(source, target=None):
    return {"source": source, "target": target}


def writable(source):
    return {"source": source, "writable": True}


@pytest.mark.parametrize(
    ("mounts", "reason"),
    [
        *(([shared(name)], "private") for name in ("/", "var", "shortcut", "var/state/sessions", "data/../var")),
        *(([shared(name)], "private") for name in ("etc", "etc/config.toml", "home", "cache", "temp", "keys")),
        *(([shared(name)], "devices or processes") for name in ("/dev", "/proc/self", "/sys/kernel")),
        ([shared("pipe")], "not a folder or a regular file"),
        *(([writable(name)], "runs outside") for name in (sys.prefix, Path(pytest.__file__).parent, "other", "bin")),
        ([writable("links")], "change where"),
        ([writable("data"), shared("data/in")], "another mount"),
        ([writable("data"), shared("data")], "another mount"),
        *(([shared("data", target)], "overlaps") for target in ("/", "/usr", "/usr/lib/data", "/proc/a", "//dev/a")),
        ([shared("data", "/tmp")], "its target /tmp"),
        ([shared("data", "/a"), shared("other", "/a/in")], "inside /a"),
        ([shared("data", "/a"), shared("other", "/a")], "inside /a"),
    ],
    ids=lambda value: "" if isinstance(value, list) else value,
)
def test_a_dangerous_mount(mounting, mounts, reason):
    with pytest.raises(MountError, match=reason):
        mounting(*mounts)


@pytest.mark.parametrize("written", ["~/keys/env", "${KEYS}/env", "../keys/env", "${workspaceFolder}/../keys/env"])
@pytest.mark.parametrize("more", [{}, {"disabled": True}, {"args": ["${NOT_SET}"]}], ids=["on", "off", "broken"])
def test_an_env_file_however_it_is_written(tmp_path, monkeypatch, written, more):
    for name in ("keys", "project/.vscode"):
        (tmp_path / name).mkdir(parents=True)
    (tmp_path / "keys/env").touch()
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("KEYS", str(tmp_path / "keys"))
    client = tmp_path / "project/.vscode/mcp.json"
    client.write_text(json.dumps({"servers": {"mine": {"command": "python", "envFile": written, **more}}}))
    config = write_config(tmp_path, {"sandbox": {"mounts": [{"source": "keys"}]}})
    spec = launcher_spec(load_settings(config, [client]), config)
    with pytest.raises(MountError, match="keys/env, which is private"):
        share(find_runtime(), spec, tempfile.gettempdir())


def test_their_harmless_neighbours(mounting):
    mounts = [shared(name) for name in ("data", "temp/data", "other", "links", "/usr/share")]
    assert len(mounting(*mounts, writable("data/in"), shared("other", "/a"))) == 7


def test_a_missing_source_and_a_relative_target(mounting):
    with pytest.raises(ConfigError, match="nothing does not exist"):
        mounting(shared("nothing"))
    with pytest.raises(ConfigError, match="not an absolute path"):
        mounting(shared("data", "inside"))


@pytest.mark.parametrize(
    ("sandbox", "kind", "flags", "words"),
    [
        ({"mounts": [{"source": "."}]}, "namespaces", [], "private to the gateway"),
        ({"mounts": [{"source": "data", "target": "/data"}]}, "docker", [], "needs user namespaces"),
        ({"mounts": [{"source": "data", "target": "/data"}]}, "namespaces", ["--no-sandbox"], "needs user namespaces"),
        ({"network": ["a.example"]}, "namespaces", ["--no-sandbox"], "cannot be enforced"),
        ({"network": ["https://a.example/"]}, "namespaces", [], "no scheme or path"),
    ],
)
def test_the_command_says_why(tmp_path, sandbox, kind, flags, words):
    (tmp_path / "data").mkdir()
    command = [COMMAND, "run", "-c", "1", "--config", write_config(tmp_path, {"sandbox": sandbox}), *flags]
    ended = subprocess.run([*machine.prefix("root", kind), *command], capture_output=True, text=True)
    assert ended.returncode and words in ended.stderr and "Traceback" not in ended.stderr and not ended.stdout
