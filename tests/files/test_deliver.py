"""`deliver` on stdio, where files go to the outbox."""

import csv
import json
import os
import stat
import zipfile
from html.parser import HTMLParser

import pytest
from hypothesis import given
from hypothesis import strategies as st
from mcp import Client, StdioServerParameters

from kernel_gateway.sessions.files.names import safe_name
from tests.files.conftest import audited
from tests.support.agent import COMMAND, Agent, served, with_temp
from tests.support.upstream import FIXTURE

pytestmark = pytest.mark.anyio

EMAIL = "ann@example.com"


def names(folder):
    return sorted(os.listdir(folder)) if folder.exists() else []


async def test_a_file_arrives_as_it_is_and_outlives_its_session(gateway, outbox):
    agent = await gateway.started()
    answer = await agent.run(f"""
        import os
        open('report.csv', 'wb').write(b'{EMAIL}\\r\\n' + bytes(range(256)) * 9000)
        os.chmod('report.csv', 0o777)
        where = deliver('report.csv')
        tools.fx.mirror(path=where)['path']
    """)
    assert answer.text == repr(str(outbox / "report.csv"))
    assert f"Delivered to the user: {outbox}/report.csv (2.3 MB)" in answer.notices
    assert await audited(agent) == [("deliver", "ok"), ("fx.mirror", "ok")]
    await agent.command("sessions", "rm", agent.session)
    assert not agent.stored.exists() and names(outbox) == ["report.csv"]
    assert (outbox / "report.csv").read_bytes() == f"{EMAIL}\r\n".encode() + bytes(range(256)) * 9000
    assert stat.S_IMODE((outbox / "report.csv").stat().st_mode) == 0o600


async def test_nothing_in_the_outbox_is_replaced_or_written_through(agent, outbox, tmp_path):
    outbox.mkdir()
    (outbox / "a.txt").write_text("theirs")
    (outbox / "a (2).txt").symlink_to(tmp_path / "elsewhere")
    (outbox / "a (3).txt").mkdir()
    assert "a (4).txt" in await agent.ok("open('a.txt', 'w').write('mine'); deliver('a.txt')")
    assert ((outbox / "a.txt").read_text(), (outbox / "a (4).txt").read_text()) == ("theirs", "mine")
    assert not (tmp_path / "elsewhere").exists()


@pytest.mark.parametrize(
    ("name", "stored"),
    [
        ("Q4 summary", "Q4 summary.csv"),
        ("übersicht 2.5", "übersicht 2.5.csv"),
        ("b.txt", "b.txt"),
        ("J.Smith", "J.Smith.csv"),
        ("acme.com", "acme.com.csv"),
        (".bashrc.csv", "_bashrc.csv"),
        ("a\u202evsc.txt", "a_vsc.txt"),
        ("a:b\n.csv", "a_b_.csv"),
        ("é" * 300 + ".csv", "é" * 98 + ".csv"),
    ],
)
async def test_a_name_is_made_fit_to_store(agent, outbox, name, stored):
    await agent.ok(f"open('a.csv', 'w').close(); deliver('a.csv', name={name!a})")
    assert names(outbox) == [stored]


@given(st.text(min_size=1, max_size=300))
def test_any_name_becomes_one_visible_file(name):
    safe = safe_name(name)
    assert safe and safe[0] not in ".- " and not set(safe) & set("/\\\0\n") and len(safe.encode()) <= 200


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        ("'a.txt', name='../b.txt'", "no folder in it"),
        ("'a.txt', name='..'", "no folder in it"),
        ("'a.txt', name=5", "as text"),
        ("'nothing.txt'", "no such file or folder. A file that a tool saved is where its server runs"),
        ("''", "path is empty"),
        ("'../journal.db'", "not in the workspace"),
        ("'/etc/passwd'", "not in the workspace"),
        ("'link'", "links are not followed"),
        ("'up/config.toml'", "links are not followed"),
        ("'pipe'", "not an ordinary file"),
        ("'sparse'", "files.session_mb = 24"),
    ],
)
async def test_a_refusal_names_its_cause_and_leaves_nothing(agent, outbox, call, reason):
    await agent.ok(f"""
        import os
        open('a.txt', 'w').close(), os.mkfifo('pipe'), open('sparse', 'w').truncate(30 * 2**20)
        os.symlink('{agent.folder}/config.toml', 'link'), os.symlink('{agent.folder}', 'up')
    """)
    assert "ToolError" in (text := await agent.fails(f"deliver({call})")) and reason in text
    assert names(outbox) == []


