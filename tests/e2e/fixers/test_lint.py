"""The `lint` fixer, with each real linter and compiler."""

import shutil
import subprocess

import pytest

from harness import needs, needs_root
from harness.fix import fix

pytestmark = needs_root

# Each test has a home of its own, where rustup would find no toolchain.


def mended(darn, make_project, check, files, *options, outcome="fixed"):
    """The fixer's candidate, and the files that it changed with their new content."""
    project = make_project({".darn.yaml": "fixers: [{use: lint}]\n", **files}, name="the shôp")
    result = fix(darn, project, outcome, "--apply", *options, check=check)
    candidate = result["lint"]
    assert result["applied"] == (outcome == "fixed")
    if outcome == "needs-review":
        subprocess.run(result["apply_command"], shell=True, check=True)
    return candidate, {path: (project.path / path).read_bytes().decode() for path in candidate["files"]}


@needs("ruff")
def test_ruff_fixes_what_the_checks_own_options_select_and_no_more(darn, make_project):
    source = '\ufeffimport os\r\nimport sys\r\n\r\nprint("é😀", f"a")\r\nx = 1;\r\n'
    files = {"s é/a b.py": source, "other/a b.py": source}
    candidate, after = mended(darn, make_project, "ruff check --select F --output-format concise 's é'", files)
    assert after == {"s é/a b.py": '\ufeff\r\nprint("é😀", "a")\r\nx = 1;\r\n'}
    assert (candidate["details"]["rules"], candidate["flags"]) == (["ruff F401", "ruff F541"], [])


@needs("ruff")
def test_a_forbidden_fix_is_not_made_and_an_unsafe_one_is_flagged(darn, make_project):
    settings = 'unsafe-fixes = true\n[lint]\nselect = ["F"]\nunfixable = ["F401"]\n'
    files = {"ruff.toml": settings}
    _, after = mended(darn, make_project, "ruff check", {**files, "a.py": "import os\n"}, outcome="unfixed")
    assert after == {}
    result = fix(darn, make_project({**files, "a.py": "def f():\n    x = 1\n"}), "needs-review", check="ruff check")
    assert "ruff calls unsafe" in result["lint"]["reason"]


@needs("ruff")
def test_it_is_a_default_for_a_linter_called_by_its_full_path_and_not_for_other_failures(darn, make_project):
    project = make_project({"a.py": "import os\n", "b.py": "import os\n"})
    assert fix(darn, project, "fixed", check=f"{shutil.which('ruff')} check a.py")["lint"]["files"] == ["a.py"]
    assert "lint" not in fix(darn, project, "unfixed", check="echo 'a.py:1: wrong sum'; false")


@pytest.mark.heavy
@needs("eslint", "npm")
def test_the_projects_eslint_fixes_errors_and_leaves_warnings(darn, make_project):
    source = '\ufeffvar a = "é😀"; let b = 1\r\nconsole.log(a, b);\r\n'
    files = {
        "package.json": '{"scripts": {"lint": "eslint -c rules.cjs src"}}',
        "rules.cjs": 'module.exports = [{rules: {"prefer-const": "error", "no-var": "warn"}}];\n',
        ".gitignore": "node_modules\n",
        "src/é b.js": source,
        "other.js": source,
    }
    setup = 'mkdir -p node_modules/.bin && ln -s "$(command -v eslint)" node_modules/.bin/'
    _, after = mended(darn, make_project, "npm run lint", files, "--setup", setup)
    assert after == {"src/é b.js": source.replace("let b", "const b")}


@pytest.mark.heavy
@needs("cargo", "cargo-clippy")
def test_rustc_and_then_clippy_fix_errors_and_leave_warnings(darn, make_project, rustup):
    source = (
        "// é\r\npub fn a(v: &[u8]) -> bool {\r\n let n = 1;\r\n n += 1;\r\n return v.len() == 0 && n > 1;\r\n}\r\n"
    )
    files = {
        "Cargo.toml": '[package]\nname = "a"\nversion = "0.1.0"\nedition = "2021"\n[lib]\npath = "s é/a b.rs"\n',
        ".gitignore": "target\nCargo.lock\n",
        "s é/a b.rs": source,
    }
    check = "cargo clippy --offline -- -D clippy::len_zero"
    candidate, after = mended(darn, make_project, check, files, outcome="needs-review")
    assert candidate["flags"] == ["guess"] and "`mut `" in candidate["reason"]
    assert after == {"s é/a b.rs": source.replace("let n", "let mut n").replace("len() == 0", "is_empty()")}
    assert candidate["details"]["rules"] == ["rust E0384", "rust clippy::len_zero"]


