"""Where the built programs are, and running `darn`."""

import errno
import json
import os
import pty
import re
import select
import subprocess
import termios
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[3]
BUILD = REPOSITORY / os.environ.get("DARN_BUILD", "build")
DARN, DARND, SANDBOXD = (BUILD / name for name in ("darn", "darnd", "darn-sandboxd"))

SANITIZER_REPORT = re.compile(r"\.[ch]:\d+:\d+: runtime error: |ERROR: \w+Sanitizer")
TEXT = {"encoding": "utf-8", "errors": "surrogateescape"}


def assert_no_sanitizer_report(output):
    """A program that was started without log_path, or cannot write there, reports on standard error."""
    text = output.decode(errors="replace") if isinstance(output, bytes) else output
    assert not SANITIZER_REPORT.search(text), text


def take_sanitizer_reports(folder):
    """A process killed during its leak check may leave a notice, which is no finding."""
    reports = [path.read_text(errors="replace") for path in sorted(folder.iterdir())]
    return [report for report in reports if SANITIZER_REPORT.search(report)]


class Cli:
    def __init__(self, directory):
        self.directory = directory
        self.started = []

    def options(self, env, options):
        return {"cwd": self.directory, "env": {**os.environ, **(env or {})}, **options}

    def __call__(self, *args, exit=0, env=None, text=True, timeout=270, **options):
        """Runs to the end and asserts the exit status, unless `exit` is None. Other options go to subprocess.run."""
        if "input" not in options:
            options.setdefault("stdin", subprocess.DEVNULL)
        options = self.options(env, {**(TEXT if text else {}), **options})
        result = subprocess.run([DARN, *map(str, args)], capture_output=True, timeout=timeout, **options)
        assert_no_sanitizer_report(result.stderr)
        shown = f"darn {' '.join(map(str, args))}: exit {result.returncode}\n{result.stdout}\n{result.stderr}"
        assert result.returncode >= 0 and exit in (None, result.returncode), shown
        return result

    def json(self, *args, **options):
        """The one document that --json prints."""
        return json.loads(self("--json", *args, **options).stdout)

    def start(self, *args, env=None, **options):
        """Returns the Popen, with text pipes. It is killed if it outlives the test."""
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **TEXT}
        self.started.append(subprocess.Popen([DARN, *map(str, args)], **self.options(env, {**pipes, **options})))
        return self.started[-1]

    def on_terminal(self, *args, exit=0, env=None, columns=120, timeout=120):
        """Runs with both outputs on a terminal, and returns all that the terminal was sent."""
        ours, theirs = pty.openpty()
        termios.tcsetwinsize(theirs, (40, columns))
        process = self.start(*args, env={"TERM": "xterm", **(env or {})}, stdout=theirs, stderr=theirs)
        os.close(theirs)
        sent = b""
        try:
            while select.select([ours], [], [], timeout)[0]:
                sent += os.read(ours, 65536)
        except OSError as error:
            assert error.errno == errno.EIO
        finally:
            os.close(ours)
        output = sent.decode().replace("\r\n", "\n")
        assert exit in (None, process.wait(timeout)), output
        return output

    def close(self):
        for process in self.started:
            with process:
                process.kill()