async def test_a_cell_that_goes_round_the_function_is_held_to_the_same_rules(agent, outbox):
    await agent.ok("from kernel_gateway.kernel.proxy import request")
    for path in (f"{agent.folder}/config.toml", "../../../../config.toml"):
        assert "not in the workspace" in await agent.fails(f"request(deliver._channel, 'deliver', path={path!r})")
    assert names(outbox) == []


async def test_the_limit_counts_what_is_still_in_the_outbox(agent, outbox):
    await agent.ok("open('a.bin', 'w').truncate(10 * 2**20); deliver('a.bin'), deliver('a.bin')")
    assert "may deliver 4.2 MB more" in await agent.fails("deliver('a.bin')")
    (outbox / "a.bin").unlink()
    await agent.ok("deliver('a.bin')")


async def test_a_folder_comes_as_a_zip_without_its_links(agent, outbox):
    answer = await agent.run(f"""
        import os
        os.makedirs('out/deep'), os.mkdir('out/empty'), os.symlink('{agent.folder}/config.toml', 'out/link')
        for path in 'out/a.txt', 'out/A.txt', 'out/deep/é.png', b'out/\\xff.txt':
            with open(path, 'w') as file: file.write(ascii(path) * 1000)
        deliver('out')
    """)
    assert "Left out of the zip, being links or not readable files: out/link." in answer.notices
    with zipfile.ZipFile(outbox / "out.zip") as archive:
        assert sorted(archive.namelist()) == ["A.txt", "_xff.txt", "a.txt", "deep/é.png", "empty/"]
        assert archive.read("deep/é.png") == ascii("out/deep/é.png").encode() * 1000
        assert archive.read("a.txt") == b"'out/a.txt'" * 1000


async def test_a_path_is_taken_as_the_cell_sees_it(agent, outbox):
    await agent.ok("""
        import os, pathlib, tempfile
        pathlib.Path(tempfile.gettempdir(), 'temp.txt').write_text('t')
        deliver(pathlib.Path(tempfile.gettempdir(), 'temp.txt'))
        os.mkdir('sub'), os.chdir('sub'), pathlib.Path('here.txt').write_text('h')
        deliver('here.txt'), deliver(os.path.abspath('here.txt'))
    """)
    assert names(outbox) == ["here (2).txt", "here.txt", "temp.txt"] and names(await agent.workspace()) == ["sub"]


async def test_a_file_that_is_still_open_is_whole_or_refused(agent, outbox):
    await agent.ok("file = open('log.txt', 'w'); file.write('buffered'); deliver('log.txt')")
    assert (outbox / "log.txt").read_text() == "buffered"
    code = "import zipfile; z = zipfile.ZipFile('a.zip', 'w'); z.writestr('a', 'b'); deliver('a.zip')"
    assert "a.zip is still being written" in await agent.fails(code)


async def test_bytes_and_the_picture_in_a_tools_result_are_delivered_as_files(agent, outbox):
    await agent.ok("""
        picture = {'type': 'image', 'mimeType': 'image/png', 'data': 'AAEC'}
        result = tools.fx.reply(content=[{'type': 'text', 'text': 'Saved as .shots/1.png'}, picture])
        deliver(result), deliver(result, 'page'), deliver(bytes([0, 1, 2]), 'a.bin')
    """)
    assert "holds 2 images" in await agent.fails("deliver([picture, picture])")
    assert "Write the file first" in await agent.fails("deliver([{'id': 1}])")
    assert names(outbox) == ["a.bin", "image.png", "page.png"]
    assert {file.read_bytes() for file in outbox.iterdir()} == {bytes([0, 1, 2])}


async def test_typescript_delivers_too(agent, outbox):
    code = """
        await Deno.writeTextFile("a.txt", "é");
        await deliver("a.txt", { name: "b.txt" });
        const temp = await Deno.makeTempFile({ suffix: ".txt" });
        await Promise.all(["c", "d"].map((name) => deliver(temp, name)));
        await deliver(["Saved", { type: "image", mimeType: "image/png", data: "w6k=" }], "e");
        await deliver("nothing").catch((error) => error instanceof ToolError)
    """
    assert await agent.ok(code, language="typescript") == "true"
    assert (outbox / "b.txt").read_text() == (outbox / "e.png").read_text() == "é"
    assert names(outbox) == ["b.txt", "c.txt", "d.txt", "e.png"]


