#!/bin/sh
# Puts a stand-in before each linter and compiler, in a sandbox that is thrown away afterwards.
# Arguments: a folder to work in, the repository's top, and for each preset its name, its programs and its `report`.
# shellcheck disable=SC2016
set -e
home=$1 top=$2
shift 2
mkdir -p "$home/bin" "$home/records"

# wrap-PRESET TOOL ARGUMENT... calls the tool as it was asked to. If that fails, it records the preset's report.
wrapper_write() {
    printf '%s\n' "$2" >"$home/report-$1"
    cat >"$home/wrap-$1" <<END
#!/bin/sh
case \$PATH in *$home/bin:*) PATH=\${PATH%%$home/bin:*}\${PATH#*$home/bin:} ;; esac
"\$@" && exit
status=\$? tool=\$1
shift
{ echo $1; pwd -P; tool=\$tool /bin/sh $home/report-$1 "\$@"; } >"\$(mktemp $home/records/XXXXXX)" 2>/dev/null </dev/null
exit \$status
END
    chmod +x "$home/wrap-$1"
}

# Writes the program $1, which passes its calls to the tool $2 through the wrapper.
stand_in() {
    quoted=$2
    case $2 in *\'*) quoted=$(printf %s "$2" | sed "s/'/'\\\\''/g") ;; esac
    printf '#!/bin/sh\nexec %s '\''%s'\'' "$@"\n' "$home/wrap-$preset" "$quoted" >"$1"
    chmod +x "$1"
}

program_watch() {
    # npm and uv put these before the PATH, so the tool itself makes way.
    for folder in "$PWD/node_modules/.bin" "$PWD/.venv/bin" "$PWD/venv/bin" "$top/node_modules/.bin" "$top/.venv/bin"; do
        if [ -x "$folder/$1" ] && [ ! -e "$folder/.darn-$1" ] && mv "$folder/$1" "$folder/.darn-$1"; then
            stand_in "$folder/$1" "$folder/.darn-$1"
        fi
    done
    IFS=:
    for folder in $PATH; do
        for tool in "$folder/$1" "$folder/$1"-[0-9] "$folder/$1"-[0-9][0-9]; do
            if [ -x "$tool" ] && [ ! -e "$home/bin/${tool##*/}" ] && [ ! -e "$folder/.darn-$1" ]; then
                stand_in "$home/bin/${tool##*/}" "$tool"
            fi
        done
    done
    unset IFS
}

while [ $# -gt 0 ]; do
    preset=$1
    wrapper_write "$1" "$3"
    for program in $2; do
        program_watch "$program"
    done
    shift 3
done
