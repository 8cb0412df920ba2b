"""A terminal for a test to type into."""

import fcntl
import os
import pty
import select
import termios


class Terminal:
    """Runs `darn` with a new controlling terminal as its input and both outputs."""

    def __init__(self, darn, *args, size=(24, 80)):
        self.ours, self.theirs = pty.openpty()
        self.resize(*size)
        self.original_settings = self.settings
        self.unread = b""
        ends = {name: self.theirs for name in ("stdin", "stdout", "stderr")}
        self.process = darn.start(*args, env={"TERM": "xterm"}, preexec_fn=self._take, **ends)

    @staticmethod
    def _take():
        os.setsid()
        fcntl.ioctl(0, termios.TIOCSCTTY, 0)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        os.close(self.ours)
        os.close(self.theirs)

    @property
    def settings(self):
        return termios.tcgetattr(self.ours)

    def resize(self, rows, columns):
        termios.tcsetwinsize(self.ours, (rows, columns))

    def type(self, keys):
        os.write(self.ours, keys.encode())

    def expect(self, text, timeout=30):
        """Reads up to and including the text, and returns what came before it."""
        while text.encode() not in self.unread:
            assert select.select([self.ours], [], [], timeout)[0], f"waited for {text!r}, and got {self.unread!r}"
            self.unread += os.read(self.ours, 65536)
        before, _, self.unread = self.unread.partition(text.encode())
        return before.decode(errors="replace")
