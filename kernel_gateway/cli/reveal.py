"""`kernel-gateway reveal`: prints a text with its tokens replaced by their values."""

import io
import re
import sys
from argparse import Namespace

from kernel_gateway.cli.stored import open_store
from kernel_gateway.errors import SessionError
from kernel_gateway.journal.real_values import PastedText
from kernel_gateway.privacy.files.encoding import Encoding, encoding_of
from kernel_gateway.system.terminal import END_OF_INPUT

_LOCAL = "local"  # the caller on stdio
# Controls other than tabs and line ends, and those that reorder the text around them.
_ACTS_ON_TERMINAL = re.compile(r"\r(?!\n)|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


async def main(options: Namespace) -> int:
    _, store = open_store(options)
    caller, notices = options.caller, list[str]()
    if options.session is None:
        pasted = PastedText(_text(options.text))
        pasted.look_in_store(store, caller)
        if caller is None:
            caller = _choose(pasted.callers, notices)
    else:
        folder, header = store.look_up(options.session)
        if caller not in (None, header.caller):
            raise SessionError(f"That session belongs to the caller {header.caller}. Leave out --caller.")
        pasted = PastedText(_text(options.text))
        pasted.look_in_session(folder)
    revealed = pasted.reveal(caller, show=_harmless)
    text = revealed.text
    if sys.stdout.isatty():
        text = _harmless(text).removeprefix("\ufeff")
        text += "\n" * (not text.endswith("\n"))
    sys.stdout.buffer.write(text.encode(errors="surrogateescape"))
    sys.stdout.buffer.flush()
    for notice in (*notices, *revealed.notices):
        print(f"kernel-gateway: {_harmless(notice)}", file=sys.stderr)
    return 0


def _text(words: list[str]) -> str:
    if words not in ([], ["-"]):
        return " ".join(words) + "\n"
    if sys.stdin.isatty():
        print(f"Paste the text, then press Enter and {END_OF_INPUT}.", file=sys.stderr)
    data = sys.stdin.buffer.read()
    encoding = encoding_of(data, io.BytesIO()) or Encoding("utf-8")
    if encoding.name.startswith("utf-16"):
        return data.decode(encoding.name, "replace").removeprefix("\ufeff")
    return data.decode(encoding.name, encoding.errors)


def _choose(callers: list[str], notices: list[str]) -> str:
    """Returns whose values to show when no caller was named. Each caller has its own `[EMAIL_1]`."""
    if not (others := [caller for caller in callers if caller != _LOCAL]):
        return _LOCAL
    if _LOCAL in callers:
        notices.append(f"These are the values of the caller {_LOCAL}. For those of {', '.join(others)}, add --caller.")
        return _LOCAL
    if len(others) > 1:
        raise SessionError(f"Several callers have these tokens: {', '.join(others)}. Name one with --caller.")
    notices.append(f"These are the values of the caller {others[0]}.")
    return others[0]


def _harmless(text: str) -> str:
    return _ACTS_ON_TERMINAL.sub(lambda found: ascii(found[0])[1:-1], text)
