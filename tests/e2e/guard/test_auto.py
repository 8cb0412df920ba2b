"""`auto` lets through only the work of fixers that the operator defined."""

import json

import pytest

from harness import needs
from harness.database import sql
from harness.shop import CHECK, GOOD, fixer

LOUD_CHECK = f"{CHECK} || {{ echo 'shop.conf:1:1: error: no price'; exit 1; }}"


def start_without_fixers(shop, auto, recipe, **keys):
    shop.stages["staging"].update(approve=True, auto=auto)
    shop.upstream.push({".darn.yaml": json.dumps(recipe)})
    pipelines = {"branch": ["sandbox", "verify", "staging"]}
    shop.daemon.add_project(shop.upstream, stages=shop.stages, pipelines=pipelines, **{"check": CHECK, **keys}).start()


def test_a_repositorys_fixer_waits_until_the_operator_defines_the_same(shop):
    start_without_fixers(shop, ["codegen"], {"fixers": [fixer("codegen", 11)]})
    id = shop.report()
    assert "not the one in darnd's configuration" in shop.reach("waiting", id)["reason"]

    project = shop.daemon.config["projects"]["shop"]
    project["fixers"] = [fixer("codegen", 12)]
    shop.reload()
    assert "darn approve" in shop.darn("queue").stdout and shop.live() == GOOD
    project["fixers"] = [fixer("codegen", 11)]
    shop.reload()
    shop.reach("promoted", id)


@needs("clang-format")
@pytest.mark.parametrize(
    "fixers, also, state",
    [
        (None, "true", "promoted"),
        ([{"use": "format"}], "true", "promoted"),
        ([{"name": "tidy", "run": "clang-format -i a.c"}, {"use": "format"}], "true", "waiting"),
        ([{"use": "format"}, fixer("tidy", 11)], LOUD_CHECK, "waiting"),
    ],
    ids=["default", "as-built-in", "agreeing", "chained"],
)
def test_a_built_in_fixer_is_trusted_and_lends_that_to_no_other(shop, fixers, also, state):
    shop.upstream.push({"a.c": "int  a;\n", ".clang-format": "BasedOnStyle: LLVM\n"})
    del shop.stages["staging"]["health"]
    check = f"clang-format --dry-run -Werror a.c && {{ {also}; }}"
    start_without_fixers(shop, ["format", "tidy"], {"fixers": fixers} if fixers else {"repeat": 1}, check=check)
    assert ("tidy" in shop.reach(state, shop.report())["fixer"]) == (state == "waiting")


def test_a_replay_needs_the_fixer_that_first_made_the_patch(shop, darn):
    shop.stages["staging"].update(approve=True, auto=["replay"])
    shop.start("staging", check=LOUD_CHECK, fixers=[{"use": "replay"}, {**fixer("mend", 11), "round": 2}])
    first = shop.report()
    shop.reach("waiting", first)
    darn("approve", first)
    shop.reach("promoted", first)

    second = shop.report(shop.upstream.push({"notes.txt": "more\n"}))
    incident = shop.reach("waiting", second)
    assert incident["fixer"] == "replay" and "does not list mend" in incident["reason"]
    shop.stages["staging"]["auto"] = ["replay", "mend"]
    shop.reload()
    shop.reach("promoted", second)


def test_a_candidate_that_was_stored_without_its_makers_waits(shop, state):
    shop.stages["staging"]["approve"] = True
    shop.start("staging")
    id = shop.report()
    shop.reach("waiting", id)
    shop.daemon.stop()
    sql(state, "UPDATE candidates SET makers_json = NULL")
    shop.stages["staging"]["auto"] = ["mend"]
    shop.daemon.start()
    shop.wait_for_reason(id, "no record")
    assert shop.live() == GOOD
