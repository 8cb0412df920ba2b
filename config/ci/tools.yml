# The toolchains that a job can ask for.
#
#   package      its name on conda-forge; without one, rustup installs it
#   with         other packages that go with it
#   variants     [{is, package?, with?, version?, series?, back?, days?}]: the first whose pattern `is` matches the version
#                applies, and gives a `version`, in which $1 is its group. Of the series that the pattern `series` finds, it
#                skips the newest `back`, and those younger than `days`.
#   probe        the command that prints the host's version
#   usual_files  where a project says which version it wants
#   files        for a file's name, the patterns that find the version in it
#   default      the version where nothing names one; without that, the host's is used
#   implied      [{by, gives_version?}]: a job whose commands match the pattern `by` gets the tool unasked
#   host_first   CI's machines come with it, so the host's will do if it has the `default` version
#   programs     those that go on the PATH
#   activate     a script that does that otherwise. $TOOL is the installation, which is read-only, and $OWN an empty folder.
#                $ASKED is the version as it was asked for.
python:
  package: python
  with: [pip]
  variants:
    - {is: '^pypy-?(\d\.\d+).*', version: '$1', with: [pip, 'python_abi=*=*pypy*']}
    - {is: '^(\d\.\d+)[\d.]*t(?:-dev)?$', version: '$1', with: [pip, python-freethreading]}
    - {is: '^(\d\.\d+)-dev$', version: '$1'}
  probe: [python3, --version]
  usual_files: [.python-version, .tool-versions, .python-version-default]
  files:
    .tool-versions: ['^python\s++(\S++)']
    pyproject.toml: ['^requires-python\s*+=\s*+["'']([^"'']++)', '^python\s*+=\s*+["'']([^"'']++)']
    Pipfile: ['^python_version\s*+=\s*+["'']([^"'']++)']
  implied:
    - {by: '\buvx? [^\n]*(?:--python[ =]|-p |python install )((?:pypy-?)?3\.\d++t?)\b', gives_version: true}
    - {by: '\b(?:python3?|pip3?|pytest|uvx?|tox|nox|poetry)\b'}
  activate: |
    library=$(cd "$TOOL" && dirname lib/*/os.py | tail -n 1)
    mkdir -p "$OWN/bin" "$OWN/$library"
    ln -s "$TOOL/include" "$OWN/"
    for path in "$TOOL"/lib/*; do [ "$path" = "$TOOL/$library" ] || ln -s "$path" "$OWN/lib/"; done
    ln -s "$TOOL/$library"/* "$OWN/$library/"
    rm "$OWN/$library/site-packages"
    cp -RLp "$TOOL/$library/site-packages" "$OWN/$library/"
    cp -Pp "$TOOL"/bin/py* "$TOOL"/bin/pip* "$OWN/bin/"
    sed -i "1,2s|$TOOL/|$OWN/|" "$OWN"/bin/pip*
    echo "pythonLocation=$OWN" >>"$GITHUB_ENV"
    echo "$OWN/bin" >>"$GITHUB_PATH"
node:
  package: nodejs
  variants:
    - {is: '^lts/\*$', series: '^(\d*[02468])\.', days: 170}
    - {is: '^lts/-1$', series: '^(\d*[02468])\.', days: 170, back: 1}
    - {is: '(?i)^lts/gallium$', version: '16'}
    - {is: '(?i)^lts/hydrogen$', version: '18'}
    - {is: '(?i)^lts/iron$', version: '20'}
    - {is: '(?i)^lts/jod$', version: '22'}
    - {is: '(?i)^lts/krypton$', version: '24'}
    - {is: '^(?:node|current)$', version: latest}
  probe: [node, --version]
  usual_files: [.nvmrc, .node-version, .tool-versions]
  files:
    .tool-versions: ['^node(?:js)?\s++(\S++)']
    package.json: ['"volta"[^}]*"node"\s*+:\s*+"([^"]++)', '"engines"[^}]*"node"\s*+:\s*+"([^"]++)']
  implied: [{by: '\b(?:node|npm|npx|pnpm|yarn|corepack)\b'}]
  activate: |
    mkdir "$OWN/bin" "$OWN/lib"
    ln -s "$TOOL/include" "$OWN/"
    ln -s "$TOOL/bin/node" "$OWN/bin/"
    cp -Rp "$TOOL/lib/node_modules" "$OWN/lib/"
    for name in npm npx corepack; do [ ! -e "$TOOL/bin/$name" ] || cp -P "$TOOL/bin/$name" "$OWN/bin/"; done
    # The host's corepack, if an earlier step enabled it, may be too new for this node.
    if [ -L ~/.local/bin/pnpx ] && [ -e "$OWN/bin/corepack" ]; then PATH=$OWN/bin:$PATH corepack enable; fi
    # These two hang behind any proxy. Without one, they reach the gateway as all of Node does.
    if grep -q '"version": "10\.[01]\.' "$OWN/lib/node_modules/npm/package.json"; then
        echo npm_config_noproxy=org,com,net,io >>"$GITHUB_ENV"
    fi
    printf 'npm_config_prefix=%s\nnpm_config_nodedir=%s\n' "$OWN" "$OWN" >>"$GITHUB_ENV"
    echo "$OWN/bin" >>"$GITHUB_PATH"
go:
  package: go-nocgo
  variants: [{is: '^oldstable$', series: '^(\d+\.\d+)', back: 1}]
  probe: [go, version]
  usual_files: [.go-version, .tool-versions]
  files:
    .tool-versions: ['^go(?:lang)?\s++(\S++)']
    go.mod: ['^toolchain\s++go(\S++)', '^go\s++(\S++)']
    go.work: ['^toolchain\s++go(\S++)', '^go\s++(\S++)']
  implied: [{by: '\b(?:go [a-z]++|gofmt)\b'}]
  activate: |
    mkdir "$OWN/bin"
    ln -s "$TOOL/bin/go" "$TOOL/bin/gofmt" "$OWN/bin/"
    printf '%s\n' "GOROOT=$TOOL/go" "CGO_ENABLED=${CGO_ENABLED:-1}" "CC=${CC:-gcc}" "CXX=${CXX:-g++}" >>"$GITHUB_ENV"
    echo "$OWN/bin" >>"$GITHUB_PATH"
java:
  package: openjdk
  variants: [{is: '^1\.(\d+)$', version: '$1'}, {is: '^(\d+)-ea$', version: '$1'}]
  probe: [java, -version]
  usual_files: [.java-version, .tool-versions]
  files:
    .tool-versions: ['^java\s++(?:[a-z]++-)*+(\d++)']
    .sdkmanrc: ['^java=(\d++)']
  implied: [{by: '\b(?:mvnw?|gradlew?|javac?)\b'}]
  activate: |
    home=$(dirname "$(dirname "$(readlink -f "$TOOL/bin/javac")")")
    printf '%s\n' "JAVA_HOME=$home" "JAVA_HOME_${ASKED%%.*}_X64=$home" >>"$GITHUB_ENV"
    echo "$home/bin" >>"$GITHUB_PATH"
    mkdir -p ~/.m2
    echo "<toolchain><type>jdk</type><provides><version>$ASKED</version></provides>
    <configuration><jdkHome>$home</jdkHome></configuration></toolchain>" >>~/.m2/jdks
    echo "<toolchains>$(cat ~/.m2/jdks)</toolchains>" >~/.m2/toolchains.xml
rust:
  probe: [rustc, --version]
  usual_files: [rust-toolchain.toml, rust-toolchain, .tool-versions]
  files:
    rust-toolchain.toml: ['^\s*+channel\s*+=\s*+["'']([^"'']++)']
    rust-toolchain: ['^\s*+channel\s*+=\s*+["'']([^"'']++)', '^\s*+([\w.-]++)\s*+$']
    .tool-versions: ['^rust\s++(\S++)']
  default: stable
  implied:
    - {by: '\brustup (?:toolchain install|install|update|default|override set) (?:--\S++ (?:minimal )?)*+(stable|beta|nightly[\d-]*+|1\.[\d.]++)', gives_version: true}
    - {by: '\b(?:cargo|rustc|rustfmt|rustup)\b'}
  activate: |
    export RUSTUP_HOME=$RUNNER_TOOL_CACHE/rustup
    from=$(echo "$TOOL"/toolchains/*)
    to=$RUSTUP_HOME/toolchains/$ASKED-$("$from/bin/rustc" -vV | sed -n 's/^host: //p')
    mkdir -p "$RUSTUP_HOME/toolchains" ~/.cargo/bin
    rm -rf "$to"
    cp -Rs "$from" "$to"
    # rustc looks for targets beside its own files, and rustup rewrites its lists.
    for path in $(cd "$from" && find bin lib/librustc_driver* lib/rustlib -maxdepth 1 -type f); do
        cp --remove-destination -p "$from/$path" "$to/$path"
    done
    for name in rustup cargo rustc rustdoc rustfmt cargo-fmt cargo-clippy clippy-driver cargo-miri; do
        ln -sf "$TOOL/rustup" ~/.cargo/bin/$name
    done
    printf 'version = "12"\nauto_self_update = "disable"\nprofile = "minimal"\ndefault_toolchain = "%s"\n' "${to##*/}" >"$RUSTUP_HOME/settings.toml"
    printf '%s\n' "RUSTUP_HOME=$RUSTUP_HOME" "CARGO_HOME=$HOME/.cargo" >>"$GITHUB_ENV"
    echo "$HOME/.cargo/bin" >>"$GITHUB_PATH"