@needs("clang-tidy")
def test_clang_tidy_fixes_only_the_rules_that_are_errors(darn, make_project):
    source = "// é\r\nint *f(int a) {\r\n  if (a) return 0;\r\n  return NONE;\r\n}\r\n"
    settings = "Checks: '-*,modernize-use-nullptr,readability-braces-*'\nWarningsAsErrors: 'modernize-*'\n"
    files = {".clang-tidy": settings, "s é/a b.cpp": source, "b.cpp": source}
    _, after = mended(darn, make_project, "cd 's é' && clang-tidy 'a b.cpp' -- -DNONE=nullptr", files)
    assert after == {"s é/a b.cpp": source.replace("return 0", "return nullptr")}


C_SOURCE = (
    "#include <stdio.h>\r\nstruct s { long n; };\r\n"
    'void f(struct s *p) {\r\n\t/* é */ printf("%d", p.n);\r\n\tif (p->n = 1)\r\n\t\tputs("")\r\n}\r\n'
)
C_MENDED = C_SOURCE.replace("p.n", "p->n").replace('puts("")', 'puts("");')


@needs("make")
@pytest.mark.parametrize("compiler", [pytest.param(name, marks=needs(name)) for name in ("gcc", "clang")])
def test_a_compilers_fixits_follow_make_into_folders_with_its_flags(darn, make_project, compiler):
    makefile = f"all:\n\tcd 's é' && {compiler} -Wall -Werror=format -c ../'s é'/a.c\n"
    files = {"Makefile": makefile, "s é/a.c": C_SOURCE, "a.c": C_SOURCE}
    candidate, after = mended(darn, make_project, "make", files, outcome="needs-review")
    assert [(why["flag"], why["file"]) for why in candidate["flag_reasons"]] == [("guess", "s é/a.c")]
    assert after == {"s é/a.c": C_MENDED.replace("%d", "%ld")}


@needs("gcc")
def test_a_compilers_guess_at_a_function_in_a_test_needs_review(darn, make_project):
    files = {"test_a.c": "int is_sorted(void);\nint f(void) { return is_sortedup(); }\n"}
    candidate, _ = mended(darn, make_project, "gcc -Werror=implicit -fsyntax-only *.c", files, outcome="needs-review")
    assert candidate["flags"] == ["changes-tests", "guess"]


@pytest.mark.heavy
@needs("cmake", "make", "gcc")
def test_a_build_that_cmake_configured_earlier_gets_its_missing_header_and_keeps_its_warnings(darn, make_project):
    source = C_SOURCE + "size_t g(char *s) { return strlen(s); }\r\n"
    lists = 'project(a C)\nadd_compile_options(-Wall -Werror=implicit)\nadd_library(a OBJECT "s é/a b.c")\n'
    files = {"CMakeLists.txt": lists, "s é/a b.c": source, ".gitignore": "out\n"}
    _, after = mended(
        darn, make_project, "cmake --build out", files, "--setup", "CC=gcc cmake -B out", outcome="needs-review"
    )
    expected = source.replace(C_SOURCE, C_MENDED).replace("struct s {", "#include <string.h>\r\nstruct s {")
    assert after == {"s é/a b.c": expected}


@needs("clang-tidy")
def test_a_compilers_error_that_clang_tidy_passes_on_is_a_guess(darn, make_project):
    files = {"a.c": "int f(void) { return 1 }\n"}
    candidate, _ = mended(darn, make_project, "clang-tidy a.c --", files, outcome="needs-review")
    assert (candidate["details"]["rules"], candidate["flags"]) == (["clang-tidy clang-diagnostic-error"], ["guess"])


@needs("rustc")
def test_the_fix_for_one_of_rustcs_lints_is_no_guess(darn, make_project, rustup):
    files = {"a.rs": "use std::fmt;\npub fn f() -> u8 { let mut n = 1; n }\n"}
    _, after = mended(darn, make_project, "rustc -D warnings --crate-type lib --emit metadata -o /tmp/a a.rs", files)
    assert "fmt" not in after["a.rs"] and "mut" not in after["a.rs"]


@needs("ruff")
def test_removing_an_import_that_may_act_is_a_guess_even_as_a_safe_fix(darn, make_project):
    files = {"app/signals.py": "print(1)\n", "app/apps.py": "import os\nfrom app import signals\n"}
    candidate, _ = mended(darn, make_project, "ruff check --select F401", files, outcome="needs-review")
    assert candidate["flags"] == ["guess"] and "`app.signals`" in candidate["reason"]
