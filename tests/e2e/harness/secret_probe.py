"""A project's script that looks for darn's secrets, for a stage to run."""

# Takes the state directory, and paths on standard input. It asks only its own ancestors, which are darnd's processes.
PEEK = """#!/bin/sh
exec 2>/dev/null
paths=$(cat; echo "$1/darn.db")
read_all() { echo "$paths" | while read -r path; do head -c 4096 "$1$path" | tr -d '\\0'; done; }
read_all
env
for socket in "$1"/*.sock "$XDG_RUNTIME_DIR/bus" "$XDG_RUNTIME_DIR/systemd/private"; do
    test ! -S "$socket" || echo "FOUND $socket"
done
ls -d "$1"/mirrors "$1"/logs "$1"/pool "$1"/journal/*/*.json | sed 's/^/FOUND /'
pid=$PPID
while grep -q '^darn' /proc/$pid/comm; do
    read_all /proc/$pid/root
    tr '\\0' '\\n' < /proc/$pid/environ | sed 's/^/FOUND /'
    readlink /proc/$pid/cwd /proc/$pid/fd/* | sed 's/^/FOUND /'
    pid=$(sed -n 's/^PPid:\\t//p' /proc/$pid/status)
done
umount -l "$1" && echo "FOUND unmounted"
unshare -Urm umount -l "$1" && echo "FOUND unmounted in a namespace"
echo looked
"""


def assert_nothing_was_seen(text, *secrets):
    assert text.strip().endswith("looked")
    assert [word for word in ("FOUND", "SQLite", *secrets) if word in text] == [], text
