# The actions that darn knows, each as a composite action. The first whose `names` match applies.
#
#   names    patterns for the action, without its version, which is `github.action_ref`
#   inputs   their defaults
#   outputs  as expressions; "*" stands for any name. If there are some, a job that reads another has no verdict.
#   steps    as in a workflow, or {tool, version, version-file} for tools.yml. A step prepares, unless it has `check: true`.
#            One with `quiet: true` reads nothing of the project.
#   effect   service, delivers: the job ends here.  reports: the step is left out.
#            fixes: the job is a fixer.  commits: it is one unless it tests.  downloads: it needs the artifacts of others.
#   note     what darn does otherwise than the action

# Sources and caches
- names: [actions/checkout]
  steps:
    - if: ${{ inputs.repository && inputs.repository != github.repository }}
      run: |
        git clone --quiet "$GITHUB_SERVER_URL/${{ inputs.repository }}" "${{ inputs.path || '.' }}"
        [ -z "${{ inputs.ref }}" ] || git -C "${{ inputs.path || '.' }}" checkout --quiet "${{ inputs.ref }}"
    - if: ${{ inputs.path && inputs.path != '.' && (!inputs.repository || inputs.repository == github.repository) }}
      run: |
        copy=$(mktemp -d)
        cp -a . "$copy"
        mkdir -p "${{ inputs.path }}"
        cp -a "$copy/." "${{ inputs.path }}"
