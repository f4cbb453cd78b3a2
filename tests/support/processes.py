"""The processes that cells have started, as the host sees them."""

import os

import psutil

from tests.support.agent import is_running


def find_process(agent, command):
    running = filter(is_running, agent.process.children(recursive=True))
    return next((process for process in running if _command(process) == command), None)


def _command(process):
    try:
        program, *arguments = process.cmdline()
    except (psutil.Error, ValueError):  # it has just ended
        return None
    return [os.path.basename(program), *arguments]
