"""A saved figure has its real text, and the model gets only a masked copy of it."""

import base64
import zipfile
from dataclasses import replace

import pandas as pd
import pytest

from tests.support.agent import served, until
from tests.support.picture_server import PICTURES
from tests.support.restoring import forked
from tests.support.upstream import FIXTURE

pytestmark = pytest.mark.anyio

_CHART = """
import base64, hashlib, io, os, subprocess, sys
import PIL.Image
from IPython.display import SVG, Image
from matplotlib.figure import Figure

def chart(label, layout=None):
    figure = Figure(figsize=(3, 2), dpi=100, layout=layout)
    figure.subplots().barh([label, "others"], [1, 2])
    figure.suptitle(label)
    return figure

def saved(figure, form="png", **options):
    figure.savefig(file := io.BytesIO(), format=form, **options)
    return file.getvalue()
"""
_REAL, _TOKEN = "zoe.okonkwo@example.com", "[EMAIL_1]"
_SAVE = f"{_CHART}\nfig = chart({_REAL!r}); fig.savefig('a.png')\n"
_WITHHELD = "picture was withheld"


def plain(code):
    """The value of an expression with matplotlib alone."""
    exec(_CHART, names := {})
    return eval(code, names)


def pictures(answer):
    assert not answer.is_error, answer
    return [base64.b64decode(image.data) for image in answer.images]


@pytest.fixture(scope="module")
def masked():
    return plain(f"saved(chart({_TOKEN!r}))")


@pytest.fixture(scope="module")
async def gateway(anyio_backend, tmp_path_factory):
    async with served(tmp_path_factory.mktemp("gateway"), {"servers": {"fx": FIXTURE, "pics": PICTURES}}) as agent:
        yield agent


async def test_files_are_what_matplotlib_alone_would_write(agent):
    ways = [
        {"form": "png"},
        {"form": "jpg"},
        {"form": "pdf", "metadata": {"CreationDate": None}},
        {"form": "png", "dpi": 50, "bbox_inches": "tight"},
    ]
    figures = f"(chart({_REAL!r}, layout) for layout in (None, 'constrained', 'tight'))"
    files = f"[hashlib.sha256(saved(figure, **way)).digest() for figure in {figures} for way in {ways}]"
    assert await agent.ok(f"{_CHART}\n{files} == {plain(files)}") == "True"
    workspace = await agent.workspace()
    book = f"""
        import openpyxl
        fig = chart({_REAL!r}); display(fig); fig.savefig("a.svg"); fig.savefig("a.png")
        book = openpyxl.Workbook(); book.active.add_image(openpyxl.drawing.image.Image("a.png")); book.save("a.xlsx")
    """
    await agent.ok(book)
    assert _REAL in (workspace / "a.svg").read_text()
    with zipfile.ZipFile(workspace / "a.xlsx") as archive:
        assert archive.read("xl/media/image1.png") == plain(f"saved(chart({_REAL!r}))")


async def test_a_displayed_figure_is_masked(agent):
    start = "import matplotlib.pyplot as plt\ndef pie(label): plt.figure(figsize=(2, 2)).gca().pie([1], labels=[label])"
    (expected,) = pictures(await agent.run(f"{start}\nprint({_REAL!r}); pie('[EMAIL_%d]' % 1);"))
    for show in ("pass", "plt.show()", "fig = plt.gcf(); plt.close(); fig", "display(plt.gcf()); plt.close()"):
        answer = await agent.run(f"pie({_REAL!r}); plt.savefig('a.png')\n{show}")
        assert pictures(answer) == [expected] and "not masked" not in answer.notices, show


