"""What comes back from a cell, and how much."""

import base64
import io
import re

import PIL.Image
import pytest

pytestmark = pytest.mark.anyio

BUDGET = 20_000
MARKER = re.compile(r"\n\[\.\.\. (\d+) characters left out; .*cell=(\d+), offset=(\d+)\) \.\.\.\]\n")


async def test_everything_comes_in_order(agent):
    text = await agent.ok("""
        import ctypes, logging, os, subprocess, sys
        from IPython.display import HTML, JSON, Markdown
        print("python", end=" ")
        print("stderr", file=sys.stderr)
        os.write(1, b"descriptor\\n")
        ctypes.CDLL(None).printf(b"c\\n")
        subprocess.run("echo child; echo child-stderr >&2", shell=True)
        logging.warning("log")
        sys.stdout.buffer.write(b"bytes \\xe9\\n")
        print("open line", end="")
        display({"a": 1}, Markdown("**md**"), HTML("<b>html</b>"), JSON({"k": [1]}))
        print("\\x1b[1;31mcolour\\x1b[0m é😀")
        "last"
    """)
    assert text.split("\n") == [
        *("python stderr", "descriptor", "c", "child", "child-stderr", "WARNING:root:log", "bytes \ufffd"),
        *("open line", "{'a': 1}", "**md**", "<b>html</b>", '{"k":[1]}', "colour é😀", "'last'"),
    ]


async def test_c_code_that_holds_the_gil_can_print_more_than_a_pipe_holds(agent):
    answer = await agent.run("import ctypes; ctypes.PyDLL(None).write(1, b'x' * 500_000, 500_000);")
    assert answer.outcome == ("ok", "kept") and await agent.read_all(1) == "x" * 500_000


async def test_output_keeps_its_order_when_the_kernel_is_slow_to_send_it(agent):
    await agent.ok("""
        import time
        session = get_ipython().kernel.session
        def late(*message, **options):
            del session.send
            time.sleep(0.5)
            return session.send(*message, **options)
        session.send = late
        for n in range(5000): print(n, 'x' * 40)
    """)
    assert await agent.read_all(1) == "".join(f"{n} {'x' * 40}\n" for n in range(5000))


async def test_closing_the_streams_does_not_silence_later_cells(agent):
    await agent.ok("import os, sys; sys.stdout.close(); sys.stderr.close(); os.close(1)")
    assert await agent.ok("print('heard'); os.system('echo too');") == "heard\ntoo\n"


async def test_many_flushed_prints_add_up_and_can_be_paged(agent):
    whole = "".join(f"line {n}\n" for n in range(20_000))
    text = await agent.ok("for n in range(20_000): print('line', n, flush=True)")
    head, left_out, cell, offset, tail = MARKER.split(text)
    assert BUDGET * 0.9 < len(text) <= BUDGET and tail.endswith("line 19999\n")
    assert len(head) == int(offset) and whole == head + whole[len(head) :][: int(left_out)] + tail
    assert await agent.read_all(int(cell)) == whole
    assert (await agent.call("read_output", cell=1, offset=7, limit=6)).text == "line 1"


async def test_many_displays_all_arrive(agent):
    await agent.ok("for n in range(3000): display(n)")
    assert await agent.read_all(1) == "\n".join(map(str, range(3000)))


@pytest.mark.parametrize(
    ("code", "end"),
    [
        ("raise ValueError('x' * 2**20 + 'end')", "xend"),
        ("raise ValueError('x' * 2**25 + 'end')", "xend"),
        ("'x' * 5 * 2**20 + 'end'", "xend'"),
        ("display('é' * 2**24 + 'end')", "éend'"),
    ],
)
async def test_huge_values_share_the_budget(agent, code, end):
    answer = await agent.run(code)
    assert answer.meta["state"] == "kept" and len(answer.text) <= BUDGET
    assert MARKER.search(answer.text) and answer.text.rstrip().endswith(end)


