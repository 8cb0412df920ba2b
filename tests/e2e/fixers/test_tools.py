"""Each tool's file, with the real program: the call is recorded, and its fixing form mends the file complained of."""

import json

import pytest

from harness import needs, needs_root
from harness.fix import fix

pytestmark = [needs_root, pytest.mark.heavy]

UGLY_C, UGLY_PYTHON = "int  main( void ){return 0;}\n", "x = {  'a':1 }\n"
GO = {"go.mod": "module shop\n\ngo 1.19\n"}
DPRINT = json.dumps({"plugins": ["/usr/local/lib/node_modules/@dprint/json/plugin.wasm"]})
GOLANGCI = 'version: "2"\nlinters: {default: none, enable: [misspell]}\n'


def tool(name, fixer, check, path, before, after, others=None, outcome="fixed", program=None):
    """`after` is a part of the mended file."""
    marks = needs(program or name.split()[0])
    return pytest.param(fixer, check, path, before, after, others or {}, outcome, id=name, marks=marks)


def guess(*words, **keys):
    return tool(*words, **keys, outcome="needs-review")


TOOLS = [
    tool(
        "go mod tidy",
        "lint",
        "go mod tidy -diff",
        "go.mod",
        "module a\n\ngo 1.19\n\nrequire b v0.0.0\n\nreplace b => ./b\n",
        "module a",
        {"a.go": "package a\n"},
    ),
    tool(
        "ruff format",
        "format",
        "ruff format --check --diff src",
        "src/é.py",
        UGLY_PYTHON,
        '{"a": 1}',
        {"b.py": UGLY_PYTHON},
    ),
    tool(
        "black",
        "format",
        "/usr/bin/python3 -m black -S --check tests",
        "tests/test_a.py",
        UGLY_PYTHON,
        "{'a': 1}",
        {"b.py": UGLY_PYTHON},
    ),
    tool(
        "isort",
        "format",
        "isort --check-only --df --force-single-line-imports a.py",
        "a.py",
        "from os import sep, path\n",
        "path\nfrom os import sep",
    ),
    tool("autoflake", "lint", "autoflake --check a.py", "a.py", "import os\nx = 1\n", "x = 1"),
    tool("autopep8", "format", "autopep8 -d --exit-code a.py", "a.py", "x=1\n", "x = 1"),
    tool(
        "docformatter",
        "format",
        "docformatter --check --diff a.py",
        "a.py",
        'def f():\n    """   Sums   """\n',
        '"""Sums."""',
    ),
    tool("yapf", "format", "yapf -d -r .", "a.py", "x=1\n", "x = 1"),
    tool("pyupgrade", "lint", "pyupgrade --py38-plus a.py", "a.py", "x = set([1])\n", "x = {1}"),
    tool(
        "prettier",
        "format",
        "prettier --no-semi --check src",
        "src/a.js",
        "let  a=1;\n",
        "let a = 1\n",
        {"b.js": "let  b\n"},
    ),
    tool("biome", "lint", "biome ci a.js", "a.js", "console.log( 1 )\n", "console.log(1);"),
    tool("biome format", "format", "biome format a.json", "a.json", '{"a":1}\n', '{ "a": 1 }'),
    tool("oxlint", "lint", "oxlint --deny-warnings a.js", "a.js", "console.log([...[1]]);\n", "log([1])"),
    tool(
        "stylelint",
        "lint",
        "stylelint a.css",
        "a.css",
        "a { color: #ffffff; }\n",
        "#fff;",
        {".stylelintrc.json": '{"rules": {"color-hex-length": "short"}}'},
    ),
    tool("standard", "lint", "standard a.js", "a.js", 'console.log("a");\n', "console.log('a')\n"),
    tool("dprint", "format", "dprint check a.json", "a.json", '{"a":1}\n', '{ "a": 1 }', {"dprint.json": DPRINT}),
    tool(
        "gofmt", "format", 'test -z "$(gofmt -l a)"', "a/a.go", "package  a\n", "package a", {"b/b.go": "package  b\n"}
    ),
    tool(
        "goimports",
        "format",
        "! goimports -l . | grep .",
        "a.go",
        'package a\n\nimport "os"\n\nvar A = 1\n',
        "a\n\nvar",
        GO,
    ),
    tool(
        "gofumpt",
        "format",
        'test -z "$(gofumpt -d .)"',
        "a.go",
        "package a\n\nfunc f() {\n\n\tf()\n}\n",
        "{\n\tf()",
        GO,
    ),
    tool(
        "golangci-lint",
        "lint",
        "golangci-lint run ./...",
        "a.go",
        "package a\n\n// We recieve.\nvar A = 1\n",
        "receive",
        {**GO, ".golangci.yml": GOLANGCI},
    ),
    tool(
        "go unused import",
        "lint",
        "go build",
        "a.go",
        'package a\n\nimport (\n\t"math/bits"\n\t"unicode"\n)\n\nvar A = unicode.MaxRune\n',
        '(\n\t"unicode"',
        GO,
    ),
    guess(
        "go missing import",
        "lint",
        "go build",
        "a.go",
        "package a\n\nvar A = utf8.UTFMax\n",
        'import "unicode/utf8"',
        GO,
    ),
    guess(
        "go unused variable", "lint", "go build", "a.go", 'package a\n\nfunc F() {\n\tn := len("")\n}\n', "_ = len", GO
    ),
    tool(
        "rustfmt",
        "format",
        "cargo fmt --all --check",
        "new/src/lib.rs",
        "async  fn a(){}\n",
        "async fn a() {}",
        {
            "Cargo.toml": '[workspace]\nmembers = ["new"]\n',
            ".gitignore": "Cargo.lock\n",
            "new/Cargo.toml": '[package]\nname = "new"\nversion = "0.1.0"\nedition = "2021"\n',
            "other/b.rs": "fn  b(){}\n",
        },
    ),
    guess(
        "rustc misspelt",
        "lint",
        "rustc --crate-type lib --emit metadata -o /tmp/a a.rs",
        "a.rs",
        "pub fn f(total: u8) -> u8 { totl }\n",
        "{ total }",
    ),
    tool(
        "clang-format",
        "format",
        "clang-format --style=GNU -n -Werror src/*.c",
        "src/a b.c",
        UGLY_C,
        "int\nmain",
        {"b.c": UGLY_C},
    ),
    guess(
        "gcc unused variable",
        "lint",
        "gcc -Wall -Werror -fsyntax-only a.c",
        "a.c",
        "void f(void) {\n  int n = 1;\n}\n",
        "{\n}",
    ),
    tool("shfmt", "format", "shfmt -i 2 -d a.sh", "a.sh", "if true; then\necho\nfi\n", "\n  echo"),
    guess("shellcheck", "lint", "cd bin && shellcheck -f gcc ./a.sh", "bin/a.sh", "#!/bin/sh\necho $1\n", '"$1"'),
    tool("codespell", "lint", "codespell", "README.md", "We recieve.\n", "receive"),
    tool("codespell comment", "lint", "codespell", "a.py", "x = 1  # We recieve.\n", "receive"),
    guess("typos in code", "lint", "typos", "a.py", 'x = "recieve"\n', "receive"),
    tool("markdownlint", "lint", "markdownlint a.md", "a.md", "#Title\n", "# Title"),
    tool("taplo", "format", "taplo fmt --check a.toml", "a.toml", "a=1\n", "a = 1"),
    tool("terraform", "format", "terraform fmt -check -diff -recursive", "net/a.tf", "locals {\na=1\n}\n", "  a = 1"),
    tool(
        "flake8",
        "lint",
        "flake8 --extend-ignore=E225 a.py",
        "a.py",
        "import os\nimport sys\nx=sys \n",
        "import sys\nx=sys\n",
        {"b.py": "import os\n"},
    ),
    tool(
        "flake8 long line",
        "lint",
        "flake8 --max-line-length 24 tests",
        "tests/test_a.py",
        "x = 'a'\nassert max(x, x, x, x) == x\n",
        "x = 'a'\nassert (\n",
    ),
    tool("pycodestyle", "lint", "pycodestyle a.py", "a.py", "x = max(1,\n     2)\n", "\n        2)"),
    tool("pyflakes", "lint", "pyflakes a.py", "a.py", "import os\nx=1\n", "x=1"),
    tool("pylint", "lint", "pylint --disable=C0114,C0103 a.py", "a.py", "import os\nx=1 \n", "x=1\n"),
    guess(
        "pyflakes unused variable",
        "lint",
        "pyflakes a.py",
        "a.py",
        "def f():\n    x = 1\n    return 2\n",
        ":\n    return",
    ),
    guess(
        "pyflakes missing import",
        "lint",
        "pyflakes a.py",
        "a.py",
        '"""A."""\nimport os\nimport sys\nx = os, re.M, sys\n',
        "os\nimport re\nimport sys",
    ),
    guess(
        "python misspelt", "lint", "python3 a.py", "a.py", "total = 1\nprint(totl)\n", "print(total)", program="python3"
    ),
    tool(
        "mypy",
        "lint",
        "mypy --warn-unused-ignores a.py",
        "a.py",
        'x = 1  # type: ignore\ny: int = ""  # type: ignore[assignment, misc]\n',
        '1\ny: int = ""  # type: ignore[assignment]\n',
    ),
    guess("tsc", "lint", "tsc --noEmit --lib es5 a.ts", "a.ts", 'let n = "a".lenght;\n', ".length"),
    guess("ruff unsafe", "lint", "ruff check --select E711", "a.py", "x = len == None\n", "is None"),
]


