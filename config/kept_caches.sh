#!/bin/sh
# The caches that are keyed by content, and so may pass from one sandbox to another. It runs in the project's top.
#   changed SECONDS   prints those that were written since that time
#   wanted BUILT      prints those of its input that this sandbox can take; BUILT is not empty if its set-up built something
#   tidy              leaves only what is keyed by content in those of its input
plain='home/.cache/go-build home/go/pkg/mod home/.cache/ccache home/.cache/pip home/.npm/_cacache
    home/.local/share/pnpm/store home/.cache/yarn home/.cargo/registry home/.cargo/git'
# These also hold what was built from the project.
mixed='home/.cache/uv home/.m2/repository project/target'
limit_kib=4194304

place() {
    case $1 in
    home/*) echo "/home/sandbox/${1#home/}" ;;
    *) echo "./${1#project/}" ;;
    esac
}

# Keeps what cargo built from registries and repositories, which it knows by version and not by time.
target_tidy() {
    foreign=$(awk -F'"' '/^\[\[package/ { if (name && !far) own[name]; name = far = "" }
        /^name = / { name = $2; all[name] } /^source = / { far = 1 }
        END { if (name && !far) own[name]; for (name in all) if (!(name in own)) printf " %s ", name }' Cargo.lock)
    mv target .darn-target && mkdir target || return
    cp .darn-target/CACHEDIR.TAG target/
    for prints in .darn-target/*/.fingerprint .darn-target/*/*/.fingerprint; do
        [ -d "$prints" ] || continue
        from=${prints%/*} to=target/${prints#*/} to=${to%/*}
        for print in "$prints"/*; do
            unit=${print##*/}
            case $foreign in *" ${unit%-*} "*) ;; *) rm -rf "$print" "$from/build/$unit" "$from/deps/"*"-${unit##*-}"* ;; esac
        done
        mkdir -p "$to"
        for part in .fingerprint deps build; do [ ! -d "$from/$part" ] || mv "$from/$part" "$to/"; done
    done
    rm -rf .darn-target
}

case $1 in
changed)
    touch -d "@$2" /tmp/.darn-since
    for cache in $plain $mixed; do
        folder=$(place "$cache")
        [ "$cache" != project/target ] || { [ -f Cargo.lock ] && [ -d target/debug/.fingerprint ] || [ -d target/release/.fingerprint ]; } &&
            [ -d "$folder" ] && [ ! -L "$folder" ] && [ -n "$(find "$folder" -type f -newer /tmp/.darn-since | head -n 1)" ] &&
            [ "$(du -sk "$folder" | cut -f1)" -le $limit_kib ] && echo "$cache"
    done
    ;;
wanted)
    while read -r given; do
        for cache in $plain; do [ "$given" != "$cache" ] || echo "$cache"; done
        for cache in $mixed; do
            folder=$(place "$cache")
            [ "$cache" != project/target ] || { [ -f Cargo.lock ] && ! grep -qs '^ *directory *=' .cargo/config*; } || continue
            [ "$given" != "$cache" ] || { [ -e "$folder" ] && { [ -n "$2" ] || [ ! -e "$folder/.darn-kept" ]; }; } || echo "$cache"
        done
    done
    ;;
tidy)
    set -e
    while read -r cache; do
        folder=$(place "$cache")
        [ -d "$folder" ] || continue
        case $cache in
        # Go would not run a test again that has passed.
        */go-build) echo "$(($(date +%s) + 1))000000000" >"$folder/testexpire.txt" && continue ;;
        */uv) rm -rf "$folder"/*-v*/path "$folder"/*-v*/editable "$folder"/environments-v* ;;
        */repository) find "$folder" -name maven-metadata-local.xml -exec sh -c 'rm -rf "${0%/*}"' {} \; 2>/dev/null || : ;;
        project/target) target_tidy ;;
        *) continue ;;
        esac
        mkdir -p "$folder" && : >"$folder/.darn-kept"
    done
    ;;
esac
exit 0
