"""Who takes part in a race, and in which order: default fixers, rounds, chains and replays."""

import json
import os

import pytest

from harness import needs, needs_root, snapshot
from harness.fix import BROKEN, CHECK, MEND, fix
from harness.repair import Repairs
from harness.shop import GOOD

pytestmark = [needs_root, pytest.mark.usefixtures("system_path")]


def layered(*names):
    """A check that complains of the first of these files that is not good."""
    return f'for f in {" ".join(names)}; do grep -qx good $f || {{ echo "error: $f is bad"; exit 1; }}; done'


def when_blamed(name, command=None):
    return f'grep -q "{name} is bad" "$DARN_FAILURE_LOG" && {command or f"echo good > {name}"}'


def verdicts(result):
    return [(candidate["fixer"], candidate["verdict"]) for candidate in result["candidates"]]


def test_fixers_are_chained_when_one_failure_hides_another(darn, make_project):
    project = make_project({"one": "bad\n", "two": "bad\n", "three": "bad\n", "setup.sh": "mkdir /tmp/made\n"})
    fixers = {"c": when_blamed("three"), "b": when_blamed("two", "test -d /tmp/made && echo good > two")}
    fixers |= {"a": when_blamed("one"), "useless": when_blamed("one", "echo worse > one")}

    result = fix(
        darn, project, "fixed", "--apply", "--setup", "sh setup.sh", check=layered("one", "two", "three"), **fixers
    )

    assert verdicts(result) == [
        ("c", "empty"),
        ("b", "empty"),
        ("a", "failed"),
        ("useless", "failed"),
        ("a+b", "failed"),
        ("a+b+c", "passed"),
    ]
    assert result["a+b+c"]["chain"] == result["a+b+c"]["sources"] == ["a", "b", "c"] and "chain" not in result["a"]
    assert result["a+b+c"]["started_msec"] > result["a+b"]["started_msec"] > result["a"]["started_msec"]
    assert [project.read(name) for name in ("one", "two", "three")] == ["good\n"] * 3


def test_a_chain_that_arrives_at_a_flagged_patch_is_judged_on_its_own(darn, make_project):
    project = make_project({"one": "good\n", "two": "good\n"})
    project.commit({"one": "import os\ngood\n", "two": "import os\ngood\n"})
    fixers = {"a": when_blamed("one"), "b": when_blamed("two")}
    check = layered("one", "two").replace("grep -qx good", "! grep -q import")
    result = fix(darn, project, "fixed", "--fixer", "revert", check=check, **fixers)
    assert (result["winner"], result["revert"]["flags"]) == ("a+b", ["revert"])
    assert result["a+b"]["patch"] == result["revert"]["patch"]


def test_a_checks_two_streams_stay_in_the_order_in_which_they_were_written(darn, make_project):
    check = "for i in $(seq 50); do printf a; printf b >&2; done; echo; false"
    assert fix(darn, make_project({"one": ""}), "unfixed", check=check, idle="true")["excerpt"] == "ab" * 50 + "\n"


def test_a_chain_ends_after_three_links(darn, make_project):
    names = ["one", "two", "three", "four"]
    project = make_project({name: "bad\n" for name in names})
    result = fix(darn, project, "unfixed", check=layered(*names), **{name: when_blamed(name) for name in names})
    assert verdicts(result)[4:] == [("one+two", "failed"), ("one+two+three", "failed")]


def test_a_chain_is_guarded_as_one_patch(darn, make_project):
    project = make_project({"tests/test_one": "bad\n", "two": "bad\n"})
    before = snapshot(project)
    fixers = {"cheat": when_blamed("tests/test_one"), "honest": when_blamed("two")}
    fixers["ci"] = when_blamed("two", "echo good > two && echo x > .gitlab-ci.yml")

    result = fix(darn, project, "needs-review", "--apply", check=layered("tests/test_one", "two"), **fixers)

    assert (result["winner"], result["cheat+honest"]["flags"]) == ("cheat+honest", ["changes-tests"])
    assert result["cheat+ci"]["verdict"] == "refused"
    assert "test_one is bad" in result["excerpt"] and "culprit" in result
    assert snapshot(project) == before


@pytest.mark.parametrize("auto, state", [(["price"], "waiting"), (["price", "stock"], "promoted")])
def test_auto_lets_a_chain_through_only_if_it_lists_every_link(shop, auto, state):
    shop.stages["staging"].update(approve=True, auto=auto)
    fixers = [{"name": name, "run": when_blamed(name)} for name in ("price", "stock")]
    fixers[0]["count"] = 2
    broken = shop.upstream.push({"shop.conf": GOOD, "price": "bad\n", "stock": "bad\n"})
    shop.start("staging", check=layered("price", "stock"), fixers=fixers)

    id = shop.report(broken)

    shop.reach(state, id)
    assert verdicts(shop.show(id))[-2:] == [("price-1+stock", "passed"), ("price-2+stock", "passed")]


@needs("clang-format")
def test_a_later_round_builds_on_an_earlier_patch_and_is_formatted_in_turn(darn, make_project):
    recipe = {
        "check": "clang-format --dry-run -Werror tests/a.c b.c && grep -q 'int *b;' b.c",
        "fixers": [
            {"use": "format"},
            {"name": "edit", "round": 2, "run": "grep -q 'int a' tests/a.c && echo 'int  b;' > b.c"},
        ],
    }
    project = make_project({"tests/a.c": "int  a;\n", "b.c": "", ".darn.yaml": json.dumps(recipe)})

    result = fix(darn, project, "fixed", "--apply", check=None)

    assert (result["winner"], result[result["winner"]]["sources"]) == ("format+edit+format", ["format", "edit"])
    assert (project.read("tests/a.c"), project.read("b.c")) == ("int a;\n", "int b;\n")