@pytest.mark.parametrize("fixer, check, path, before, after, others, outcome", TOOLS)
def test_a_tool_mends_the_file_complained_of(
    darn, make_project, rustup, fixer, check, path, before, after, others, outcome
):
    project = make_project({path: before, **others})
    candidate = fix(darn, project, outcome, "--offline", "--fixer", fixer, check=check)[fixer]
    assert candidate["files"] == [path] and candidate["flags"] == (["guess"] if outcome != "fixed" else [])
    project.git("apply", input=candidate["patch"])
    assert after in project.read(path) and project.read(path) != before


@needs("mvn")
def test_spotless_keeps_mavens_options_and_changes_its_goal(darn, make_project):
    plugin = """<plugin><groupId>com.diffplug.spotless</groupId><artifactId>spotless-maven-plugin</artifactId>
      <version>3.11.0</version><configuration><java><trimTrailingWhitespace/></java></configuration></plugin>"""
    pom = f"""<project><modelVersion>4.0.0</modelVersion><groupId>a</groupId><artifactId>a</artifactId>
      <version>1</version><build><plugins>{plugin}</plugins></build></project>"""
    files = {"app/pom.xml": pom, "app/src/main/java/A.java": "class A {} \n"}
    check = "mvn -B -f app/pom.xml spotless:check"
    options = ["--setup", f"{check} -Dspotless.check.skip", "--allow", "maven"]
    assert fix(darn, make_project(files), "fixed", *options, check=check)["format"]["files"] == [
        "app/src/main/java/A.java"
    ]


