"""Real projects for the repair benchmark, fetched at run time, each with its own tests, a formatter and a linter."""

import subprocess
import tempfile
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Callable

from harness.debian import unpack_upstream
from harness.registries import build_wheel

PYTEST = "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {python} -B -m pytest -q -pno:cacheprovider"
TAPE = "NODE_PATH=/usr/share/nodejs tape test/*.js"


@dataclass
class Subject:
    name: str
    language: str
    fetch: Callable
    source: str  # The file that gets broken.
    tests: str
    breaks: dict  # How many of each kind.
    formatter: tuple = ("true", "true")  # To format the source, and to check that it is.
    linter: str = "true"
    files: dict = field(default_factory=dict)
    keys: dict = field(default_factory=dict)
    publish: Callable = None  # publish(number, text) releases the dependency with that text added to its code.

    through: str = None  # A command that runs the formatter and the linter, and takes their place in the check.

    @property
    def check(self):
        if self.through:
            return f"{self.through} && {self.tests}"
        return " && ".join(part for part in (self.formatter[1], self.linter, self.tests) if part != "true")


def run(*argv, **options):
    return subprocess.run(argv, check=True, capture_output=True, text=True, **options).stdout


def debian(package):
    return lambda folder: unpack_upstream(package, folder)


def npm(spec):
    def fetch(folder):
        with tempfile.TemporaryDirectory() as downloads:
            name = run("npm", "pack", "--silent", spec, cwd=downloads).strip()
            run("tar", "-xf", f"{downloads}/{name}", "-C", folder, "--strip-components=1", "--no-same-owner")

    return fetch


def pypi(spec):
    def fetch(folder):
        with tempfile.TemporaryDirectory() as downloads:
            run(
                "/usr/bin/python3",
                "-m",
                "pip",
                "download",
                "-q",
                "--no-deps",
                "--no-binary",
                spec.split("==")[0],
                spec,
                cwd=downloads,
            )
            run("tar", "-xf", *Path(downloads).iterdir(), "-C", folder, "--strip-components=1", "--no-same-owner")

    return fetch


def python_tools(source):
    return {
        "formatter": (f"ruff format -n {source}", f"ruff format -n --check {source}"),
        "linter": f"ruff check -n {source}",
    }


def cjson():
    rules = "readability-braces-around-statements,readability-redundant-control-flow"
    tidy = f"Checks: '-*,{rules}'\nWarningsAsErrors: '*'\n"
    build = "gcc -std=c99 -Wall -Werror -o /tmp/$t.test tests/$t.c tests/unity/src/unity.c -lm && /tmp/$t.test"
    return Subject(
        "cjson",
        "C",
        debian("cjson"),
        "cJSON.c",
        tests=f"for t in parse_value print_value misc_tests; do {build} || exit 1; done",
        breaks={"format": 3, "lint": 5, "logic": 3},
        formatter=("clang-format -i cJSON.c", "clang-format --dry-run --Werror cJSON.c"),
        linter="clang-tidy --quiet cJSON.c --",
        files={
            ".clang-format": "BasedOnStyle: LLVM\nIndentWidth: 4\nColumnLimit: 0\nSortIncludes: false\n",
            ".clang-tidy": tidy,
        },
    )


RUFF = {"ruff.toml": '[lint]\nselect = ["F", "E713", "E703"]\n', ".gitignore": "__pycache__\n.venv\n"}


def toolz():
    source = "toolz/itertoolz.py"
    tests = PYTEST.format(python="/usr/bin/python3") + " toolz/tests/test_itertoolz.py"
    breaks = {"format": 3, "lint": 4, "logic": 3}
    return Subject("toolz", "Python", debian("toolz"), source, tests, breaks, files=RUFF, **python_tools(source))


def toolz_pre_commit():
    subject = toolz()
    hooks = "".join(
        f"  - {{id: {name}, name: {name}, entry: {entry}, language: system, files: ^{subject.source}$}}\n"
        for name, entry in (("format", "ruff format -n"), ("lint", "ruff check -n --fix --exit-non-zero-on-fix"))
    )
    files = {**subject.files, ".pre-commit-config.yaml": "repos:\n- repo: local\n  hooks:\n" + hooks}
    through = f"pre-commit run --files {subject.source}"
    return replace(subject, name="toolz-pre-commit", breaks={"format": 2, "lint": 2}, files=files, through=through)


