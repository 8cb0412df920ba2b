"""The row `postgres`: forks of a running PostgreSQL of 1 GB, beside pg_basebackup."""

import shutil
import statistics
import subprocess
import time

from harness import free_port, postgres, write_files
from harness.programs import Cli
from harness.services import SandboxService

ROWS, RUNS, TARGET = 1_100_000, 5, 5
QUERY = f"SELECT total FROM orders WHERE id = {ROWS}"


def host(*argv):
    """PostgreSQL refuses root."""
    options = {"user": "nobody", "group": "nogroup", "extra_groups": [], "cwd": "/", "text": True}
    return subprocess.run(list(map(str, argv)), check=True, stdout=subprocess.PIPE, **options).stdout.strip()


class Server:
    """On the host's loopback, with the settings of the sandbox's. It is asked as often as darn asks its own."""

    def __init__(self, data):
        self.data, self.port = data, str(free_port())

    def __enter__(self):
        argv = [postgres.BIN / "postgres", "-D", self.data, "-k", "", "-p", self.port, "-c", "fsync=off"]
        self.process = subprocess.Popen(argv, user="nobody", group="nogroup", cwd="/", stderr=subprocess.DEVNULL)
        while subprocess.run([postgres.BIN / "pg_isready", "-q", "-h", "localhost", "-p", self.port]).returncode:
            assert self.process.poll() is None, "PostgreSQL did not start on the host"
            time.sleep(0.005)
        return self

    def query(self, sql):
        return host(*postgres.PSQL, sql, "-p", self.port)

    def __exit__(self, *_):
        self.process.terminate()
        self.process.wait()


def fork_seconds(darn):
    began = time.perf_counter()
    darn("sandbox", "fork", "dev", "timed")
    assert postgres.query(darn, "timed", QUERY) == "1"
    seconds = time.perf_counter() - began
    darn("sandbox", "rm", "timed")
    return seconds


def backup_seconds(source, data, *options):
    began = time.perf_counter()
    address = ["-h", "localhost", "-p", source.port, "-U", "postgres"]
    host(postgres.BIN / "pg_basebackup", *address, "--checkpoint=fast", "-D", data, *options)
    with Server(data) as copy:
        assert copy.query(QUERY) == "1"
        seconds = time.perf_counter() - began
    shutil.rmtree(data)
    return seconds


def median(sample):
    """Each run starts with nothing left to write from the one before."""
    return statistics.median(subprocess.run(["sync"], check=True) and sample() for _ in range(RUNS))


def measure_darn(scratch, project):
    service, darn = SandboxService(scratch).start(), Cli(scratch)
    try:
        darn("sandbox", "create", "dev", "--from", project, timeout=900)
        size = int(postgres.query(darn, "dev", "SELECT pg_database_size('postgres')"))
        assert size >= 1 << 30, f"the database holds only {size} bytes"
        seconds = median(lambda: fork_seconds(darn))
        postgres.prove_forks(darn, "dev", ROWS)
        return size, seconds
    finally:
        service.stop()
        shutil.rmtree(scratch / "state")


def measure_backup(scratch, project):
    folder = scratch / "clusters"
    folder.mkdir()
    shutil.chown(folder, "nobody")
    host(postgres.BIN / "initdb", "--auth=trust", "--no-sync", "--username=postgres", folder / "source")
    with Server(folder / "source") as source:
        source.query((project / "db/seed.sql").read_text())
        source.query("CHECKPOINT")
        return {
            " ".join(["pg_basebackup --checkpoint=fast", *options]): median(
                lambda: backup_seconds(source, folder / "copy", *options)
            )
            for options in ([], ["--no-sync"])
        }


def report(scratch):
    if not (postgres.BIN / "postgres").exists():
        print("NOT MEASURED: the row `postgres` needs the package postgresql-15.\n")
        return
    scratch.chmod(0o755)
    write_files(scratch / "shop", postgres.project_files(ROWS))
    size, ours = measure_darn(scratch, scratch / "shop")
    peers = measure_backup(scratch, scratch / "shop")

    print(f"PostgreSQL with {size / 2**30:.2f} GiB: {postgres.FORKS} forks each saw only their own migration.\n")
    print(
        f"| Until a copy answers a query | darn | Peer | Peer / darn | {TARGET} times faster |\n|---|--:|--:|--:|---|"
    )
    for name, theirs in peers.items():
        verdict = "met" if theirs / ours >= TARGET else "**missed**"
        print(f"| `{name}` and a start | {ours * 1000:.0f} ms | {theirs:.2f} s | {theirs / ours:.1f} | {verdict} |")
    print()
