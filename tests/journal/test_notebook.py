"""`kernel-gateway notebook`"""

import json

import nbformat
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nbformat.sign import MemorySignatureStore, NotebookNotary

from kernel_gateway.config.settings import Settings
from kernel_gateway.gateway import open_gateway
from kernel_gateway.hosts.interface import Cleared, Display, Raised, Stream
from kernel_gateway.journal.notebook import outputs
from kernel_gateway.journal.records import CellReply, CellRequest
from kernel_gateway.sessions.output.collect import Outputs
from tests.support.agent import served, write_config
from tests.support.upstream import FIXTURE

pytestmark = pytest.mark.anyio


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


async def test_it_holds_what_the_model_saw_with_its_calls(agent):
    await agent.ok("import pandas as pd\nprint('before')\npd.DataFrame({'n': [1, 2]})")
    await agent.ok("import matplotlib.pyplot as plt; plt.plot([1, 2]);")
    await agent.fails("tools.fx.echo(text='a'); print('then'); tools.fx.fail()")
    cut = await agent.ok("print('y' * 50_000)", context={"given": 2**70})
    await agent.run("import os; os._exit(1)")
    notebook = await agent.notebook()
    table, plot, failed, long, died = code_cells(notebook)
    assert [output.output_type for output in table.outputs] == ["stream", "execute_result"]
    assert "<table" in table.outputs[1].data["text/html"] and "image/png" in plot.outputs[-1].data
    assert (failed.outputs[0].text, failed.outputs[1].ename) == ("then\n", "ToolError")
    own = failed.metadata.kernel_gateway
    assert (own.author, own.status) == ("agent", "error") and 0 < own.seconds < 60
    assert [(call.tool, call.outcome) for call in own.tool_calls] == [("fx.echo", "ok"), ("fx.fail", "error")]
    assert 'fx.echo {"text":"a"} -> ok' in notebook.cells[notebook.cells.index(failed) + 1].source
    assert long.outputs[0].text == cut and json.loads(long.metadata.kernel_gateway.context) == {"given": 2**70}
    assert died.metadata.kernel_gateway.status == "died" and "exited with code 1" in notebook.cells[-1].source


async def test_it_is_masked_everywhere_and_never_trusted(gateway, tmp_path):
    async with gateway.new_session() as agent:
        await agent.ok(
            """
            import pandas as pd
            from IPython.display import HTML
            row = tools.fx.mirror(to="ann@example.com", note="```\\n<script>")
            display(pd.DataFrame([row]), HTML("<script>alert(1)</script><b>kept</b><img src='http://127.0.0.1/'>"))
            display({"text/plain": "harmless", "text/html": "<b>bob@example.com</b>"}, raw=True)
            """,
            context={"who": "cid@example.com"},
        )
        await agent.fails("tools.fx.fail(message='no dee@example.com')")
    await agent.command("notebook", agent.session, "-o", path := tmp_path / "closed.ipynb")
    text = path.read_text()
    assert "@example" not in text and "[EMAIL_1]" in text and agent.session not in text and "trusted" not in text
    notebook = nbformat.reads(text, as_version=4)
    notary = NotebookNotary(secret=b"k", store_factory=MemorySignatureStore)
    html = notebook.cells[0].outputs[1].data["text/html"]
    assert "<b>kept</b>" in html and "<script" not in html and "<img" not in html
    assert not notary.check_signature(notebook) and not notary.check_cells(notebook)
    assert "\n````text\n" in notebook.cells[1].source


async def test_exports_and_replay_mask_by_the_sessions_own_settings_and_all_that_it_learned(tmp_path):
    settings = {"servers": {"fx": FIXTURE}, "pii": {"patterns": {"BADGE": r"B-\d{5}"}}}
    async with served(tmp_path, settings) as gateway:
        agent = await gateway.started()
        assert await agent.ok("'B-12345'") == "'[BADGE_1]'"
        await agent.ok("who = 'Zedekiah' + ' Quux'; tools.fx.echo(text='find ' + who);")
        assert "[NAME_1]" in await agent.ok("tools.fx.mirror(full_name=who)")
    write_config(tmp_path, {})
    shown = json.dumps(await agent.notebook()) + (await agent.command("audit")).stdout
    assert "B-12345" not in shown and "Quux" not in shown and "find [NAME_1]" in shown
    await agent.command("replay", agent.session)


@pytest.mark.parametrize("has_file", [True, False])
async def test_going_back_to_the_default_masking_tightens_exports(tmp_path, has_file):
    async with served(tmp_path, {"pii": {"kinds": ["EMAIL"], "patterns": {"BADGE": r"B-\d{5}"}}}) as gateway:
        await (agent := await gateway.started()).ok("'B-12345'")
    config = write_config(tmp_path, {}) if has_file else None
    async with open_gateway(Settings(state_dir=tmp_path / "state"), config_file=config, keep_spare=False) as later:
        result = await later.sessions.get(agent.session).execute(CellRequest("print('call me on +1 415 555 0132')"))
        assert result.reply.text == "call me on [PHONE_1]\n"
    exported = json.dumps(await agent.notebook())
    assert "0132" not in exported
    assert ("B-12345" in exported) == has_file  # with no file, nothing says that the pattern was taken back


async def test_an_export_issues_no_token(agent):
    await agent.ok("to = 'bob@example.com'")
    source = code_cells(await agent.notebook())[0].source
    assert await agent.ok("print('ann@example.com')") == "[EMAIL_1]\n" and "bob" not in source
    assert "[EMAIL] is not a token" in await agent.fails(f"{source}; tools.fx.mirror(to=to)")


_TEXT = st.text("ab\n", max_size=6)
_IDS = st.sampled_from([None, "x", "y"])


@given(
    st.lists(
        st.builds(Stream, st.just("stdout"), _TEXT)
        | st.builds(Display, st.fixed_dictionaries({"text/plain": _TEXT}), _IDS, st.booleans())
        | st.builds(Raised, st.just("E"), st.just(""), _TEXT)
        | st.builds(Cleared, st.booleans())
    )
)
def test_the_outputs_are_the_replys_text_in_pieces(events):
    shown = Outputs()
    for event in events:
        shown.add(event)
    text, _, _ = shown.transcript.finish()
    pieces = [
        output.get("text") or "\n".join(output.get("traceback") or [output["data"]["text/plain"]]) + "\n"
        for output in outputs(1, CellReply("ok", "kept", text, shown.blocks(text, text, str, str)))
    ]
    assert "".join(pieces) in (text, text + "\n")
