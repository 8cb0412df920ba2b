#!/bin/sh
# What the `run` of a focus can call. The first argument has the ids of the tests that failed, one to a line.
darn_tests=$1 darn_own=/tmp/.darn-focus
shift
rm -rf $darn_own
mkdir -p $darn_own/bin

# Prints the ids, each changed by this sed script, and none twice.
tests() { printf '%s\n' "$darn_tests" | sed -E "${1-}" | sort -u; }
# Joins the lines of its input with this text.
joined() { awk -v joint="$1" '{ printf "%s%s", (NR > 1 ? joint : ""), $0 }'; }
# A regular expression for any line of its input.
# shellcheck disable=SC2016
any() { sed 's/[][\\.*+?^$(){}|]/\\&/g' | joined '|'; }

# add PROGRAM PATTERN LINES: where the program is found on PATH and its arguments match, they end with these words.
# A word `--` is left out if they have one.
add() {
    printf '%s\n' "$3" >"$darn_own/$1.words"
    cat >"$darn_own/bin/$1" <<END
#!/bin/sh
real=\$(PATH=\$(printf %s "\$PATH" | sed 's|$darn_own/bin:||g') && command -v $1) || exit 127
case " \$* " in $2)
    while IFS= read -r word; do
        case "\$word: \$* " in --:*' -- '*) ;; *) set -- "\$@" "\$word" ;; esac
    done <$darn_own/$1.words ;;
esac
exec "\$real" "\$@"
END
    chmod +x "$darn_own/bin/$1"
    case $PATH in $darn_own/bin:*) ;; *) PATH=$darn_own/bin:$PATH ;; esac
}

# add_to_node NAME LINES: the same for Node's program of that name, wherever it lies.
add_to_node() {
    printf '%s\n' "$2" >"$darn_own/$1.words"
    cat >"$darn_own/$1.cjs" <<END
if (/\/_?$1(\.[cm]?js)?\$/.test(process.argv[1] || "") && require("worker_threads").isMainThread)
  process.argv.push(...require("fs").readFileSync("$darn_own/$1.words", "utf8").trim().split("\n"));
END
    export NODE_OPTIONS="${NODE_OPTIONS:+$NODE_OPTIONS }--require=$darn_own/$1.cjs"
}
