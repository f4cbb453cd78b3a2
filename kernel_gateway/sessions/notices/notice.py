"""One thing that the gateway itself says in a reply."""

from typing import NamedTuple

from kernel_gateway.journal.records import State


class Notice(NamedTuple):
    """A sentence or two for the model.

    `state` is what it says became of the variables. One that `is_routine` is left out where a person reads the cell.
    There a `remark` takes the place of `text`.
    """

    text: str
    state: State = "kept"
    is_routine: bool = False
    remark: str = ""


def worst_state(states: list[State]) -> State:
    return min(states, key=("lost", "restored", "kept").index)
