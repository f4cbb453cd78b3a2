"""A plan in words. It names servers, tools and variables, and never a value from a server's entry."""

from collections.abc import Iterator

from kernel_gateway.config import entries
from kernel_gateway.config.clients.client import Client
from kernel_gateway.config.clients.editors import VSCode
from kernel_gateway.config.documents import members
from kernel_gateway.config.places import PROJECT_VARIABLE
from kernel_gateway.config.secrets import credentials_in
from kernel_gateway.config.settings import APP_NAME
from kernel_gateway.setup.change import Change
from kernel_gateway.setup.plan import Candidate, Plan
from kernel_gateway.system.terminal import command_line

_UNREADABLE = ("claude-desktop", "cursor", "vscode")
_UNATTENDED = {
    "claude-code": f"such as `claude -p`, add mcp__{APP_NAME} to its allow rules",
    "codex": 'such as `codex exec`, add default_tools_approval_mode = "approve" to the entry',
}


def summary(client: Client, plan: Plan) -> Iterator[str]:
    """Yields the lines that say what becomes of each server, and of the client's prompts."""
    if moving := [it for it in plan.candidates if not it.reason]:
        yield "Behind the gateway:"
    for candidate in moving:
        yield f"  {_label(candidate)}{', at a private address' if candidate.is_private else ''}"
        guards = candidate.guards
        for words, globs in {**guards.rules.in_words(), "approved beforehand": guards.approved}.items():
            if globs:
                yield f"    {words}: {', '.join(f'{candidate.name}.{glob}' for glob in dict.fromkeys(globs))}"
    if staying := [it for it in plan.candidates if it.reason]:
        yield f"Staying with {client.title}:"
        yield from (f"  {_label(candidate)}: {candidate.reason}." for candidate in staying)
    if not plan.candidates:
        yield f"{client.title} has no servers yet. Run `setup` again after you add one."
    if plan.entry is None:
        return
    command = command_line([plan.entry["command"], *plan.entry["args"]])
    for secret in set(credentials_in(command)):
        command = command.replace(secret, "...")
    yield f"The entry '{APP_NAME}' runs: {command}"
    if names := [*members(plan.entry.get("env")), *entries.forwarded(plan.entry)]:
        yield f"  with the variables {', '.join(names)}"
    yield "The model may list a project's earlier sessions, unless you set listable = false under [sessions]."
    if isinstance(client, VSCode) and PROJECT_VARIABLE in members(plan.entry.get("env")):
        yield "A server depends on the open project, so VS Code will start the gateway only when a folder is open."
    if moving:
        yield f"{client.title} will ask about the gateway's execute_code, and no longer about these servers' tools."
        yield "The gateway asks about tools that a rule says to ask about."
        yield f"It asks about those that declare themselves destructive only if {client.title} can show its questions."
        yield 'Every other tool runs without a question. To be asked about all, set ask = ["*"] under [policy].'
    if moving and client.name in _UNATTENDED:
        yield f"For a run with nobody to ask, {_UNATTENDED[client.name]}."
    if plan.entry.get("required") is True:
        yield f"{client.title} will wait for the gateway, and stop if it cannot start. `required = false` changes that."
    if moving and client.name in _UNREADABLE:
        yield f"What you turned off or approved in {client.title}'s own windows is not in its files, and is NOT kept."
        yield "Put the tools that you turned off there in `deny`, under [policy]."


def file_changes(change: Change) -> Iterator[str]:
    for path, data in change.pending().items():
        yield f"{'Delete' if data is None else 'Change' if path.exists() else 'Create'} {path}"


def _label(candidate: Candidate) -> str:
    return f"{candidate.name} (only in {candidate.project})" if candidate.project else candidate.name