def jinja(scratch):
    with tempfile.TemporaryDirectory() as folder:
        run("apt-get", "download", "python3-markupsafe", cwd=folder)
        run("dpkg-deb", "-x", *Path(folder).glob("*.deb"), folder)
        code = {f"markupsafe/{path.name}": path.read_text() for path in Path(folder).glob("usr/**/markupsafe/*.py")}
    wheels, main, source = scratch / "wheels", "markupsafe/__init__.py", "src/jinja2/filters.py"
    venv = "/usr/bin/python3 -m venv --without-pip --system-site-packages .venv"
    install = f"-m pip install -q --ignore-installed --no-index --find-links {wheels} -r requirements.txt"
    return Subject(
        "jinja2",
        "Python",
        debian("jinja2"),
        source,
        tests="PYTHONPATH=src " + PYTEST.format(python=".venv/bin/python") + " tests/test_filters.py",
        breaks={"format": 2, "lint": 2, "drift": 3, "logic": 2},
        files={**RUFF, "requirements.txt": "MarkupSafe>=2.0\n"},
        keys={
            "setup": f"{venv} && .venv/bin/python {install}",
            "expose": [wheels],
        },
        publish=lambda number, text: build_wheel(
            wheels, "MarkupSafe", f"2.{number}.0", {**code, main: code[main] + text}
        ),
        **python_tools(source),
    )


def jinja_uv(scratch):
    subject = jinja(scratch / "uv")
    install = f"uv pip install -q --no-cache --no-index --find-links {subject.keys['expose'][0]} -r requirements.txt"
    venv = "rm -rf .venv && uv venv -q --no-project --system-site-packages --python /usr/bin/python3"
    return replace(
        subject,
        name="jinja2-uv",
        breaks={"format": 1, "lint": 1, "drift": 2},
        keys={**subject.keys, "setup": f"{venv} && {install}"},
        through=f"uv run --no-project {subject.formatter[1]} && uv run --no-project {subject.linter}",
    )


def uuid():
    return Subject(
        "uuid",
        "Go",
        debian("golang-github-google-uuid"),
        "uuid.go",
        "go test -vet=off -run 'TestUUID|TestFromBytes|TestConstants' .",
        breaks={"format": 2, "lint": 1},
        formatter=("gofmt -w uuid.go", 'test -z "$(gofmt -l uuid.go)"'),
        linter="go build .",
    )


def strsim():
    rules = "-A clippy::all -D unused -D clippy::needless_return -D clippy::bool_comparison"
    return Subject(
        "strsim",
        "Rust",
        debian("rust-strsim"),
        "src/lib.rs",
        "cargo test -q --offline --lib",
        breaks={"format": 2, "lint": 2},
        formatter=("cargo fmt", "cargo fmt --check"),
        linter=f"cargo clippy -q --offline -- {rules}",
        files={".gitignore": "target\nCargo.lock\n"},
    )


def minimist():
    rules = "module.exports = [{rules: {'no-extra-boolean-cast': 'error', 'dot-notation': 'error', yoda: 'error'}}];\n"
    return Subject(
        "minimist",
        "JavaScript",
        npm("minimist@1.2.8"),
        "index.js",
        TAPE,
        breaks={"format": 3, "lint": 3, "logic": 3},
        formatter=("prettier --write index.js", "prettier --check index.js"),
        linter="eslint index.js",
        files={"eslint.config.js": rules, ".eslintrc": None, ".prettierrc": "{}\n"},
    )


def subarg(registry):
    registry.documents.clear()
    with tempfile.TemporaryDirectory() as folder:
        npm("minimist@1.2.8")(folder)
        code = (Path(folder) / "index.js").read_text()
    # Its test runner is the host's, so that the local registry need hold one package only.
    manifest = '{\n  "name": "subarg",\n  "version": "1.0.0",\n  "dependencies": {\n    "minimist": "^1.1.0"\n  }\n}\n'
    return Subject(
        "subarg",
        "JavaScript",
        npm("subarg@1.0.0"),
        "index.js",
        TAPE,
        breaks={"drift": 3, "logic": 2},
        files={"package.json": manifest, ".gitignore": "node_modules\n"},
        keys={
            "setup": f"npm install --no-package-lock --no-audit --no-update-notifier --registry {registry.url}",
            "network": [registry.address],
        },
        publish=lambda number, text: registry.publish("minimist", f"1.{number}.0", {"index.js": code + text}),
    )


def subarg_pnpm(registry):
    subject = subarg(registry)
    scripts = '  "scripts": {\n    "lint": "prettier --check index.js"\n  },\n  "dependencies"'
    manifest = subject.files["package.json"].replace('  "dependencies"', scripts)
    install = f"rm -rf node_modules && pnpm install --no-lockfile --cache-dir $(mktemp -d) --registry {registry.url}"
    return replace(
        subject,
        name="subarg-pnpm",
        breaks={"format": 2, "drift": 2},
        formatter=("prettier --write index.js", "prettier --check index.js"),
        files={**subject.files, "package.json": manifest},
        keys={**subject.keys, "setup": install},
        through="pnpm run lint",
    )


def subjects(scratch, registry):
    """By name, a function that makes each."""
    return {
        "cjson": cjson,
        "toolz": toolz,
        "toolz-pre-commit": toolz_pre_commit,
        "jinja2": lambda: jinja(scratch),
        "jinja2-uv": lambda: jinja_uv(scratch),
        "minimist": minimist,
        "subarg": lambda: subarg(registry),
        "subarg-pnpm": lambda: subarg_pnpm(registry),
        "uuid": uuid,
        "strsim": strsim,
    }
