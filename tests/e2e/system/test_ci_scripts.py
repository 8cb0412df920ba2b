"""The scripts in .ci that install packages and check the layers."""

import os
import subprocess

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
