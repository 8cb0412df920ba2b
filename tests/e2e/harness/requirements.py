"""A test that cannot run here is skipped with its reason. In CI that is a failure, so no test goes quietly unused."""

import os
import re
import shutil

import pytest


def unavailable(reason):
    if os.environ.get("CI") == "true":
        pytest.fail(f"CI must run every test, but this one {reason}", pytrace=False)
    pytest.skip(f"NOT TESTED: {reason}")


def has_simple_quotas():
    return [int(number) for number in re.findall(r"\d+", os.uname().release)[:2]] >= [6, 7]


def require(*requirements):
    """Each is "root", "simple quotas" or the name of a program."""
    for requirement in requirements:
        if requirement == "root":
            if os.geteuid() != 0:
                unavailable("needs root")
        elif requirement == "simple quotas":
            if not has_simple_quotas():
                unavailable("needs btrfs simple quotas, from Linux 6.7")
        elif not shutil.which(requirement, path=os.environ["PATH"] + ":/usr/sbin:/sbin"):
            unavailable(f"needs the program '{requirement}'")


def needs(*requirements):
    """require() as a mark, for a test or for a module's pytestmark."""
    return pytest.mark.needs(*requirements)


needs_root = needs("root")
