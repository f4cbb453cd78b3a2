"""`kernel-gateway login`: signs in to an upstream server with OAuth, or forgets a sign-in."""

import sys
import threading
import webbrowser
from argparse import Namespace
from functools import partial

from mcp.client.oauth import authorize_in_browser

from kernel_gateway.cli.options import settings_from
from kernel_gateway.config.accounts import check_caller, home_folder, settings_for, signs_in
from kernel_gateway.errors import ConfigError, GatewayError
from kernel_gateway.privacy.credentials import Credentials
from kernel_gateway.tools.context import LOCAL_CALLER
from kernel_gateway.tools.identifiers import PythonNames
from kernel_gateway.tools.upstreams.http.login import explaining, login_endpoint
from kernel_gateway.wire.erase import erase


async def main(options: Namespace) -> int:
    settings, _ = settings_from(options)
    names = PythonNames(settings.servers)
    if (name := names.original(options.server)) is None:
        hint = names.suggest(options.server) if settings.servers else "Give its file with --config or --servers."
        raise ConfigError(f"There is no server '{options.server}'. {hint}")
    server, caller = settings.servers[name], None if options.caller == LOCAL_CALLER else options.caller
    whom = "" if caller is None else f" as the caller '{caller}'"
    if caller is not None and not options.forget:  # one who has left may still have a login
        check_caller(settings.http, caller)
    try:
        if caller is not None and not server.per_caller:
            raise ConfigError("all callers share its login. Set its per_caller = true, or leave out --caller")
        if caller is not None and options.forget and server.command:
            erase(home := home_folder(settings.state_dir, caller, name))
            if home.exists():
                raise GatewayError(f"{home} cannot be erased")
            print(f"Erased the logins and data that '{name}' kept in the home folder of the caller '{caller}'.")
            return 0
        if caller is not None and signs_in(server):
            server = settings_for(caller, name, server, settings.http, settings.state_dir)
        endpoint = login_endpoint(name, server, settings.state_dir, Credentials(), caller)
        with explaining(endpoint):
            if options.forget:
                await endpoint.logins.auth().delete_tokens()
            else:
                show = partial(_show, not options.no_browser)
                await authorize_in_browser(await endpoint.logins.for_login(), open_url=show)
    except GatewayError as error:
        raise GatewayError(f"Cannot sign {'out of' if options.forget else 'in to'} '{name}'{whom}: {error}.") from None
    print(f"Signed {'out of' if options.forget else 'in to'} '{name}'{whom}. A running gateway needs no restart.")
    if server.per_caller and caller is None and not options.forget:
        print("No caller over HTTP uses this login. For one of them, add --caller NAME.")
    return 0


async def _show(in_browser: bool, url: str) -> None:
    print(f"To sign in, open this address in a browser on this machine:\n{url}", file=sys.stderr, flush=True)
    if in_browser:  # some browsers block until they are closed
        threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