@needs("ruff")
def test_a_finding_of_a_flake8_plug_in_is_mended(darn, make_project):
    plugin = "class Spaces:\n    def __init__(self, tree, lines):\n        self.lines = lines\n\n    def run(self):\n"
    plugin += "        if self.lines[0][3] == ' ':\n            yield 1, 0, 'D210 No whitespace here', None\n"
    settings = "[flake8:local-plugins]\nextension = D2 = spaces:Spaces\npaths = .\n"
    project = make_project({"a.py": '""" Sums."""\n', "spaces.py": plugin, ".flake8": settings})
    fix(darn, project, "fixed", "--offline", "--apply", check="flake8 a.py")
    assert project.read("a.py") == '"""Sums."""\n'


@needs("mypy")
def test_a_name_that_is_defined_twice_is_not_respelt(darn, make_project):
    project = make_project({"a.py": "totals = 0\ntotal: int = 1\ntotal: int = 2\n"})
    result = fix(darn, project, "unfixed", "--offline", check="mypy a.py")
    assert result["candidates"] == [] and 'error: Name "total" already defined' in result["reason"]


@needs("mypy")
def test_the_stubs_that_mypy_misses_go_beside_it(darn, make_project):
    check = "grep -q types-PyYAML requirements-dev.txt || mypy a.py"
    project = make_project({"a.py": "import yaml\n", "requirements-dev.txt": "mypy>=1\npytest\n"})
    fix(darn, project, "fixed", "--offline", "--apply", check=check)
    assert project.read("requirements-dev.txt") == "mypy>=1\ntypes-PyYAML\npytest\n"