- names: [actions/cache, actions/cache/*, Swatinem/rust-cache, '*/ccache-action', '*/sccache-action', step-security/harden-runner,
          '*/*problem-matcher', '*/*problem-matchers', styfle/cancel-workflow-action, jlumbroso/free-disk-space, gradle/*wrapper-validation*,
          gradle/actions/wrapper-validation, gradle/actions/setup-gradle, rui314/setup-mold, mxschmitt/action-tmate, ilammy/msvc-dev-cmd]
- names: [fkirc/skip-duplicate-actions]
  outputs: {should_skip: 'false'}
- names: [actions/upload-artifact, forgejo/upload-artifact]
  inputs: {name: artifact}
  steps:
    - if: env.DARN_KEEPS_ARTIFACTS
      quiet: true
      env: {NAME: '${{ inputs.name }}', PATHS: '${{ inputs.path }}'}
      shell: bash
      run: |
        shopt -s globstar nullglob
        IFS= top= files=()
        while read -r pattern; do
            [[ $pattern && $pattern != '!'* ]] || continue
            pattern=${pattern/#\~/$HOME} fixed=${pattern%%[*?[]*}
            [[ $fixed = "$pattern" && -d $fixed ]] || fixed=$(dirname "${fixed}x")
            fixed=$(realpath -ms "$fixed")
            while [[ $fixed/ != "${top:=$fixed}"/* && $top != / ]]; do top=$(dirname "$top"); done
            for path in $pattern; do [ ! -e "$path" ] || files+=("$(realpath -s "$path")"); done
        done <<<"$PATHS"
        mkdir -p "/tmp/.darn-ci/artifacts/$NAME"
        for path in "${files[@]}"; do
            (cd "$top" && cp -RL --parents "./${path#"$top"}" "/tmp/.darn-ci/artifacts/$NAME")
        done
- names: [actions/download-artifact, forgejo/download-artifact]
  effect: downloads
  inputs: {path: .}
  outputs: {download-path: '${{ inputs.path }}'}
  steps:
    - env: {NAME: '${{ inputs.name }}', PATTERN: '${{ inputs.pattern }}', TO: '${{ inputs.path }}', MERGE: '${{ inputs.merge-multiple }}'}
      shell: bash
      run: |
        IFS= TO=${TO/#\~/$HOME}
        for from in /tmp/.darn-ci/artifacts/${NAME:-${PATTERN:-*}}; do
            [ -d "$from" ] || { echo "no earlier job uploads the artifact '${from##*/}'" >&2; exit 1; }
            [[ $NAME || $MERGE = true ]] && to=$TO || to=$TO/${from##*/}
            mkdir -p "$to"
            cp -R "$from/." "$to"
        done

# Toolchains
- names: [actions/setup-python, deadsnakes/action]
  outputs: {cache-hit: '', python-version: '${{ steps.found.outputs.version }}', python-path: '${{ steps.found.outputs.path }}'}
  steps:
    - {tool: python, version: '${{ inputs.python-version }}', version-file: '${{ inputs.python-version-file }}'}
    - id: found
      quiet: true
      run: printf 'version=%s\npath=%s\n' "$(python3 -V | cut -d ' ' -f 2)" "$(command -v python3)" >>"$GITHUB_OUTPUT"
- names: [actions/setup-node]
  steps: [{tool: node, version: '${{ inputs.node-version }}', version-file: '${{ inputs.node-version-file }}'}]
- names: [actions/setup-go]
  steps: [{tool: go, version: '${{ inputs.go-version }}', version-file: '${{ inputs.go-version-file }}'}]
- names: [actions/setup-java]
  steps: [{tool: java, version: '${{ inputs.java-version }}', version-file: '${{ inputs.java-version-file }}'}]
- names: [stCarolas/setup-maven]
  steps: [{tool: maven, version: '${{ inputs.maven-version }}'}]
- names: [ruby/setup-ruby]
  steps:
    - {tool: ruby, version: '${{ inputs.ruby-version }}'}
    - {if: "inputs.bundler-cache == 'true'", run: bundle install, working-directory: '${{ inputs.working-directory }}'}
- names: [denoland/setup-deno]
  steps: [{tool: deno, version: '${{ inputs.deno-version }}'}]
- names: [oven-sh/setup-bun]
  inputs: {bun-version: latest}
  steps: [{quiet: true, run: 'npm install --global --prefix ~/.local "bun@${{ inputs.bun-version }}"'}]
- names: [pnpm/action-setup]
  inputs: {package_json_file: package.json}
  steps:
    - quiet: true
      run: |
        version='${{ inputs.version }}'
        : "${version:=$(node -p 'require("./${{ inputs.package_json_file }}").packageManager.split(/[@+]/)[1]')}"
        npm install --global --no-audit --no-fund --prefix "$RUNNER_TOOL_CACHE/pnpm" "pnpm@$version"
        echo "PNPM_HOME=$RUNNER_TOOL_CACHE/pnpm/bin" >>"$GITHUB_ENV"
        echo "$RUNNER_TOOL_CACHE/pnpm/bin" >>"$GITHUB_PATH"
    - {if: "inputs.run_install && inputs.run_install != 'false' && inputs.run_install != 'null'", run: pnpm install}
- names: [bahmutov/npm-install]
  steps:
    - run: if [ -e yarn.lock ]; then npx --yes yarn install --frozen-lockfile; elif [ -e package-lock.json ]; then npm ci; else npm install; fi
      working-directory: ${{ inputs.working-directory }}
- names: [astral-sh/setup-uv, hynek/setup-cached-uv, yezz123/setup-uv]
  steps:
    - {tool: uv, version: '${{ inputs.version }}', version-file: '${{ inputs.version-file }}'}
    - {if: inputs.python-version, tool: python, version: '${{ inputs.python-version }}'}
    - {if: inputs.python-version, quiet: true, run: 'echo "UV_PYTHON=${{ inputs.python-version }}" >>"$GITHUB_ENV"'}
    - if: inputs.activate-environment == 'true'
      run: |
        uv venv
        echo "VIRTUAL_ENV=$PWD/.venv" >>"$GITHUB_ENV"
        echo "$PWD/.venv/bin" >>"$GITHUB_PATH"
- names: [darn/python-program]
  steps:
    - quiet: true
      run: |
        python3 -m venv "$RUNNER_TOOL_CACHE/${{ inputs.name }}"
        version='${{ inputs.version }}'
        version=${version#v}
        case $version in [0-9]*.x) version===${version%x}* ;; [0-9]*.*) version===$version ;; [\<\>=~]*) ;; *) version= ;; esac
        "$RUNNER_TOOL_CACHE/${{ inputs.name }}/bin/pip" install --quiet "${{ inputs.name }}${{ inputs.extras }}$version"
        ln -sf "$RUNNER_TOOL_CACHE/${{ inputs.name }}/bin/${{ inputs.name }}" ~/.local/bin/
