"""Text in matplotlib figures."""

import pytest

pytestmark = pytest.mark.anyio

_DRAW = """
import matplotlib.pyplot as plt

def chart(names, email):
    figure, axes = plt.subplots(figsize=(3, 2))
    axes.bar(names, [1, 2], label=email)
    axes.set(title=f"For {email}", ylabel="Price")
    axes.annotate(names[0], (0, 1))
    axes.table([[email]], loc="top")
    axes.legend(framealpha=1)
    return figure
"""


async def test_a_figure_is_drawn_with_tokens_and_keeps_its_text(agent):
    await agent.ok("tools.fx.mirror(surname=['Okonkwo', 'Brown', 'Price']);")
    assert await agent.ok("import sys; 'matplotlib' in sys.modules") == "False"
    assert await agent.ok("print('Okonkwo, Brown, z@example.com')") == "[NAME_1], [NAME_2], [EMAIL_1]\n"
    await agent.ok(_DRAW)
    real = await agent.run("real = chart(['Okonkwo', 'Brown'], 'z@example.com')")
    tokens = await agent.run("tokens = chart(['[NAME_%d]' % n for n in (1, 2)], '[EMAIL_%d]' % 1)")
    other = await agent.run("chart(['a', 'b'], 'c');")
    assert len(real.images) == 1 and real.images == tokens.images != other.images
    assert await agent.ok("real.axes[0].get_title() == 'For z@example.com'") == "True"


async def test_a_reply_says_when_an_image_was_not_masked(agent):
    await agent.ok(f"{_DRAW}\nfrom IPython.display import Image; import PIL.Image")
    for code, is_masked in [
        ("chart(['a', 'b'], 'c').savefig('a.png')", True),
        ("Image('a.png')", True),
        ("PIL.Image.new('RGB', (9, 9))", False),
        ("plt.imshow(PIL.Image.open('a.png'));", False),
    ]:
        answer = await agent.run(code)
        assert len(answer.images) == 1 and ("was not masked" not in answer.notices) == is_masked, (code, answer)


async def test_a_figure_is_withheld_if_its_text_cannot_be_masked(agent):
    await agent.ok(_DRAW)
    answer = await agent.run(
        """
        from kernel_gateway.kernel.channel import Channel
        request = Channel.request
        Channel.request = lambda self, op, server, tool, arguments: request(self, op, server, tool, b"{}")
        chart(["a", "b"], "z@example.com")
        """
    )
    assert not answer.images and "figure was withheld" in answer.text
