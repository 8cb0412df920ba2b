"""The `expect` fixer, with each real runner: an update is always flagged, and shows both values."""

import pytest

from harness import needs, needs_root
from harness.fix import fix

pytestmark = [needs_root, pytest.mark.heavy]

PYTHON = "/usr/local/lib/darn-tools/bin/python"
DOCTEST = {"a.py": 'def f():\n    """\n    >>> f()\n    111\n    """\n    return 222\n'}
JEST = "// Jest Snapshot v1, https://jestjs.io/docs/snapshot-testing\n\nexports[`a 1`] = `111`;\n"
GO_TEST = """package a
import ("flag"; "os"; "testing")
var update = flag.Bool("update", false, "")
func TestA(t *testing.T) {
    if *update { os.WriteFile("want.txt", []byte("222"), 0644) }
    if want, _ := os.ReadFile("want.txt"); string(want) != "222" { t.Fatal("the golden file differs") }
}
"""
INSTA = {
    "Cargo.toml": '[package]\nname = "a"\nversion = "0.1.0"\nedition = "2021"\n'
    '[dev-dependencies]\ninsta = {version = "=1.39.0", default-features = false}\n',
    ".gitignore": "target\nCargo.lock\n",
    "src/lib.rs": '#[test]\nfn b() { insta::assert_snapshot!("222"); }\n',
    "src/snapshots/a__b.snap": '---\nsource: src/lib.rs\nexpression: "\\"222\\""\n---\n111\n',
}


def runner(name, check, files, program=None):
    return pytest.param(check, files, id=name, marks=needs(program or name))


@pytest.mark.parametrize(
    "check, files",
    [
        runner("doctest", "python3 -m doctest a.py", DOCTEST, "python3"),
        runner("pytest-doctest", f"{PYTHON} -m pytest --doctest-modules", DOCTEST, PYTHON),
        runner(
            "syrupy",
            f"{PYTHON} -m pytest",
            {
                "test_a.py": "def test_a(snapshot):\n    assert snapshot == 222\n",
                "__snapshots__/test_a.ambr": "# serializer version: 1\n# name: test_a\n  111\n# ---\n",
            },
            PYTHON,
        ),
        runner(
            "jest",
            "jest --ci",
            {
                "package.json": "{}",
                "a.test.js": "test('a', () => expect(222).toMatchSnapshot());\n",
                "__snapshots__/a.test.js.snap": JEST,
            },
        ),
        runner(
            "vitest",
            "vitest run --globals",
            {"package.json": "{}", "a.test.js": "test('a', () => expect(222).toMatchInlineSnapshot(`111`));\n"},
        ),
        runner("go", "go test ./...", {"go.mod": "module a\n", "a_test.go": GO_TEST, "want.txt": "111"}),
        runner("cargo", "cargo test --offline", INSTA),
        runner("diff", "echo 222 | diff -u out/sum -", {"out/sum": "111\n"}),
        runner("cmp", "echo 222 >/tmp/made && cmp /tmp/made sum", {"sum": "111\n"}),
    ],
)
def test_a_stale_expectation_is_updated_and_flagged(darn, make_project, rustup, check, files):
    build = {"cargo": "cargo test --no-run", "go": "go test -run none ./..."}.get(check.split()[0])
    setup = ["--setup", build] if build else ["--offline"]
    candidate = fix(darn, make_project(files), "needs-review", "--fixer", "expect", *setup, check=check)["expect"]
    (change,) = candidate["details"]["expectations"]
    assert "111" in change["old"] and "222" in change["new"] and "changes-tests" in candidate["flags"]


def test_the_values_stand_side_by_side_and_nothing_is_applied(darn, make_project):
    project = make_project({"sum": "111\n"})
    shown = darn("fix", project, "--apply", "--check", "echo 222 | diff sum -", exit=1).stdout
    assert ["sum", "111", "222"] in [line.split() for line in shown.splitlines()] and project.read("sum") == "111\n"
