"""Finds data that a library holds outside any variable, and that a checkpoint therefore lacks."""

import sys
from contextlib import suppress

_IN_MEMORY = """
    select kind || ' ' || name from (
        select 'table' as kind, table_name as name, database_oid from duckdb_tables()
        union all select 'view', view_name, database_oid from duckdb_views() where not internal
    ) join duckdb_databases() using (database_oid) where path is null order by all
"""


def unsaved_tables() -> list[str]:
    """The tables and views in memory on DuckDB's default connection."""
    if duckdb := sys.modules.get("duckdb"):
        # On a cursor, since a query on the connection itself would discard a result that a cell has yet to fetch.
        with suppress(Exception), duckdb.default_connection().cursor() as cursor:
            return [f"DuckDB {name}" for (name,) in cursor.execute(_IN_MEMORY).fetchall()]
    return []