ruby:
  package: ruby
  variants: [{is: '^ruby$', version: latest}, {is: '^ruby-(.+)', version: '$1'}]
  probe: [ruby, --version]
  usual_files: [.ruby-version, .tool-versions]
  files: {.tool-versions: ['^ruby\s++(\S++)']}
  implied: [{by: '\b(?:ruby|bundle|rake|gem) '}]
  activate: |
    printf '%s\n' "GEM_HOME=$OWN" >>"$GITHUB_ENV"
    printf '%s\n' "$TOOL/bin" "$OWN/bin" >>"$GITHUB_PATH"
uv:
  package: uv
  probe: [uv, --version]
  usual_files: [uv.toml, pyproject.toml, .tool-versions]
  files:
    uv.toml: ['^required-version\s*+=\s*+["'']([^"'']++)']
    pyproject.toml: ['^\[tool\.uv\][^[]*^required-version\s*+=\s*+["'']([^"'']++)']
    .tool-versions: ['^uv\s++(\S++)']
  default: latest
  programs: [uv, uvx]
golangci-lint: {package: golangci-lint, probe: [golangci-lint, --version], default: latest, programs: [golangci-lint]}
actionlint: {package: actionlint, probe: [actionlint, --version], default: latest, programs: [actionlint]}
deno: {package: deno, probe: [deno, --version], default: latest, programs: [deno]}
just: {package: just, probe: [just, --version], default: latest, programs: [just]}
task: {package: go-task, probe: [task, --version], default: latest, programs: [task]}
terraform: {package: terraform, probe: [terraform, version], default: latest, programs: [terraform]}

