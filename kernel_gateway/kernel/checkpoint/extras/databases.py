"""Finds data that a library holds outside any variable, and that a checkpoint therefore lacks."""

import sys
from contextlib import suppress
from typing import Any

_IN_MEMORY = """
    select kind || ' ' || name from (
        select 'table' as kind, table_name as name, database_oid from duckdb_tables()
        union all select 'view', view_name, database_oid from duckdb_views() where not internal
    ) join duckdb_databases() using (database_oid) where path is null order by all
"""
_UNLISTED = "any temporary tables and registered frames in DuckDB"


def unsaved_tables(*, may_have_temporary: bool) -> list[str]:
    """Names the tables and views in memory on DuckDB's default connection. A registered frame is a view.

    Only the connection itself sees its temporary ones. From version 2 it refuses a query while a cell has a result yet
    to fetch, and before that it would discard the result. A cursor is always safe to ask.
    """
    if not (duckdb := sys.modules.get("duckdb")):
        return []
    with suppress(Exception):
        if int(duckdb.__version__.partition(".")[0]) >= 2:
            return _names(duckdb.default_connection())
    names = []
    with suppress(Exception), duckdb.default_connection().cursor() as cursor:
        names = _names(cursor)
    return [*names, _UNLISTED] if may_have_temporary else names


def _names(connection: Any) -> list[str]:
    return [f"DuckDB {name}" for (name,) in connection.sql(_IN_MEMORY).fetchall()]
