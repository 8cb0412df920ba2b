"""The end-to-end tests lie in one folder for each area, and share code through harness/ and conftest.py alone."""

import ast
from pathlib import Path

from harness import REPOSITORY, write_files


def imported_names(tree):
    """Each part of each name that is imported, since `from fix import test_try` names a module too."""
    for node in ast.walk(tree):
        if isinstance(node, (ast.Import, ast.ImportFrom)):
            for name in (getattr(node, "module", None) or "", *(alias.name for alias in node.names)):
                yield from name.split(".")


def is_test_module(path):
    """The names in on_demand/ lack the prefix, which keeps them out of a plain run."""
    return len(path.parts) == 2 and (path.match("test_*.py") or path.match("on_demand/*.py"))


def layout_faults(root):
    files = sorted(path.relative_to(root) for path in root.rglob("*") if path.is_file() and path.suffix != ".pyc")
    tests = {path.stem for path in files if is_test_module(path)}
    for path in files:
        is_helper = path.parts[0] == "harness" or path == Path("conftest.py")
        tree = ast.parse((root / path).read_text() if path.suffix == ".py" else "")
        has_tests = any(isinstance(node, ast.FunctionDef) and node.name.startswith("test_") for node in tree.body)
        if has_tests and (is_helper or not is_test_module(path)):
            yield f"{path}: tests belong in AREA/test_*.py"
        if not has_tests and not is_helper:
            yield f"{path}: helpers belong in harness/"
        for name in sorted(tests.intersection(imported_names(tree))):
            yield f"{path}: imports the test module {name}"


def test_no_test_is_imported_and_helpers_lie_in_the_harness():
    assert list(layout_faults(REPOSITORY / "tests/e2e")) == []


def test_each_fault_of_layout_is_found(scratch):
    test = "def test_it(): pass\n"
    files = {
        "conftest.py": "from harness import shop",
        "fix/driver.c": "",
        "fix/shared.py": "",
        "fix/test_a.py": "from test_b import SHOP\n" + test,
        "fix/test_b.py": "from on_demand import soak\n" + test,
        "harness/shop.py": "import fix.test_a",
        "harness/test_c.py": test,
        "on_demand/soak.py": test,
        "test_loose.py": test,
    }
    write_files(scratch / "e2e", files)
    assert list(layout_faults(scratch / "e2e")) == [
        "fix/driver.c: helpers belong in harness/",
        "fix/shared.py: helpers belong in harness/",
        "fix/test_a.py: imports the test module test_b",
        "fix/test_b.py: imports the test module soak",
        "harness/shop.py: imports the test module test_a",
        "harness/test_c.py: tests belong in AREA/test_*.py",
        "test_loose.py: tests belong in AREA/test_*.py",
    ]