# What CI's machines come with
pipx: {package: pipx, probe: [pipx, --version], default: latest, implied: [{by: '\bpipx (?:install|run)\b'}], programs: [pipx]}
shellcheck:
  {package: shellcheck, probe: [shellcheck, --version], default: latest, host_first: true, implied: [{by: '\bshellcheck '}], programs: [shellcheck]}
cmake:
  package: cmake
  probe: [cmake, --version]
  default: latest
  host_first: true
  implied: [{by: '\bcmake '}]
  activate: |
    # It looks for the project's libraries beside itself, so it must not find its own there.
    mkdir "$OWN/bin" "$OWN/lib" "$OWN/share"
    cp "$TOOL/bin/cmake" "$TOOL/bin/ctest" "$TOOL/bin/cpack" "$OWN/bin/"
    ln -s "$TOOL"/lib/*.so.* "$OWN/lib/"
    ln -s "$TOOL"/share/cmake-* "$OWN/share/"
    echo "$OWN/bin" >>"$GITHUB_PATH"
ninja: {package: ninja, probe: [ninja, --version], default: latest, host_first: true, implied: [{by: '-G ?Ninja|\bninja '}], programs: [ninja]}
maven: {package: maven, probe: [mvn, --version], default: '3.9', host_first: true, implied: [{by: '\bmvn '}], programs: [mvn]}
jq: {package: jq, probe: [jq, --version], default: latest, host_first: true, implied: [{by: '\bjq '}], programs: [jq]}
autotools:
  package: automake
  with: [autoconf, libtool]
  probe: [automake, --version]
  default: latest
  host_first: true
  implied: [{by: '\b(?:autogen\.sh|autoreconf|buildconf)\b|\./bootstrap\b'}]
  programs: [aclocal, autoconf, autoheader, autom4te, automake, autoreconf, libtoolize, m4]
