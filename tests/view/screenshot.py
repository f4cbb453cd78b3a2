"""Makes the README's picture of the view: python -m tests.view.screenshot"""

import sys
import tempfile
from pathlib import Path

import anyio

from tests.support.agent import served
from tests.view.apps import APPS
from tests.view.chat import ROOT, host_script, open_browser, open_chat

REPORT = """
# Who owes most
import pandas as pd
customers = pd.DataFrame(tools.crm.list_customers(n=500))
top = customers.nlargest(4, "overdue")[["email", "phone", "country", "overdue"]].reset_index(drop=True)
top.to_excel("overdue.xlsx", index=False)
deliver("overdue.xlsx")
top
"""
REMINDERS = """
# Send the reminders
import time
for email in top.email[:2]:
    tools.crm.send_email(to=email, subject="Overdue")
    print("Reminded", email)
print("50%|##  | 2/4", end="", flush=True)
time.sleep(20)
"""


async def main(folder):
    settings = {"servers": {"crm": {"command": sys.executable, "args": ["-m", "kernel_gateway.demo"]}}}
    async with (
        served(folder, settings, **APPS) as agent,
        open_browser() as browser,
        open_chat(browser, host_script(), agent, device_scale_factor=2) as chat,
    ):
        await chat.page.add_style_tag(content="main { display: grid; gap: 12px; padding: 12px }")
        report = await chat.run(REPORT)
        await report.button("Show real values").click()
        await report(".value").first.wait_for()
        # The picture has the default outbox in place of the scratch folder.
        await report(".files small").evaluate("(it) => (it.textContent = '~/Downloads/Kernel Gateway/overdue.xlsx')")
        await (await chat.run(REMINDERS, wait=2))("[aria-valuenow]").wait_for()
        await chat.page.mouse.move(0, 0)
        await chat.page.locator("main").screenshot(path=ROOT / "docs/images/view.png")
        await agent.manage("interrupt")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        anyio.run(main, Path(scratch))
