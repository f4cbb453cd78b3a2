"""What is searched: a tool, a skill, or anything else with a name and a description."""

from typing import NamedTuple

MAX_INDEXED = 20_000  # past this, entries that are no longer searched are forgotten


class Entry(NamedTuple):
    """The texts by which one tool or skill is found."""

    server: str
    name: str
    title: str = ""
    description: str = ""
    parameters: str = ""  # their names, descriptions and choices
    python_name: str = ""  # such as tools.crm.get_row

    def names(self) -> set[str]:
        """Returns every way to write the entry's name."""
        python_names = (self.python_name, self.python_name.partition(".")[2], self.python_name.rpartition(".")[2])
        return {self.name, f"{self.server}.{self.name}", *filter(None, python_names)}
