import json
import random
from typing import Annotated

from mcp.server import MCPServer
from pydantic import Field

_COUNTRIES = ("Brazil", "Canada", "Germany", "India", "Japan", "Kenya")
_PLANS = ("free", "team", "business")

server = MCPServer("crm", log_level="WARNING")
sent: list[dict[str, str]] = []


@server.tool(structured_output=False)
def list_customers(n: Annotated[int, Field(ge=0, le=1_000_000)] = 100) -> str:
    """The first n customers, each with id, email, phone, country, plan and the amount overdue."""
    chance = random.Random(0)
    rows = [
        {
            "id": number,
            "email": f"customer{number}@example.com",
            "phone": f"+1 415 555 01{number % 100:02}",
            "country": chance.choice(_COUNTRIES),
            "plan": chance.choice(_PLANS),
            "overdue": round(chance.expovariate(1 / 400)) if chance.random() < 0.2 else 0,
        }
        for number in range(1, n + 1)
    ]
    return json.dumps(rows, separators=(",", ":"))


@server.tool(structured_output=False)
def send_email(to: str, subject: str) -> str:
    """Record an e-mail as sent. Nothing leaves this machine."""
    sent.append({"to": to, "subject": subject})
    return f"Sent to {to}"


@server.tool(structured_output=False)
def list_sent() -> str:
    """The e-mails recorded so far."""
    return json.dumps(sent)


server.run()
