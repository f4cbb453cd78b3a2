"""The characters that reach a model, through the gateway and with direct tool calling.

    .venv/bin/python benchmarks/context.py DATA

DATA is a folder with catalog.json: {server: [{"name", "description", "inputSchema"}]}. Each of its servers runs as a
process, beside the demo's CRM. The task: "Of our 10,000 customers, e-mail the one who owes most." The steps are
scripted, with no wrong turn on either side. Counted are the tool listing, as compact JSON, and each reply, once.
"""

import ast
import json
import re
import sys
import tempfile
from pathlib import Path

import anyio
from mcp import Client, StdioServerParameters

ROWS = 10_000
SUBJECT = "Your invoice is overdue"
CRM = ["-m", "kernel_gateway.demo"]
CATALOG_SERVER = str(Path(__file__).with_name("catalog_server.py"))
PARTS = ("Tool listing", "Searching and describing", "Results")
DESCRIBE_ALL = """
import inspect
every = [tools[server][tool] for server in tools for tool in tools[server] if server != "crm"]
len([tool for tool in every if inspect.signature(tool) is not None and tool.__doc__])
"""


def python(*arguments: str) -> Client:
    return Client(StdioServerParameters(command=sys.executable, args=list(arguments)))


def size(tools: list[dict]) -> int:
    return len(json.dumps(tools, separators=(",", ":"), ensure_ascii=False))


async def listing(client: Client) -> list[dict]:
    tools = (await client.list_tools()).tools
    return [tool.model_dump(mode="json", by_alias=True, exclude_none=True) for tool in tools]


async def call(client: Client, tool: str, **arguments: object) -> str:
    result = await client.call_tool(tool, arguments)
    assert not result.is_error, result
    return "\n".join(block.text for block in result.content)


async def directly(catalog: dict[str, list[dict]]) -> tuple[list[int], list[dict]]:
    """The characters of each part, and the e-mails that were sent."""
    async with python(*CRM) as crm:
        tools = [tool for tools in catalog.values() for tool in tools] + await listing(crm)
        rows = await call(crm, "list_customers", n=ROWS)
        worst = max(json.loads(rows), key=lambda row: row["overdue"])
        sent = await call(crm, "send_email", to=worst["email"], subject=SUBJECT)
        return [size(tools), 0, len(rows) + len(sent)], json.loads(await call(crm, "list_sent"))


async def through(gateway: Client) -> list[int]:
    while ": starting" in await call(gateway, "search_tools"):
        await anyio.sleep(0.5)
    found = await call(gateway, "search_tools", query="list customers with overdue amounts")
    found += await call(gateway, "search_tools", query="send an email")
    assert "crm.list_customers" in found and "crm.send_email" in found, found
    found += await call(gateway, "describe_tools", names=["crm.list_customers", "crm.send_email"])
    results = await call(gateway, "execute_code", code=f"rows = tools.crm.list_customers(n={ROWS})\nrows[0]")
    results += (worst := await call(gateway, "execute_code", code="max(rows, key=lambda row: row['overdue'])"))
    token = re.findall(r"\[EMAIL_\d+\]", worst)[0]
    results += await call(gateway, "execute_code", code=f"tools.crm.send_email(to={token!r}, subject={SUBJECT!r})")
    return [size(await listing(gateway)), len(found), len(results)]


async def value(gateway: Client, code: str) -> object:
    return ast.literal_eval((await gateway.call_tool("execute_code", {"code": code})).content[0].text)


async def main(path: Path, folder: Path) -> None:
    catalog = json.loads(path.read_bytes())
    arguments = {name: ["-S", CATALOG_SERVER, str(path), name] for name in catalog} | {"crm": CRM}
    servers = {name: {"command": sys.executable, "args": args} for name, args in arguments.items()}
    (folder / "servers.json").write_text(json.dumps({"mcpServers": servers}))
    (folder / "config.toml").write_text("state_dir = 'state'\nimport = ['servers.json']\nsearch.ranking = 'lexical'")
    direct, sent = await directly(catalog)
    async with python("-m", "kernel_gateway", "serve", "--config", str(folder / "config.toml")) as gateway:
        read = await through(gateway)
        assert await value(gateway, f"tools.crm.list_sent() == {sent!r}"), "the two ways sent different e-mails"
        described = await value(gateway, DESCRIBE_ALL)
    print(f"{len(catalog)} servers with {sum(map(len, catalog.values()))} tools; {described} bind and describe.")
    print("\n| Characters | Direct | Gateway |\n|---|---|---|")
    for row in zip((*PARTS, "Total"), (*direct, sum(direct)), (*read, sum(read)), strict=True):
        print("| {} | {:,} | {:,} |".format(*row))
    print(f"\n{1 - sum(read) / sum(direct):.2%} fewer.")


if __name__ == "__main__":
    if len(sys.argv) != 2 or not (catalog_path := Path(sys.argv[1], "catalog.json").absolute()).is_file():
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as temporary:
        anyio.run(main, catalog_path, Path(temporary))