async def test_a_saved_figure_is_shown_as_its_masked_copy(agent, masked):
    assert pictures(await agent.run(f"{_SAVE}Image('a.png')")) == [masked]
    for code in [
        "Image(filename='a.png')",
        "Image(saved(fig))",
        "fig.savefig('a.jpg'); Image('a.jpg')",
        "fig.savefig('no suffix'); os.rename('no suffix.png', 'b.png'); Image('b.png')",
        "fig.savefig(file := open('c.jpg', 'wb'), format='jpg', pil_kwargs={'quality': 9}); Image('c.jpg')",
        "fig.savefig('a.svg'); SVG('a.svg')",
        "SVG(saved(fig, 'svg'))",
        "PIL.Image.open('a.png')",
        "PIL.Image.open('a.jpg')",
        "fig.savefig('a.tiff'); PIL.Image.open('a.tiff')",
        "tools.pics.read(path=os.path.abspath('a.png'))",
        "tools.fx.mirror(mimeType='image/png', data=base64.b64encode(saved(fig)).decode())",
    ]:
        answer = await agent.run(code)
        assert pictures(answer) == [masked] and "not masked" not in answer.notices, (code, answer)
        assert "svg" not in answer.text
    assert pictures(await agent.run("Deno.readFileSync('a.png')", language="typescript")) == [masked]


@pytest.mark.parametrize("is_complete", [True, False])
async def test_a_label_that_only_a_file_shows_to_be_personal_is_masked(agent, is_complete):
    ((workspace := await agent.workspace()) / "debts.csv").write_text("last_name,product\nQuuxley,Widgetron\n")
    await agent.ok(_CHART)
    if not is_complete:
        await agent.ok("from kernel_gateway.kernel.chores import record_search; record_search.SEARCH_SECONDS = -1")
    code = """
        def label(column): return open("debts.csv").read().split()[1].split(",")[column]
        chart(label(0)).savefig("a.png"); Image("a.png")
    """
    shown = "[NAME_1]" if is_complete else "[UNCHECKED_1]"
    assert pictures(await agent.run(code)) == [plain(f"saved(chart({shown!r}))")]
    assert (workspace / "a.png").read_bytes() == plain("saved(chart('Quuxley'))")
    if is_complete:
        assert pictures(await agent.run("Image(saved(chart(label(1))))")) == [plain("saved(chart('Widgetron'))")]


@pytest.mark.parametrize(
    "code",
    [
        "def draw(): rows = [{'last_name': ''.join(['Quux', 'ley'])}]; return saved(chart(rows[0]['last_name']))",
        "def draw(): return saved(chart(pd.read_excel('a.xlsx').last_name[0]))",
        "def draw(): return saved(chart(pd.read_parquet('a.parquet').last_name[0]))",
    ],
)
async def test_a_label_is_masked_though_no_global_holds_its_data(agent, code):
    frame, workspace = pd.DataFrame({"last_name": ["Quuxley"]}), await agent.workspace()
    frame.to_excel(workspace / "a.xlsx"), frame.to_parquet(workspace / "a.parquet")
    await agent.ok(f"{_CHART}\nimport pandas as pd; open('b', 'w').close()")
    assert pictures(await agent.run(f"{code}\nImage(draw())")) == [plain("saved(chart('[NAME_1]'))")]


@pytest.mark.parametrize(
    "label",
    [
        "axes.barh([name], [1]), axes.set_ylabel('Customer name')",
        "axes.plot([1], label=name), axes.legend(title='last_name')",
        "axes.table([[name, '5']], colLabels=['surname', 'owed'], loc='center')",
        "axes.barh([name], [1]), axes.set_ylabel('last_name'), axes.set_title(name.replace('xl', 'x\\nl'))",
    ],
)
async def test_a_label_is_masked_by_its_heading_and_when_it_is_wrapped(agent, label):
    draw = f"def draw(name):\n axes = Figure().subplots(); {label}\n return saved(axes.figure)\n"
    exec(_CHART + draw, alone := {})
    answer = await agent.run(f"{_CHART}{draw}Image(draw('Quuxley'))")
    assert pictures(answer) == [alone["draw"]("[NAME_1]")]


