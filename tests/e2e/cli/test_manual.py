"""The manual's pages, what is generated from the table of commands, and the schema of the configuration."""

import json
import re
import subprocess

import jsonschema
import pytest
import yaml

from harness import DARND, REPOSITORY, SANDBOXD

SCHEMA = json.loads((REPOSITORY / "config/darn.schema.json").read_text())
VALIDATOR = jsonschema.Draft7Validator(SCHEMA)

README, DOCS = REPOSITORY / "README.md", REPOSITORY / "docs"
PAGES = [README, *sorted(DOCS.rglob("*.md"))]
# Every other page directly in docs/ counts as the guide.
BESIDE_THE_GUIDE = {"architecture", "changelog", "figures", "hacking", "testing"}
GUIDE = [page for page in PAGES if page.parent == DOCS and page.stem not in BESIDE_THE_GUIDE]

COMPLETE = {
    "bash": """compopt() { echo "$2"; }; source ./script; read -ra COMP_WORDS <<< "$1."
        COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); COMP_WORDS[-1]=${COMP_WORDS[-1]%.}
        _darn; printf '%s\\n' "${COMPREPLY[@]}" """,
    "zsh": """compdef() { :; }; compset() { false; }; _describe() { print -l -- ${(M)${${(P)2}%%:*}:#$PREFIX*}; }
        compadd() { shift; print -l -- ${(M)@:#$PREFIX*}; }; source ./script
        words=(${=1}); CURRENT=$#words; PREFIX=$words[-1]; _darn""",
    "fish": "function darn; end; source ./script; complete -C $argv[2] | cut -f1",
}


def yaml_blocks(page):
    return re.findall(r"(?s)```yaml\n(.*?) *```", page.read_text())


def prose(page):
    return re.sub(r"(?ms)^ *(`{3,}).*?^ *\1$", "", page.read_text())


