"""One thing that the gateway itself says in a reply."""

from typing import NamedTuple

from kernel_gateway.journal.records import State


class Notice(NamedTuple):
    """A sentence or two for the model.

    `state` is what it says became of the variables. A person who watches the agent is shown only its `remark`, if it
    has one. A person who ran the cell is shown its `text`, unless it `is_routine`.
    """

    text: str
    state: State = "kept"
    is_routine: bool = False
    remark: str = ""


def fact(text: str, advice: str = "", *, state: State = "kept") -> Notice:
    """Returns a notice that a person who watches is shown too. Its `advice` is only for the cell's author."""
    return Notice(f"{text} {advice}".strip(), state, remark=text)


def worst_state(states: list[State]) -> State:
    return min(states, key=("lost", "restored", "kept").index)
