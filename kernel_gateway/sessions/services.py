"""What all the sessions of one gateway share."""

from collections import Counter
from dataclasses import dataclass, field

from anyio.abc import TaskGroup

from kernel_gateway.config.settings import Settings
from kernel_gateway.hosts.interface import KernelHost
from kernel_gateway.journal.store import SessionStore
from kernel_gateway.journal.token_numbers import TokenNumbers
from kernel_gateway.packages.installer import Installer
from kernel_gateway.privacy.credentials import Credentials
from kernel_gateway.sessions.operators import Operators
from kernel_gateway.tools.broker import Broker


@dataclass(frozen=True)
class Services:
    settings: Settings
    host: KernelHost
    broker: Broker
    credentials: Credentials
    installer: Installer
    store: SessionStore
    token_numbers: TokenNumbers
    tasks: TaskGroup
    deaths: Counter[str] = field(default_factory=Counter)  # by language, of kernels that nobody meant to end
    operators: Operators = field(default_factory=Operators)
