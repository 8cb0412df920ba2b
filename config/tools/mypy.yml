programs: [mypy]
version: tool --version
fixes:
  - fixer: lint
    finds: '^(?<file>[^\s:][^:\n]*+):(?<line>\d++):(?:\d++:)? error: [uU]nused .type: ignore(?:\[(?<codes>[\w, -]++)\])?. comment'
    run: edit unused_ignore "$file" "$line" "${codes-}"
  - fixer: lint
    finds: '^(?<file>[^\s:][^:\n]*+):[\d:]++ note: Hint: "python3 -m pip install (?<package>types-[\w.-]++|[\w.-]+-stubs)"'
    run: cd "$top" && edit stubs "$package" && { [ ! -e uv.lock ] || uv lock; }