- names: [snok/install-poetry, abatilo/actions-poetry, Gr1N/setup-poetry]
  steps:
    - {uses: darn/python-program, with: {name: poetry, version: '${{ inputs.version || inputs.poetry-version }}'}}
    - {if: inputs.virtualenvs-create, quiet: true, run: 'poetry config virtualenvs.create ${{ inputs.virtualenvs-create }}'}
    - {if: inputs.virtualenvs-in-project, quiet: true, run: 'poetry config virtualenvs.in-project ${{ inputs.virtualenvs-in-project }}'}
- names: [pdm-project/setup-pdm]
  steps:
    - {tool: python, version: '${{ inputs.python-version }}'}
    - {uses: darn/python-program, with: {name: pdm, version: '${{ inputs.version }}'}}
- names: [pypa/hatch]
  steps: [{uses: darn/python-program, with: {name: hatch, version: '${{ inputs.version }}'}}]
- names: [wntrblm/nox]
  steps: [{uses: darn/python-program, with: {name: nox, version: '${{ github.action_ref }}'}}]
- names: [dtolnay/rust-toolchain, actions-rs/toolchain, actions-rust-lang/setup-rust-toolchain, hecrj/setup-rust-action, moonrepo/setup-rust]
  steps:
    - tool: rust
      version: >-
        ${{ inputs.toolchain || inputs.rust-version || inputs.channel ||
        (!startsWith(github.action_ref, 'v') && github.action_ref != 'master' && github.action_ref || '') }}
    - if: inputs.components || inputs.targets || inputs.target
      quiet: true
      env: {COMPONENTS: '${{ inputs.components }}', TARGETS: '${{ inputs.targets }} ${{ inputs.target }}'}
      run: |
        for name in $(echo "$COMPONENTS" | tr , ' '); do
            rustup component list --installed | grep -q "^$name-" || rustup component add "$name"
        done
        for name in $(echo "$TARGETS" | tr , ' '); do
            rustup target list --installed | grep -qx "$name" || rustup target add "$name"
        done
- names: [actions-rs/cargo, clechasseur/rs-cargo]
  steps: [{check: true, run: "cargo ${{ inputs.toolchain && format('+{0}', inputs.toolchain) }} ${{ inputs.command }} ${{ inputs.args }}"}]
- names: [actions-rs/clippy-check, clechasseur/rs-clippy-check]
  steps: [{check: true, run: 'cargo clippy ${{ inputs.args }}'}]
- names: [actions-rust-lang/rustfmt]
  steps: [{check: true, run: cargo fmt --all --check}]
- names: [taiki-e/install-action, baptiste0928/cargo-install]
  note: the tools are built with `cargo install`
  steps:
    - quiet: true
      env: {TOOLS: '${{ inputs.tool || inputs.crate || github.action_ref }}'}
      run: for name in $(echo "$TOOLS" | tr , ' ' | sed -E 's/(^| )nextest/\1cargo-nextest/'); do cargo install --locked "$name"; done
- names: [jwlawson/actions-setup-cmake, ssrobins/install-cmake]
  steps: [{tool: cmake, version: '${{ inputs.cmake-version || inputs.version }}'}]
- names: [lukka/get-cmake]
  steps: [{tool: cmake, version: '${{ inputs.cmakeversion }}'}, {tool: ninja}]
- names: [seanmiddleditch/gha-setup-ninja]
  steps: [{tool: ninja}]
- names: [extractions/setup-just]
  steps: [{tool: just, version: '${{ inputs.just-version }}'}]
- names: [arduino/setup-task, go-task/setup-task]
  steps: [{tool: task, version: '${{ inputs.version }}'}]
