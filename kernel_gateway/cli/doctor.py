"""`kernel-gateway doctor`: proves the sandbox, and checks the settings, a kernel and each server."""

import importlib.metadata
import json
import logging
import platform
from argparse import Namespace
from contextlib import suppress
from typing import TYPE_CHECKING

import anyio

from kernel_gateway import __version__
from kernel_gateway.cli.options import about_moved_servers, settings_from
from kernel_gateway.config.accounts import account_of, signs_in, withheld_from_callers
from kernel_gateway.config.http import OTHER_CALLERS
from kernel_gateway.config.variables import awaits_input
from kernel_gateway.errors import ConfigError, GatewayError, first_error
from kernel_gateway.gateway import Gateway, open_gateway
from kernel_gateway.hosts.interface import RemoteHost
from kernel_gateway.journal.records import CellReply, CellRequest
from kernel_gateway.tools.context import LOCAL_CALLER

if TYPE_CHECKING:
    from kernel_gateway.tools.upstreams.upstream import Upstream

_SERVER_SECONDS = 30


class Findings:
    """Prints the result of each check, and counts the failures."""

    def __init__(self) -> None:
        self.problems = 0

    def show(self, mark: str, text: str) -> None:
        self.problems += mark == "FAIL"
        print(f"{mark:6}" + text.replace("\n", "\n      "), flush=True)


async def main(options: Namespace) -> int:
    print(f"kernel-gateway {__version__}, Python {platform.python_version()}, {platform.system()} {platform.release()}")
    findings = Findings()
    if any(importlib.metadata.distributions(name="jupyter-kernel-gateway")):
        findings.show("FAIL", "jupyter-kernel-gateway installs a package of the same name. Use a venv without it.")
    try:
        settings, path = settings_from(options)
        logging.disable(logging.WARNING)  # from here on, each would repeat a finding
        findings.show("ok", f"Config: {path or 'no file, so the defaults'}")
        for file in settings.imports:
            findings.show("ok", f"Client file: {file}")
        async with open_gateway(
            settings, sandbox=not options.no_sandbox, config_file=path, keep_spare=False, clients="any"
        ) as gateway:
            findings.show("ok", f"State folder: {settings.state_dir}")
            nodes = await host.nodes() if isinstance(host := gateway.host, RemoteHost) else []
            _show_sandbox(gateway, findings)
            for node in nodes:
                findings.show("FAIL" if node.is_refused else "ok", node.text)
            if not nodes or not all(node.is_refused for node in nodes):
                await _check_kernel(gateway, findings)
            await _check_servers(gateway, findings)
    except* GatewayError as errors:
        findings.show("FAIL", str(first_error(errors)))
    print(f"Problems: {findings.problems}" if findings.problems else "No problems found.")
    return int(findings.problems > 0)


def _show_sandbox(gateway: Gateway, findings: Findings) -> None:
    if not gateway.is_confined:
        findings.show("note", "NO SANDBOX: cells have your files and your network. Drop --no-sandbox where you can.")
    if (proof := gateway.host.proof) is None:
        return
    parts = ["namespaces"] if proof.tier == "namespaces" else []
    parts += ["seccomp", f"Landlock ABI {proof.landlock_abi}"] if proof.landlock_abi else ["seccomp"]
    heading = f"Sandbox: {proof.tier} tier ({' + '.join(parts)}). A confined process"
    findings.show("ok", "\n  ".join([heading, *proof.checks]))
    for reason in proof.rejected:
        findings.show(
            "note", f"Not used, {reason}.\nWithout it, a cell can tell whether a host file exists, and its size."
        )
    if proof.why_no_cgroups:
        findings.show(
            "note",
            f"Hard limits: none for each kernel, because {proof.why_no_cgroups}.\n"
            "The limits still apply, but a kernel can pass its memory limit briefly. See docs/security.md.",
        )
    else:
        findings.show("ok", "Hard limits: each kernel has a cgroup (v2) for its memory and processes")


async def _check_kernel(gateway: Gateway, findings: Findings) -> None:
    try:
        reply = await _try_cell(gateway)
    except GatewayError as error:
        findings.show("FAIL", str(error))
        return
    if reply.text == "42":
        findings.show("ok", "Kernel: ran a cell")
    else:
        findings.show("FAIL", f"Kernel: a trivial cell failed. Check [limits].\n{reply.text}\n{reply.notices}")


