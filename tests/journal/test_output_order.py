"""A reply's text, displays and pictures as outputs, in the order in which they were shown."""

import base64

from hypothesis import given
from hypothesis import strategies as st

from kernel_gateway.hosts.interface import Display, Stream
from kernel_gateway.journal.notebook import outputs
from kernel_gateway.journal.records import CellReply
from kernel_gateway.sessions.output.collect import Outputs

PICTURE = {"image/png": base64.b64encode(b"\x89PNG\r\n\x1a\n").decode()}


@given(st.lists(st.sampled_from(["line", "display", "picture"]), max_size=8))
def test_each_picture_comes_between_what_was_shown_before_and_after_it(kinds):
    shown = Outputs()
    for n, kind in enumerate(kinds):
        data = PICTURE if kind == "picture" else {"text/plain": f"{n}\n{n}"}
        shown.add(Stream("stdout", f"{n}\n{n}\n") if kind == "line" else Display(data))
    text, _, _ = shown.transcript.finish()
    blocks, images = shown.blocks(text, text, str, str), shown.images
    made = outputs(1, CellReply("ok", "kept", text, blocks, images.kept, image_lines=images.lines))
    words = [word for it in made for word in (it.get("text") or it["data"].get("text/plain", "picture")).split()]
    assert words == [word for n, kind in enumerate(kinds) for word in ([kind] if kind == "picture" else [str(n)] * 2)]
