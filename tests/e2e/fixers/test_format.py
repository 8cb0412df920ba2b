"""How the failing call is found, and which of its changes are taken."""

import pytest

from harness import needs, needs_root, write_files
from harness.fix import fix

pytestmark = needs_root

UGLY_C = "int  main( void ){return 0;}\n"
TIDY = "#!/bin/sh\ncase $1 in --write) sed -i s/messy/tidy/ $2 ;; *) ! grep -H messy $2 ;; esac\n"


@needs("clang-format", "make")
def test_a_check_that_stops_at_the_first_file_is_followed_to_the_end(darn, make_project):
    makefile = "check:\n\t@for f in src/*.c; do clang-format -n -Werror $$f || exit 1; done\n"
    files = {name: UGLY_C for name in ("src/a.c", "src/b.c", "src/c.c", "vendor/z.c", "demo.c")}
    result = fix(darn, make_project({"Makefile": makefile, **files}), "fixed", check=None)
    assert result["format"]["files"] == ["src/a.c", "src/b.c", "src/c.c"]


@needs("clang-format")
@pytest.mark.parametrize("runtime", ["crun", pytest.param("runsc", marks=needs("runsc"))])
def test_a_silent_call_is_found_below_cleared_variables(darn, make_project, runtime):
    project = make_project({f"s/f{number}.c": UGLY_C for number in range(12)})
    check = "cd s && env -i /bin/sh -c 'clang-format f7.c | cmp -s - f7.c'"
    assert fix(darn, project, "fixed", "--runtime", runtime, check=check)["format"]["files"] == ["s/f7.c"]


@needs("clang-format")
def test_another_kind_of_failure_gets_no_reformatting(darn, make_project):
    project = make_project({"a.c": UGLY_C, ".clang-format": "BasedOnStyle: LLVM\n"})
    candidate = fix(darn, project, "unfixed", "--fixer", "format", check="echo 'a.c:1: wrong sum'; false")["format"]
    assert (candidate["verdict"], candidate["files"]) == ("empty", []) and "no tool" in candidate["reason"]


@needs("clang-format")
def test_a_call_whose_failure_is_excused_is_not_mended_beside_one_that_counts(darn, make_project):
    check = "sh -c 'clang-format -n -Werror b.c; true'; clang-format -n -Werror a.c"
    assert fix(darn, make_project({"a.c": UGLY_C, "b.c": UGLY_C}), "fixed", check=check)["format"]["files"] == ["a.c"]


@needs("black")
def test_a_tool_that_runs_inside_another_program_is_known_by_its_words(darn, make_project):
    check = '/usr/bin/python3 -c \'import black; black.main(["--check", "a.py"])\''
    project = make_project({"a.py": "x=1\n", "b.py": "x=1\n"})
    assert fix(darn, project, "fixed", check=check)["format"]["files"] == ["a.py"]


@pytest.mark.parametrize("ignored, outcome", [("node_modules\n", "fixed"), ("", "needs-review")])
def test_the_formatter_of_a_subfolder_is_used_and_trusted_unless_committed(darn, make_project, ignored, outcome):
    files = {".gitignore": ignored, "web/node_modules/.bin/prettier": TIDY, "web/a.test.js": "messy\n"}
    fix(darn, make_project(files), outcome, check="cd web && PATH=node_modules/.bin:$PATH prettier --check a.test.js")


@needs("gcc", "clang-format")
def test_recording_neither_hides_a_leak_nor_stops_at_a_sanitized_test(darn, make_project):
    test = "gcc -fsanitize=address -o /tmp/t a.c && /tmp/t"
    leaks = "void *malloc(unsigned long);\nint main(void) { return !malloc(9); }\n"
    fix(darn, make_project({"a.c": leaks}, name="leaks"), "unfixed", check=test)
    fix(darn, make_project({"a.c": UGLY_C}), "fixed", check=f"{test} && clang-format -n -Werror a.c")


@pytest.fixture
def own_tool(scratch, monkeypatch):
    monkeypatch.setenv("DARN_TOOLS", str(scratch / "tools"))
    return lambda text: write_files(scratch / "tools", {"tidier.yml": text})


def test_an_operator_adds_a_tool_and_is_told_the_line_of_a_fault(darn, make_project, own_tool):
    project, check = make_project({"tidier": TIDY, "a'b$(c)": "messy\n"}), "./tidier --check a*"
    own_tool('\ufeffprograms: tidier\r\ndrop: --check\r\nfixes:\r\n  - {fixer: format, run: tool --write "$@"}\r\n')
    assert fix(darn, project, "fixed", check=check)["format"]["files"] == ["a'b$(c)"]
    own_tool("programs: [tidier]\nfixes:\n  - fixer: format\n    run: fix\n    when: '(a'\n")
    assert "tidier.yml:5: when: the pattern is wrong" in darn("fix", project, "--check", check, exit=2).stderr


@pytest.mark.parametrize("run, verdict", [("kill -SEGV $$", "empty"), ("sed -i s/^/x/ f*", "refused")])
def test_a_tool_that_crashes_or_rewrites_everything_fails_only_its_candidate(
    darn, make_project, own_tool, run, verdict
):
    own_tool(f"programs: [tidier]\nfixes: [{{fixer: format, run: {run}}}]\n")
    project = make_project({"tidier": TIDY, "a": "messy\n", **{f"f{n}": "a\n" for n in range(150)}})
    result = fix(darn, project, "fixed", "--fixer", "format", check="./tidier --check a", own="./tidier --write a")
    assert (result["winner"], result["format"]["verdict"]) == ("own", verdict)
