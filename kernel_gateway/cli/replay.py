"""`kernel-gateway replay`: runs a session again on its recorded tool results, and reports the first difference."""

import difflib
import itertools
import sys
from argparse import Namespace

from kernel_gateway.cli.stored import open_store
from kernel_gateway.config.file import find_config
from kernel_gateway.config.pii import Pii
from kernel_gateway.config.policy import Policy
from kernel_gateway.config.settings import Settings
from kernel_gateway.errors import SessionError
from kernel_gateway.gateway import open_gateway
from kernel_gateway.journal import recorded_settings
from kernel_gateway.sessions.replay import Difference

_MAX_DIFF_LINES = 40
_MAX_LINE_CHARS = 300
_LINES_COMPARED = 2000


async def main(options: Namespace) -> int:
    settings, store = open_store(options)
    folder, header = store.look_up(options.handle)
    config, difference, number = find_config(options.config), None, 0
    with folder.read() as source:
        total, _ = source.latest()
        if (last := total if options.until is None else options.until) > total:
            raise SessionError(f"There is no cell {last}: this session has run {total}.")
        offline = _offline(settings, recorded_settings.of(source))
        opening = open_gateway(offline, sandbox=not options.no_sandbox, config_file=config, keep_spare=False)
        async with opening as gateway, gateway.sessions.replaying(source, header.caller) as replay:
            for cell in itertools.islice(source.cells(), last):
                print(f"Cell {cell.number} of {last}: ", end="", file=sys.stderr, flush=True)
                found = await replay.run(cell)
                same = f"not compared, since {why}" if (why := replay.why_not_compared(cell)) else "same"
                print("differs" if found else same, file=sys.stderr)
                if found and difference is None:
                    difference, number = found, cell.number
                    if options.until is None:
                        break
            if options.until is not None:
                replay.keep()
    print(_report(number, difference) if difference else f"All {last} cells gave the recorded output.")
    if options.until is not None:
        print(f"Session {replay.handle} is as it was after cell {last}. Its later calls go to the real servers.")
    return int(difference is not None)


def _offline(settings: Settings, recorded: recorded_settings.RecordedSettings) -> Settings:
    """Returns settings under which a replay changes nothing outside its session, and masks as the original did."""
    pii = recorded.pii(settings.pii) if recorded.is_masked else Pii(mode="off")
    mounts = tuple(mount.model_copy(update={"writable": False}) for mount in settings.sandbox.mounts)
    sandbox = settings.sandbox.model_copy(update={"network": (), "mounts": mounts})
    return settings.model_copy(update={"servers": {}, "sandbox": sandbox, "pii": pii, "policy": Policy()})


def _report(number: int, difference: Difference) -> str:
    before, after = difference.recorded.splitlines(), difference.replayed.splitlines()
    # difflib is quadratic, so it gets only the part where they begin to differ.
    same = sum(1 for _ in itertools.takewhile(lambda pair: pair[0] == pair[1], zip(before, after, strict=False)))
    part = slice(start := max(0, same - 2), start + _LINES_COMPARED)
    diff = difflib.unified_diff(before[part], after[part], "recorded", "replayed", lineterm="", n=2)
    lines = [line[:_MAX_LINE_CHARS] for line in itertools.islice(diff, _MAX_DIFF_LINES) if not line.startswith("@@")]
    return "\n".join([f"Cell {number} is the first that differs: it {difference.what}.", *lines])
