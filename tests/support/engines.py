"""Stand-ins for `docker` and `wsl.exe`, which cannot run here: engines.py FOLDER (docker|wsl.exe) ARGUMENT...

Each records its arguments in FOLDER, takes its state from files there, and runs a node's commands on this machine.
"""

import json
import os
import shlex
import shutil
import sys
import time
from pathlib import Path

DOCKER_INFO = {
    "OSType": "linux",
    "OperatingSystem": "Debian GNU/Linux 12 (bookworm)",
    "MemTotal": 8 * 2**30,
    "MemoryLimit": True,
    "PidsLimit": True,
    "SecurityOptions": ["name=seccomp,profile=builtin"],
}


class StandIn:
    def __init__(self, folder, name):
        self.folder, self.program = folder / name, folder / "stand-ins" / name
        self.folder.mkdir()
        self.program.parent.mkdir(exist_ok=True)
        command = shlex.join([sys.executable, "-I", __file__, str(self.folder), name])
        self.program.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        self.program.chmod(0o755)

    def set(self, name, text=""):
        (self.folder / name).write_text(text)

    def unset(self, name):
        (self.folder / name).unlink()

    def calls(self, word):
        lines = (self.folder / "calls").read_text().splitlines() if (self.folder / "calls").exists() else []
        return [call for call in map(json.loads, lines) if word in call]


def _text(name):
    return Path(name).read_text() if os.path.exists(name) else ""


def _docker(action, *arguments):
    images = _text("images").split()
    if failure := _text(f"{action}-fails"):
        sys.exit(failure)
    if action == "info":
        print(json.dumps(DOCKER_INFO | json.loads(_text("info") or "{}")))
    elif action == "image":
        sys.exit(arguments[-1] not in images)
    elif action == "images":
        print("\n".join(images))
    elif action == "rmi":
        Path("images").write_text("\n".join(set(images) - {arguments[0]}))
    elif action == "pull":
        Path("images").write_text("\n".join([*images, arguments[0]]))
    elif action == "build":
        shutil.copytree(arguments[-1], f"context-{len(list(Path().glob('context-*')))}", copy_function=os.link)
        while os.path.exists("build-waits"):
            time.sleep(0.02)
        (tag,) = (each.removeprefix("--tag=") for each in arguments if each.startswith("--tag="))
        Path("images").write_text("\n".join([*images, tag]))
    elif action == "run":
        command = ["-c", arguments[-1]] if "--entrypoint=python3" in arguments else ["-m", "kernel_gateway", "node"]
        os.execv(sys.executable, [sys.executable, "-I", *command])


def _wsl(*arguments):
    if failure := _text("fails"):
        sys.stdout.buffer.write(f"{failure}\r\n".encode("utf-16-le"))
        sys.exit(255)
    program, *rest = arguments[arguments.index("--exec") + 1 :]
    if program == "wslpath":
        print(_text("drives") + rest[-1])
    elif (failure := _text("proof-fails")) and rest[-1].endswith("wsl_proof"):
        sys.exit(failure)
    else:
        program = os.path.realpath(sys.executable) if program == "python3" else program
        os.execve(program, [program, *rest], {"HOME": os.path.abspath("home"), "PATH": "/usr/bin:/bin"})


if __name__ == "__main__":
    os.chdir(sys.argv[1])
    with open("calls", "a") as calls:
        print(json.dumps(sys.argv[3:]), file=calls)
    (_docker if sys.argv[2] == "docker" else _wsl)(*sys.argv[3:])
