"""darn.db in a state directory, or in a copy of one."""

import contextlib
import sqlite3
from pathlib import Path


@contextlib.contextmanager
def database(state):
    """Yields a connection, then commits and closes it."""
    with contextlib.closing(sqlite3.connect(Path(state) / "darn.db")) as connection, connection:
        yield connection


def sql(state, statement, *values):
    """Commits one statement, and returns its rows."""
    with database(state) as connection:
        return connection.execute(statement, values).fetchall()
