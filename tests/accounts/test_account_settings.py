"""What a caller's connection takes from the server's own entry, and the settings that are refused."""

import os

import pytest

from kernel_gateway.config.accounts import account_folder, own_part, settings_for
from kernel_gateway.config.file import load_settings
from kernel_gateway.config.tables import SearchSettings
from kernel_gateway.errors import ConfigError
from kernel_gateway.privacy.credentials import Credentials
from kernel_gateway.tools.search.entry import Entry
from kernel_gateway.tools.search.searcher import Searcher
from tests.support.agent import write_config
from tests.support.service import tokens

LOCAL = {"command": "mail", "per_caller": True}
REMOTE = {"url": "https://mail.example/mcp", "per_caller": True}
ROBOT = {"grant": "client_credentials", "client_id": "a", "client_secret": "b" * 9, "issuer": "https://id.example"}


def loaded(folder, server, **accounts):
    callers = {name: {"servers": {"mail": account}} for name, account in accounts.items()}
    http = {"tokens": tokens("ann", "bob"), "callers": callers}
    return load_settings(write_config(folder, {"servers": {"mail": server}, "http": http}))


def for_ann(folder, server, **accounts):
    settings = loaded(folder, server, **accounts)
    return settings_for("ann", "mail", settings.servers["mail"], settings.http, settings.state_dir)


def test_only_the_settings_that_are_no_credentials_are_shared(tmp_path):
    kept = {"STAGE": "live", "AUTH_MODE": "token", "API_URL": "https://mail.example"}
    withheld = {
        "API_KEY": "short",
        "TOKEN_FILE": "/etc/mail/token",
        "GOOGLE_APPLICATION_CREDENTIALS": "/",
        "LOGIN": "${UNSET_PASSWORD}",
        "DATABASE": "postgres://app:hunter22@db.example/mail",
        "HUB": "ghp_0123456789abcdefghij",
    }
    server = for_ann(tmp_path, LOCAL | {"env": kept | withheld, "envFile": ".env"}, ann={"env": {"STAGE": "test"}})
    assert server.env == kept | {"STAGE": "test"} and server.env_file is None


def test_a_callers_credentials_are_found_also_while_its_server_is_off(tmp_path):
    server = LOCAL | {"env": {"STAGE": "live", "API_KEY": "the-servers"}}
    settings = loaded(tmp_path, server, ann={"env": {"API_KEY": "key-of-ann"}}, bob={"env": {"STAGE": "test"}})
    arguments = "ann", "mail", settings.servers["mail"], settings.http, settings.state_dir
    with pytest.raises(ConfigError, match="another caller has its own STAGE"):
        settings_for(*arguments)
    assert own_part(*arguments).env == {"API_KEY": "key-of-ann"}


def test_the_gateways_own_grant_is_not_lent(tmp_path):
    assert for_ann(tmp_path, REMOTE | {"oauth": ROBOT}, ann={}).oauth.client_secret is None
    with pytest.raises(ConfigError, match="this one has none"):
        for_ann(tmp_path, REMOTE | {"oauth": ROBOT})


@pytest.mark.parametrize(
    ("server", "accounts", "message"),
    [
        (LOCAL, {"*": {}}, "an account belongs to one named caller"),
        ({"command": "mail"}, {"ann": {}}, "Set its per_caller = true"),
        (LOCAL, {"ann": {"headers": {"A": "b"}}}, "takes only `env`"),
        (REMOTE, {"ann": {"env": {"A": "b"}}}, "takes only `headers`"),
        (LOCAL, {"ann": {"enb": {}}}, "the nearest valid key is 'env'"),
        (LOCAL | {"args": ["--token", "0123456789"]}, {"ann": {}}, "credential in its args"),
        (LOCAL | {"args": ["--token-file=/etc/token"]}, {"ann": {}}, "credential in its args"),
        (REMOTE | {"url": "https://me:hunter22@mail.example"}, {}, "credential in its url"),
        (LOCAL | {"env": {"PIN": "1"}}, {"ann": {}, "bob": {"env": {"PIN": "2"}}}, "another caller has its own PIN"),
    ],
)
def test_settings_that_could_share_a_credential_are_refused(tmp_path, server, accounts, message):
    with pytest.raises(ConfigError, match=message):
        for_ann(tmp_path, server, **accounts)


@pytest.mark.parametrize(
    "entry",
    [
        {"args": ["--db", "${workspaceFolder}/new/notes.db"]},
        {"args": ["--db=sqlite:///${workspaceFolder}/notes.db"]},
        {"args": ["-v", "${workspaceFolder}:/data"]},
        {"args": ["../notes.db"]},
        {"env": {"MEMORY_FILE_PATH": "${workspaceFolder}/memory.jsonl"}},
        {"env": {"HOME": "${workspaceFolder}"}},
        {"cwd": "."},
    ],
)
def test_a_path_that_all_callers_could_write_must_be_listed(tmp_path, entry):
    with pytest.raises(ConfigError, match="shared_paths"):
        for_ann(tmp_path, LOCAL | entry, ann={})
    assert for_ann(tmp_path, LOCAL | entry | {"shared_paths": ["."]}, ann={})


def test_programs_addresses_and_a_callers_own_paths_need_no_listing(tmp_path):
    args = [__file__, "${callerHome}/a.db", "a.db", "--prefix=/api/v1", f"https://mail.example{tmp_path}", os.devnull]
    server = LOCAL | {"args": args, "env": {"PYTHONPATH": str(tmp_path)}}
    assert for_ann(tmp_path, server, ann={"env": {"DB": str(tmp_path / "ann.db")}})


def test_any_subject_has_a_folder_of_its_own(tmp_path):
    names = ["jwt:../../oauth", "jwt:Ann", "jwt:ann", "jwt:\0\ud800", "jwt:" + "x" * 5000]
    folders = {account_folder(tmp_path, name) for name in names}
    assert len(folders) == len(names) and all(each.name.isalnum() and each.parents[1] == tmp_path for each in folders)


def test_a_login_that_is_refreshed_for_months_keeps_few_tokens_to_mask():
    credentials = Credentials()
    credentials.add("from-the-config", "ann")
    for number in range(1000):
        for token in (f"access-{number}", "refresh-token"):
            credentials.add(token, "ann", "wiki")
    assert {"from-the-config", "refresh-token", "access-999"} <= credentials.values and len(credentials.values) < 40


@pytest.mark.anyio
@pytest.mark.parametrize("query", ["invoicce", "pay roll", "inv"])
async def test_another_callers_words_do_not_change_a_search(tmp_path, query):
    own = [Entry("mail", "invoices"), Entry("mail", "pay"), Entry("mail", "payrolling")]
    words = ["invoiccer", "invoicced", "invoiccy", "invoiccel", "payroll", *(f"inv{letter}" for letter in "bcdfghjklm")]
    alone, shared = (Searcher(SearchSettings(ranking="lexical"), tmp_path) for _ in range(2))
    await shared.prepare([Entry("mail", word) for word in words])
    assert await shared.rank(own, query, 5) == await alone.rank(own, query, 5) != []
