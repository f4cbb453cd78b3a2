"""A person at the control socket, or at a notebook on the attach kernel."""

import os
import tempfile
import textwrap
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

import anyio
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager

from kernel_gateway.control.client import Control
from kernel_gateway.control.options import CONFIG_VARIABLE, GatewayOptions
from tests.support.agent import COMMAND

KERNELSPECS = Path(__file__).parents[2] / "kernelspecs"


def operator(folder):
    return Control(GatewayOptions(str(folder / "config.toml")))


async def command(folder, *arguments):
    done = await anyio.run_process(
        [COMMAND, *arguments, "--config", str(folder / "config.toml")], check=False, input=b" "
    )
    return done.returncode, done.stdout.decode(), done.stderr.decode()


async def eventually(ask, seconds=30):
    with anyio.fail_after(seconds):
        while not (answer := await ask()):
            await anyio.sleep(0.03)
    return answer


@dataclass
class Ran:
    reply: dict
    outputs: list
    prompts: list

    def of(self, kind):
        return [content for other, content in self.outputs if other == kind]

    def stream(self, name):
        return "".join(content["text"] for content in self.of("stream") if content["name"] == name)

    @property
    def result(self):
        assert self.reply["status"] == "ok", self
        (result,) = self.of("execute_result")
        return result["data"]["text/plain"]


@dataclass
class Notebook:
    manager: AsyncKernelManager
    client: object

    async def run(self, code, typed=None, on_output=lambda _: None, metadata=None):
        """`typed` answers the prompts; an item may be a coroutine function. Without it, there is no input."""
        outputs, prompts, lines = [], [], iter(typed or ())

        def keep(message):
            if message["msg_type"] not in ("status", "execute_input"):
                outputs.append((message["msg_type"], message["content"]))
                on_output(message["content"])

        async def answer(message):
            prompts.append(message["content"]["prompt"])
            line = next(lines)
            self.client.input(line if isinstance(line, str) else await line())

        self.client.session.metadata = metadata or {}  # JupyterLab sends the cell's
        reply = await self.client.execute_interactive(
            textwrap.dedent(code),
            allow_stdin=typed is not None,
            stop_on_error=False,
            output_hook=keep,
            stdin_hook=answer,
            timeout=60,
        )
        return Ran(reply["content"], outputs, prompts)

    async def restart(self):
        await self.manager.restart_kernel()
        await self.client.wait_for_ready(60)

    async def complete(self, code):
        content = (await self.client.complete(code, reply=True, timeout=60))["content"]
        return [code[: content["cursor_start"]] + match for match in content["matches"]]

    async def inspect(self, code, detail=0):
        reply = await self.client.inspect(code, detail_level=detail, reply=True, timeout=60)
        return reply["content"]["data"].get("text/plain")


@asynccontextmanager
async def notebook(folder, path=None):
    """With a `path`, the kernel is started as Jupyter Server starts that file's."""
    specs = KernelSpecManager(kernel_dirs=[str(KERNELSPECS)])
    manager = AsyncKernelManager(kernel_name="kernel-gateway", kernel_spec_manager=specs)
    if os.name == "posix":  # Windows has only TCP, on loopback
        manager.transport = "ipc"
        manager.ip = os.path.join(tempfile.mkdtemp(), "ipc")
    log = folder / "kernel.log"
    with log.open("a") as errors:
        env = (
            os.environ
            | {CONFIG_VARIABLE: str(folder / "config.toml")}
            | ({"JPY_SESSION_NAME": str(path)} if path else {})
        )
        await manager.start_kernel(env=env, stderr=errors, cwd=path and path.parent)
        client = manager.client()
        client.start_channels()
        try:
            await client.wait_for_ready(60)
            yield Notebook(manager, client)
        finally:
            client.stop_channels()
            with anyio.CancelScope(shield=True):
                await manager.shutdown_kernel()
    assert "Traceback" not in log.read_text(), log.read_text()