def links(page):
    """The file and the anchor of each relative link."""
    for target in re.findall(r"\]\(([^)]+)\)", re.sub(r"`[^`]*`", "", prose(page))):
        path, _, anchor = target.partition("#")
        if "://" not in path:
            yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    """As the forges make them from the headings."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_the_guide_has_its_five_pages_in_under_6000_words():
    assert {"getting-started", "pull-requests", "overnight", "promotion-queue", "concepts"} <= {it.stem for it in GUIDE}
    assert sum(len(page.read_text().split()) for page in GUIDE) < 6000


def test_every_relative_link_and_anchor_resolves():
    found = [(page, file, anchor) for page in PAGES for file, anchor in links(page)]
    assert sum(bool(anchor) for _, _, anchor in found) > len(PAGES)
    broken = [
        f"{page.relative_to(REPOSITORY)}: {file.name}#{anchor}"
        for page, file, anchor in found
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
    assert not broken, "\n".join(broken)


def test_every_page_is_reachable_from_the_readme_and_the_index_lists_the_whole_reference():
    reached = [README]
    for page in reached:
        reached += {file for file, _ in links(page) if file in PAGES and file not in reached}
    assert sorted(reached) == sorted(PAGES)

    index = DOCS / "reference/README.md"
    assert set(index.parent.glob("*.md")) - {file for file, _ in links(index)} == {index}


def test_check_config_accepts_every_example_of_the_guide_as_it_stands(darn, scratch):
    examples = [block for page in GUIDE for block in yaml_blocks(page)]
    assert len(examples) >= 4
    for example in examples:
        for name in re.findall(r"_file: (\w[\w.]*)", example):
            (scratch / name).write_text("https://secret.example.com/0123456789\n")
        (scratch / "darn.yaml").write_text(example)
        result = darn("check-config", "darn.yaml")
        assert "is valid. Projects: " in result.stdout and result.stderr == "", example


def helps(darn, *path):
    text = darn(*path, "--help").stdout
    yield " ".join(("darn", *path)), text
    for line in text.partition("Commands:\n")[2].split("\n\n")[0].splitlines():
        yield from helps(darn, *path, line.split()[0])


def test_every_command_at_any_depth_has_an_example_and_is_in_the_page_and_the_completions(darn):
    page = darn("manual").stdout.replace("\\-", "-")
    scripts = [darn("completion", shell).stdout for shell in COMPLETE]
    for name, text in helps(darn):
        assert name in text.partition("Examples:\n")[2], f"`{name}` has no example"
        assert name in page and all(f"'{name}'" in script for script in scripts)
    assert "not for 'csh'" in darn("completion", "csh", exit=2).stderr


@pytest.mark.parametrize("shell", [pytest.param(shell, marks=pytest.mark.needs(shell)) for shell in COMPLETE])
def test_a_shell_completes_commands_options_and_words(darn, scratch, shell):
    (scratch / "script").write_text(darn("completion", shell).stdout)
    for line, expected in [
        ("darn appr", ["approve"]),
        ("darn --state fix sandbox sna", ["snapshot"]),
        ("darn approve 7 --pat", ["--patch"]),
        ("darn completion z", ["zsh"]),
    ]:
        result = subprocess.run(
            [shell, "-c", COMPLETE[shell], shell, line], cwd=scratch, capture_output=True, text=True
        )
        assert (result.stdout.split(), result.stderr) == (expected, "")


@pytest.mark.needs("mandoc")
def test_the_pages_are_clean_roff_and_have_every_option_of_the_services(darn):
    for name, program in {"darn": None, "darn.yaml": None, "darnd": DARND, "darn-sandboxd": SANDBOXD}.items():
        page = darn("manual", name).stdout
        lint = subprocess.run(["mandoc", "-Tlint", "-Wwarning"], input=page, capture_output=True, text=True)
        assert [line for line in lint.stdout.splitlines() if "date" not in line] == []
        usage = subprocess.check_output([program, "--help"], text=True) if program else ""
        assert [word for word in re.findall(r"--[a-z-]+", usage) if word.replace("-", "\\-") not in page] == []
    assert "projects.NAME.checks[].ci_job" in darn("manual", "darn.yaml").stdout


def resolved(schema):
    target = schema.get("allOf", [schema])[0].get("$ref") if isinstance(schema, dict) else None
    return SCHEMA["definitions"][target.split("/")[-1]] if target else schema


def sections(schema, path=()):
    """Every mapping with fixed keys, and the way to it: a key, "name" for any name, or 0 for an item of a list."""
    schema = resolved(schema)
    if not isinstance(schema, dict):
        return
    if "properties" in schema:
        yield path, schema["properties"]
    below = {**schema.get("properties", {}), "name": schema.get("additionalProperties"), 0: schema.get("items")}
    for step, child in below.items():
        yield from sections(child, (*path, step))


def test_the_schema_has_exactly_the_keys_that_the_loader_takes(darn, scratch):
    """The loader lists a section's keys when it meets an unknown one. A key that selects a kind is tried with each."""
    assert darn.json("schema") == SCHEMA
    jsonschema.Draft7Validator.check_schema(SCHEMA)
    for path, properties in sections(SCHEMA["definitions"]["operator"]):
        assert all(value["description"] for value in properties.values())
        selector = next((key for key in ("type", "use") if key in properties and "forge" not in path), None)
        taken = set()
        for kind in properties[selector]["enum"] if selector else [None]:
            config = at = {"projects": {}}
            for step, following in zip(path, (*path[1:], None)):
                child = [None] if following == 0 else {}
                if step == "name" and at is config.get("projects"):
                    child.update(remote="/shop")
                if step == "name" and at is config.get("models"):
                    child.update(api="openai", url="http://127.0.0.1", model="m")
                at[step] = at = child
            at.update({"?": 1, **({selector: kind} if selector else {})})
            (scratch / "probe.yaml").write_text(json.dumps(config))
            error = darn("check-config", "probe.yaml", exit=2).stderr
            assert "'?'" in error, error
            taken.update(re.search(r"valid here: (.*)\)", error)[1].split(", "))
        assert taken == set(properties), f"config/darn.schema.json differs from the loader at {path}"

    kinds = {"fixer": {"fixers": [{"use": "x"}]}, "stage": {"stages": {"a": {"type": "x"}}}}
    for name, keys in kinds.items():
        (scratch / "probe.yaml").write_text(json.dumps({"projects": {"a": {"remote": "/shop", **keys}}}))
        known = re.search(r"valid here: (.*)\)", darn("check-config", "probe.yaml", exit=2).stderr)[1].split(", ")
        properties = SCHEMA["definitions"][name]["properties"]
        assert set(known) == set((properties.get("use") or properties["type"])["enum"])


def test_the_schema_takes_every_example_and_refuses_mistakes():
    shipped = (REPOSITORY / "config/darn.yaml").read_text()
    uncommented = re.sub(r"(?m)^# (\w+:.*)|^#(  )", lambda match: match[1] or match[2], shipped)
    examples = [shipped, uncommented, (REPOSITORY / "config/demo/darn.yaml").read_text()]
    for page in PAGES:
        blocks = yaml_blocks(page)
        examples += [
            block for block in blocks if re.search(r"(?m)^(projects|models|notify|access|checks|fixers):", block)
        ]
    assert len(examples) > 6
    for example in examples:
        config = yaml.safe_load(example)
        if not config.keys() & set(SCHEMA["definitions"]["operator"]["properties"]):
            config = {"projects": {"shop": {"remote": "/shop", **config}}}
        for project in (config.setdefault("projects", {}) or {}).values():
            project.setdefault("remote", "/shop")
        assert [error.message for error in VALIDATOR.iter_errors(config)] == [], example

    assert VALIDATOR.is_valid({"setup": "npm ci", "check": True, "x-anchors": []})
    assert not VALIDATOR.is_valid({"check": "make", "network": ["npm"]})
    for mistake in ({"pol": "1m"}, {"poll": 5}, {"pipelines": {"branch": ["verify", "pr"]}}, {"runtime": "docker"}):
        assert not VALIDATOR.is_valid({"projects": {"shop": {"remote": "/shop", **mistake}}})
