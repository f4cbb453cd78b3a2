"""Decides which of a client's servers go behind the gateway, and drafts the changes to its files."""

import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import anyio

from kernel_gateway.config import entries
from kernel_gateway.config.clients.claude import ClaudeCode
from kernel_gateway.config.clients.client import Client
from kernel_gateway.config.clients.editors import VSCode
from kernel_gateway.config.clients.gemini import Gemini
from kernel_gateway.config.clients.guards import Guards
from kernel_gateway.config.clients.moved import MovedServers, Scope
from kernel_gateway.config.clients.reader import imported, is_comment
from kernel_gateway.config.documents import members, texts
from kernel_gateway.config.places import program, repository_of
from kernel_gateway.config.servers import Listed
from kernel_gateway.config.settings import APP_NAME, Settings
from kernel_gateway.config.variables import inputs_of
from kernel_gateway.errors import ConfigError
from kernel_gateway.setup.change import Change
from kernel_gateway.setup.entry import Served, gateway_entry
from kernel_gateway.setup.remote import needs_of
from kernel_gateway.setup.undo import ALLOWED_SERVERS, project_table, switched_off, undo
from kernel_gateway.system.terminal import command_line

_OTHER_CHECKOUTS = (".hg", ".svn", ".jj", ".sl")
_GIT_SECONDS = 10


@dataclass
class Candidate:
    """One of a client's servers. It moves behind the gateway unless there is a `reason` for it to stay.

    `project` is the only one that has it. With `keys`, its entry is taken out from under them in `file`. Without,
    the entry stays in that file, which a team shares, and the client is told not to start it.
    """

    name: str
    entry: Any
    file: Path
    keys: tuple[str, ...] | None
    project: str | None
    server: Listed
    guards: Guards
    reason: str | None = None
    is_private: bool = False


@dataclass(frozen=True)
class Plan:
    """What becomes of each server, and the gateway's entry, which is None if every server has to stay."""

    candidates: list[Candidate]
    entry: dict[str, Any] | None


async def plan(client: Client, change: Change, settings: Settings, options: Sequence[Sequence[str]]) -> Plan:
    """Drafts the changes that put the client behind a gateway with these settings and command-line options.

    An earlier run is undone first, so a server that has gained a guard goes back to the client.
    """
    user, before = client.user_file(), change.moved or MovedServers(movedFrom=client.name)
    existing = _existing_entry(client, change)
    undo(client, change)
    change.mark_original()
    client.assume(user, change.draft(user).document)
    candidates = [it for it in _candidates(client, change, before) if not entries.starts_this_gateway(it.server)]
    for candidate in candidates:
        candidate.reason = candidate.reason or _reason_to_stay(client, candidate, settings)
    async with anyio.create_task_group() as tasks:
        for candidate in candidates:
            if candidate.server.url and not candidate.reason:
                tasks.start_soon(_check_remote, candidate, before, settings)
    _keep_overrides(candidates)
    moving = [it for it in candidates if not it.reason]
    if candidates and not moving:
        return Plan(candidates, None)
    change.moved = _move(client, change, moving)
    served = Served(settings, [it.server for it in moving], [it.entry for it in moving], bool(change.moved.projects))
    options = [*options, ("--listable",), ("--servers", str(change.moved_file))]  # all the sessions are one person's
    entry = gateway_entry(client, existing, options, served)
    change.draft(user).put((client.table, APP_NAME), entry)
    if isinstance(client, Gemini) and (allowed := texts(change.draft(user).get(*ALLOWED_SERVERS))):
        change.draft(user).put(ALLOWED_SERVERS, list(dict.fromkeys((*allowed, APP_NAME))))
    return Plan(candidates, entry)


def _existing_entry(client: Client, change: Change) -> dict[str, Any]:
    path = client.user_file()
    if not isinstance(table := change.draft(path).get(client.table) or {}, dict):
        raise ConfigError(f"{path}: the servers must be an object, with each server under its name.")
    entry = table.get(APP_NAME)
    if entry and not entries.starts_this_gateway(imported(Client(None), APP_NAME, entry, path).server):
        raise ConfigError(f"{path} has an entry '{APP_NAME}' that starts something else. Rename it first.")
    return members(entry)


def _candidates(client: Client, change: Change, before: MovedServers) -> Iterator[Candidate]:
    """Yields the client's servers, from the widest scope to the narrowest."""
    user = client.user_file()
    yield from _in_table(client.in_project(None), change, user, (client.table,), None)
    if isinstance(client, ClaudeCode):
        for project in dict.fromkeys(filter(None, (client.project_key, *before.projects))):
            is_open = project == client.project_key
            there = client if is_open else client.in_project(Path(project))
            yield from (it for it in _shared(there, project) if is_open or it.name in before.projects[project].shared)
        for project in members(change.draft(user).get("projects")):
            yield from _in_table(client.in_project(Path(project)), change, *project_table(client, project), project)
        return
    opened = [str(file.parent.parent.resolve()) for file in client.project_files()]
    for project in dict.fromkeys((*opened, *before.projects)):
        other, (file, keys) = client.in_project(Path(project)), project_table(client, project)
        other.assume(file, change.draft(file).document)
        for candidate in _in_table(other, change, file, keys, project):
            if project not in opened and candidate.name not in before.projects[project].servers:
                candidate.reason = "it is another project's; run `setup` there"
            elif not other.approves(candidate.name):
                candidate.reason = f"you have not told {client.title} to trust this project"
            elif file.resolve() != file:
                candidate.reason = f"{file} is a link, so other projects or clients may use it too"
            elif _is_shared(file):
                candidate.reason = f"{file} is under version control, and others may rely on it"
            yield candidate


