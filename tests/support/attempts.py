"""Programs that print which of their attempts worked."""

import json

# Each runs in a fork of the process that was given this code.
_TRY = """
import ctypes, fcntl, os, resource, signal, socket, struct, subprocess, sys
libc = ctypes.CDLL(None, use_errno=True)
def check(result):
    if result == -1:
        raise OSError(ctypes.get_errno(), "failed")
def works(attempt):
    if not (pid := os.fork()):
        try:
            exec(attempt, globals())
            os._exit(0)
        finally:
            os._exit(1)
    return os.waitpid(pid, 0)[1] == 0
globals().update({names!r})
print([attempt for attempt in {attempts!r} if works(attempt)])
"""

_TRY_TYPESCRIPT = """
Object.assign(globalThis, {names});
const worked = [];
for (const attempt of {attempts}) {{
  await (0, eval)(`(async () => {{ ${{attempt}} }})()`).then(() => worked.push(attempt), () => {{}});
}}
console.log(JSON.stringify(worked));
"""


def trying(attempts, **names):
    return _TRY.format(attempts=attempts, names=names)


def trying_typescript(attempts, **names):
    return _TRY_TYPESCRIPT.format(attempts=json.dumps(attempts), names=json.dumps(names))
