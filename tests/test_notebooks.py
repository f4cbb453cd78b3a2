"""The worked examples."""

import os
import subprocess
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from tests.support.agent import COMMAND

NOTEBOOKS = Path(__file__).parents[1] / "notebooks"


@pytest.fixture(autouse=True)
def environment(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", f"{Path(COMMAND).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("KERNEL_GATEWAY_STATE_DIR", str(tmp_path / "state"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")


def test_the_data_task_across_two_servers():
    line = [COMMAND, "run", NOTEBOOKS / "unpaid_invoices.ipynb", "--config", NOTEBOOKS / "servers.toml"]
    shown = subprocess.run(line, capture_output=True, text=True, check=True).stdout
    assert "tools.billing.list_invoices" in shown and "(2000, 5000)" in shown
    assert "Sent to [EMAIL_1]" in shown and "@" not in shown


def test_debugging_by_replay():
    notebook = nbformat.read(NOTEBOOKS / "debugging_by_replay.ipynb", as_version=4)
    NotebookClient(notebook, resources={"metadata": {"path": NOTEBOOKS}}).execute()
    shown = str([cell.outputs for cell in notebook.cells if cell.cell_type == "code"])
    for part in ("TypeError", "crm.send_email", "'error'", "All 3 cells gave", "INV-1-399", "Total: 4", "Erased"):
        assert part in shown
