"""What a model writes out of habit from Node scripts, and the errors that it then reads."""

import pytest

pytestmark = pytest.mark.anyio


async def test_the_names_of_a_commonjs_script(shared):
    code = "module.exports = { a: 1 }; require.main === module && __filename.startsWith(__dirname)"
    assert await shared.ok(code) == "true"


async def test_a_cell_that_ends_in_a_flowing_stream_waits_for_it(shared):
    code = """
        import fs from "node:fs";
        fs.writeFileSync("rows", "x".repeat(1e6));
        let size = 0;
        fs.createReadStream("rows").on("data", (part) => size += part.length).on("end", () => console.log(size));
    """
    assert await shared.ok(code) == "1000000\n"
    assert "ReadStream" in await shared.ok('fs.createReadStream("rows")')


async def test_errors_name_their_kind_and_quote_the_line(shared):
    assert (await shared.fails("1;\nfunction f(: {")).endswith(":2\n        function f(: {")
    assert '"npm:NAME"' in await shared.fails('import "http://127.0.0.1/a.ts"')
    text = await shared.fails("class Odd extends Error { code = 7; toString() { return '?' } }\nthrow new Odd('why')")
    assert "why\n" in text and text.endswith(":2\n        throw new Odd('why')\n{\n  code: 7\n}")


@pytest.mark.parametrize(
    "failing",
    [
        "JSON.parse(email)",
        'JSON.parse(`{"number": 1, "to": \'${email}\'}`)',
        'JSON.parse(`["${email}", "a"}]`.replace("}", ",,"))',
        "await new Response(email).json()",
        "Buffer.alloc(email)",
    ],
)
async def test_a_value_that_an_error_clips_is_not_readable(shared, failing):
    context = {"email": "alexandra.richardson@example.com"}
    for code in (failing, f"try {{ {failing} }} catch (error) {{ console.log(error.message) }}"):
        text = (await shared.run(code, context=context)).text
        assert ("JSON" in text or "type string" in text) and "alexa" not in text and "com" not in text
