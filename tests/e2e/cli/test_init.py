"""darn init: drafts from a project's remote, files and CI."""

import json
import random

import pytest
import yaml

from harness.workflows import CI, job, uses, workflow

WORKFLOW = workflow(
    test=job("sudo apt-get install -y sl", "npm ci", "npm test", strategy={"matrix": {"node": [18, 20]}}),
    database=job("make test", container="ghcr.io/acme/box:1", services={"db": {"image": "postgres:16"}}),
    odd=job(uses("some/thing@v1")),
    win=job("make test", **{"runs-on": "windows-latest"}),
    ship=job("npm publish"),
)


def draft_of(darn, project, *options):
    return darn.json("init", project.path, "--no-try", *options)


def reasons(draft):
    return "\n".join(note["reason"] for note in draft["untranslated"])


def loaded(darn, scratch, draft):
    (scratch / "draft.yaml").write_text(draft["yaml"])
    return darn.json("check-config", scratch / "draft.yaml")["config"]["projects"][draft["name"]]


def test_a_draft_has_what_the_jobs_need_of_the_operator_and_copies_none_of_them(darn, scratch, make_project):
    project = make_project({CI: WORKFLOW}, "café shop")
    draft = draft_of(darn, project)
    config = loaded(darn, scratch, draft)
    assert (config["network"], config["images"]) == (["apt", "npm"], ["ghcr.io/acme/box", "docker.io/library/postgres"])
    assert "setup" not in config and "checks" not in config and draft["jobs"] == ["test (18)", "database"]
    assert [(note["job"], note["file"]) for note in draft["untranslated"]] == [("odd", CI)]
    assert "some/thing@v1" in reasons(draft)

    project.write({CI: "\ufeff" + WORKFLOW.replace("\n", "\r\n")})
    assert draft_of(darn, project)["yaml"] == draft["yaml"]


@pytest.mark.needs("root")
def test_each_job_is_tried(darn, make_project):
    jobs = {"unit": ["cd src", "test -f here"], "piped": ["false | cat", "true"], "boxed": ["true"]}
    pipeline = {name: {"script": script} for name, script in jobs.items()}
    pipeline["boxed"]["image"] = "127.0.0.1:1/none"
    project = make_project({".gitlab-ci.yml": yaml.safe_dump(pipeline), "src/here": ""})
    trial = darn.json("init", project.path / "src")["trial"]
    verdicts = {check["name"]: check["verdict"] for check in trial["checks"]}
    assert verdicts == {"unit": "passed", "piped": "failed", "boxed": "error"}
    assert trial["outcome"] == "failed" and project.git("status", "--porcelain") == ""


@pytest.mark.needs("root")
def test_the_draft_is_saved_only_in_a_new_file_and_a_repositorys_own_keys_stay(darn, scratch, make_project):
    project = make_project({"Makefile": "test:\n\ttrue\n"})
    recipe = project.path / ".darn.yaml"
    assert "check  passed" in darn("init", project.path, "--repository", "--write", recipe).stderr
    assert yaml.safe_load(recipe.read_text()) == {"checks": [{"name": "check", "run": "make test"}]}
    recipe.write_text("setup: exit 7\ncheck: mine\n")
    assert "exists already" in darn("init", project.path, "--write", recipe, exit=1).stderr
    draft = darn.json("init", project.path)
    assert draft["kept"] == ["setup", "checks"] and "checks" not in loaded(darn, scratch, draft)
    assert draft["trial"]["outcome"] == "infra" and "7" in draft["trial"]["reason"]


