"""The user's own index settings, and what may be written in a requirement."""

import json
import re
import shutil
import ssl
import subprocess

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernel_gateway.packages import indexes
from kernel_gateway.packages.auto_install import in_language
from kernel_gateway.packages.errors import PackageError
from kernel_gateway.packages.requirements import NpmRequirement, parse
from kernel_gateway.packages.subprocesses import reason
from kernel_gateway.wire.calls import KernelRequest
from tests.support.index import running_index

PASSWORD = "hunter2-canary"


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("place", "text"),
    [
        ("PIP_INDEX_URL", "{url}/simple"),
        ("UV_DEFAULT_INDEX", "{url}/simple"),
        ("PIP_CONFIG_FILE", "\ufeff[global]\r\nindex_url = {url}/simple\r\nfind-links = /no/such/folder\r\n"),
        ("UV_CONFIG_FILE", '[[index]]\nname = "corp"\nurl = "{url}/simple"\ndefault = true'),
        ("UV_CONFIG_FILE", '[pip]\nindex-url = "{url}/simple"\ntarget = "elsewhere"'),
    ],
)
async def test_the_users_index_is_used_and_its_password_stays_out(session, home, monkeypatch, place, text):
    with running_index(f"ann:{PASSWORD}") as private:
        private.wheel("inhouse")
        text = text.format(url=private.url.replace("//", f"//ann:{PASSWORD}@"))
        if place.endswith("FILE"):
            (home / "settings").write_text(text)
            text = str(home / "settings")
        monkeypatch.setenv(place, text)
        if place == "UV_CONFIG_FILE":
            monkeypatch.delenv("UV_NO_CONFIG")
        packages = session(index_url=None)
        assert (await packages.install(["inhouse"])).installed == ["inhouse==1.0"]
    assert not [path for path in packages.path.rglob("*") if path.is_file() and PASSWORD.encode() in path.read_bytes()]


@pytest.mark.anyio
@pytest.mark.parametrize("name", ["secretive", "npm:secretive"])
async def test_a_login_in_the_gateways_settings_works_and_is_never_shown(session, monkeypatch, name):
    monkeypatch.setenv("UV_HTTP_RETRIES", "0")
    with running_index(f"ann:{PASSWORD}") as private:
        private.wheel("secretive")
        private.npm("secretive")
        del private.pages[private.wheel("secretive-gone")], private.pages[private.npm("secretive-gone")]
        settings = {key: url.replace("//", "//ann:${INDEX_PASSWORD}@") for key, url in private.settings.items()}
        with pytest.raises(PackageError, match="INDEX_PASSWORD is not set"):
            await session(**settings).install([name])
        monkeypatch.setenv("INDEX_PASSWORD", PASSWORD)
        assert (await session(**settings).install([name])).installed
        with pytest.raises(PackageError, match=r"secretive.gone") as raised:
            await session(**settings).install([f"{name}-gone"])
        assert PASSWORD not in str(raised.value)


@pytest.mark.anyio
async def test_pips_proxy_is_used(session, monkeypatch):
    with running_index() as proxy, running_index() as behind:
        monkeypatch.setenv("PIP_PROXY", proxy.url)
        with pytest.raises(PackageError):
            await session(index_url=f"{behind.url}/simple").install(["proxied"])
        assert proxy.requests == [f"{behind.url}/simple/proxied/"] and not behind.requests


