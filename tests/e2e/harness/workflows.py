"""Workflows for the tests of CI's jobs."""

import yaml

from .fix import fix

CI = ".github/workflows/ci.yml"


def job(*steps, **keys):
    """A step is a mapping, or else a script."""
    steps = [step if isinstance(step, dict) else {"run": step} for step in steps]
    return {"runs-on": "ubuntu-latest", **keys, "steps": [{"uses": "actions/checkout@v4"}, *steps]}


def uses(action, **inputs):
    return {"uses": action, "with": {name.replace("_", "-"): value for name, value in inputs.items()}}


def workflow(**jobs):
    return yaml.safe_dump({"name": "CI", "on": ["push", "pull_request"], "jobs": jobs}, sort_keys=False)


def fix_jobs(darn, project, outcome, *options, **fixers):
    """Runs `darn fix` with no check. The result's "states" and "rows" are by the jobs' names."""
    result = fix(darn, project, outcome, *options, check=None, **fixers)
    rows = {row["name"]: row for row in result["jobs"]}
    return {**result, "rows": rows, "states": {name: row["state"] for name, row in rows.items()}}
