"""Properties of joining, cutting, paging and keeping text."""

import re
from unittest.mock import patch

from hypothesis import given
from hypothesis import strategies as st

from kernel_gateway.config.pii import Pii
from kernel_gateway.privacy.vault import Vault
from kernel_gateway.sessions.output import transcript
from kernel_gateway.sessions.output.masked import MaskedText


def joined(chunks):
    output = transcript.Transcript()
    for chunk in chunks:
        output.write(chunk)
    return output.finish()


@given(
    st.lists(st.sampled_from(["ab", "c", "é", "\n", "\r", "\r\n", "\x1b[31m", "\x1b[0m", "\x1b]0;t\x07"])), st.data()
)
def test_how_output_was_chunked_makes_no_difference(pieces, data):
    text = "".join(pieces)
    cuts = sorted(data.draw(st.lists(st.integers(0, len(text)))))
    chunks = [text[start:end] for start, end in zip([0, *cuts], [*cuts, len(text)], strict=True)]
    assert joined(chunks) == joined([text])
    assert not set(joined(chunks)[0]) & set("\x1b\r[]")


@given(st.lists(st.text("xy\n", max_size=80), max_size=40))
def test_a_flood_keeps_its_ends_and_counts_the_rest(chunks):
    with patch.multiple(transcript, HEAD_CHARS=50, TAIL_CHARS=30, _MAX_LINE_CHARS=8):
        head, gap, tail = joined(chunks)
    whole = "".join(chunks)
    assert whole.startswith(head) and whole.endswith(tail) and len(head) + gap + len(tail) == len(whole)


@given(
    st.lists(st.sampled_from(["word ", "\n", "[EMAIL_12]", "é" * 30]), min_size=60, max_size=300), st.integers(200, 900)
)
def test_a_cut_fits_adds_up_and_splits_no_token(pieces, budget):
    whole = "".join(pieces)
    shown = MaskedText(whole).cut(budget, 1)
    assert len(shown) <= budget
    if shown != whole:
        head, left_out, tail = re.split(r"\n\[\.\.\. (\d+) .* \.\.\.\]\n", shown)
        assert whole.startswith(head) and whole.endswith(tail) and len(head) + int(left_out) + len(tail) == len(whole)
        assert head.count("[") == head.count("]") and tail.count("[") == tail.count("]")


@given(st.integers(0, 60), st.integers(0, 60))
def test_no_part_of_a_value_shows_at_the_edges_of_a_gap(end, start):
    text = "zz.qq@example.com 4111 1111 1111 1111 " * 200
    masked = MaskedText.of(text[: len(text) - end], 5, text[start:], Vault(Pii()).mask)
    assert not re.search(r"z|q|@|example|111", masked.head + masked.tail) and "[EMAIL_1]" in masked.tail


def test_text_that_is_too_slow_to_mask_keeps_its_ends():
    whole = "".join(f"{number}\n" for number in range(300_000))
    with patch("kernel_gateway.sessions.output.masked._MASK_SECONDS", -1):
        masked = MaskedText.of(whole, 0, "", str)
    assert masked.gap and len(masked) == len(whole) and whole.startswith(masked.head) and whole.endswith(masked.tail)
