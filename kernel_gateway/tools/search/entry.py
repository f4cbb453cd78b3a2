"""What is searched: a tool, a skill, or anything else with a name and a description."""

from typing import NamedTuple

MAX_INDEXED = 20_000  # past this, entries that are no longer searched are forgotten


class Entry(NamedTuple):
    server: str
    name: str
    title: str = ""
    description: str = ""
    parameters: str = ""  # their names, descriptions and choices
    python_name: str = ""  # such as tools.crm.get_row

    def names(self) -> set[str]:
        """Every way to write its name."""
        python_names = (self.python_name, self.python_name.partition(".")[2], self.python_name.rpartition(".")[2])
        return {self.name, f"{self.server}.{self.name}", *filter(None, python_names)}
