"""Functions that outlive their session."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernel_gateway.config.pii import Pii
from kernel_gateway.errors import CallError
from kernel_gateway.privacy.vault import Vault
from kernel_gateway.tools.skills import MAX_SKILLS, Skills
from tests.support.agent import served

pytestmark = pytest.mark.anyio

SHOUT = '''def shout(text: str, times=1):
    """Repeat a greeting loudly."""
    # as it was written
    return js.loads(tools.fx.echo(text=upper(text))) * times, floor(pi), xml.sax.saxutils.escape("<")'''


def saved(agent, name):
    return agent.folder / "state" / "skills" / "local" / f"{name}.py"


async def test_a_skill_is_a_readable_file_that_later_sessions_use(gateway, agent):
    await agent.ok("import json as js, os, xml.sax.saxutils\nfrom math import floor, pi")
    await agent.ok(f"def upper(text): return f'\"{{text.upper()}}\"'\n{SHOUT}\nskills.save(shout)")
    assert saved(agent, "shout").read_text() == (
        "from math import floor\nfrom math import pi\nimport json as js\n"
        "import xml.sax.saxutils\n\n\n"
        f"def upper(text): return f'\"{{text.upper()}}\"'\n\n\n{SHOUT}\n"
    )
    async with gateway.new_session() as other:
        assert (
            await other.ok("skills.shout('a', times=2)")
            == await other.ok("await skills.shout('a', 2)")
            == "('AA', 3, '&lt;')"
        )
        assert await other.ok("'shout' in skills.list() and 'shout' in dir(skills)") == "True"
        assert "skills.shout(text: str, times=1)  # Repeat a greeting loudly." in await other.ok("print(skills)")
        assert (await other.call("search_tools", query="loud greeting")).meta["tools"][0] == ["skills", "shout"]
        assert "Repeat a greeting" in (await other.call("describe_tools", names=["skills.shout"])).text
        assert 'File "<skill shout>", line' in await other.fails("skills.shout(None)")
        await other.ok("skills.save(skills.shout)")
        assert SHOUT in await other.ok("skills.source('shout')")
        assert "Did you mean shout?" in await other.fails("skills.shuot()")
        await other.ok("skills.remove('shout')")
    assert "There is no skill 'shout'" in await agent.fails("skills.shout('a')") and not saved(agent, "shout").exists()


async def test_a_skill_outlives_the_gateway(tmp_path):
    for code, text in (("def two(): return 2\nskills.save(two); 0", "0"), ("skills.two()", "2")):
        async with served(tmp_path) as agent:
            assert await agent.ok(code) == text


@pytest.mark.parametrize(
    ("code", "call", "value"),
    [
        ("async def f(): return await tools.fx.echo(text='a')", "await skills.f()", "'a'"),
        ("import functools\n@functools.cache\ndef f(n): return n and n + f(n - 1)", "skills.f(3)", "6"),
        ("@skills.save\ndef f(): return 1", "skills.f()", "1"),
        ("if 1:\n    def f():\n        return '''\n    a'''", "skills.f()", r"'\n    a'"),
        ("def g(): return 4\nskills.save(g)\ndef f(): return skills.g()", "skills.f()", "4"),
        (
            "def f():\n    import math\n    with open('x', 'w'): return [math.e > n for n in (1,)]",
            "skills.f()",
            "[True]",
        ),
        ("from os.path import *\ndef f(): return basename('a/b')", "skills.f()", "'b'"),
        ("def f(): return 1\ndef f(): return 2", "skills.f()", "2"),
    ],
)
async def test_functions_as_people_write_them(gateway, agent, code, call, value):
    await agent.ok(f"{code}\nskills.save(f)")
    await agent.ok("globals().pop('f'), globals().pop('functools', 0), globals().pop('basename', 0)")
    assert await agent.ok(call) == value


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("rows = [1]\ndef bad(): return rows", "uses `rows`, a variable of this session"),
        ("n = 1\ndef bad(x=n): return x", "uses `n`"),
        ("n = 1\ndef bad():\n    global n\n    n += 1", "uses `n`"),
        ("n = 1\ndef helper(): return [n for _ in 'a']\ndef bad(): return helper()", "helper uses `n`"),
        ("max = 1\ndef bad(): return max", "uses `max`"),
        ("from math import pi\npi = 3\ndef bad(): return pi", "uses `pi`"),
        ("def bad(): return nothing", "`nothing`, which is not defined"),
        ("def outer(n):\n    def bad(): return n\n    return bad\nbad = outer(1)", "`n` of the function around it"),
        ("open('own.py', 'w').close(); import own\ndef bad(): return own", "module own, which only this session has"),
        ("import functools\ndef bad(): pass\nbad = functools.cache(bad)", "Write that as a decorator"),
        ("bad = lambda: 1", "defined with `def`"),
        ("bad = tools.fx.echo", "defined with `def`"),
        ("def bad(): return '[EMAIL_1]'", "the token [EMAIL_1]"),
        ("def bad(): return 'ann@example.com'", "personal data or a secret"),
        (f"def bad(): return '{'x' * 100_000}'", "more than 100,000 bytes"),
        ("def save(): pass\nbad = save", "none of list, remove, save, source"),
    ],
    ids=lambda text: text[:30],
)
async def test_what_cannot_outlive_the_session_is_refused(agent, code, message):
    await agent.ok("print('ann@' + 'example.com')")
    await agent.ok(code)
    assert message in await agent.fails("skills.save(bad)") and not saved(agent, "bad").exists()


async def test_a_file_that_a_person_edited_works_and_only_the_sandbox_runs_it(agent, tmp_path):
    (path := saved(agent, "edited")).parent.mkdir(parents=True, exist_ok=True)
    source = f"import os\r\nfree = os.path.exists('{tmp_path}')\r\ndef edited():\r\n    'Café.'\r\n    return free\r\n"
    path.write_bytes(source.encode("utf-8-sig"))
    saved(agent, "broken").write_text("def broken(:")
    assert "skills.edited()  # Café." in (await agent.call("search_tools", query="edited")).text
    assert await agent.ok("skills.edited()") == "False"
    assert "SyntaxError" in await agent.fails("skills.broken()")
    await agent.ok("skills.remove('broken')")


def test_the_gateway_enforces_the_limits_itself(tmp_path):
    skills, vault = Skills(tmp_path, "local"), Vault(Pii())
    for name, source in (
        ("../f", "def f(): 1"),
        ("f", "def g(): 1"),
        ("f", "\0"),
        ("f", "(" * 9999),
        ("f", "-" * 9999 + "1"),
    ):
        with pytest.raises(CallError):
            skills.save(name, source, vault)
    for number in (*range(MAX_SKILLS), 0):
        skills.save(f"f{number}", f"def f{number}(): pass", vault)
    with pytest.raises(CallError, match="already 500 skills"):
        skills.save("more", "def more(): pass", vault)
    assert len(list(tmp_path.rglob("*.py"))) == len(skills.all()) == MAX_SKILLS


@given(st.sampled_from(["", ".", "..", "../x", "a/b", "é" * 200, "alice"]) | st.text())
def test_a_callers_skills_are_their_own(tmp_path_factory, caller):
    state = tmp_path_factory.mktemp("state")
    Skills(state, caller).save("f", "def f(): pass", Vault(Pii()))
    assert len(list(state.glob("skills/*/f.py"))) == 1 and not Skills(state, caller + ".").all()


async def test_a_function_can_be_saved_from_a_restored_kernel(gateway, agent):
    await agent.ok("import json\nfrom collections import Counter as Tally")
    await agent.ok("echo, kept = tools.fx.echo, skills\ndef tally(text): return json.dumps(Tally(text))")
    fork = replace(agent, session=(await agent.manage("fork")).meta["session"])
    assert await fork.ok("kept.save(tally); skills.tally(echo(text='aa'))") == """'{"a": 2}'"""
    assert await fork.ok("loaded = skills.tally; loaded('')") == "'{}'"
    again = replace(agent, session=(await fork.manage("fork")).meta["session"])
    assert await again.ok("loaded('b')") == """'{"b": 1}'"""