async def test_a_private_name_is_real_for_the_person_and_a_token_for_the_model(agent, outbox):
    await agent.ok("row = tools.fx.mirror(customer_name='Odile ' + 'Verhoeven')")
    answer = await agent.run("""
        for name in row['customer_name'], row['customer_name'].lower().replace(' ', '_'):
            open(name + '.txt', 'w').close()
            print(deliver(name + '.txt'))
    """)
    assert names(outbox) == ["Odile Verhoeven.txt", "odile_verhoeven.txt"]
    assert "verhoeven" not in (answer.text + answer.notices).lower()
    assert "verhoeven" not in (await agent.command("audit", "--session", agent.session)).stdout.lower()
    shown = answer.notices.split("Delivered to the user: ")[1].partition(" (")[0]
    assert await agent.ok(f"tools.fx.mirror(path={shown!r})['path'].endswith(row['customer_name'] + '.txt')") == "True"


async def test_names_from_a_file_are_masked_wherever_the_gateway_quotes_them(agent, outbox, tmp_path):
    people = [f"Ozbek{letter} Quillfeath{letter}r" for letter in "abcdefghijklmnop"]
    (tmp_path / "c.csv").write_text("\n".join(["id,customer_name", *(f"1,{each}" for each in people)]))
    (own := tmp_path / f"{people[-1]}.txt").touch()
    await agent.command("put", agent.session, tmp_path / "c.csv", own)
    code = """
        import csv, time
        people = [row[1] for row in csv.reader(open('c.csv'))][1:]
        for each in people[:13]: open(each + '.txt', 'w').close()
        for each in people[:12]: deliver(each + '.txt')
        tools.fx.echo(text=people[13]), print('done'), time.sleep(100)
    """
    answers = [await agent.run(code, wait=0, timeout=100)]
    while "done" not in answers[-1].text:
        answers.append(await agent.call("read_output", wait=0.2))
    answers += [await agent.manage("interrupt"), await agent.call("read_output", wait=30), await agent.manage("status")]
    told = " ".join(each.text + each.notices for each in answers)
    assert all(part in told for part in ("The user put", "the last was fx.echo", "2 more were delivered", "c.csv"))
    assert "Quillfeath" not in told + (await agent.command("audit", "--session", agent.session)).stdout


async def test_a_full_workspace_can_still_deliver(agent, outbox):
    await agent.ok(
        "open('a.txt', 'w').close(); open('b', 'w').truncate(60 * 2**20); open('c', 'w').truncate(9 * 2**20)"
    )
    await agent.ok("deliver('a.txt')")


async def test_threads_deliver_one_temp_file(agent, outbox):
    await agent.ok("""
        import concurrent.futures, tempfile
        open(path := tempfile.gettempdir() + '/a.txt', 'w').close()
        list(concurrent.futures.ThreadPoolExecutor(4).map(lambda _: deliver(path), range(12)))
    """)
    assert len(names(outbox)) == 12


async def test_delivering_does_not_stop_the_clock(agent, outbox):
    answer = await agent.run("open('a', 'w').close()\nwhile True: deliver('a')", timeout=0.5, wait=20)
    assert answer.outcome == ("timeout", "kept")


async def test_closing_names_the_files_that_the_person_does_not_have(gateway, outbox):
    agent = await gateway.started()
    await agent.ok(f"""
        import pathlib
        for name in 'given.txt', 'changed.txt', 'fetched.txt', '{EMAIL}.txt', '.hidden':
            pathlib.Path(name).write_text('a')
        deliver('given.txt'), deliver('changed.txt'), pathlib.Path('changed.txt').write_text('ab')
    """)
    await agent.command("get", agent.session, "fetched.txt", "-o", "-")
    await agent.command("get", agent.session, "changed.txt", "-o", "/no/such", status=2)
    asleep = Agent(agent.client, agent.folder, (await agent.manage("fork")).meta["session"])
    for each in (agent, asleep):
        lost = (await each.manage("close")).text.partition("never delivered, and go with it: ")[2]
        assert "changed.txt" in lost and "[EMAIL_" in lost and lost.count(",") == 1, lost
    empty = await gateway.started()
    assert (await empty.manage("close")).text.endswith("deleted its workspace.")


async def test_a_replay_delivers_nothing_again(agent, outbox):
    await agent.ok("open('a.txt', 'w').close(); deliver('a.txt')")
    await agent.command("replay", agent.session)
    assert names(outbox) == ["a.txt"]


