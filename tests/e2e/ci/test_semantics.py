"""What workflows mean, judged by scripts that pass only if they ran as in CI."""

import pytest

from harness import needs, needs_root
from harness.fix import BROKEN, CHECK, MEND
from harness.images import Registry
from harness.workflows import CI, fix_jobs, job, uses, workflow

pytestmark = needs_root

STEPS = """\
on: push
env: {OUTER: workflow, BOTH: workflow}
defaults: {run: {working-directory: sub dir}}
jobs:
  test:
    runs-on: ubuntu-latest
    strategy: {matrix: {Word: [one]}}
    env: {BOTH: job}
    steps:
      - id: first
        run: |
          [[ $OUTER/$BOTH/$CI/$GITHUB_JOB/$RUNNER_OS/$GITHUB_REF == workflow/job/true/test/Linux/refs/heads/main ]]
          [[ $PWD == "$GITHUB_WORKSPACE/sub dir" && $GITHUB_SHA == $(git rev-parse HEAD) ]]
          printf 'LINES<<END\\na\\nb\\nEND\\n' >>$GITHUB_ENV
          echo "said=${{ format('{0}-{1}', matrix.word, fromJSON('[2]')[0]) }}" >>$GITHUB_OUTPUT
          echo $PWD >>$GITHUB_PATH
      - run: test "$LINES $(tool) ${{ steps.first.outputs.said }}" = $'a\\nb tool one-2'
      - {id: excused, run: exit 3, continue-on-error: true}
      - {if: "steps.excused.outcome != 'failure' || failure()", run: exit 4}
      - {run: "false | true"}
      - {id: piped, run: "false | true", shell: bash, continue-on-error: true}
      - {run: "assert '${{ steps.piped.outcome }}' == 'failure'", shell: "python3 -I {0}"}
      - {id: local, uses: ./.github/actions/greet, with: {WHO: you}}
      - run: test "${{ steps.local.outputs.greeting }} ${{ hashFiles('absent') }}" = "hello you "
      - run: test "$(sudo id -u) $(id -u)" = "0 1000" && sudo touch /usr/lib/mine
      - run: mkdir ${{ runner.workspace }}/beside && cd .. && grep -qx good value
  called: {uses: ./.github/workflows/called.yml, with: {count: 3}}
"""
ACTION = """\
inputs: {who: {}, word: {default: hello}}
outputs: {greeting: {value: "${{ steps.say.outputs.text }}"}}
runs:
  using: composite
  steps:
    - {shell: sh, run: test -e $GITHUB_ACTION_PATH/action.yml}
    - {id: say, shell: sh, run: 'echo "text=${{ inputs.word }} ${{ inputs.who }}" >>$GITHUB_OUTPUT'}
"""
CALLED = """\
on: {workflow_call: {inputs: {count: {type: number}}}}
jobs: {inner: {steps: [{run: 'test ${{ inputs.count }} = 3'}]}}
"""


@pytest.mark.parametrize(
    "folder, form", [(".github", str), (".forgejo", lambda text: "\ufeff" + text.replace("\n", "\r\n"))]
)
def test_steps_run_as_in_ci(darn, make_project, folder, form):
    files = {
        f"{folder}/workflows/ci.yml": STEPS,
        ".github/actions/greet/action.yml": ACTION,
        ".github/workflows/called.yml": CALLED,
    }
    files = {name: form(text) for name, text in files.items()}
    project = make_project({**BROKEN, **files, "sub dir/tool": "#!/bin/sh\necho tool\n"})
    result = fix_jobs(darn, project, "fixed", mend=MEND)
    assert f"at {folder}/workflows/ci.yml:26" in result["rows"]["test (one)"]["reason"]
    assert {name: row["with_patch"] for name, row in result["rows"].items()} == {
        "test (one)": "passed",
        "called / inner": "passed",
    }


def test_a_job_gets_the_artifacts_of_every_entry_of_a_matrix(darn, make_project):
    upload = uses("actions/upload-artifact@v4", name="part-${{ matrix.n }}", path="n*")
    parts = job("touch n${{ matrix.n }}", upload, strategy={"matrix": {"n": [1, 2]}})
    download = uses("actions/download-artifact@v4", pattern="part-*", merge_multiple=True)
    whole = job(download, "test -e n1 && test -e n2", needs="parts")
    fix_jobs(darn, make_project({CI: workflow(parts=parts, whole=whole)}), "green", "--job", "whole")


