"""`darn doctor`."""

import re

from harness import needs_root


@needs_root
def test_doctor_runs_a_sandbox_and_sees_the_services(darn, sandboxd):
    report = darn.json("doctor")
    checks = {check["name"]: check for check in report["checks"]}
    assert report["ok"] and all(checks[name]["ok"] for name in ("git", "a sandbox", "sandbox service"))
    assert not checks["daemon"]["ok"] and "systemctl" in checks["daemon"]["remedy"]


def test_doctor_names_what_is_missing_with_its_remedy(darn, scratch):
    (scratch / "file").touch()
    shown = darn("doctor", "--state", scratch / "file/state", env={"PATH": str(scratch)}, exit=3).stdout
    assert re.search(r"^missing +git .*\n +Remedy: install the package git$", shown, re.M), shown
    assert re.search(r"^missing +state directory .*Not a directory\n +Remedy: .*--state", shown, re.M), shown