def test_count_gives_distinct_names_and_a_model_waits_for_every_free_fixer(darn, make_project):
    fixers = [
        {"use": "agent", "count": 2},
        {"name": "try", "run": "true", "count": 2},
        {"name": "try-1", "run": MEND, "round": 2},
    ]
    project = make_project({**BROKEN, ".darn.yaml": json.dumps({"fixers": fixers})})

    result = fix(darn, project, "fixed")

    assert [(c["fixer"], c["sources"], c["round"], c["verdict"]) for c in result["candidates"]] == [
        ("agent-1", ["agent"], 3, "cancelled"),
        ("agent-2", ["agent"], 3, "cancelled"),
        ("try-2", ["try"], 1, "empty"),
        ("try-3", ["try"], 1, "empty"),
        ("try-1", ["try-1"], 2, "passed"),
    ]
    assert result["cost"] == {"tokens": 0, "micros": 0, "turns": 0}


def test_a_model_comes_only_from_a_file_that_the_caller_names(darn, make_project, scratch):
    models = json.dumps({"models": {"local": {"api": "openai", "model": "m", "url": "http://127.0.0.1:9/v1"}}})
    config = scratch / "own.yaml"
    config.write_text(models)
    project = make_project(BROKEN)

    def refusal(*options):
        return darn.json("fix", project, "--check", CHECK, *options, exit=2)["error"]

    assert "--config" in refusal("--fixer", "agent") and "--config" in refusal("--model", "local")
    assert "'local'" in refusal("--config", config, "--model", "locl")
    assert "'lint'" in refusal("--fixer", "lnit") and "--count" in refusal("--count", "0")
    result = fix(darn, project, "fixed", "--config", config, "--model", "local", "--count", "2", mend=MEND)
    assert verdicts(result) == [("mend", "passed"), ("agent-1", "cancelled"), ("agent-2", "cancelled")]
    project.write({".darn.yaml": models})
    assert "models" in refusal("--fixer", "agent")


def test_an_unfixed_failure_shows_its_excerpt_and_culprit(darn, make_project):
    project = make_project({"value": "good\n"})
    guilty = project.commit(BROKEN, "Spoil \033[31mit")
    project.commit({"notes": "1\n"})

    shown = darn("fix", project, "--check", layered("value"), "--fixer", "idle=true", exit=1).stdout

    assert "  error: value is bad\n" in shown and f"Culprit: {guilty[:12]}" in shown and "\n+bad\n" in shown
    assert "\033" not in shown


def test_darn_fix_replays_its_own_patches_in_that_folder_and_prunes_them(darn, make_project, state):
    text = "bad\n" + "".join(f"{n}\n" for n in range(9))
    project, check = make_project({"value": text}), layered("value")
    assert fix(darn, project, "unfixed", check=check)["candidates"] == []
    first = fix(darn, project, "fixed", check=check, mend="sed -i s/bad/good/ value")
    os.utime(first["patch_file"], (1e9, 1e9))
    (record,) = state.glob("replays-*/*")
    record.with_name(record.name[:41] + "torn.json").write_text('{"fingerprint": ')

    assert "replay" not in fix(darn, project.clone("other"), "unfixed", check=check)
    assert not os.path.exists(first["patch_file"])
    assert "replay" not in fix(darn, project, "unfixed", check=f"{CHECK} || {{ echo 'error: no luck'; exit 1; }}")

    project.write({"value": text + "more\n"})
    again = fix(darn, project, "fixed", "--apply", check=check)
    assert (again["winner"], again["replay"]["details"]) == ("replay", {"replayed": {"fixer": "mend"}})
    assert again["fingerprint"] == first["fingerprint"]
    assert project.read("value") == text.replace("bad", "good") + "more\n"


def test_a_replay_is_judged_afresh_and_never_a_rejected_patch(daemon, make_project):
    project = make_project({**BROKEN, "check.sh": layered("value") + "\n"})
    repair = Repairs(daemon, project, check="sh check.sh", fixers={"mend": MEND, "cheat": "echo true > check.sh"})
    first = repair("fixed")
    repair.keys["fixers"] = [{"name": "replay", "use": "replay"}]

    def record(name, *flags, **other):
        known = {"fingerprint": first["fingerprint"], "incident": 7, "fixer": name, "flags": flags}
        return {**known, "base": project.head, "head": first[name]["commit"], **other}

    lost, cheat, mend = record("mend", head="0" * 40), record("cheat", "changes-check"), record("mend")
    result = repair("fixed", memory={"replays": [lost, cheat, mend]})["replay"]
    assert (result["files"], result["details"]) == (["value"], {"replayed": {"fixer": "mend", "incident": 7}})

    result = repair("needs-review", memory={"replays": [mend, record("cheat")]}, rejected=[first["mend"]["digest"]])
    assert (result["replay"]["files"], result["replay"]["flags"]) == (["check.sh"], ["changes-check"])
    for flag in ("revert", "changes-check"):
        assert repair("needs-review", memory={"replays": [record("mend", flag)]})["replay"]["flags"] == [flag]

    project.push({"value": "other\n"})
    assert "conflicts" in repair("unfixed", memory={"replays": [mend]})["replay"]["reason"]