def test_a_job_gets_the_outputs_and_artifacts_of_those_that_it_needs(darn, make_project):
    plan = job(
        {"id": "a", "run": "echo 'list=[1, 2]' >>$GITHUB_OUTPUT"}, outputs={"list": "${{ steps.a.outputs.list }}"}
    )
    build = job(
        "mkdir -p out/deep && cp value out/deep/", uses("actions/upload-artifact@v4", name="built", path="out/*")
    )
    test = job(
        uses("actions/download-artifact@v4", name="built", path="got"),
        "test ! -e out && test ${{ matrix.n }} = 1 || grep -qx good got/deep/value",
        needs=["plan", "build"],
        strategy={"matrix": {"n": "${{ fromJSON(needs.plan.outputs.list) }}"}},
    )
    result = fix_jobs(
        darn, make_project({**BROKEN, CI: workflow(test=test, plan=plan, build=build)}), "fixed", mend=MEND
    )
    assert result["states"] == {"plan": "passed", "build": "passed", "test (1)": "passed", "test (2)": "failed"}


PIPELINE = """\
include: [{local: ci/unit.yml, inputs: {level: quiet}}, {template: Security/SAST.gitlab-ci.yml}]
variables: {WHO: all, OUT: "$CI_PROJECT_DIR/out"}
.steps: {script: ['test "$WHO $LEVEL" = "unit quiet"']}
build: {stage: build, script: [make], artifacts: {paths: [out/]}}
never: {script: ["false"], rules: [{if: '$CI_COMMIT_BRANCH =~ /^release/ || $CI_COMMIT_TAG'}]}
optional: {script: ["false"], allow_failure: true}
ship: {stage: deploy, script: [./ship]}
"""
INCLUDED = """\
spec: {inputs: {level: {default: loud}}}
---
.base: {variables: {LEVEL: "$[[ inputs.level ]]"}, before_script: [cd out]}
unit:
  extends: .base
  variables: {WHO: unit}
  parallel: {matrix: [{SIZE: [s, l]}]}
  script:
    - !reference [.steps, script]
    - test $PWD = $OUT
    - test $SIZE = s || grep -qx good value
"""


def test_a_gitlab_pipeline_runs_as_in_ci(darn, make_project):
    files = {".gitlab-ci.yml": PIPELINE, "ci/unit.yml": INCLUDED, "Makefile": "all:\n\tmkdir out; cp value out\n"}
    states = fix_jobs(darn, make_project({**BROKEN, **files}), "fixed", mend=MEND)["states"]
    ran = {name: state for name, state in states.items() if state != "left-out"}
    assert ran == {"build": "passed", "unit: [s]": "passed", "unit: [l]": "failed"}


def test_a_job_runs_as_root_in_its_container_beside_its_service(darn, scratch, make_project):
    with Registry(scratch) as registry:
        image = registry.push("box:1", Env=["FROM=image"])
        web = registry.push(
            "web:1", {"www/index.html": "served"}, Cmd=["httpd", "-f", "-h", "/www"], ExposedPorts={"80/tcp": {}}
        )
        steps = [
            'test "$FROM $MORE $(id -u)" = "image job 0" && touch /bin/mine',
            "wget -Y off -qO- web | grep served",
            CHECK,
        ]
        boxed = job(*steps, container={"image": image, "env": {"MORE": "job"}}, services={"web": {"image": web}})
        project = make_project({**BROKEN, CI: workflow(test=boxed)})
        assert "--images" in fix_jobs(darn, project, "infra")["reason"]
        fix_jobs(darn, project, "fixed", "--images", registry.host, mend=MEND)


@needs("redis-server")
def test_a_service_comes_from_the_hosts_package_and_is_up_during_the_set_up(darn, make_project):
    ping = "redis-cli -p ${{ job.services.cache.ports[6379] }} ping | grep PONG"
    services = {"cache": {"image": "redis:7", "ports": ["6380:6379"]}}
    project = make_project({CI: workflow(test=job({"name": "Set up", "run": ping}, ping, services=services))})
    fix_jobs(darn, project, "green", "--offline")
