"""Small edits of Python files, for the tools that name a fault and cannot mend it. It runs in a sandbox."""

import builtins
import difflib
import importlib
import io
import os
import re
import subprocess
import sys
import sysconfig
import tokenize
from typing import List

# Modules whose members are usually imported by name.
HOMES = "typing pathlib dataclasses functools collections itertools contextlib enum abc decimal fractions".split()


def lines_of(path: str) -> List[str]:
    with open(path, encoding="utf-8", errors="surrogateescape", newline="") as file:
        return file.readlines()


def save(path: str, lines: List[str]) -> None:
    with open(path, "w", encoding="utf-8", errors="surrogateescape", newline="") as file:
        file.writelines(lines)


def line_end(lines: List[str]) -> str:
    return "\r\n" if lines[0].endswith("\r\n") else "\n"


def import_of(name: str, is_dotted: bool) -> str:
    library = os.path.join(sysconfig.get_path("stdlib"), name)
    in_library = name in getattr(sys, "stdlib_module_names", sys.builtin_module_names)
    if is_dotted and (in_library or os.path.isdir(library) or os.path.isfile(library + ".py")):
        return f"import {name}"
    homes = [
        home for home in HOMES if name in getattr(importlib.import_module(home), "__all__", ["ABC", "abstractmethod"])
    ]
    return f"from {homes[0]} import {name}" if homes else ""


def import_add(lines: List[str], tokens: List[tokenize.TokenInfo], statement: str) -> None:
    """It goes after the comments, the docstring and the imports from __future__, and in order among those like it."""
    starts = [token for token in tokens if token.start[1] == 0 and token.type in (tokenize.NAME, tokenize.OP)]
    rows = [token.start[0] - 1 for token in starts if not token.line.startswith("from __future__")]
    while len(rows) > 1 and re.match("import |from ", lines[rows[0]]):
        first = lines[rows[0]]
        if (first.startswith("from"), first) > (statement.startswith("from"), statement) or rows[1] != rows[0] + 1:
            break
        rows.pop(0)
    gap = 0 if re.match("import |from ", lines[rows[0]]) else 2 if re.match("def |class |@", lines[rows[0]]) else 1
    lines.insert(rows[0], statement + line_end(lines) * (1 + gap))


def undefined_name(path: str, name: str) -> None:
    """Imports it if the standard library has it, and otherwise takes it for a slip of the nearest name in the file."""
    lines = lines_of(path)
    tokens = list(tokenize.generate_tokens(io.StringIO("".join(lines), newline="").readline))
    uses = [at for at, token in enumerate(tokens) if token.string == name and tokens[at - 1].string != "."]
    if not uses or any(re.match(rf"(import|from .* import) {name}\s", line) for line in lines):
        return
    statement = import_of(name, tokens[uses[0] + 1].string == ".")
    if statement:
        import_add(lines, tokens, statement)
    else:
        names = {token.string for token in tokens if token.type == tokenize.NAME} | set(dir(builtins))
        for nearest in difflib.get_close_matches(name, sorted(names - {name}), 1, 0.75):
            for row, column in (tokens[at].start for at in reversed(uses)):
                lines[row - 1] = lines[row - 1][:column] + nearest + lines[row - 1][column + len(name) :]
    save(path, lines)


def unused_ignore(path: str, line: str, codes: str) -> None:
    lines, at = lines_of(path), int(line) - 1
    match = re.search(r"[ \t]*#\s*type:\s*ignore(?:\[([^]]*)\])?", lines[at])
    if match:
        kept = [code for code in re.findall(r"[\w-]+", match[1] or "") if codes and code not in codes.split(", ")]
        rest = f"  # type: ignore[{', '.join(kept)}]" if kept else ""
        lines[at] = lines[at][: match.start()] + rest + lines[at][match.end() :]
        save(path, lines)


def stubs(package: str) -> None:
    """Asks for the package wherever the project asks for mypy."""
    listing = subprocess.check_output(["git", "ls-files", "-z", "*.txt", "*.toml", "*.ini", "*.cfg", "*setup.py"])
    entry = r"mypy(?:\[\w+\])?(?: *[<>=~!][\w.*<>=~!, ]*)?"
    forms = {rf"([\"']){entry}\1": rf"\g<0>, \1{package}\1", rf"^([ \t]*){entry}(\r?\n)": rf"\g<0>\1{package}\2"}
    for path in os.fsdecode(listing).split("\0")[:-1]:
        text = "".join(lines_of(path))
        form = list(forms)[not path.endswith((".toml", ".py"))]
        if package not in text and re.search(form, text, re.M):
            save(path, [re.sub(form, forms[form], text, count=1, flags=re.M)])


def doctest(path: str, line: str, old: str, new: str) -> None:
    """Both texts are as doctest prints them, indented by four spaces."""
    lines, wanted = lines_of(path), [text.strip() for text in old.splitlines()]
    for at in range(int(line), len(lines)):
        if [text.strip() for text in lines[at : at + len(wanted)]] == wanted:
            indent = lines[at - 1][: len(lines[at - 1]) - len(lines[at - 1].lstrip())]
            lines[at : at + len(wanted)] = [indent + text[4:] + line_end(lines) for text in new.splitlines()]
            return save(path, lines)


if __name__ == "__main__":
    {edit.__name__: edit for edit in (undefined_name, unused_ignore, stubs, doctest)}[sys.argv[1]](*sys.argv[2:])
