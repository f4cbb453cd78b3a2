"""What all the sessions of one gateway share. Only the `sessions` package reads it."""

from dataclasses import dataclass
from pathlib import Path

from kernel_gateway.config.settings import Settings
from kernel_gateway.hosts.interface import KernelHost
from kernel_gateway.journal.store import SessionStore
from kernel_gateway.journal.token_numbers import TokenNumbers
from kernel_gateway.packages.installer import Installer
from kernel_gateway.privacy.credentials import Credentials
from kernel_gateway.sessions.approvals import Approvals
from kernel_gateway.sessions.operators import Operators
from kernel_gateway.sessions.workspace.interface import MakeWorkspace
from kernel_gateway.tools.broker import Broker
from kernel_gateway.wire.launch import Mount


@dataclass(frozen=True)
class Services:
    """The parts that `open_gateway` builds for its sessions."""

    settings: Settings
    config_file: Path | None
    mounts: tuple[Mount, ...]
    scope: str  # the same for gateways of the same project and settings files
    host: KernelHost
    make_workspace: MakeWorkspace
    broker: Broker
    credentials: Credentials
    installer: Installer
    store: SessionStore
    token_numbers: TokenNumbers
    approvals: Approvals
    operators: Operators
