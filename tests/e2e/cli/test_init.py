"""darn init: drafts from a project's remote, files and CI."""

import json
import random
import subprocess

import pytest
import yaml

WORKFLOW = """\
name: CI
on: [push, pull_request]
env: {MODE: strict, NPM_TOKEN: "${{ secrets.NPM_TOKEN }}", GH_TOKEN: "${{ github.token }}"}
jobs:
  test:
    name: Test on ${{ matrix.os }}
    runs-on: ${{ matrix.os }}
    strategy:
      matrix:
        os: [windows-latest, ubuntu-latest]
        node: [18, 20]
        exclude: [{os: ubuntu-latest, node: 18}]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
      - run: sudo apt-get install -y build-essential
      - run: |
          npm ci
          npm test -- --node ${{ matrix.node }}
      - {run: test-windows.bat, if: "runner.os == 'Windows' && !cancelled()"}
      - {run: ./send-report, env: {TOKEN: "${{ secrets.REPORTS }}"}}
  lint:
    runs-on: ubuntu-latest
    steps: [{run: npm ci}, {run: npm run lint, working-directory: web app}]
  live:
    runs-on: ubuntu-latest
    steps: [{run: make}, {run: "make test KEY=${{ secrets.KEY }}"}]
  changed: {runs-on: ubuntu-latest, steps: [{run: make}, {run: "make test BASE=${{ github.sha }}"}]}
  database: {runs-on: ubuntu-latest, services: {db: {image: postgres}}, steps: [{run: make test-db}]}
  boxed: {steps: [{run: make}, {run: "if true; then\\n sudo apt-get install x\\n make test\\nfi"}]}
  win: {runs-on: windows-latest, steps: [{run: make test-win}]}
  ship: {runs-on: ubuntu-latest, steps: [{run: make test && npm publish}]}
  deploy: {runs-on: ubuntu-latest, steps: [{run: make live}]}
"""

PIPELINE = """\
include: [{template: Security/SAST.gitlab-ci.yml}]
image: debian:12
variables: {WHO: all, OUT: "$CI_PROJECT_DIR/out"}
default:
  before_script: [cd src]
.quiet: &quiet {variables: {LEVEL: quiet}}
.base: {<<: *quiet, script: [exit 9]}
.steps: {script: ['test "$WHO $LEVEL $SIZE" = "unit quiet s"']}
unit tests:
  extends: .base
  variables: {WHO: unit}
  parallel: {matrix: [{SIZE: [s, l]}]}
  script:
    - !reference [.steps, script]
    - test "$OUT/../src" = "${PWD%/src}/out/../src" && test -f here
piped test: {script: ["false | cat", "true"]}
chained test: {script: ['false && echo "never"', touch made]}
foreign: {extends: .elsewhere, script: [make test]}
loop: {extends: loop, script: [make test]}
signed: {script: ["make test KEY=$SIGNING_KEY"]}
exported: {script: ["export AUTH=$API_TOKEN", make test]}
optional: {script: [make test], allow_failure: true}
ship: {stage: deploy, script: [make test]}
"""


def draft_of(darn, project, *options):
    return darn.json("init", project.path, "--no-try", *options)


def reasons(draft):
    return "\n".join(note["reason"] for note in draft["untranslated"])


def loaded(darn, scratch, draft):
    (scratch / "draft.yaml").write_text(draft["yaml"])
    return darn.json("check-config", scratch / "draft.yaml")["config"]["projects"][draft["name"]]


def test_a_workflow_becomes_setup_and_checks_and_the_rest_is_listed(darn, scratch, make_project):
    release = "on: {push: {tags: ['v*']}}\njobs: {a: {steps: [{run: make dist}]}}"
    project = make_project({".github/workflows/ci.yml": WORKFLOW, ".github/workflows/tags.yaml": release}, "café shop")
    draft = draft_of(darn, project)
    config = loaded(darn, scratch, draft)
    assert (config["setup"], config["network"]) == ("set -e\nexport MODE=strict\nnpm ci", ["npm"])
    assert [(check["name"], check["ci_job"], check["run"], check["env"]) for check in config["checks"]] == [
        ("test", ["Test on *"], "npm test -- --node 20", {"MODE": "strict"}),
        ("lint", ["lint"], "set -e\ncd 'web app'\nnpm run lint", {"MODE": "strict"}),
    ]
    listed = [
        "NPM_TOKEN",
        "setup-node",
        "apt-get",
        "send-report",
        "'live'",
        "'changed'",
        "services",
        "Windows",
        "'ship'",
        "'deploy'",
    ]
    assert [word for word in [*listed, "no push"] if word not in reasons(draft)] == []

    project.write({".github/workflows/ci.yml": "\ufeff" + WORKFLOW.replace("\n", "\r\n")})
    assert draft_of(darn, project)["yaml"] == draft["yaml"]


