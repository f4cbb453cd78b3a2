"""What a session answers, with every text already masked and cut."""

from dataclasses import dataclass
from typing import Literal

from kernel_gateway.sessions.gallery import Image

Status = Literal["ok", "error", "timeout", "died"]
State = Literal["kept", "lost"]


@dataclass(frozen=True)
class Reply:
    session: str
    cell: int
    status: Status
    state: State
    text: str
    images: tuple[Image, ...]
    notices: str
    tool_calls: int