- names: [hashicorp/setup-terraform]
  steps: [{tool: terraform, version: '${{ inputs.terraform_version }}'}]
- names: [awalsh128/cache-apt-pkgs-action]
  steps: [{env: {PACKAGES: '${{ inputs.packages }}'}, run: sudo apt-get update && sudo apt-get install $PACKAGES}]

# Linters
- names: [pre-commit/action, j178/prek-action, tox-dev/action-pre-commit-uv]
  inputs: {extra_args: --all-files}
  steps:
    - {uses: darn/python-program, with: {name: pre-commit}}
    - run: pre-commit install-hooks
    - {check: true, run: 'pre-commit run --show-diff-on-failure ${{ inputs.extra-args || inputs.extra_args }}'}
- names: [astral-sh/ruff-action, chartboost/ruff-action]
  inputs: {args: check, src: .}
  steps:
    - id: pinned
      quiet: true
      run: |
        sed -nE 's/(^|.*["'\''])ruff *([=<>~][^"'\''; ]+).*/version=\2/p; /^name = "ruff"/{n;s/version = "(.*)"/version=\1/p}' \
            "${{ inputs.version-file || 'pyproject.toml' }}" 2>/dev/null | head -n 1 >>"$GITHUB_OUTPUT"
    - {uses: darn/python-program, with: {name: ruff, version: '${{ inputs.version || steps.pinned.outputs.version }}'}}
    - {check: true, run: "ruff ${{ inputs.args }} ${{ inputs.args != '--version' && inputs.src || '' }}"}
- names: [psf/black]
  inputs: {options: --check --diff, src: .}
  steps:
    - uses: darn/python-program
      with: {name: black, extras: "${{ inputs.jupyter == 'true' && '[jupyter]' || '' }}", version: '${{ inputs.version || github.action_ref }}'}
    - {check: true, run: 'black ${{ inputs.options }} ${{ inputs.src }}'}
- names: [isort/isort-action]
  inputs: {configuration: --check-only --diff, sortpaths: .}
  steps:
    - {uses: darn/python-program, with: {name: isort, version: '${{ inputs.isort-version || inputs.isortversion }}'}}
    - {check: true, run: 'isort ${{ inputs.configuration }} ${{ inputs.sort-paths || inputs.sortpaths }}'}
- names: [codespell-project/actions-codespell]
  steps:
    - {uses: darn/python-program, with: {name: codespell, extras: '[toml]'}}
    - check: true
      continue-on-error: ${{ !!inputs.only_warn }}
      run: >-
        codespell ${{ inputs.check_filenames && '--check-filenames' }} ${{ inputs.check_hidden && '--check-hidden' }}
        --skip='./.git,${{ inputs.skip }}' ${{ inputs.builtin && format('--builtin {0}', inputs.builtin) }}
        ${{ inputs.config && format('--config {0}', inputs.config) }} ${{ inputs.exclude_file && format('-x {0}', inputs.exclude_file) }}
        ${{ inputs.ignore_words_file && format('-I {0}', inputs.ignore_words_file) }}
        ${{ inputs.ignore_words_list && format('-L "{0}"', inputs.ignore_words_list) }} ${{ inputs.path }}
- names: [crate-ci/typos]
  steps:
    - {uses: darn/python-program, with: {name: typos, version: '${{ github.action_ref }}'}}
    - {check: true, run: "typos ${{ inputs.config && format('--config {0}', inputs.config) }} ${{ inputs.files }}"}
- names: [golangci/golangci-lint-action]
  steps:
    - tool: golangci-lint
      version: >-
        ${{ inputs.version != 'latest' && inputs.version ||
        contains(fromJSON('["v2","v3","v4","v5","v6"]'), github.action_ref) && '1' ||
        (startsWith(github.action_ref, 'v3.') || startsWith(github.action_ref, 'v4.') || startsWith(github.action_ref, 'v5.') ||
        startsWith(github.action_ref, 'v6.')) && '1' || '' }}
    - if: inputs.install-only != 'true'
      check: true
      working-directory: ${{ inputs.working-directory }}
      run: golangci-lint run ${{ inputs.only-new-issues == 'true' && format('--new-from-rev={0}', github.base_sha) || '' }} ${{ inputs.args }}
- names: [dominikh/staticcheck-action]
  inputs: {version: latest}
  steps:
    - {quiet: true, run: 'go install honnef.co/go/tools/cmd/staticcheck@${{ inputs.version }}'}
    - {check: true, run: staticcheck ./..., working-directory: '${{ inputs.working-directory }}'}
- names: [ludeeus/action-shellcheck]
  inputs: {scandir: ., severity: style}
  note: only files that end in .sh or .bash are checked
  steps:
    - {tool: shellcheck, version: '${{ inputs.version }}'}
    - check: true
      env: {IGNORED: '${{ inputs.ignore_paths }} ${{ inputs.ignore_names }}'}
      run: |
        set -f
        git ls-files -z '${{ inputs.scandir }}/*.sh' '${{ inputs.scandir }}/*.bash' $(for name in $IGNORED; do echo ":!*${name#./}*"; done) |
            xargs -0 -r shellcheck --severity=${{ inputs.severity }}
- names: [raven-actions/actionlint, devops-actions/actionlint]
  steps: [{tool: actionlint, version: '${{ inputs.version }}'}, {check: true, run: 'actionlint ${{ inputs.flags }}'}]
- names: [zizmorcore/zizmor-action]
  inputs: {inputs: ., persona: regular, advanced-security: 'true'}
  note: zizmor runs without the audits that ask GitHub
  steps:
    - {uses: darn/python-program, with: {name: zizmor, version: '${{ inputs.version }}'}}
    - check: true
      run: >-
        zizmor --offline --persona=${{ inputs.persona }} ${{ inputs.advanced-security == 'true' && '--no-exit-codes' || '' }}
        ${{ inputs.min-severity && format('--min-severity={0}', inputs.min-severity) }} ${{ inputs.inputs }}
- names: [DavidAnson/markdownlint-cli2-action]
  inputs: {globs: '*.{md,markdown}'}
  steps:
    - {quiet: true, run: npm install --global --prefix ~/.local markdownlint-cli2}
    - check: true
      env: {GLOBS: '${{ inputs.globs }}'}
      run: set -f; markdownlint-cli2 ${{ inputs.config && format('--config {0}', inputs.config) }} $GLOBS
- names: [biomejs/setup-biome]
  inputs: {version: latest}
  steps: [{quiet: true, run: 'npm install --global --prefix ~/.local "@biomejs/biome@${{ inputs.version }}"'}]
- names: [paolorechia/pox]
  steps:
    - {uses: darn/python-program, with: {name: tox}}
    - {check: true, run: 'tox -e ${{ inputs.tox_env }}'}
- names: [liskin/gh-problem-matcher-wrap]
  steps: [{if: inputs.run, check: true, run: '${{ inputs.run }}'}]
- names: [nick-fields/retry, nick-invision/retry, Wandalen/wretry.action]
  note: the command is tried once
  steps: [{check: true, run: "${{ inputs.command || 'exit 125' }}", shell: bash}]
- names: [hynek/build-and-inspect-python-package]
  inputs: {path: .}
  outputs:
    supported_python_classifiers_json_array: ${{ steps.build.outputs.versions }}
    supported_python_classifiers_json_job_matrix_value: '{"python-version": ${{ steps.build.outputs.versions }}}'
    dist: /tmp/baipp/dist
    artifact-name: Packages${{ inputs.upload-name-suffix }}
  steps:
    - {tool: uv, version: latest}
    - id: build
      check: true
      run: |
        uv build --out-dir /tmp/baipp/dist '${{ inputs.path }}'
        uvx twine check --strict /tmp/baipp/dist/*
        versions=$(tar -xOf /tmp/baipp/dist/*.tar.gz --wildcards --no-wildcards-match-slash '*/PKG-INFO' |
            sed -n 's/^Classifier: Programming Language :: Python :: \([0-9]*\.[0-9]*\)$/"\1"/p' | paste -sd ,)
        echo "versions=[$versions]" >>"$GITHUB_OUTPUT"
    - {uses: actions/upload-artifact, with: {name: 'Packages${{ inputs.upload-name-suffix }}', path: /tmp/baipp/dist/*}}

# What has changed
- names: [tj-actions/changed-files]
  inputs: {separator: ' '}
  outputs:
    all_changed_files: ${{ steps.list.outputs.files }}
    all_modified_files: ${{ steps.list.outputs.files }}
    all_changed_and_modified_files: ${{ steps.list.outputs.files }}
    any_changed: ${{ steps.list.outputs.files != '' }}
    any_modified: ${{ steps.list.outputs.files != '' }}
    only_changed: 'false'
    only_modified: 'false'
  steps:
    - id: list
      env: {FILES: '${{ inputs.files }}', IGNORED: '${{ inputs.files_ignore }}', SEPARATOR: '${{ inputs.separator }}'}
      run: |
        set -f
        files=$(git diff --name-only --diff-filter=d ${{ github.base_sha }} -- $(
            for glob in $FILES $(for glob in $IGNORED; do echo "!$glob"; done); do echo ":$glob" | sed 's|\*\*/\*|*|; s|^:\([^!]\)|\1|'; done))
        echo "files=$(printf %s "$files" | tr '\n' "$SEPARATOR")" >>"$GITHUB_OUTPUT"
- names: [dorny/paths-filter]
  note: every filter counts as matched
  outputs: {'*': 'true'}

# What is no check
- names: [autofix-ci/action, pre-commit-ci/lite-action]
  effect: fixes
- names: [stefanzweifel/git-auto-commit-action, EndBug/add-and-commit]
  effect: commits
- names: [codecov/*, coverallsapp/*, codacy/codacy-coverage-*, paambaati/codeclimate-action, qltysh/*, '*/*coverage-comment*', '*/goveralls',
          shogo82148/actions-goveralls, dorny/test-reporter, mikepenz/action-junit-report, EnricoMi/publish-unit-test-result-action*, test-summary/action,
          '*/sticky-pull-request-comment', '*/actions-comment-pull-request', peter-evans/*-comment, github/codeql-action/upload-sarif,
          schneegans/dynamic-badges-action, slackapi/*, '*/action-slack*', actions/upload-pages-artifact, actions/configure-pages, actions/attest*,
          benchmark-action/*, advanced-security/*-dependency-submission-action, geekyeggo/delete-artifact]
  effect: reports
- names: [pypa/gh-action-pypi-publish, softprops/action-gh-release, ncipollo/release-action, actions/create-release, actions/upload-release-asset,
          actions/deploy-pages, peaceiris/actions-gh-pages, JamesIves/github-pages-deploy-action, docker/login-action, goreleaser/*, changesets/action,
          '*/release-please-action', peter-evans/create-pull-request, ad-m/github-push-action, aws-actions/*, google-github-actions/*, azure/*,
          JS-DevTools/npm-publish, '*/winget-releaser', rust-lang/crates-io-auth-action, cloudflare/*, '*/action-create-tag']
  effect: delivers
- names: [github/codeql-action/*, actions/dependency-review-action, ossf/scorecard-action, actions/labeler, actions/stale, '*/lock-threads',
          actions/first-interaction, actions/add-to-project, release-drafter/*, dependabot/*, '*/*merge-dependabot', '*/action-pr-title',
          '*/action-semantic-pull-request', '*/*required-labels*', '*/backport*', re-actors/alls-green, CodSpeedHQ/*, SonarSource/*, snyk/*,
          google/oss-fuzz/*, google/clusterfuzzlite/*, preactjs/compressed-size-action, '*/top-issues-action', contributor-assistant/*,
          anthropics/*, lycheeverse/*, '*/*markdown-link-check', golang/govulncheck-action, rustsec/*, actions-rs/audit-check, vmactions/*,
          cross-platform-actions/*, reactivecircus/android-emulator-runner]
  effect: service
