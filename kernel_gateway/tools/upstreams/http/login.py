"""What a login needs, whether its browser comes back to the `login` command or to the service."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mcp.client.oauth import OAuthError, PreRegistrationRequiredError

from kernel_gateway.config.servers import Server
from kernel_gateway.config.variables import expand
from kernel_gateway.errors import ConfigError, GatewayError
from kernel_gateway.network.guard import ReservedAddressError
from kernel_gateway.privacy.credentials import Credentials
from kernel_gateway.tools.upstreams.http.endpoint import Endpoint


def login_endpoint(
    name: str, server: Server, state_dir: Path, credentials: Credentials, caller: str | None
) -> Endpoint:
    """Returns the endpoint of a server that a person can sign in to. Raises ConfigError for any other."""
    if server.url is None:
        raise ConfigError("it is a local program, and OAuth is for a server with a url")
    if not server.oauth.needs_login:
        raise ConfigError("it needs no login, since the gateway gets its tokens with its client credentials")
    endpoint = Endpoint(name, expand(server), state_dir, credentials, caller)
    if endpoint.auth is None:
        raise ConfigError("it has credentials of its own, in an Authorization header or its url; remove them first")
    return endpoint


@contextmanager
def explaining(endpoint: Endpoint, callbacks: str | None = None) -> Iterator[None]:
    """Turns the failure of a login into a GatewayError. `callbacks` is as for `Logins.auth`."""
    try:
        yield
    except PreRegistrationRequiredError as error:
        port = "" if callbacks else " and oauth.callback_port"
        raise GatewayError(
            f"{error.issuer} does not register clients by itself. Register one there with the redirect URI "
            f"{callbacks or 'http://localhost:PORT'}/callback, and set the server's oauth.client_id{port}. If it takes "
            f"Client ID Metadata Documents, set oauth.client_metadata_url{port} instead"
        ) from None
    except (OAuthError, ReservedAddressError) as error:
        raise GatewayError(endpoint.explain(error)) from None
