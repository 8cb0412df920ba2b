"""One interface over a GitHub mock, a GitLab mock and a real Gitea. base.py lists what a forge can do.

    @pytest.mark.parametrize("kind", MOCKS)  # or FORGES, which adds Gitea as a heavy test
    def test_red_pull(make_forge, daemon, kind):
        forge = make_forge(kind, {"a.txt": "good\\n"})
        forge.attach(daemon, check="grep -q good a.txt").start()
        pull = forge.open_pull({"a.txt": "bad\\n"})
        forge.ci(pull, Job("test", log="a.txt is bad"))
        forge.wait_for_comment(pull, "/darn approve")
        forge.comment(pull, "/darn approve")
"""

import contextlib
import importlib

import pytest

from .base import BOT, Job
from .server import Response

__all__ = ["BOT", "FORGES", "Job", "MOCKS", "Response", "make_forge"]

CLASSES = {"github": "GitHub", "gitlab": "GitLab", "gitea": "Gitea"}
MOCKS = ["github", "gitlab"]
FORGES = [*MOCKS, pytest.param("gitea", marks=pytest.mark.heavy)]


@pytest.fixture
def make_forge(scratch):
    """make_forge("github", files, name="shop", tls=False) gives a running forge with one private repository."""
    with contextlib.ExitStack() as stack:

        def make(kind, files=None, **options):
            forge = getattr(importlib.import_module(f".{kind}", __name__), CLASSES[kind])(scratch, **options)
            stack.callback(forge.close)
            return forge.start(files or {"README": "A project.\n"})

        yield make
