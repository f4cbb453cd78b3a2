"""Which of the gateway's environment variables a local server inherits."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from kernel_gateway.config.secrets import credentials_in, is_secret, is_secret_name
from kernel_gateway.config.servers import Listed, Server

# These choose an account, a place or a locale. Without one, a server would quietly use another.
_CHOICES = re.compile(
    r"""AWS_(DEFAULT_)?(PROFILE|REGION) | AWS_(CONFIG|SHARED_CREDENTIALS)_FILE | AWS_ENDPOINT_URL\w* | AWS_CA_BUNDLE
    | AWS_ROLE_(ARN|SESSION_NAME) | AWS_WEB_IDENTITY_TOKEN_FILE | AWS_SDK_LOAD_CONFIG
    | AZURE_(CONFIG_DIR|SUBSCRIPTION_ID|TENANT_ID|CLIENT_ID|AUTHORITY_HOST)
    | CLOUDSDK_(CONFIG|ACTIVE_CONFIG_NAME|CORE_(ACCOUNT|PROJECT)|COMPUTE_(REGION|ZONE))
    | GOOGLE_(APPLICATION_CREDENTIALS|CLOUD_(PROJECT|QUOTA_PROJECT|LOCATION|REGION)) | GCLOUD_PROJECT
    | KUBECONFIG | HELM_(NAMESPACE|KUBECONTEXT) | DOCKER_(HOST|CONTEXT|CONFIG|CERT_PATH|TLS_VERIFY) | CONTAINER_HOST
    | GH_(HOST|REPO|CONFIG_DIR) | GIT(HUB|LAB)_HOST | DATABRICKS_(HOST|CONFIG_(PROFILE|FILE)) | VAULT_(ADDR|NAMESPACE)
    | TF_WORKSPACE | PG(HOST|PORT|DATABASE|USER|SERVICE|SERVICEFILE|SSLMODE)
    | CLAUDE_PROJECT_DIR | XDG_(CONFIG|DATA|CACHE|STATE)_HOME | XDG_RUNTIME_DIR | TMPDIR | (WAYLAND_)?DISPLAY
    | (?i:(HTTPS?|ALL|NO)_PROXY) | SSL_CERT_(FILE|DIR) | (REQUESTS|CURL)_CA_BUNDLE | NODE_EXTRA_CA_CERTS
    | LANG | LANGUAGE | LC_(ALL|COLLATE|CTYPE|MESSAGES|MONETARY|NUMERIC|TIME|PAPER|MEASUREMENT) | TZ""",
    re.VERBOSE,
)
# Those of the choices that pick an account, or lead to its credentials.
_ACCOUNT = re.compile(
    r"PROFILE|CONFIG|CREDENTIALS|ROLE|TOKEN|ACCOUNT|CLIENT_ID|CERT_PATH|CONTEXT|PG(USER|SERVICE)|XDG_"
)
# Where npx and uvx find their settings and downloads, in the real home folder.
_LAUNCHERS = {
    "npm_config_userconfig": ".npmrc",
    "UV_CACHE_DIR": ".cache/uv",
    "UV_CONFIG_FILE": ".config/uv/uv.toml",
    "UV_PYTHON_INSTALL_DIR": ".local/share/uv/python",
}
# These move a store that would otherwise lie beside the program, where all callers would share it.
_STORES = {"MEMORY_FILE_PATH": "memory.jsonl"}
_NPM_DOWNLOADS = ".npm/_cacache"
_OWN = "KERNEL_GATEWAY_"  # these carry one server's inputs, or the gateway's own settings


def choices() -> dict[str, str]:
    """Returns the variables that every server inherits. One whose value holds a password is left out."""
    return {name: value for name, value in os.environ.items() if _CHOICES.fullmatch(name) and not _has_secret(value)}


def for_one_caller(home: Path, temp: str) -> dict[str, str]:
    """Returns the variables that a caller's own process inherits, in place of `choices`.

    Programs keep logins and data in their home and temp folders, so it has its own. npx installs in that home, since
    some programs keep their data beside themselves.
    """
    launchers = {name: str(path) for name, place in _LAUNCHERS.items() if (path := Path.home() / place).exists()}
    places = {name: value for name, value in choices().items() if not _ACCOUNT.search(name)}
    homes = ("HOME", "USERPROFILE") if "USERPROFILE" in os.environ else ("HOME",)
    own = {name: str(home / place) for name, place in (_STORES | {"npm_config_cache": ".npm"}).items()}
    return launchers | places | own | dict.fromkeys(homes, str(home)) | dict.fromkeys(("TMPDIR", "TEMP", "TMP"), temp)


def share_npm_downloads(home: Path) -> None:
    """Lets npx in a caller's home folder use what it has downloaded in the real one, where links can be made."""
    if (downloads := Path.home() / _NPM_DOWNLOADS).is_dir():
        with suppress(OSError):
            (link := home / _NPM_DOWNLOADS).parent.mkdir(exist_ok=True)
            link.symlink_to(downloads, target_is_directory=True)


def matching(patterns: Iterable[str]) -> dict[str, str]:
    """Returns the variables that these globs match. The gateway's own are matched only by their exact names."""
    return {
        name: value
        for pattern in patterns
        for name, value in os.environ.items()
        if name == pattern or (fnmatchcase(name, pattern) and not name.startswith(_OWN))
    }


def requested(server: Server) -> dict[str, str]:
    """Returns the variables that a server's `inheritEnv` adds."""
    withheld = server.withheld if isinstance(server, Listed) else ()
    return {name: value for name, value in matching(server.inherit_env).items() if name not in withheld}


def inherited_secrets(server: Server) -> set[str]:
    """Returns the credentials among the variables that a server inherits, so that they can be masked."""
    given = requested(server) if server.command else {}
    whole = {value for name, value in given.items() if is_secret_name(name) and is_secret(name, value)}
    return whole.union(*map(credentials_in, given.values())) - {""}


def _has_secret(value: str) -> bool:
    return ("://" in value and any(credentials_in(value))) or bool(re.match(r"[^/@:]+:[^/@]+@", value))
