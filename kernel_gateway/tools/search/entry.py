"""What is searched: a tool, a skill, or anything else with a name and a description."""

from typing import NamedTuple


class Entry(NamedTuple):
    server: str
    name: str
    title: str = ""
    description: str = ""
    parameters: str = ""  # their names, descriptions and choices
    python_name: str = ""  # such as tools.crm.get_row
