"""The command line. Each command's module is imported only when it runs, so that --help is instant."""

import argparse
import gc
import importlib
import io
import sys
from pathlib import Path

from kernel_gateway import __version__
from kernel_gateway.errors import GatewayError, first_error

_CLIENTS = "claude-code claude-desktop cursor vscode codex gemini".split()
_INTERRUPTED = 130
_OBJECTS_PER_COLLECTION = 50_000  # at Python's default, collecting slows imports and large results
_SWITCH_SECONDS = 0.0005  # while a thread masks, the event loop waits this long after each system call


def main(argv: list[str] | None = None) -> int:
    arguments = sys.argv[1:] if argv is None else list(argv)
    # The command may follow its options, and may be left out.
    parser = _parser()
    if (index := _command_index(arguments, parser)) is not None:
        arguments.insert(0, arguments.pop(index))
    elif not arguments or (arguments[0].startswith("--") and arguments[0] not in ("--help", "--version")):
        arguments.insert(0, "serve")
    options, rest = parser.parse_known_args(arguments)
    if rest and options.command != "lab":
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    options.rest = rest
    if isinstance(sys.stdout, io.TextIOWrapper):  # a cell can print any character or line end, whatever the system
        sys.stdout.reconfigure(encoding="utf-8", newline="\n")
    if isinstance(sys.stderr, io.TextIOWrapper):
        sys.stderr.reconfigure(encoding="utf-8", errors="backslashreplace")

    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    sys.setswitchinterval(_SWITCH_SECONDS)

    from kernel_gateway.system import parent_process, pipes, processes
    from kernel_gateway.wire.stopping import STOP_SECONDS

    processes.prepare_this_process()
    if options.command == "serve" and options.http is None and pipes.can_await(0, 1):
        parent_process.fork_gateway(STOP_SECONDS)

    # Only now, so that the parent process stays small.
    import logging

    import anyio

    logging.basicConfig(stream=sys.stderr, format="kernel-gateway: %(message)s")
    status = 2
    try:
        status = anyio.run(importlib.import_module(f"{__name__}.{options.command}").main, options)
    except* (KeyboardInterrupt, BrokenPipeError):
        status = _INTERRUPTED
    except* (GatewayError, OSError) as group:
        logging.getLogger(__name__).error("%s", first_error(group))
    return status