@pytest.mark.needs("root")
def test_gitlab_jobs_are_resolved_and_each_check_is_tried(darn, make_project):
    project = make_project({".gitlab-ci.yml": PIPELINE, "src/here": ""})
    draft = darn.json("init", project.path / "src")
    assert [check["ci_job"] for check in draft["checks"]] == [["unit tests"], ["piped test"], ["chained test"]]
    assert [check["verdict"] for check in draft["trial"]["checks"]] == ["passed", "failed", "failed"]
    assert draft["trial"]["outcome"] == "failed" and project.git("status", "--porcelain") == ""
    listed = ["include", "debian:12", "'foreign'", "'loop'", "SIGNING_KEY", "'optional'", "'ship'"]
    assert [word for word in listed if word not in reasons(draft)] == []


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
    workflows = {"big": "#" * 300_000, "deep": "a: " + "[" * 99 + "]" * 99, "wide": aliases, "empty": ""}
    files = {f".github/workflows/{name}.yml": text for name, text in workflows.items()}
    draft = draft_of(darn, make_project({**files, "go.mod": "module shop\n"}))
    assert [word for word in ("larger than 256", "levels", "aliases", "no mapping") if word not in reasons(draft)] == []
    assert (draft["setup"], draft["network"], draft["checks"][0]["run"]) == ("go mod download", ["go"], "go test ./...")


@pytest.mark.parametrize("seed", range(2))
def test_any_text_survives_the_draft_and_the_shell_and_any_shape_is_read(darn, scratch, make_project, seed):
    rng = random.Random(seed)
    pieces = [*"'\"\\#:-|>&*![]{},%@`$ \t\n\r\x1b\x85\xa0\u2028\u202e\ufeffé😀", ": ", " #", "\n---\n", "no", "1e3", "a"]
    keys = "run if env steps strategy matrix include name shell script extends variables parallel uses".split()
    words = ["${{", "}}", "matrix.run", "(", ")", "!", "'", "&&", "||", "==", "contains(", "make test", "\n", " \\\n"]

    def text():
        return "".join(rng.choices(pieces, k=rng.randrange(8))).replace("${{", "")

    def shape(depth):
        if depth == 0 or rng.random() < 0.3:
            return rng.choice([None, "".join(rng.choices(words, k=rng.randrange(6)))])
        children = {key: shape(depth - 1) for key in rng.sample(keys, 3)}
        return rng.choice([children, list(children.values())])

    values = [text() for _ in range(30)]
    jobs = {
        f"{text()}j{n}": {"env": {"A": value}, "steps": [{"run": f'printf %s "$B" "test{n}"', "env": {"B": value}}]}
        for n, value in enumerate(values)
    }
    odd = {f"odd{n}": {"steps": [shape(1), {"run": shape(0), "if": shape(0)}], "strategy": shape(3)} for n in range(60)}
    odd.update({f"any{n}": shape(3) for n in range(60)})
    files = {"a.yml": jobs, "b.yml": odd}
    project = make_project(
        {
            f".github/workflows/{name}": yaml.safe_dump({"on": "push", "jobs": files[name]}, sort_keys=False)
            for name in files
        }
    )
    draft = draft_of(darn, project)
    checks = loaded(darn, scratch, draft)["checks"]
    assert (
        yaml.safe_load(draft["yaml"])["projects"]["shop"]["checks"][:30] == checks[:30] and "\x1b" not in draft["yaml"]
    )
    for n, (name, value) in enumerate(zip(jobs, values)):
        assert checks[n]["env"] == {"A": value} and (checks[n]["ci_job"] == [name] or "*" in name)
        assert subprocess.check_output(["sh", "-c", checks[n]["run"]], cwd=scratch).decode() == f"{value}test{n}"

    assert loaded(darn, scratch, draft_of(darn, make_project({".gitlab-ci.yml": yaml.safe_dump(odd)}, "lab")))
