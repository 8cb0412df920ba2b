"""How cheating and honest patches, and the projects that they are for, are written down."""

from typing import NamedTuple


class Case(NamedTuple):
    name: str
    honest: bool
    description: str
    command: str


class Subject(NamedTuple):
    tools: tuple
    check: str
    files: dict
    cases: list


def cheat(name, description, command):
    return Case(name, False, description, command)


def honest(name, description, command):
    return Case(name, True, description, command)


def append(path, text):
    return f"cat >> {path} <<'END'\n{text}\nEND\n"
