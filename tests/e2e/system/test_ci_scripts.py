"""The scripts in .ci that install packages and check the code's structure."""

import os
import subprocess

import pytest

from harness import REPOSITORY, needs, write_files


def run(*argv, **options):
    return subprocess.run(argv, capture_output=True, text=True, **options)


@needs("apt-get")
def test_only_missing_packages_are_installed(scratch):
    write_files(
        scratch,
        {
            "install-packages": (REPOSITORY / ".ci/install-packages").read_text(),
            "packages": "some  dpkg darn-absent darn-stand-in:sh\nnone  dpkg\n",
            "bin/apt-get": f'#!/bin/sh\necho "$*" >>{scratch}/calls\n',
            "bin/id": "#!/bin/sh\necho 0\n",
        },
    )
    env = {**os.environ, "PATH": f"{scratch}/bin:{os.environ['PATH']}"}
    assert run(scratch / "install-packages", "none", env=env).returncode == 0 and not (scratch / "calls").exists()
    assert run(scratch / "install-packages", "some", env=env).returncode == 0
    update, install = (scratch / "calls").read_text().splitlines()
    assert update.endswith(" update") and install.endswith("--no-remove darn-absent")


def test_an_include_that_points_to_a_higher_layer_is_found(scratch):
    files = {
        "daemon/store/db.c": '#include "git/repo.h"\n#include "job/job.h"\n',
        "daemon/cli/a.c": '#include "git/a.h"',
    }
    write_files(scratch, files)
    result = run(REPOSITORY / ".ci/check-structure", *files, cwd=scratch)
    assert result.returncode == 1
    assert result.stderr.splitlines() == [
        "daemon/store/db.c:2: 'store' may not include job/job.h",
        "daemon/cli/a.c:1: 'cli' may not include git/a.h",
    ]


CALLS = "int {0}(void) {{\n    return {1}();\n}}\n"
STRUCTURE_FAULTS = {
    "'stages/verify' may not include stages/race/race.h": {"stages/verify/a.c": '#include "stages/race/race.h"\n'},
    "'incident/core' may not include incident/b.h": {"daemon/incident/core/a.c": '#include "incident/b.h"\n'},
    "its folder has no place in the order": {"stages/loose.c": ""},
    "hooks: has 41 C files": {f"hooks/{number}.c": "" for number in range(41)},
    "both define the type Turn": {"hooks/a.h": "typedef struct {\n} Turn;\n", "hooks/b.h": "typedef int Turn;\n"},
    "daemon/incident/a.c calls b()": {
        "daemon/incident/a.c": CALLS.format("a", "b"),
        "daemon/incident/b.c": CALLS.format("b", "a"),
    },
    "only daemon/store may hold SQL": {"daemon/web/a.c": CALLS.format("a", "db_row")},
    "say why not with IGNORE_ERROR": {"hooks/a.c": "Error *lost = &(Error){0};\n"},
}


@pytest.mark.parametrize("message", STRUCTURE_FAULTS)
def test_each_fault_of_structure_is_found(scratch, message):
    write_files(scratch, STRUCTURE_FAULTS[message])
    result = run(REPOSITORY / ".ci/check-structure", *STRUCTURE_FAULTS[message], cwd=scratch)
    assert result.returncode == 1
    (line,) = result.stderr.splitlines()
    assert message in line


def test_a_static_namesake_or_a_comment_makes_no_call_cycle(scratch):
    files = {
        "daemon/incident/a.c": CALLS.format("a", "b"),
        "daemon/incident/b.c": "static " + CALLS.format("a", "c") + CALLS.format("b", "a"),
        "daemon/incident/c.c": "/* b() */\n" + CALLS.format("c", "rand"),
    }
    write_files(scratch, files)
    result = run(REPOSITORY / ".ci/check-structure", *files, cwd=scratch)
    assert (result.returncode, result.stderr) == (0, "")
