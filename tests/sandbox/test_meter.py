"""When the meter measures a kernel again. It runs in a process of its own, since it acts on all that is below it."""

import subprocess
import sys

import pytest

SCRIPT = """
import signal, subprocess, sys, time, types
from kernel_gateway.sandbox import meter
from kernel_gateway.sandbox.folders import Folders
from kernel_gateway.wire.launch import Quota

folder, steps = sys.argv[1:]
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
    run("open('sparse', 'w').truncate(2**32)")
    exec(steps)
    print(hits)
finally:
    kernel.kill()
"""
WORK = """run("end = time.process_time() + 0.1; exec('while time.process_time() < end: pass')")"""
RESTING = "now += 1; it.check_if_due(); assert it.seconds_until_due() > 20 and not hits"
AWAIT_ALARM = f"""
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])
{RESTING}
assert not signal.sigpending()
{WORK}
assert signal.sigtimedwait([signal.SIGCHLD], 60)
it.check_if_due()
"""
STEPS = {
    "slight work": ("now += 1; it.check_if_due()", False),
    "half a minute on": (f"{RESTING}; now += 30; it.check_if_due()", True),
    "after a possible fork": (f"{RESTING}; it.note_call(); now += 1; it.check_if_due()", True),
    "more work": (f"{WORK}; now += 1; it.check_if_due()", True),
    "more work while it rests": (AWAIT_ALARM, True),
    "the end of a slight cell": ("it.check_unless_slight()", False),
    "the end of a longer cell": (f"{WORK}; it.check_unless_slight()", True),
    "the end of a cell that took memory": ("run('held = b\"x\" * 2**23'); it.check_unless_slight()", True),
}


@pytest.mark.parametrize(("steps", "is_measured"), STEPS.values(), ids=STEPS)
def test_only_slight_work_puts_a_check_off_and_only_for_a_while(tmp_path, steps, is_measured):
    done = subprocess.run([sys.executable, "-c", SCRIPT, str(tmp_path), steps], capture_output=True, text=True)
    assert (done.stderr, done.stdout) == ("", "['disk_mb']\n" if is_measured else "[]\n")
