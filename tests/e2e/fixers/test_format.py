"""The `format` fixer, with each real formatter."""

import pytest

from harness import needs, needs_root
from harness.fix import fix

pytestmark = needs_root

UGLY_C, UGLY_PYTHON = "int  main( void ){return 0;}\n", "x = {  'a':1 }\n"


def preset(tool, check, ugly, others):
    return pytest.param(check, ugly, others, id=tool, marks=needs(tool))


@pytest.mark.parametrize(
    "check, ugly, others",
    [
        preset("clang-format", "clang-format --style=GNU -n -Werror src/*.c", {"src/a b.c": UGLY_C}, {"b.c": UGLY_C}),
        preset("black", "black -S --check tests", {"tests/test_a.py": UGLY_PYTHON}, {"b.py": UGLY_PYTHON}),
        preset("ruff", "ruff format --check src", {"src/é.py": UGLY_PYTHON}, {"b.py": UGLY_PYTHON}),
        preset("prettier", "prettier --no-semi --check src", {"src/a.js": "let  a=1;\n"}, {"b.js": "let  b\n"}),
        preset("gofmt", 'test -z "$(gofmt -l a)"', {"a/a.go": "package  a\n"}, {"b/b.go": "package  b\n"}),
        preset(
            "rustfmt",
            "rustfmt --edition 2021 --check src/lib.rs",
            {"src/lib.rs": "async  fn a(){}\n"},
            {"Cargo.toml": '[package]\nedition = "2021"\n', "other/b.rs": "fn  b(){}\n"},
        ),
    ],
)
def test_each_preset_formats_only_what_the_check_wants(darn, make_project, check, ugly, others):
    candidate = fix(darn, make_project({**ugly, **others}), "fixed", check=check)["format"]
    assert (candidate["files"], candidate["flags"]) == (list(ugly), [])


@needs("clang-format", "make")
def test_a_check_that_stops_at_the_first_file_is_followed_to_the_end(darn, make_project):
    makefile = "check:\n\t@for f in src/*.c; do clang-format -n -Werror $$f || exit 1; done\n"
    files = {name: UGLY_C for name in ("src/a.c", "src/b.c", "src/c.c", "vendor/z.c", "demo.c")}
    result = fix(darn, make_project({"Makefile": makefile, **files}), "fixed", check=None)
    assert result["format"]["files"] == ["src/a.c", "src/b.c", "src/c.c"]


@needs("clang-format")
def test_a_silent_check_gets_only_the_files_that_it_needs(darn, make_project):
    project = make_project({f"f{number}.c": UGLY_C for number in range(12)})
    result = fix(darn, project, "fixed", check="clang-format f7.c | cmp -s - f7.c")
    assert result["format"]["files"] == ["f7.c"]


@needs("clang-format")
@pytest.mark.parametrize(
    "settings, reason", [({}, "no formatter"), ({".clang-format": "BasedOnStyle: LLVM\n"}, "does not make")]
)
def test_another_kind_of_failure_gets_no_reformatting(darn, make_project, settings, reason):
    project = make_project({"a.c": UGLY_C, **settings})
    candidate = fix(darn, project, "unfixed", "--fixer", "format", check="echo 'a.c:1: wrong sum'; false")["format"]
    assert (candidate["verdict"], candidate["files"]) == ("empty", []) and reason in candidate["reason"]


@needs("clang-format")
def test_a_linters_failure_gets_formatting_only_if_a_file_that_it_names_needs_it(darn, make_project):
    project = make_project({"a.c": "int a;\n", "b.c": UGLY_C, ".clang-format": "BasedOnStyle: LLVM\n"})
    result = fix(darn, project, "unfixed", "--fixer", "format", check="echo 'a.c:1:1: error: short name'; false")
    assert "that the failure names are formatted already" in result["format"]["reason"]
    check = "clang-format b.c | cmp -s - b.c || ! echo 'b.c:1:1: error: odd spacing'"
    assert fix(darn, project, "fixed", "--fixer", "format", check=check)["format"]["files"] == ["b.c"]


@pytest.mark.parametrize("ignored, outcome", [("node_modules\n", "fixed"), ("", "needs-review")])
def test_the_projects_formatter_is_used_and_trusted_unless_committed(darn, make_project, ignored, outcome):
    formatter = '#!/bin/sh\nshift; for f; do echo tidy > "$f"; done\n'
    files = {".gitignore": ignored, ".prettierrc": "", "node_modules/.bin/prettier": formatter, "a.test.js": "messy\n"}
    fix(darn, make_project(files), outcome, check="grep -q tidy a.test.js")
