"""The certificate authorities that cells trust: those of the gateway, as one file."""

import os
import ssl
from pathlib import Path

from kernel_gateway.errors import ConfigError

_SYSTEM_BUNDLES = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem")
_VARIABLES = (
    "SSL_CERT_FILE",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "DENO_CERT",
    "NODE_EXTRA_CA_CERTS",
)


def certificate_environment() -> dict[str, str]:
    """One file and not the system's folder, where some machines keep their private keys too."""
    named = (os.environ.get(name) for name in _VARIABLES)
    for path in (*named, ssl.get_default_verify_paths().cafile, *_SYSTEM_BUNDLES):
        if path and os.path.isfile(path) and os.access(path, os.R_OK):
            if b"PRIVATE KEY" in Path(path).read_bytes():
                raise ConfigError(
                    f"With sandbox.network, cells read the certificates in {path}, but it holds a private key too. "
                    "Set SSL_CERT_FILE to a file that has only certificates."
                )
            return dict.fromkeys(_VARIABLES, os.path.realpath(path))
    return {}