async def test_a_flood_is_bounded_in_memory_and_on_disk(agent):
    process = agent.process
    before = process.memory_info().rss
    text = await agent.ok("for _ in range(300): print('y' * 999_999)\nprint('the end')", timeout=120)
    head, left_out, _, _, tail = MARKER.split(text)
    assert tail.endswith("the end\n") and len(head) + int(left_out) + len(tail) == 300_000_008
    with open(f"/proc/{process.pid}/status") as status:
        assert int(re.search(r"VmHWM:\s+(\d+)", status.read())[1]) * 1024 - before < 150e6
    assert sum(path.stat().st_size for path in agent.stored.rglob("*")) < 10e6
    middle = await agent.call("read_output", cell=1, offset=100_000_000)
    assert "too many to keep" in middle.notices


@pytest.mark.parametrize(
    ("code", "shown"),
    [
        ("for n in range(10_001): print(f'\\r{n}%', end='', flush=True)", "10000%"),
        ("print('a')\nfor n in range(3): print(n, end='\\r')\nprint()\nprint('b', end='\\r\\n')", "a\n2\nb\n"),
        ("display(0, display_id=5).update(1); clear_output(wait=1)", "1"),
        ("for n in range(3): clear_output(); print(n)", "2\n"),
        ("for n in range(3): print(n); clear_output(wait=True)", "2\n"),
        ("bar = display(0, display_id=True); print('after')\nfor n in range(9): bar.update(n)", "8\nafter\n"),
    ],
)
async def test_redrawn_output_shows_its_final_state(agent, code, shown):
    assert await agent.ok(f"from IPython.display import clear_output\n{code}") == shown


async def test_a_large_picture_is_scaled_and_its_original_kept(agent):
    answer = await agent.run("""
        import os, PIL.Image
        PIL.Image.frombytes("RGB", (1500, 1200), os.urandom(1500 * 1200 * 3))
    """)
    (image,) = answer.images
    assert len(image.data) < 1e6
    PIL.Image.open(io.BytesIO(base64.b64decode(image.data))).load()
    assert (await agent.workspace() / re.search(r"images/\S+", answer.notices)[0]).stat().st_size > 5e6


async def test_of_many_pictures_the_rest_stay_in_the_workspace(agent):
    answer = await agent.run("import PIL.Image\nfor n in range(200): display(PIL.Image.new('L', (4, 4), n))")
    assert [block.type for block in answer.result.content] == ["text", *["image"] * 8, "text"]
    assert "192" in answer.notices and len(list((await agent.workspace() / "images").iterdir())) == 192


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"cell": 5}, "no cell 5"), ({"cell": 1, "offset": 9}, "past the end"), ({"cell": 1, "offset": -1}, "'offset'")],
)
async def test_read_output_says_what_is_wrong(agent, arguments, message):
    await agent.ok("1")
    answer = await agent.call("read_output", **arguments)
    assert answer.is_error and message in answer.text


@pytest.mark.parametrize(
    "cell",
    [
        "import io, sys; sys.stdout = io.StringIO(); 1/0",
        "import logging; logging.basicConfig(level=logging.DEBUG)",
        "import sys; sys.stdout.buffer.write(b'a\\xe2')",
        "import sys; sys.stdout.detach()",
    ],
)
async def test_one_cell_does_not_spoil_the_output_of_the_next(agent, cell):
    await agent.run(cell)
    assert await agent.ok("print('next')") == "next\n"


async def test_a_long_result_is_not_cut_silently(agent):
    assert await agent.ok("list(range(1200))") == str(list(range(1200)))
    assert (await agent.ok("set(range(1200))")).endswith("1199}")


async def test_an_updated_picture_shows_its_last_frame(agent):
    answer = await agent.run("""
        import PIL.Image
        shown = display(PIL.Image.new("L", (1, 1)), display_id=True)
        for width in range(2, 15): shown.update(PIL.Image.new("L", (width, 1)))
    """)
    (image,) = answer.images
    assert PIL.Image.open(io.BytesIO(base64.b64decode(image.data))).width == 14
