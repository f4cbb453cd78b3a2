"""`kernel-gateway setup`: puts a client's servers behind the gateway, or gives them back."""

import logging
import os
import sys
from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path

import anyio

from kernel_gateway.config.clients.client import Client
from kernel_gateway.config.clients.known import CLIENTS
from kernel_gateway.config.file import find_config, own_settings
from kernel_gateway.config.places import config_folders, open_project, program
from kernel_gateway.config.settings import Settings
from kernel_gateway.errors import ConfigError, HostError
from kernel_gateway.gateway import open_gateway
from kernel_gateway.setup.change import Change, StaleError
from kernel_gateway.setup.entry import doctor_launch
from kernel_gateway.setup.plan import Plan, plan
from kernel_gateway.setup.summary import file_changes, summary
from kernel_gateway.setup.undo import undo
from kernel_gateway.system.terminal import command_line


async def main(options: Namespace) -> int:
    clients = [kind(open_project()) for name, kind in CLIENTS.items() if options.client in (None, name)]
    if options.client is None:
        clients = [it for it in clients if _is_set_up(it) or (not options.undo and _is_installed(it))]
    if not clients and not options.undo:
        raise ConfigError(f"No client was found. Name one of: {', '.join(CLIENTS)}.")
    if not clients:
        print("No client is behind the gateway, so there is nothing to undo.")
    statuses = [0]
    for client in clients:
        _show([f"== {client.title} =="])
        try:
            statuses.append(_undo(client, options) if options.undo else await _set_up(client, options))
        except ConfigError as error:  # one client's broken file must not hold up the others
            logging.getLogger(__name__).error("%s", error)
            statuses.append(2)
    return max(statuses)


async def _set_up(client: Client, options: Namespace) -> int:
    change, planned, lines = await _draft(client, options)
    _show([*lines, *file_changes(change)] if change.pending() else [*lines, "There is nothing to change."])
    if options.dry_run or (change.pending() and not _confirm(options)):
        print("Nothing was changed.")
        return 0
    if change.pending():
        if planned.entry:
            await _prove_sandbox(_own_settings(options), "--no-sandbox" not in planned.entry["args"])
        try:
            change.commit()
        except StaleError:  # a running client writes to its file all the time
            change, planned, new_lines = await _draft(client, options)
            if new_lines != lines:
                raise
            change.commit()
        _show([f"Done. Backups are in {change.backups}. Restart {client.title}."])
    if planned.entry is None:
        _show([f"None of the servers of {client.title} can go behind the gateway."])
        return 1
    command, environment, folder = doctor_launch(client, planned.entry)
    _show([f"Checking the gateway as {client.title} will start it:"])
    doctor = await anyio.run_process(command, env=environment, cwd=folder, stdout=None, stderr=None, check=False)
    if doctor.returncode:
        _show([f"The servers' entries are now in {change.moved_file}."])
    _show([f"To go back, run `{command_line([*program(), 'setup', client.name, '--undo'])}`."])
    return int(doctor.returncode != 0)


async def _draft(client: Client, options: Namespace) -> tuple[Change, Plan, list[str]]:
    client, change = type(client)(client.project), _change(client)
    passed = [("--servers", _absolute(file)) for file in options.servers]
    passed += [("--config", _absolute(options.config))] if options.config else []
    switches = {"--no-sandbox": options.no_sandbox, "--allow-private-urls": options.allow_private_urls}
    own = [*passed, *((switch,) for switch, is_on in switches.items() if is_on)]
    planned = await plan(client, change, _own_settings(options), own)
    return change, planned, list(summary(client, planned))


def _undo(client: Client, options: Namespace) -> int:
    lines = undo(client, change := _change(client))
    if not change.pending():
        _show([f"{client.title} is not behind the gateway, so there is nothing to undo."])
        return 0
    _show([*lines, *file_changes(change)])
    if options.dry_run or not _confirm(options):
        print("Nothing was changed.")
        return 0
    try:
        change.commit()
    except StaleError:
        undo(client, change := _change(client))
        change.commit()
    _show(
        [f"Done. Restart {client.title}. The backups in {change.backups} may hold secrets; delete them when you like."]
    )
    return 0


async def _prove_sandbox(settings: Settings, is_wanted: bool) -> None:
    """Raises HostError if the gateway would refuse to start, and so leave the client without its servers."""
    logging.disable(logging.WARNING)  # `doctor` will say the same
    try:
        alone = settings.model_copy(update={"servers": {}})
        async with open_gateway(alone, sandbox=is_wanted, keep_spare=False) as gateway:
            refusal = await gateway.refusal()
        if refusal is not None:
            raise HostError(refusal)
    except HostError as error:
        raise HostError(f"Nothing was changed, because the gateway cannot start here. {error}") from None


def _own_settings(options: Namespace) -> Settings:
    return own_settings(find_config(options.config))


def _change(client: Client) -> Change:
    """Returns a new change. Its folder is the one that an earlier run used, or else the one with the user's config."""
    changes = [Change(folder, client.name) for folder in config_folders()]
    config = find_config(None)
    beside_config = (it for it in changes if config and it.moved_file.is_relative_to(config.parent))
    return next((it for it in changes if it.moved), None) or next(beside_config, changes[0])


def _is_set_up(client: Client) -> bool:
    return _change(client).moved is not None


def _is_installed(client: Client) -> bool:
    file = client.user_file()
    return file.exists() or (file.parent != Path.home() and file.parent.is_dir())


def _confirm(options: Namespace) -> bool:
    if options.yes:
        return True
    print("Go ahead? [y/N] ", end="", flush=True)
    if not (answer := sys.stdin.readline()):
        print()
        raise ConfigError("There was no answer, so nothing was changed. Pass --yes to go ahead without a question.")
    return answer.strip().lower() in ("y", "yes")


def _show(lines: Iterable[str]) -> None:
    """Prints lines that may hold names from a project's files, which must not drive the terminal."""
    for line in lines:
        print("".join(each if each.isprintable() else " " for each in line), flush=True)


def _absolute(path: Path) -> str:
    return os.path.abspath(os.path.expanduser(path))