async def _check_servers(gateway: Gateway, findings: Findings) -> None:
    servers, catalog = gateway.settings.servers, gateway.broker.catalog
    if not servers:
        findings.show("note", "No servers are set up, so cells have no tools. Try `kernel-gateway setup`.")
    for advice in about_moved_servers(gateway.settings):
        findings.show("note", advice)
    for name, server in servers.items():
        if server.disabled:
            findings.show("note", f"Server '{name}' is disabled.")
        elif name in catalog.denied:
            findings.show("note", f"Server '{name}' is not started, because the policy denies all its tools.")
        else:
            for words, globs in (pair for rules in server.client_rules for pair in rules.in_words().items()):
                findings.show("ok", f"Server '{name}' keeps its client's rule, {words}: {json.dumps(globs)}")
    async with anyio.create_task_group() as tasks:
        for upstream in gateway.broker.upstreams.values():
            if awaits_input(servers[upstream.name]):
                findings.show("note", f"Server '{upstream.name}' is not checked: VS Code will ask for its inputs.")
            else:
                tasks.start_soon(_check_server, upstream, findings)
    for name in catalog.upstreams:
        if servers[name].per_caller:
            await _check_accounts(gateway, name, findings)
    for warning in catalog.warnings():
        findings.show("note", warning)


async def _check_accounts(gateway: Gateway, name: str, findings: Findings) -> None:
    """Connects to a `per_caller` server as each caller that the settings name, one at a time."""
    server, http = gateway.settings.servers[name], gateway.settings.http
    callers = [caller for caller in {**http.tokens, **http.callers} if caller != OTHER_CALLERS]
    with suppress(ConfigError):  # each caller's check says why
        if withheld := withheld_from_callers(server):
            findings.show("note", f"Server '{name}' is per caller, so no HTTP caller gets its {', '.join(withheld)}.")
    if http.jwt:
        findings.show(
            "note", f"To check '{name}' for a JWT's subject, run `kernel-gateway tools --caller jwt:SUBJECT`."
        )
    for caller in callers or ([] if http.jwt else [LOCAL_CALLER]):
        if upstream := gateway.broker.view(caller).catalog.upstreams.get(name):
            await upstream.open()
            has_none = caller != LOCAL_CALLER and account_of(http, caller, name) is None
            if has_none and upstream.health.needs_login:
                is_only_way = not any(account_of(http, each, name) for each in callers)
                await _check_login(upstream, findings, caller, is_only_way=is_only_way)
            elif has_none and not signs_in(server):
                findings.show("note", f"Server '{name}' for '{caller}': {upstream.health.reason}.")
            else:
                await _check_server(upstream, findings, f" for '{caller}'")


async def _check_login(upstream: "Upstream", findings: Findings, caller: str, *, is_only_way: bool) -> None:
    """Shows whether a caller could sign in. If other callers have entries, the server may well have no OAuth."""
    from kernel_gateway.tools.accounts.own_upstream import OwnUpstream
    from kernel_gateway.tools.upstreams.http.endpoint import login_command

    assert isinstance(upstream, OwnUpstream)
    subject, problem = f"Server '{upstream.name}' for '{caller}'", f"it has not answered in {_SERVER_SECONDS} s"
    try:
        with anyio.move_on_after(_SERVER_SECONDS):
            await upstream.check_login()
            login = login_command(upstream.name, caller)
            findings.show("note", f"{subject}: not signed in. Its person is asked to at first use, or run `{login}`.")
            return
    except GatewayError as error:
        problem = str(error)
    findings.show("FAIL" if is_only_way else "note", f"{subject} has no credentials, and cannot sign in: {problem}.")


async def _check_server(upstream: "Upstream", findings: Findings, whose: str = "") -> None:
    with anyio.move_on_after(_SERVER_SECONDS):
        await upstream.settled()
    if connection := upstream.current:
        findings.show("ok", f"Server '{upstream.name}'{whose}: {len(connection.bindings)} tools")
        return
    health = upstream.health
    reason = health.reason or f"it has not answered in {_SERVER_SECONDS} s; try its command or url by hand"
    printed = [f"| {line}" for line in upstream.last_stderr]
    findings.show("FAIL", "\n".join([f"Server '{upstream.name}'{whose} is {health.state}: {reason}.", *printed]))


async def _try_cell(gateway: Gateway) -> CellReply:
    session = gateway.sessions.new()
    try:
        return (await session.execute(CellRequest("6 * 7"))).reply
    finally:
        await session.erase()
