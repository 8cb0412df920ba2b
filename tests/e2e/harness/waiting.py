import time

import pytest


def wait_until(condition, what="the condition", timeout=30, explain=None):
    """Returns the first true result of condition(). At the deadline the test fails, showing explain()."""
    deadline = time.monotonic() + timeout
    pause = 0.01
    while not (result := condition()):
        if time.monotonic() > deadline:
            pytest.fail(f"waited {timeout}s for {what}\n{explain() if explain else ''}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.2)
    return result
