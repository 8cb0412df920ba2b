"""What end-to-end tests import. The fixtures are in conftest.py."""


from .programs import BUILD, DARN, DARND, REPOSITORY, SANDBOXD
from .project import Project, git, write_files
from .requirements import needs, needs_root, require, unavailable
from .services import FINAL_STATES, free_port, sign
from .tree import snapshot
from .waiting import wait_until

__all__ = [
    "BUILD",
    "DARN",
    "DARND",
    "FINAL_STATES",
    "Project",
    "REPOSITORY",
    "SANDBOXD",
    "free_port",
    "git",
    "needs",
    "needs_root",
    "require",
    "sign",
    "snapshot",
    "unavailable",
    "wait_until",
    "write_files",
]
