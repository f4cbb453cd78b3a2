"""`kernel-gateway demo`: runs a short task against a built-in server, and shows what a model would read."""

import json
import sys
import tempfile
import textwrap
from argparse import Namespace
from pathlib import Path

from mcp import Client
from mcp_types import CallToolResult, TextContent, Tool

from kernel_gateway.config.servers import Server
from kernel_gateway.config.settings import Settings
from kernel_gateway.errors import GatewayError, HostError
from kernel_gateway.gateway import Gateway, open_gateway
from kernel_gateway.privacy.vault import TOKEN
from kernel_gateway.server.app import create_server

_ROWS = 10_000
_FETCH = f"rows = tools.crm.list_customers(n={_ROWS})\nlen(rows), list(rows[0])"
_AGGREGATE = """\
from collections import Counter
owed = Counter()
for row in rows:
    owed[row["country"]] += row["overdue"]
owed.most_common(3)"""
_LOOK = 'worst = max(rows, key=lambda row: row["overdue"])\nprint(worst["email"], "owes", worst["overdue"])'
_SEND = 'tools.crm.send_email(to={token!r}, subject="Your invoice is overdue")'
_DELIVER = """\
import csv
with open("overdue.csv", "w", newline="") as file:
    report = csv.DictWriter(file, list(rows[0]))
    report.writeheader()
    report.writerows(sorted(rows, key=lambda row: -row["overdue"])[:20])
path = deliver("overdue.csv")"""


async def main(options: Namespace) -> int:
    crm = Server(command=sys.executable, args=("-P", "-m", "kernel_gateway.demo"))
    with tempfile.TemporaryDirectory(prefix="kg-") as state_dir:
        settings = Settings(state_dir=Path(state_dir), servers={"crm": crm})
        async with open_gateway(settings, sandbox=not options.no_sandbox) as gateway:
            if (refusal := await gateway.refusal()) is not None:
                raise HostError(refusal)
            confinement = f"sandbox: {proof.tier} tier" if (proof := gateway.host.proof) else "NO SANDBOX"
            print(f"A model chases an overdue invoice in a CRM of made-up customers ({confinement}).")
            async with Client(create_server(gateway)) as client:
                read = await _with_gateway(client)
            await _compare(gateway, read)
            (session,) = gateway.sessions.awake()
            (delivery,) = await session.files.deliveries()
            print(f"\nThe report has the real email addresses, and is yours to open or delete: {delivery.location}")
    return 0


async def _with_gateway(client: Client) -> int:
    """Runs the demo's cells through the gateway, and returns how many characters the model read."""
    read = [_listing((await client.list_tools()).tools)]

    async def cell(title: str, code: str) -> str:
        result = await client.call_tool("execute_code", {"code": code})
        read.append(text := _text(result))
        print(f"\n{len(read) - 1}. {title}\n{textwrap.indent(code, '   >>> ')}\n{textwrap.indent(text, '   ')}")
        if result.is_error:
            raise GatewayError("The demo's cell failed. Try `kernel-gateway doctor`.")
        return text

    await cell(f"Fetch {_ROWS:,} rows. They stay in the kernel.", _FETCH)
    await cell("Aggregate them in a second cell.", _AGGREGATE)
    (token,) = TOKEN.findall(await cell("Print an address. The model sees a token.", _LOOK))
    await cell("Pass the token to a tool.", _SEND.format(token=token))
    await cell("Hand the person a report.", _DELIVER)
    return sum(map(len, read))


async def _compare(gateway: Gateway, read: int) -> None:
    """Makes the same calls to the CRM itself, as a client without the gateway would, and prints both costs."""
    crm = (await gateway.broker.upstreams["crm"].connection()).client
    (sent,) = json.loads(_text(await crm.call_tool("list_sent")))
    print(f"\nThe CRM got the real address, which the model never saw: {sent['to']}")
    direct = len(_listing((await crm.list_tools()).tools))
    direct += len(_text(await crm.call_tool("list_customers", {"n": _ROWS})))
    direct += len(_text(await crm.call_tool("send_email", sent)))
    print("\nCharacters that the model reads, tool descriptions included:")
    print(f"   calling the tools directly  {direct:>9,}")
    print(f"   through the gateway         {read:>9,}  ({1 - read / direct:.1%} fewer)")


def _listing(tools: list[Tool]) -> str:
    return "".join(tool.model_dump_json(by_alias=True, exclude_none=True) for tool in tools)


def _text(result: CallToolResult) -> str:
    return "\n".join(block.text.rstrip() for block in result.content if isinstance(block, TextContent))