def _command_index(arguments: list[str], parser: argparse.ArgumentParser) -> int | None:
    """Returns where the command is. A word that is the value of an option is not one, as in `--config demo`."""
    (commands,) = (action for action in parser._actions if isinstance(action, argparse._SubParsersAction))
    actions = (action for command in commands.choices.values() for action in command._actions)
    take_a_value = {flag for action in actions if action.nargs != 0 for flag in action.option_strings}
    pairs = enumerate(zip(("", *arguments), arguments, strict=False))
    return next(
        (index for index, (before, word) in pairs if word in commands.choices and before not in take_a_value), None
    )


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="kernel-gateway", description="An MCP server that runs an agent's Python with your MCP tools preloaded."
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def add(name: str, summary: str, *, configured: bool = True, runs_code: bool = True) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        if configured:
            command.add_argument(
                "--config", type=Path, metavar="FILE", help="TOML settings (default: config.toml in your config folder)"
            )
            command.add_argument(
                "--servers",
                type=Path,
                action="append",
                default=[],
                metavar="FILE",
                help="an MCP client's own file, to take servers from",
            )
            command.add_argument(
                "--allow-private-urls",
                action="store_true",
                help="let every server's URL be on this machine or a private network",
            )
        if runs_code:
            command.add_argument(
                "--no-sandbox", action="store_true", help="run code unconfined, with your files and your network"
            )
        return command

    serve = add("serve", "Serve MCP on standard input and output (the default), or over HTTP.")
    serve.add_argument("--http", metavar="[HOST:]PORT", help="serve Streamable HTTP at /mcp (default host: 127.0.0.1)")
    serve.add_argument("--session", metavar="NAME", help="use the session of this name, in this process and later ones")
    serve.add_argument(
        "--listable", action="store_true", help="let the model list earlier sessions, unless sessions.listable is false"
    )
    serve.add_argument("--no-auth", action="store_true", help="with --http on loopback: ask for no token")
    serve.add_argument("--log-format", choices=["text", "json"], default="text")
    reload = add("reload", "Have a running HTTP service take new tokens and policy.", configured=False, runs_code=False)
    reload.add_argument("--config", type=Path, metavar="FILE", help="the file that the service was started with")
    setup = add("setup", "Put a client's servers behind the gateway. Options such as --config go in its entry.")
    setup.add_argument("client", nargs="?", choices=_CLIENTS, metavar="CLIENT", help=f"one of {', '.join(_CLIENTS)}")
    setup.add_argument("--yes", action="store_true", help="do not ask before changing files")
    setup.add_argument("--dry-run", action="store_true", help="only show what would change")
    setup.add_argument("--undo", action="store_true", help="give the client its servers back")
    add("demo", "Show the whole idea against a built-in server, as a model would see it.", configured=False)
    run = add("run", "Run code as execute_code does. Exits 1 if it fails.")
    source = run.add_mutually_exclusive_group(required=True)
    source.add_argument(
        "file", nargs="?", metavar="FILE", help="a Python or TypeScript file, a notebook, or - for standard input"
    )
    source.add_argument("-c", dest="code", metavar="CODE", help="the code itself")
    run.add_argument("--session", metavar="HANDLE", help="carry on in this session, not a new one")
    run.add_argument("--language", choices=["python", "typescript", "javascript"], help="default: by the file's name")
    run.add_argument("--package", dest="packages", action="append", default=[], metavar="REQUIREMENT")
    run.add_argument("--timeout", type=_seconds, metavar="SECONDS", help="for each cell (default: limits.timeout)")
    tools = add("tools", "Show each server's health, or search their tools.")
    tools.add_argument("query", nargs="*", metavar="QUERY")
    tools.add_argument("--server", metavar="NAME", help="only this server's tools")
    tools.add_argument("--caller", metavar="NAME", help="as this HTTP caller has them, with its policy and accounts")
    tools.add_argument("--limit", type=_count, metavar="N")
    tools.add_argument("--detail", choices=["names", "summary", "full"], default="summary")
    login = add("login", "Sign in to a server with OAuth.", runs_code=False)
    login.add_argument("server", metavar="SERVER")
    login.add_argument("--caller", metavar="NAME", help="for this HTTP caller alone, on a per_caller server")
    login.add_argument("--forget", action="store_true", help="sign out, or erase a caller's home for a local server")
    login.add_argument("--no-browser", action="store_true", help="print the address instead of opening it")
    add("doctor", "Prove the sandbox on this machine and check the set-up.")
    image = add("image", "Build the container image of this installation, and print its name.", runs_code=False)
    image.add_argument("--tag", metavar="NAME", help="also give it this name")
    sessions = add("sessions", "List the sessions in the state folder, rename one, or erase some.", runs_code=False)
    sessions.add_argument(
        "action", nargs="?", choices=["rm", "rename"], help="rm HANDLE...: erase with all data; rename HANDLE TITLE"
    )
    sessions.add_argument("words", nargs="*", metavar="HANDLE")
    sessions.add_argument("--search", default="", metavar="WORDS", help="only those with these in their title or name")
    sessions.add_argument("--json", action="store_true")
    put = add("put", "Copy files into a session's workspace. Nothing there is replaced.")
    put.add_argument("handle", metavar="HANDLE")
    put.add_argument("files", nargs="+", type=Path, metavar="FILE")
    get = add("get", "Copy a file out of a session's workspace, or a folder as a zip.")
    get.add_argument("handle", metavar="HANDLE")
    get.add_argument("path", metavar="PATH", help="in the workspace; . for all of it")
    get.add_argument(
        "-o", dest="output", metavar="FILE", help="or a folder, or - for standard output (default: a new file here)"
    )
    notebook = add("notebook", "Write a session as a notebook, masked.", runs_code=False)
    notebook.add_argument("handle", metavar="HANDLE")
    notebook.add_argument("-o", dest="output", type=Path, metavar="FILE", help="default: standard output")
    replay = add("replay", "Run a session again against its recorded tool results. Exits 1 if a cell differs.")
    replay.add_argument("handle", metavar="HANDLE")
    replay.add_argument("--until", type=_count, metavar="N", help="stop after cell N, and keep that session")
    audit = add("audit", "Show the calls, refusals and approvals on record, oldest first.", runs_code=False)
    audit.add_argument("--session", metavar="HANDLE")
    audit.add_argument("--caller", metavar="NAME")
    audit.add_argument("--tool", default="*", metavar="GLOB", help="such as 'crm.*'")
    audit.add_argument("--limit", type=_count, metavar="N", help="only the last N")
    audit.add_argument("--json", action="store_true", help="one object a line")
    reveal = add("reveal", "Print a text with its tokens replaced by their real values.", runs_code=False)
    reveal.add_argument("text", nargs="*", metavar="TEXT", help="default: standard input")
    reveal.add_argument("--session", metavar="HANDLE", help="only this session's tokens")
    reveal.add_argument("--caller", metavar="NAME", help="an HTTP caller, since each has tokens of its own")
    approve = add("approve", "Answer the tool calls that wait for a person.", runs_code=False)
    approve.add_argument("ids", nargs="*", metavar="ID", help="default: ask about each call as it comes")
    approve.add_argument("--deny", action="store_true", help="refuse these calls")
    approve.add_argument("--remember", action="store_true", help="also allow their tools for the rest of the session")
    approve.add_argument("--list", action="store_true", help="show what is waiting, and end")
    approve.add_argument("--json", action="store_true", help="as --list, in JSON")
    add("lab", "Open JupyterLab with the panel. Other options, such as --port, go to `jupyter lab`.")
    add("node", "Run kernels for a gateway, which starts this through sandbox.node.", configured=False, runs_code=False)
    return parser


def _count(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError("must be a whole number greater than 0")
    return int(text)


def _seconds(text: str) -> float:
    try:
        if 0 < (seconds := float(text)) < float("inf"):
            return seconds
    except ValueError:
        pass
    raise argparse.ArgumentTypeError("must be a number greater than 0")