async def test_a_figure_within_html_is_withheld(agent):
    code = """HTML(f'<img src="data:image/png;base64,{base64.b64encode(saved(fig)).decode()}">')"""
    text = await agent.ok(f"{_SAVE}from IPython.display import HTML\n{code}")
    assert text == '<img src="data:image/png;base64,(withheld)">'


async def test_a_thread_saves_between_cells(agent):
    await agent.ok(f"""{_CHART}
import threading, time
def later():
    while not os.path.exists("go"): time.sleep(0.01)
    chart({_REAL!r}).savefig("a.png"), os.remove("go")
threading.Thread(target=later).start()""")
    (go := (workspace := await agent.workspace()) / "go").touch()
    await until(lambda: not go.exists())
    assert (workspace / "a.png").read_bytes() == plain(f"saved(chart({_REAL!r}))")
    assert _WITHHELD in (await agent.run("Image('a.png')")).notices


async def test_a_figure_too_large_for_a_reply_is_masked_too(agent):
    wide = "def wide(label): (figure := chart(label)).set_size_inches(81, 1); return Image(saved(figure))\n"
    real = await agent.run(f"{_CHART}\n{wide}wide({_REAL!r})")
    tokens = await agent.run("wide('[EMAIL_%d]' % 1)")
    assert len(pictures(real)) == 1 and pictures(real) == pictures(tokens)


@pytest.mark.parametrize(
    "code",
    [
        "PIL.Image.open('a.png').crop((0, 0, 200, 50))",
        "image = PIL.Image.open('a.png'); image.thumbnail((200, 200)); image.save('b.png'); Image('b.png')",
        "import matplotlib.pyplot as plt\n"
        "plt.imshow(plt.imread('a.png')[:, :, 0]); plt.savefig('b.png'); Image('b.png')",
        "from matplotlib.backends.backend_agg import FigureCanvasAgg as Canvas; import numpy\n"
        "(canvas := Canvas(fig)).draw(); PIL.Image.fromarray(numpy.asarray(canvas.buffer_rgba()))",
        'program = \'import PIL.Image; PIL.Image.open("a.png").reduce(2).save("b.png")\'\n'
        "subprocess.run([sys.executable, '-c', program]); Image('b.png')",
        "tools.pics.halve(path=os.path.abspath('a.png'))",
    ],
    ids=["crop", "resize", "imshow", "canvas", "program", "tool"],
)
async def test_a_picture_made_from_a_saved_figure_is_withheld(agent, code):
    answer = await agent.run(_SAVE + code)
    assert not pictures(answer) and _WITHHELD in answer.notices, answer


async def test_a_figure_in_a_pdf_counts_as_saved(agent):
    code = f"""
        from matplotlib.backends.backend_pdf import PdfPages
        with PdfPages("a.pdf") as pages:
            pages.savefig(chart({_REAL!r}))
        Image(base64.b64decode(page))
    """
    await agent.ok(_CHART)
    page = base64.b64encode(plain(f"saved(chart({_REAL!r}))")).decode()  # as some program would draw the page
    answer = await agent.run(code, context={"page": page})
    assert not pictures(answer) and _WITHHELD in answer.notices


async def test_other_pictures_are_still_shown(agent):
    plain("PIL.Image.new('RGB', (50, 50), 'red')").save(await agent.workspace() / "photo.jpg")
    await agent.ok(f"{_SAVE}import numpy; chart('total').savefig('total.png')")
    always = [
        "Image('total.png')",
        "Image('photo.jpg')",
        "PIL.Image.open('photo.jpg')",
        "tools.pics.get_page_text(); tools.pics.screenshot()",
        "(small := Figure()).subplots().imshow(numpy.eye(9)); small",
    ]
    until_decoded = [
        "PIL.Image.open('photo.jpg').reduce(2)",
        "PIL.Image.open('total.png').crop((0, 0, 99, 99))",
        "PIL.Image.new('RGB', (99, 99)).save('new.png'); Image('new.png')",
        "(large := Figure()).subplots().imshow(numpy.eye(99)); large",
    ]
    for code in [*always, *until_decoded, "PIL.Image.open('a.png')", *always]:
        answer = await agent.run(code)
        assert len(pictures(answer)) == 1 and _WITHHELD not in answer.notices, (code, answer)


