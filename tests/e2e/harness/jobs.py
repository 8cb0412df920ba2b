"""`darnd --job`, which reads a job as JSON and prints events, the last of which is the result."""

import json
import subprocess

from .programs import DARND, assert_no_sanitizer_report


def job_start(spec):
    process = subprocess.Popen([DARND, "--job"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    with process.stdin:
        json.dump(spec, process.stdin)
    return process


def job_run(spec, exit=0):
    """Asserts the exit status, unless `exit` is None, and returns the result."""
    done = subprocess.run([DARND, "--job"], input=json.dumps(spec), capture_output=True, text=True, timeout=120)
    assert_no_sanitizer_report(done.stderr)
    assert exit in (None, done.returncode), done
    return json.loads(done.stdout.splitlines()[-1])


def with_named_candidates(result):
    """The result, with each candidate also under its fixer's name."""
    return {**{candidate["fixer"]: candidate for candidate in result["candidates"]}, **result}