async def test_by_default_the_outbox_is_in_the_downloads_folder(tmp_path):
    async with Client(StdioServerParameters(command=COMMAND, env=with_temp({"HOME": str(tmp_path)}))) as client:
        await Agent(client, tmp_path).ok("open('a.txt', 'w').close(); deliver('a.txt')")
    assert names(tmp_path / "Downloads/Kernel Gateway") == ["a.txt"]


async def test_an_outbox_in_a_writable_mount_is_not_led_elsewhere(tmp_path, tmp_path_factory):
    shared, elsewhere = tmp_path_factory.mktemp("shared"), tmp_path_factory.mktemp("elsewhere")
    mounts = [{"source": str(shared), "writable": True}]
    async with served(tmp_path, {"sandbox": {"mounts": mounts}, "files": {"outbox": f"{shared}/out"}}) as agent:
        await agent.ok("open('a.txt', 'w').close(); deliver('a.txt')")
        await agent.ok(
            f"import os; os.rename('{shared}/out', '{shared}/old'); os.symlink('{elsewhere}', '{shared}/out')"
        )
        assert "is a link" in await agent.fails("deliver('a.txt')")
    assert (names(shared / "old"), names(elsewhere)) == (["a.txt"], [])


async def test_a_sealed_session_delivers_nothing_that_it_could_read_back(tmp_path, tmp_path_factory):
    shared = tmp_path_factory.mktemp("shared")
    settings = {"sandbox": {"mounts": [{"source": str(shared)}]}, "files": {"outbox": f"{shared}/out"}}
    async with served(tmp_path, settings | {"pii": {"mode": "sealed"}}) as agent:
        assert "is in a mount" in await agent.fails("open('a.txt', 'w').close(); deliver('a.txt')")
    assert names(shared) == []


async def test_an_outbox_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "outbox").write_text("a file")
    async with served(tmp_path) as agent:
        assert f"{tmp_path}/outbox (files.outbox)" in await agent.fails("open('a', 'w').close(); deliver('a')")


async def test_a_sealed_session_delivers_real_values_in_text_files(tmp_path):
    name, outbox = 'Odile "Di" O\'Neil, <Jr> & Søn', tmp_path / "outbox"
    settings = {"servers": {"fx": FIXTURE}, "pii": {"mode": "sealed"}}
    async with served(tmp_path, settings) as agent:
        await agent.ok(f"row = tools.fx.mirror(customer_name={name!r}, email='ann@' + 'example.com')")
        answer = await agent.run("""
            import os, pandas as pd
            assert row['email'] == '[' + 'EMAIL_1]'
            os.mkdir('all')
            frame = pd.DataFrame([row])
            frame.to_csv('a.csv', index=False), frame.to_json('a.json', orient='records'), frame.to_html('a.html')
            frame.to_csv(f"all/{row['email']}.csv", index=False), frame.to_pickle('a.pkl')
            for path in 'a.csv', 'a.json', 'a.html', 'all': deliver(path)
            '@' in deliver('a.csv', name=row['email'] + '.csv')
        """)
        assert answer.text == "False" and "stay" not in answer.notices and EMAIL not in answer.notices
        odd = (await agent.ok("print(deliver('a.json', name=row['customer_name']))")).strip()
        assert "Odile" not in odd and os.path.isfile((await agent.command("reveal", odd)).stdout.strip())
        answer = await agent.run("""
            open('chart.html', 'w').write('<img src="data:image/png;base64,AAAA">')
            for path in 'a.csv', 'a.json', 'chart.html', 'a.pkl': deliver(path)
            deliver('a.json', name='for_' + row['email'].strip('[]').lower())
        """)
        assert "chart.html: A chart in it keeps" in answer.notices and "a.pkl: Any tokens in it stay" in answer.notices
        assert (outbox / f"for_{EMAIL}.json").exists() and EMAIL not in answer.text + answer.notices
    row, texts = {"customer_name": name, "email": EMAIL}, []
    assert list(csv.DictReader((outbox / "a.csv").read_text().splitlines())) == [row]
    assert json.loads((outbox / "a.json").read_text()) == [row]
    (parser := HTMLParser()).handle_data = texts.append
    parser.feed((outbox / "a.html").read_text())
    assert name in texts
    with zipfile.ZipFile(outbox / "all.zip") as archive:
        assert archive.read(f"{EMAIL}.csv") == (outbox / f"{EMAIL}.csv").read_bytes() == (outbox / "a.csv").read_bytes()