@pytest.mark.anyio
@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not installed")
@pytest.mark.parametrize(("variable", "name"), [("PIP_CERT", "sealed"), ("NODE_EXTRA_CA_CERTS", "npm:sealed")])
async def test_the_users_certificates_are_trusted_and_no_others(session, home, monkeypatch, variable, name):
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1"
    leaf = "-CA ca.pem -CAkey ca.key -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
    for options in ("-subj /CN=ca -keyout ca.key -out ca.pem", f"-subj /CN=a -keyout a.key -out a.pem {leaf}"):
        subprocess.run(f"{make} {options}".split(), cwd=home, check=True, capture_output=True)
    (tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(home / "a.pem", home / "a.key")
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    monkeypatch.setenv("UV_HTTP_RETRIES", "0")
    with running_index(tls=tls) as private:
        private.wheel("sealed")
        private.npm("sealed")
        with pytest.raises(PackageError, match="certificate"):
            await session(**private.settings).install([name])
        monkeypatch.setenv(variable, str(home / "ca.pem"))
        assert (await session(**private.settings).install([name])).installed


def test_pips_files_are_layered_and_index_url_replaces_only_the_sources(home, monkeypatch):
    monkeypatch.delenv("PIP_CONFIG_FILE")
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    (home / ".config/pip").mkdir(parents=True)
    (home / ".config/pip/pip.conf").write_text(
        "[global]\ncert = /my certs/ca.pem\nindex-url = https://a.example\n"
        "[install]\nindex-url = https://b.example\nextra-index-url =\n  https://c.example\n  https://d.example\n"
    )
    found = indexes.uv_environment(None)
    assert found["UV_INDEX_URL"] == "https://b.example"
    assert found["UV_EXTRA_INDEX_URL"] == "https://c.example https://d.example"
    found = indexes.uv_environment("https://e.example")
    assert [source for source in indexes.sources(found) if "example" in source] == ["https://e.example"]
    assert found["SSL_CERT_FILE"] == "/my certs/ca.pem"


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("https://a:p@ss@h.example:81/TOKEN/x?k=v", "https://h.example:81"),
        ("https://h.example/@scope%2fname?k=a@TOKEN", "https://h.example"),
        ("https://h.example/TO)K'EN/a-1.0-py3-none-any.whl?k=v", "https://h.example/.../a-1.0-py3-none-any.whl"),
        ("https://ann:pass/word@h.example/simple", "https://..."),
        ("http://[::1]:81/TOKEN", "http://[::1]:81"),
    ],
)
def test_only_the_host_of_a_url_is_shown(url, shown):
    assert reason(f"Using /opt/python\nerror: Failed: `{url}` ({url}).") == f"Failed: `{shown}` ({shown})."


@pytest.mark.parametrize(
    "text",
    [
        *("", "-e .", "--index-url=http://a.example", "-r/etc/passwd", ".", "../a", "/a", "a/b", "a b", "a\n-e ."),
        *("a.whl", "a-1.0.tar.gz", "a @ http://a.example/a.whl", "git+https://a.example/a", "a===file:///a", "${HOME}"),
        *("npm:", "npm:../a", "npm:-a", "npm:a@file:../b", "npm:a@http://a.example/a", "npm:a@npm:b", "npm:a@.."),
        *("npm:a@b.tgz", "npm:a@user/repo", "npm:a@~/b", "npm:@a", "jsr:a", "a;" + "(" * 290, "a" * 301),
    ],
)
def test_urls_paths_and_options_are_refused(text):
    with pytest.raises(PackageError):
        parse(text)


@given(st.lists(st.sampled_from([*"aZ1.-_ @/:;=<>[],*~^$#\n\\'", "npm:", "jsr:", "==", "file:", "--"])).map("".join))
def test_whatever_is_accepted_is_only_a_name_and_versions(text):
    try:
        found = parse(text)
    except PackageError:
        return
    if isinstance(found, NpmRequirement):
        assert re.fullmatch(r"(@\w[\w.-]*/)?\w[\w.-]*", found.name) and not set(found.versions) & set("/:\\\n")
    else:
        assert re.fullmatch(r"[a-z0-9][a-z0-9-]*(\[[a-z0-9,-]+\])?[\w.,*<>=~!+-]*", str(found))


@pytest.mark.anyio
@pytest.mark.parametrize(
    "request_",
    [
        [],
        {"type": "Import", "names": []},
        {"type": "Import", "names": ["npm:../x"]},
        {"type": "Install", "requirements": ["--target=/"]},
        {"type": "Install", "requirements": ["a"] * 201},
    ],
)
async def test_a_kernels_bad_request_gets_an_error(session, request_):
    call = KernelRequest(7, 1, "install", None, None, msgspec.Raw(json.dumps(request_)))
    reply, report = await session().answer(call)
    assert reply.id == 7 and reply.error and not report.installed


def test_with_a_typescript_cell_a_well_known_python_name_is_not_taken_for_npms():
    names = ["sklearn", "Pillow", "PyYAML", "scikit_learn", "dayjs"]
    assert in_language(names, "typescript") == [*names[:-1], "npm:dayjs"]
