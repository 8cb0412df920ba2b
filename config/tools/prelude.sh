#!/bin/sh
# What a fix's `run` can call. darn sets the variables before it.
# shellcheck disable=SC2154
eval "set -- $darn_options $darn_operands"
own=$PWD/node_modules/.bin:$PWD/.venv/bin:$PWD/venv/bin:$top/node_modules/.bin:$top/.venv/bin
[ -z "${darn_usual-}" ] || PATH=$own:$PATH

# The program, as the check started it.
tool() { eval "$darn_tool \"\$@\""; }
# The check's call without what `drop` names, and with these options.
fix() { eval "$darn_tool $darn_options \"\$@\" $darn_operands"; }
# The check's call as it was.
again() { eval "$darn_tool $darn_given"; }
whole_check() { (cd "$darn_check_folder" && eval "$darn_check"); }
edit() { python3 /tmp/.darn-tools/edit.py "$@"; }

# Runs a program from PyPI, which it installs if the sandbox lacks it.
borrow() (
    lent=/tmp/.darn-tools/$1
    PATH=$PATH:$own:/usr/local/bin:$lent/bin
    if ! command -v "$1" >/dev/null && [ ! -d "$lent" ]; then
        mkdir "$lent"
        for python in python3 /usr/bin/python3; do
            $python -m pip install --quiet --disable-pip-version-check --retries 0 --target "$lent" "$1" && break
        done
    fi
    PYTHONPATH=$lent "$@"
)

# Makes ruff's fix for one rule in $file.
ruff_rule() { borrow ruff check --isolated --no-cache --quiet --preview --fix-only --select "$@" "$file"; }
# Wraps the statement at $line of $file to this width.
python_wrap() {
    borrow ruff format --isolated --no-cache --quiet --config "format.quote-style='preserve'" --line-length "$1" \
        --range "$line-$((line + 1))" "$file"
}