def test_the_remote_names_the_forge_and_its_credentials_are_never_copied(darn, scratch, make_project):
    project = make_project({".gitea/workflows/a.yml": "[", "package.json": '{"scripts": {"test": "x"}}'})
    project.git("symbolic-ref", "refs/remotes/origin/HEAD", "refs/remotes/origin/trunk")
    for url, remote, forge in [
        ("https://hush@github.test/a/b.git", "https://github.test/a/b.git", "github https://github.test a/b"),
        ("https://me:hu/sh@gitlab.test/a/g/b?t=hush", "https://gitlab.test/a/g/b", "gitlab https://gitlab.test a/g/b"),
        ("ssh://git:hush@code.test:22/a/b.git", "ssh://git@code.test:22/a/b.git", "gitea https://code.test a/b"),
        ("git@forgejo.test:a/b.git", "git@forgejo.test:a/b.git", "forgejo https://forgejo.test a/b"),
    ]:
        project.git("remote", "set-url", "origin", url)
        draft = draft_of(darn, project)
        assert (draft["name"], draft["remote"], draft["branch"]) == ("b", remote, "trunk")
        assert " ".join(draft["forge"].values()) == forge and "hush" not in json.dumps(draft)
    assert draft["checks"][0]["run"] == "npm test" and "not valid YAML" in reasons(draft)

    for name in ("b.secret", "b.token"):
        (scratch / name).write_text("made-up")
    for key in ("hooks", "forge", "pipelines"):
        draft["yaml"] = draft["yaml"].replace(f"# {key}:", f"{key}:")
    assert loaded(darn, scratch, draft)["forge"]["repo"] == "a/b"


def test_files_past_the_limits_are_listed_and_the_usual_commands_stand_in(darn, make_project):
    aliases = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(30))
    workflows = {"big": "#" * 1_100_000, "deep": "a: " + "[" * 99 + "]" * 99, "wide": aliases, "list": "[]"}
    files = {f".github/workflows/{name}.yml": text for name, text in workflows.items()}
    draft = draft_of(darn, make_project({**files, "go.mod": "module shop\n"}))
    assert [
        word for word in ("it is larger than 1", "levels", "aliases", "no mapping") if word not in reasons(draft)
    ] == []
    assert (draft["setup"], draft["network"], draft["checks"][0]["run"]) == ("go mod download", ["go"], "go test ./...")


@pytest.mark.parametrize("seed", range(2))
def test_any_text_survives_the_draft_and_any_shape_is_read(darn, scratch, make_project, seed):
    rng = random.Random(seed)
    pieces = [*"'\"\\#:-|>&*![]{},%@`$ \t\n\r\x1b\x85\xa0\u2028\u202e\ufeffé😀", ": ", " #", "\n---\n", "no", "1e3", "a"]
    keys = "run if env steps strategy matrix include name shell script extends variables parallel uses with".split()
    keys += "needs services container image rules only outputs exclude artifacts before_script runs-on".split()
    words = ["${{", "}}", "matrix.run", "(", ")", "!", "'", "&&", "||", "==", "contains(", "make test", "\n", " \\\n"]

    def text():
        return "".join(rng.choices(pieces, k=rng.randrange(8))).replace("${{", "")

    def shape(depth):
        if depth == 0 or rng.random() < 0.3:
            return rng.choice([None, "".join(rng.choices(words, k=rng.randrange(6)))])
        children = {key: shape(depth - 1) for key in rng.sample(keys, 3)}
        return rng.choice([children, list(children.values())])

    unknown = {f"{text()}j{n}": job(uses(f"a/{text()}@{n}x")) for n in range(30)}
    odd = {f"odd{n}": {"steps": [shape(1), {"run": shape(0), "if": shape(0)}], "strategy": shape(3)} for n in range(60)}
    odd |= {f"any{n}": {"steps": [{"run": "true"}], "script": "true", rng.choice(keys): shape(3)} for n in range(200)}
    project = make_project({".github/workflows/a.yml": workflow(**unknown), ".github/workflows/b.yml": workflow(**odd)})
    draft = draft_of(darn, project)
    assert loaded(darn, scratch, draft)["remote"] == yaml.safe_load(draft["yaml"])["projects"]["shop"]["remote"]
    assert draft["yaml"].count("does not know the action a/") == 30 and "\x1b" not in draft["yaml"]

    assert loaded(darn, scratch, draft_of(darn, make_project({".gitlab-ci.yml": yaml.safe_dump(odd)}, "lab")))