def _in_table(
    client: Client, change: Change, file: Path, keys: tuple[str, ...], project: str | None
) -> Iterator[Candidate]:
    for name, entry in members(change.draft(file).get(*keys)).items():
        if not is_comment(name, entry):
            yield Candidate(name, entry, file, keys, project, *imported(client, name, entry, file))


def _shared(client: ClaudeCode, project: str) -> Iterator[Candidate]:
    for name, (file, entry) in client.project_servers().items():
        candidate = Candidate(name, entry, file, None, project, *imported(client, name, entry, file))
        if not client.approves(name):
            candidate.reason = "you have not approved it in Claude Code"
        elif client.is_switched_off(name):
            candidate.reason = "it is turned off"
        if not is_comment(name, entry):
            yield candidate


def _is_shared(file: Path) -> bool:
    """Tells whether a project's file is under version control. In doubt, it is."""
    if repository_of(file.parent) is None:
        return any((folder / mark).exists() for folder in file.parents for mark in _OTHER_CHECKOUTS)
    command = ["git", "-c", "core.fsmonitor=false", "ls-files", "--error-unmatch", "--", file.name]
    try:
        return subprocess.run(command, cwd=file.parent, capture_output=True, timeout=_GIT_SECONDS).returncode != 1
    except (OSError, subprocess.TimeoutExpired):
        return True


def _reason_to_stay(client: Client, candidate: Candidate, settings: Settings) -> str | None:
    server = candidate.server
    if server.disabled:
        return "it is turned off"
    if candidate.guards.obstacle or server.problem:
        return candidate.guards.obstacle or server.problem
    if candidate.name in settings.servers:
        return "the gateway's own config has a server of that name"
    for reference in inputs_of(server).values():
        # The gateway's entry is in the user's file, so it can ask only for that file's inputs.
        if not (isinstance(client, VSCode) and reference.startswith("${input:") and candidate.project is None):
            return f"the gateway cannot get the value of {reference}"
    if candidate.project is None:
        for project in dict.fromkeys((client.project, *filter(Path.is_dir, client.known_projects()))):
            if obstacle := client.in_project(project).guards(candidate.name, candidate.entry).obstacle:
                return obstacle
        candidate.guards = client.guards(candidate.name, candidate.entry)
    return None


async def _check_remote(candidate: Candidate, before: MovedServers, settings: Settings) -> None:
    needs = await needs_of(candidate.name, candidate.server, settings.state_dir)
    scope = before.projects.get(candidate.project, Scope()) if candidate.project else before
    candidate.is_private = needs.is_private or candidate.name in scope.private
    if candidate.name in (*scope.servers, *scope.shared):  # it is behind the gateway, and may be down for a moment
        return
    if needs.login:
        login = [*program(), "login", candidate.name, "--servers", str(candidate.file)]
        login += ["--allow-private-urls"] if needs.is_private else []
        candidate.reason = f"only the client is signed in to it; run `{command_line(login)}`, and then `setup` again"
    elif needs.is_silent:
        candidate.reason = "it does not answer, so it may need the client's login; run `setup` again when it is up"


def _keep_overrides(candidates: list[Candidate]) -> None:
    """Leaves a project's server with the client if it hides one that stays, which the client would start instead."""
    for index, candidate in enumerate(candidates):
        wider = (
            it for it in candidates[:index] if it.name == candidate.name and it.project in (None, candidate.project)
        )
        if not candidate.reason and (hidden := next((it for it in wider if it.reason), None)):
            candidate.reason = f"it overrides the server of that name in {hidden.file}, which stays"


def _move(client: Client, change: Change, moving: list[Candidate]) -> MovedServers:
    moved = MovedServers(movedFrom=client.name)
    for candidate in moving:
        name = candidate.name
        scope = moved.projects.setdefault(candidate.project, Scope()) if candidate.project else moved
        scope.private += [name] if candidate.is_private else []
        if candidate.keys:
            scope.servers[name] = candidate.entry
            change.draft(candidate.file).remove((*candidate.keys, name))
        else:
            scope.shared.append(name)
            draft, keys = change.draft(client.user_file()), switched_off(candidate.project or "")
            draft.put(keys, [*texts(draft.get(*keys)), name])
    return moved
