"""When the meter measures a kernel again. It runs in a process of its own, since it acts on all that is below it."""

import subprocess
import sys

import pytest

SCRIPT = """
import subprocess, sys, time, types
from kernel_gateway.sandbox import meter
from kernel_gateway.sandbox.folders import Folders
from kernel_gateway.wire.launch import Quota

folder, code, later, is_called = sys.argv[1:]
now = 100.0
meter.time = types.SimpleNamespace(monotonic=lambda: now)
loop = "import time\\nwhile True: exec(input()); print(flush=True)"
kernel = subprocess.Popen([sys.executable, "-c", loop], stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=folder)
try:
    def run(code):
        kernel.stdin.write(code.encode() + b"\\n"), kernel.stdin.flush(), kernel.stdout.readline()

    run("pass")
    hits = []
    it = meter.Meter(kernel.pid, Folders(folder, f"{folder}/none", ()), None, Quota(2048, 8, 2048), hits.append)
    run("open('sparse', 'w').truncate(2**32); " + code)
    if is_called:
        it.note_call()
    now += float(later)
    it.check_if_due()
    print(hits)
finally:
    kernel.kill()
"""
WORK = "end = time.process_time() + 0.1; exec('while time.process_time() < end: pass')"


@pytest.mark.parametrize(
    ("code", "later", "is_called", "is_measured"),
    [("pass", 1, "", False), ("pass", 6, "", True), ("pass", 1, "yes", True), (WORK, 1, "", True)],
    ids=["slight work", "five seconds on", "after a possible fork", "more work"],
)
def test_only_slight_work_puts_a_check_off_and_only_for_a_while(tmp_path, code, later, is_called, is_measured):
    line = [sys.executable, "-c", SCRIPT, str(tmp_path), code, str(later), is_called]
    done = subprocess.run(line, capture_output=True, text=True, check=True)
    assert done.stdout == ("['disk_mb']\n" if is_measured else "[]\n")