async def test_it_holds_after_a_restart_in_a_fork_and_in_a_replay(tmp_path, masked):
    async def check(agent):
        for code in ("Image('a.png')", "Image(data)", "opened.crop((0, 0, 200, 50))", "PIL.Image.open('a.png')"):
            answer = await agent.run(code)
            assert pictures(answer) == ([] if "crop" in code else [masked]), (code, answer)

    async with served(tmp_path) as gateway:
        agent = await gateway.started()
        await agent.ok(f"{_SAVE}data, opened = saved(fig), PIL.Image.open('a.png'); Image(data)")
        async with forked(agent) as fork:
            await check(fork)
    async with served(tmp_path) as gateway:
        agent = replace(gateway, session=agent.session)
        assert "All 1 cells" in (await agent.command("replay", agent.session)).stdout
        await check(agent)


async def test_only_the_latest_masked_copies_are_kept(agent):
    code = f"""
        tiny = Figure(figsize=(1, 1), dpi=10); tiny.text(0, 0, {_REAL!r})
        files = [saved(tiny, metadata={{"Title": str(n)}}) for n in range(51)]
        display(Image(files[0]), Image(files[1]))
    """
    await agent.ok(_CHART)
    answer = await agent.run(code)
    assert len(pictures(answer)) == 1 and _WITHHELD in answer.notices


@pytest.mark.parametrize(("mode", "label"), [("sealed", _TOKEN), ("off", _REAL)])
async def test_nothing_is_replaced_or_withheld_when_the_kernel_has_nothing_to_hide(tmp_path, mode, label):
    async with served(tmp_path, {"servers": {"fx": FIXTURE}, "pii": {"mode": mode}}) as agent:
        code = f"chart(tools.fx.mirror(email={_REAL!r})['email']).savefig('a.png')"
        answer = await agent.run(f"{_CHART}\n{code}\ndisplay(Image('a.png'), PIL.Image.open('a.png').reduce(2))")
        assert len(pictures(answer)) == 2 and pictures(answer)[0] == plain(f"saved(chart({label!r}))")


_OF_A_SERVER, _FROM_OUTSIDE = "picture from pics was withheld", "drawn outside this kernel"


async def test_a_servers_pictures_are_withheld_once_it_has_handled_personal_data(agent):
    code = f"tools.fx.mirror(email={_REAL!r}), tools.pics.get_page_text(); (shot := tools.pics.screenshot())"
    assert len(pictures(await agent.run(code))) == 1
    await agent.ok(f"{_CHART}\nopened = PIL.Image.open(io.BytesIO(base64.b64decode(shot['data']))).reduce(2)")
    for code in ("page = tools.pics.snapshot(); shot", "tools.pics.screenshot()"):
        answer = await agent.run(code)
        assert not pictures(answer) and _OF_A_SERVER in answer.notices, answer
    assert not pictures(await agent.run("opened"))
    assert "Delivered" in (await agent.run("deliver(shot, 'page.png')")).notices


async def test_a_screenshot_is_shown_only_straight_after_its_page_has_been_read(agent):
    answer = await agent.run("tools.pics.screenshot()")
    assert (
        not pictures(answer) and "Directly before each screenshot" in answer.notices and "shown" not in answer.text
    ), answer
    assert not pictures(await agent.run("tools.pics.get_page_text(depth=1); tools.pics.screenshot()"))
    assert len(pictures(await agent.run("tools.pics.get_page_text(); tools.pics.screenshot()"))) == 1
    assert len(pictures(await agent.run("tools.pics.screenshot()"))) == 1


