"""The PostgreSQL of docs/reference/services.md, and the proof that its forks are independent."""

import re
from pathlib import Path

from .programs import REPOSITORY

DOCUMENTED = Path("/usr/lib/postgresql/15/bin")
# Later releases of Debian have another version.
BIN = DOCUMENTED if DOCUMENTED.exists() else max(Path("/usr/lib/postgresql").glob("*/bin"), default=DOCUMENTED)
PSQL = [BIN / "psql", "-qAt", "-h", "localhost", "-U", "postgres", "-v", "ON_ERROR_STOP=1", "-c"]
RECIPE = re.search(r"```yaml\n(.*?)```", (REPOSITORY / "docs/reference/services.md").read_text(), re.S)[1]
FORKS = 10
# The columns, and a digest of the rows that the migrations touch.
STATE = """SELECT (SELECT string_agg(attname, ',' ORDER BY attnum) FROM pg_attribute
                   WHERE attrelid = 'orders'::regclass AND attnum > 0), count(*), sum(total) FROM orders"""


def project_files(rows):
    """Each row takes about 1 KB."""
    seed = f"""CREATE TABLE orders (id int PRIMARY KEY, total int, note text);
INSERT INTO orders SELECT n, 1, repeat(md5(n::text), 30) FROM generate_series(1, {rows}) n;
"""
    return {".darn.yaml": RECIPE.replace(str(DOCUMENTED), str(BIN)), "db/seed.sql": seed}


def query(darn, sandbox, sql):
    return darn("sandbox", "exec", sandbox, "--", *PSQL, sql, timeout=600).stdout.strip()


def prove_forks(darn, parent, rows):
    """Ten forks run at once, each with another migration, and each sees only its own. Removes them."""
    names = {number: f"{parent}-{number}" for number in range(1, FORKS + 1)}
    started = query(darn, parent, "SELECT pg_postmaster_start_time()")
    for number, name in names.items():
        darn("sandbox", "fork", parent, name)
        migration = f"ALTER TABLE orders ADD extra{number} int; UPDATE orders SET total = 2 WHERE id <= {number}"
        query(darn, name, migration)
    for number, name in names.items():
        assert query(darn, name, STATE) == f"id,total,note,extra{number}|{rows}|{rows + number}"
    assert query(darn, parent, f"{STATE}; SELECT pg_postmaster_start_time()").split("\n") == [
        f"id,total,note|{rows}|{rows}",
        started,
    ]
    darn("sandbox", "rm", *names.values())
