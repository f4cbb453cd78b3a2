"""Finds the records that some words came from, in the variables and in the files that cells have named.

A value that is printed without its field's name can then be masked all the same. The gateway decides what is personal.
"""

import time

import msgspec

from kernel_gateway.kernel.chores.record_finder import HEAD_CHARS, Finder, json_lines
from kernel_gateway.kernel.chores.record_sources import MAX_FILES, named_files, sources
from kernel_gateway.wire.record_search import (
    MAX_ANSWER_BYTES,
    SEARCH_SECONDS,
    FieldNames,
    FoundRecords,
    RecordQuery,
)

_MAX_NAME_CHARS = 80


def field_names(query: RecordQuery) -> FieldNames:
    """Returns what may be the names of fields, in all the data."""
    columns, others = set[str](), set[str]()
    for source in sources(named_files(query.paths)):
        (columns if source.is_table else others).update(name for name in source.names if len(name) <= _MAX_NAME_CHARS)
    return FieldNames(list(columns), list(others))


def records(query: RecordQuery) -> bytes:
    """Returns `FoundRecords` as JSON, with a list of what was found in each variable and file."""
    deadline, wanted = time.monotonic() + SEARCH_SECONDS, {*query.word_fields, *query.number_fields}
    paths, found, room = named_files(query.paths), [], MAX_ANSWER_BYTES - HEAD_CHARS
    finders: dict[tuple[str, ...], Finder] = {}
    is_complete = len(paths) <= MAX_FILES
    for source in sources(paths):
        if not (fields := sorted(wanted.intersection(source.names))):
            continue
        try:
            if (key := tuple(source.names if source.is_table else fields)) not in finders:
                finders[key] = Finder(query, fields, deadline)
            part = json_lines([source.search(finders[key])])
        except Exception:
            is_complete = False
            continue
        if len(part) < room:
            found.append(msgspec.Raw(part))
            room -= len(part) + 1
        else:
            is_complete = False
    return msgspec.json.encode(FoundRecords(msgspec.Raw(msgspec.json.encode(found)), is_complete))