async def test_a_screenshot_of_a_page_that_has_changed_is_withheld_and_so_is_a_copy(agent):
    assert not pictures(await agent.run("p = tools.pics; p.get_page_text(); p.click(); (shot := p.screenshot())"))
    assert not pictures(
        await agent.run(f"{_CHART}\nPIL.Image.open(io.BytesIO(base64.b64decode(shot['data']))).reduce(2)")
    )


async def test_a_servers_earlier_calls_count(agent):
    await agent.ok("page = tools.pics.snapshot()")
    notices = (await agent.run("tools.pics.screenshot()")).notices
    assert _OF_A_SERVER in notices and "display()" not in notices


async def test_a_figure_from_another_program_is_withheld_once_the_session_has_personal_data(agent):
    await agent.ok(_CHART)
    ((await agent.workspace()) / "a.png").write_bytes(plain("saved(chart('drawn elsewhere'))"))
    assert len(pictures(await agent.run("Image('a.png')"))) == 1
    await agent.ok(f"row = tools.fx.mirror(email={_REAL!r})")
    for code in ("Image('a.png')", "Image(open('a.png', 'rb').read())", "PIL.Image.open('a.png')"):
        answer = await agent.run(code)
        assert not pictures(answer) and _FROM_OUTSIDE in answer.notices, (code, answer)
    assert not pictures(await agent.run("PIL.Image.open('a.png').reduce(2)"))
    assert len(pictures(await agent.run("chart('drawn elsewhere').savefig('a.png'); Image('a.png')"))) == 1


async def test_a_figure_that_another_session_saved_is_withheld(agent, gateway):
    await agent.ok(_SAVE)
    data = base64.b64encode(((await agent.workspace()) / "a.png").read_bytes()).decode()
    other = replace(gateway, session=(await gateway.manage("new")).meta["session"])
    code = "import base64, IPython; IPython.display.Image(base64.b64decode(data))"
    answer = await other.run(code, context={"data": data})
    assert not pictures(answer) and _FROM_OUTSIDE in answer.notices


_PDF_LIBRARY = """
import io, PIL.Image
class Pixmap:
    samples = b"pixels"
    def tobytes(self):
        PIL.Image.new("RGB", (50, 50), self.colour).save(file := io.BytesIO(), "PNG")
        return file.getvalue() + b"not by Pillow"
    save = pil_image = None
class Page:
    def __init__(self, name): self.parent, self.name, self.stream, self.is_dirty = self, name, None, False
    def get_pixmap(self): (pixmap := Pixmap()).colour = (len(self.name), 0, 0); return pixmap
"""


async def test_the_persons_own_files_are_shown_after_a_figure_was_saved(agent, tmp_path):
    ((await agent.workspace()) / "pymupdf.py").write_text(_PDF_LIBRARY)
    await agent.ok(f"{_SAVE}fig.savefig('report.pdf')")
    (tmp_path / "own.pdf").write_bytes(b"%PDF-1.4"), (tmp_path / "own.png").write_bytes(plain("saved(chart('own'))"))
    await agent.command("put", agent.session, str(tmp_path / "own.pdf"), str(tmp_path / "own.png"))
    page = "import pymupdf; Image(pymupdf.Page({!r}).get_pixmap().tobytes())".format
    for code, count in [(page("own.pdf"), 1), ("Image('own.png')", 1), (page("report.pdf"), 0)]:
        assert len(pictures(await agent.run(code))) == count, code


@pytest.mark.parametrize(("setting", "code", "count"), [("show", "tools.pics.snapshot()", 1), ("withhold", "pass", 0)])
async def test_the_setting_shows_or_withholds_what_cannot_be_masked(tmp_path, setting, code, count):
    async with served(tmp_path, {"servers": {"pics": PICTURES}, "pii": {"pictures": setting}}) as agent:
        assert len(pictures(await agent.run(f"{code}; tools.pics.screenshot()"))) == count
