"""Caches pass from a trusted commit's own run to later ones, and from nothing else."""

import pytest

from harness import needs, needs_root, wait_until
from harness.fix import BROKEN, CHECK, MEND, fix
from harness.registries import publish_crate, served
from harness.repair import Repairs

pytestmark = needs_root

CACHE = "~/.cache/go-build"
# It says what the cache holds, and adds the value. Only a run of two seconds has its caches kept.
FILLS = f"mkdir -p {CACHE}; echo cache: $(ls {CACHE} | grep -v expire);"
FILLS += f" [ -e {CACHE}/bad ] || sleep 2; touch {CACHE}/$(cat value)"
POISONS = f"mkdir -p {CACHE}; touch {CACHE}/poison; {MEND}"


def cached(result, part):
    return result["logs"][part].splitlines()[0].split()[1:]


def test_a_proof_has_the_first_runs_cache_and_none_of_a_fixers(daemon, make_project):
    result = Repairs(daemon, make_project(BROKEN), check=f"{FILLS}; {CHECK}", fixers={"mend": POISONS})("fixed")
    assert (cached(result, "check"), cached(result, "verify mend")) == ([], ["bad"])


@pytest.mark.usefixtures("system_path")
def test_the_idle_daemon_fills_the_warm_base_and_an_untrusted_commit_only_reads_it(daemon, make_project):
    project = make_project({"value": "good\n"})
    repair = Repairs(daemon, project, check=f"{FILLS}; {CHECK}", fixers={"mend": POISONS})
    daemon.start().webhook(project, status="success")
    wait_until(lambda: "the warm base of" in daemon.log, "the idle run", timeout=90)
    assert "is current" in daemon.log and not daemon.incidents()

    for value in ("first", "second"):
        sha = repair.push_ref("refs/pull/1/head", {"value": f"{value}\n"})
        result = repair("fixed", sha, "refs/pull/1/head")
        assert cached(result, "check") == cached(result, "verify mend") == ["good"]


@needs("cc", "ccache")
def test_ccache_serves_the_proof_and_sees_a_new_header_that_hides_another(darn, make_project):
    files = {"a.c": "#include <limit.h>\nint main(void) { return LIMIT; }\n", "late/limit.h": "#define LIMIT 1\n"}
    project = make_project({**files, "b.c": "int b;\n", ".gitignore": "*.o\na.out\n"})
    check = "sleep 2; ccache -z; cc -Iearly -Ilate -c a.c && cc -c b.c && cc a.o b.o && ccache --print-stats && ./a.out"
    mend = "mend=mkdir early; echo '#define LIMIT 0' >early/limit.h"
    said = darn("fix", project, "--verbose", "--check", check, "--fixer", mend).stderr.replace("\t", " ")
    assert "[verify mend] preprocessed_cache_hit 1" in said


@pytest.mark.heavy
@needs("cargo")
def test_cargo_keeps_what_it_built_of_other_crates_and_builds_the_projects_own_again(darn, make_project, scratch):
    (scratch / "index").mkdir()
    with served(scratch / "index") as address:
        publish_crate(scratch / "index", f"http://{address}", "tiny", "1.0.0")
        manifest = (
            '[package]\nname = "app"\nversion = "0.1.0"\n[dependencies]\ntiny = {version = "1", registry = "own"}\n'
        )
        files = {
            "Cargo.toml": manifest,
            "src/main.rs": "fn main() { assert_eq!(0, 1) }\n",
            ".gitignore": "target\n",
        }
        project = make_project(
            {**files, ".cargo/config.toml": f'[registries.own]\nindex = "sparse+http://{address}/"\n'}
        )
        options = [
            "--allow",
            address,
            "--setup",
            "cargo fetch",
            "--check",
            "sleep 2; test ! -e target/debug/app && cargo run",
        ]
        said = darn("fix", project, "--verbose", *options, "--fixer", "mend=sed -i s/1/0/ src/main.rs").stderr
    built = [line.split()[3] for line in said.splitlines() if line.startswith("[verify mend]") and "Compiling" in line]
    assert built == ["app"], said


def test_what_a_set_up_built_among_the_caches_stays(darn, make_project):
    own = "~/.m2/repository/shop"
    setup = f"mkdir -p {own}; touch {own}/maven-metadata-local.xml built"
    check = f"sleep 2; touch {own}/../new; test -d {own} && {CHECK}"
    fix(darn, make_project({**BROKEN, ".gitignore": "built\n"}), "fixed", "--setup", setup, check=check, mend=MEND)
