"""Faults on demand, in the darnd that is linked with faults.c."""

import mmap
import struct

from .programs import BUILD

FAULTY_DARND = BUILD / "faulty/darnd"
FAULTS = ["kill-daemon", "kill-job", "full-disk", "failed-write"]


class FaultPlan:
    """The file that faults.c reads."""

    def __init__(self, scratch):
        path = scratch / "faults"
        self.env = {"DARN_FAULTS": str(path)}
        path.write_bytes(bytes(32))
        with path.open("r+b") as file:
            self.memory = mmap.mmap(file.fileno(), 32)

    def attach(self, daemon):
        """From its next start, the daemon follows this plan."""
        daemon.argv = (FAULTY_DARND, *daemon.argv[1:])
        daemon.env |= self.env

    def arm(self, fault, step, daemon):
        self.memory[8:] = struct.pack("3q", step, 0, daemon)
        self.memory[:8] = struct.pack("q", FAULTS.index(fault) + 1)

    def disarm(self):
        self.memory[:8] = bytes(8)

    @property
    def fired(self):
        _, step, count, _ = struct.unpack("4q", self.memory)
        return count >= step
