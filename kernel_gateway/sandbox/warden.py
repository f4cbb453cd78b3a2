"""The trusted parent of one confined kernel: it answers paused calls, enforces the quota and ends the tree."""

import math
import os
import select
import signal
import socket
import time
from contextlib import suppress

import msgspec

from kernel_gateway.sandbox import libc, processes
from kernel_gateway.sandbox.capacity import Capacity
from kernel_gateway.sandbox.cgroup import Cgroup
from kernel_gateway.sandbox.cpu import CpuWeight
from kernel_gateway.sandbox.folders import Folders
from kernel_gateway.sandbox.forks import ForkGate
from kernel_gateway.sandbox.meter import Meter
from kernel_gateway.sandbox.paused_syscall import Handler, NotYetError, PausedSyscall, prefer_speed
from kernel_gateway.wire import frames
from kernel_gateway.wire.launch import (
    Busy,
    Exited,
    Gauge,
    Headroom,
    Interrupt,
    Limit,
    LimitHit,
    Order,
    Quota,
    Report,
    Settled,
    Share,
)

_ORDERS: msgspec.json.Decoder[Order] = msgspec.json.Decoder(Order)
_REPEAT_SECONDS = 0.01
_RETRY_SECONDS = 0.005


class Warden:
    """Watches over one confined kernel: answers its paused calls, meters it, and obeys the gateway's orders."""

    def __init__(
        self,
        control: socket.socket,
        kernel: int,
        listener: int,
        folders: Folders,
        cgroup: Cgroup | None,
        quota: Quota,
        capacity: Capacity,
        handlers: dict[str, Handler],
    ) -> None:
        self._control = control
        self._kernel = kernel
        self._listener = listener
        prefer_speed(listener)
        self._waiting: list[PausedSyscall] = []
        self._reported: dict[Limit, float] = {}
        self._meter = Meter(kernel, folders, cgroup, quota, self._report_limit)
        self._gauge = Gauge()
        self._cpu = CpuWeight(cgroup)
        self._gate = ForkGate(quota.processes, lambda: self._report_limit("processes"))
        self._capacity = capacity
        handlers = self._gate.handlers() | capacity.handlers() | handlers
        self._handlers = {libc.number(name): handler for name, handler in handlers.items()}

    def watch(self) -> Exited:
        """Supervises the kernel until it ends. Raises EOFError when the gateway closes the control socket or dies."""
        wakeups, writer = os.pipe2(os.O_NONBLOCK)
        signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        poller = select.poll()
        for descriptor in (wakeups, self._control.fileno(), self._listener):  # an order may allow a paused call
            poller.register(descriptor, select.POLLIN)
        while (code := self._reap()) is None:
            self._meter.check_if_due()
            if usage := self._gauge.read(lambda: self._meter.memory):
                report(self._control, usage)
                self._capacity.note_use(usage.memory)
            if (threads := self._cpu.check_if_due(self._meter.checked_at)) is not None:
                report(self._control, Busy(threads))
            waiting, self._waiting = self._waiting, []
            for request in waiting:
                self._answer(request)
            retry = _RETRY_SECONDS if self._waiting else math.inf
            seconds = min(self._meter.seconds_until_due(), self._cpu.seconds_until_due(), retry)
            for descriptor, events in poller.poll(1000 * seconds):
                if descriptor == wakeups:
                    os.read(wakeups, 4096)
                elif descriptor != self._listener:
                    self._obey(_ORDERS.decode(frames.receive(self._control)))
                elif events & select.POLLIN:
                    with suppress(FileNotFoundError, InterruptedError):  # the caller gave up, or a child ended
                        self._answer(PausedSyscall.receive(self._listener))
        return Exited(code, self._meter.cause_of_exit(code))

    def _reap(self) -> int | None:
        while True:
            pid, status = os.waitpid(-1, os.WNOHANG)
            if pid == self._kernel:
                return os.waitstatus_to_exitcode(status)
            if not pid:
                return None

    def _answer(self, request: PausedSyscall) -> None:
        self._meter.note_call()
        try:
            request.answer(self._handlers[request.number])
        except NotYetError:
            self._waiting.append(request)

    def _obey(self, order: Order) -> None:
        if isinstance(order, Interrupt):
            young = set() if order.since is None else processes.started_since(order.since)
            processes.send({self._kernel} | young, signal.SIGINT)
            return
        if isinstance(order, Share):
            self._cpu.share(order.among)
            return
        if isinstance(order, Headroom):
            self._meter.allow_headroom(order.since)
            self._gate.allow_spare(order.since is not None)
            return
        if order.since is not None:
            processes.send(processes.started_since(order.since) - {self._kernel}, signal.SIGKILL)
        if order.is_in_doubt:
            self._meter.check_now()
        else:
            self._meter.check_unless_slight()
        if self._meter.killed_for is None:  # otherwise the exit is the answer
            report(self._control, Settled())

    def _report_limit(self, limit: Limit) -> None:
        now = time.monotonic()
        if now - self._reported.get(limit, 0.0) > _REPEAT_SECONDS:
            self._reported[limit] = now
            report(self._control, LimitHit(limit))


def report(control: socket.socket, message: Report) -> None:
    """Sends the gateway a report without blocking: enforcement must go on even if it has stopped reading."""
    with suppress(OSError):
        control.send(frames.pack(message), socket.MSG_DONTWAIT)
