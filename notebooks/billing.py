"""A second server for the examples: invoices for the demo CRM's customers. As in real data, a few have no amount."""

import json
import random

from mcp.server import MCPServer

server = MCPServer("billing", log_level="WARNING")


@server.tool(structured_output=False)
def list_invoices(page: int = 1) -> str:
    """One page of 1,000 invoices, each with number, customer_id, amount and paid, and the next page if there is one."""
    chance = random.Random(page)
    invoices = [
        {
            "number": f"INV-{page}-{index}",
            "customer_id": chance.randint(1, 2000),
            "amount": None if index % 400 == 399 else chance.randint(20, 900),
            "paid": chance.random() < 0.9,
        }
        for index in range(1000)
    ]
    return json.dumps({"invoices": invoices, "next_page": page + 1 if page < 5 else None})


server.run()
