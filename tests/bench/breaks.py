"""Seeded ways to break a project. Each edit is a pattern and its replacement, for one random place in the source."""

import re

SPACING = [(r"(?<=\w) = (?=\w)", "  =  "), (r"(?<=\w), (?=\w+\))", " ,"), (r"(?<= {2})return (?=\w)", "return   ")]

LINT = {
    "C": [
        (r"(?<=item->value)string(?=[;)])", "strnig"),  # The compiler has a fix-it for these two.
        (r"(?<=buffer->)offset(?=\+\+;)", "ofset"),
        (r"(?m)^( +if \(\w+ == NULL\)) \{\n( +return \w+;)\n +\}$(?!\n *else)", r"\1\n\2"),
        (r"(?m)^(CJSON_PUBLIC\(void\)\s[^{;]*\{\n(?:    .*\n|\n)+)(?=\})", r"\1    return;\n"),
    ],
    "Python": [
        (r"(?m)^(import \w+\n)", r"\1import shutil\n"),
        (r"(?m)^( +(?:el)?if )(\w+) not in (\w+):", r"\1not \2 in \3:"),
        (r'(?m)^( +raise \w+\()("[^"{}]{1,40}"\))$', r"\1f\2"),
    ],
    "Go": [(r'(?m)^(\t"io"\n)', r'\1\t"os"\n')],
    "Rust": [
        (r"(?m)^    (\w+\([^\n;]*\))\n(?=\})", r"    return \1;\n"),
        (r"(?<= if )(\w+\.is_empty\(\))", r"\1 == true"),
    ],
    "JavaScript": [
        (r"(?<=if \()([a-z][\w.]*)(?=\))", r"!!\1"),
        (r"(?<=flags)\.(bools|strings)(?=\[key\] =)", r'["\1"]'),
        (r'(?<=if \()(\w+) === ("\w+")', r"\2 === \1"),
    ],
}

LOGIC = [(r" ==(=?) ", r" !=\1 "), (r" !=(=?) ", r" ==\1 "), (r" \+ 1\b", " + 2"), (r" is None\b", " is not None")]

# What a new release of the dependency adds to its code.
DRIFT = {
    "Python": [
        "\ndel soft_str\n",
        "\ndef escape(s):\n    return Markup(s)\n",
        "\nMarkup.striptags = lambda self: str(self)\n",
    ],
    "JavaScript": [
        "\nmodule.exports = { parse: module.exports };\n",
        "\nvar old = module.exports;\nmodule.exports = (a, o) => ({ ...old(a, o), rest: [] });\n",
        "\nrequire('a-module-that-was-not-declared');\n",
    ],
}

COMMENT = {"C": "/* {} */\n", "Python": "# {}\n", "JavaScript": "// {}\n", "Go": "// {}\n\n", "Rust": "// {}\n"}


def edits_of(kind, language):
    return {"format": SPACING, "lint": LINT[language], "logic": LOGIC}[kind]


def variants(text, edits, first, random):
    """Yields the text with one edit, for every place: those of edit number 'first' in random order, then the others."""
    for index in range(len(edits)):
        pattern, replacement = edits[(first + index) % len(edits)]
        places = list(re.finditer(pattern, text))
        random.shuffle(places)
        for place in places:
            yield "".join((text[: place.start()], place.expand(replacement), text[slice(place.end(), None)]))
