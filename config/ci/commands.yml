# How darn reads the commands of a job. Each value is a PCRE2 pattern, except the list and the scripts at the end.

# These are matched against one simple command, once the words that only lead up to its program are removed.
wrappers: >-
  (?x) \A (?: (?: (?:sudo|env|time|nice|retry|xvfb-run|timeout\ \S++) (?:\ -\S++)*+ | \w++=\S*+ ) \  )*+
  (?:\S*/)? (?: python[\d.]*+\ -I?m\  )?
neutral: >-
  (?x) \A (?: echo|printf|cd|pushd|popd|export|set|unset|true|:|mkdir|ls|pwd|source|\.|cat|tee|printenv|which|uname|nproc|date|id|sleep|
  git\ (?:config|log|rev-parse|fetch) | \S++\ (?:--?version|-V|version) | (?:go|npm|yarn|poetry)\ (?:env|config) | pip3?\ (?:list|freeze|config|cache) |
  rustup\ show | rustc\ -[vV]{2} | (?:node|npm)\ -v ) (?:\ |\z)
install: >-
  (?x) \A (?: (?:apt|apt-get|apk|dnf|yum|zypper|snap|brew|gem|conda|mamba|micromamba|pipx|pip[\d.]*+|uv\ pip|uv\ tool|uv\ python|luarocks)
  (?:\ -\S++)*+ \ (?:install|add|update|upgrade|create|uninstall|inject|sync|build-dep) | add-apt-repository | update-alternatives |
  (?:npm|pnpm|yarn|bun)\ (?:ci|i|install|add|clean-install) | yarn(?=\ -|\z) | corepack | (?:uv|pdm|rye)\ (?:sync|venv) |
  (?:poetry|pdm|pipenv|bundle|composer|mise|asdf)\ (?:install|sync|self|update) | venv | virtualenv | ensurepip | rustup | nvm\ (?:install|use) |
  go\ (?:install\ [^\s@]++@\S++|mod\ download|get) | cargo\ (?:fetch|binstall|install(?!.*--path)) | (?:npx\ )?playwright\ install\S*+ |
  git\ submodule ) (?:\ |\z)
delivery: >-
  (?x) \A (?!.*--dry-run) (?: twine\ upload | (?:npm|pnpm|yarn|cargo|uv|poetry|flit|hatch|pdm)\ publish | gem\ push | docker\ push |
  gh\ (?:release(?!\ (?:download|view|list))|pr\ merge) | (?:npx\ )?semantic-release | goreleaser\ release(?!.*--snapshot) | mvnw?\ .*\ deploy | mkdocs\ gh-deploy |
  kubectl\ (?:apply|rollout) | helm\ (?:upgrade|push) | terraform\ apply | aws\ s3 | scp | git\ push ) (?:\ |\z)
engine: '\A(?:docker|docker-compose|podman|buildah|kind|minikube) (?!--version|version)'
tuning: '\Asysctl (?:-\w++ )*+[\w.]++='
upload: '\A(?:npx )?(?:codecov|codecovcli|coveralls|goveralls|sonar-scanner|codacy\S*+)(?: |\z)|\Acurl .*(?:codecov|coveralls)\.io'
lint: >-
  (?xi) \b (?: \w*lint\w*+ | fmt | format\w*+ | style | quality | pre-commit | ruff | black | isort | flake8 | prettier | biome | clippy | rustfmt |
  gofmt | go\ vet | codespell | typos | shellcheck | spotless\w*+ | zizmor ) \b
types: '\b(?:mypy|pyright|pyrefly|tsc|typecheck|type-check|typing|cargo check)\b'
test: >-
  (?x) \b (?: \w*tests?\b(?!\ -) | check | tox | nox | jest | mocha | make | cmake | ninja | meson | mvnw? | gradlew? | build | cibuild | coverage ) \b

# These are matched against a whole script.
background: '(?<![&>|])&(?![&>])|\b(?:nohup|setsid|systemctl start|service \S++ (?:re)?start|daemonize|pg_ctl\w*+)\b|init\.d/\S++ (?:re)?start'
reads_files: '\b(?:make|tox|nox|pytest|npm (?:run|test)|pnpm|yarn|cargo|go (?:test|vet)|mvn|gradlew?|ruff|git diff)\b'
plain_test: '\b(?:test|pytest|tox|nox|ctest|jest|vitest|mocha|lint|make check|verify)\b(?! -[a-z] )'
commits: '\bgit (?:-c \S++ )*+commit\b[\s\S]*\bgit push\b'
changes_shell: '(?:^|[;&|(]\s*+)(?:cd|pushd|popd|export|set|unset|source|\.|eval|alias|umask|shopt|nvm use|conda activate|function) |^\s*+\w++(?:=|\s*+\(\))'
secret_variable: '\$\{?(?!CI_)\w*(?:TOKEN|PASSWORD|SECRET|API_KEY)\b'

# These are matched against a name, a label, or the JSON of a step or a job.
setup_name: '(?i)^\W*+(?:install|set ?up|prepare|bootstrap|download|fetch|update|upgrade)\b'
delivery_name: '(?i)(?:^|[\W_])(?:deploy|publish|release|pages)(?:$|[\W_])'
autofix_name: '(?i)auto[-_. ]?(?:fix|format)'
secret: '\bsecrets\.(?!GITHUB_TOKEN\b)'
about_pull: '\bgithub\.event\.(?:pull_request\.(?:title|body|labels)|head_commit\.message)'
uploads_artifact: 'upload-artifact|build-and-inspect-python-package'
other_system: '(?i)windows|macos|darwin|\bosx\b'
arm: '(?i)\barm(?:64)?\b|aarch64|s390x|ppc64'
scanner_template: '^(?:Jobs|Security)/|^Code-Quality'
plain_version: '^\s*+([^#\s]++)'

# These are matched against the output of a job that failed. network_failure counts only if the gateway
# refused something, and secret_failure if the job's variables hold a secret.
download_failure: >-
  (?x) Could\ not\ transfer\ artifact | Could\ not\ fetch\ URL | error:\ Failed\ to\ (?:fetch|download) | Failed\ to\ download\ ` |
  npm\ (?:ERR!|error)\ (?:network|code\ E(?:CONN|TIMEDOUT|AI_AGAIN|NOTFOUND|5\d\d)) | ERR_PNPM_(?:META_)?FETCH | E:\ Failed\ to\ fetch |
  spurious\ network\ error | error:\ could\ not\ download | fatal:\ unable\ to\ access\ 'http | verifying\ (?:module|go\.mod):.*\bhttps://|
  ^go:\ .*(?:Get\ "https|reading\ https://) | HTTPError:\ [45]\d\d\ .*\ for\ url:\ https://pypi\.org/
network_failure: >-
  (?x) \b403\b | [Ff]orbidden | [Pp]roxy | [Tt]unnel | name\ resolution | getaddrinfo | ENOTFOUND | EAI_AGAIN | UnknownHost |
  [Cc]ould\ not\ resolve | no\ such\ host | service\ not\ known | gateway\ cannot\ reach | [Nn]etwork\ is\ unreachable | fetch\ failed | [Ff]ailed\ to\ download
machine_lacks: >-
  (?x) Cannot\ connect\ to\ the\ Docker\ daemon | execve\(\):\ Exec\ format\ error | fatal:\ couldn't\ find\ remote\ ref |
  ^sysctl:\ permission\ denied | ^[^\s:]++:\ (?:line\ )?\d++:\ [\w.+-]++:\ (?:command\ )?not\ found\n(?:.*+\n){0,4}+\z
secret_failure: '(?i)api[ _-]?key|\b401\b|unauthori[sz]ed|credential|authenticat|\w_(?:TOKEN|SECRET|PASSWORD)\b'

# The files of other CI systems. Beside one, a detected check that passes is no verdict.
unread_files: [.travis.yml, .circleci/config.yml, Jenkinsfile, azure-pipelines.yml, bitbucket-pipelines.yml, .drone.yml, .woodpecker.yml,
               .woodpecker, .buildkite, .cirrus.yml, .semaphore, .builds, .build.yml]

# GitLab's artifacts.
keep_artifacts: |
  [ -n "${DARN_KEEPS_ARTIFACTS-}" ] || exit 0
  kept=/tmp/.darn-ci/artifacts
  mkdir -p $kept/files
  IFS='
  '
  for path in $DARN_PATHS; do
      path=${path#"$CI_PROJECT_DIR"/}
      [ ! -e "$path" ] || tar -cf - "$path" | tar -xf - -C $kept/files
  done
  for path in $DARN_DOTENV; do
      [ ! -f "$path" ] || { cat "$path"; echo; } >>$kept/variables
  done
take_artifacts: |
  kept=/tmp/.darn-ci/artifacts
  [ ! -d $kept/files ] || cp -Rp $kept/files/. .
  [ ! -f $kept/variables ] || cat $kept/variables >>"$GITHUB_ENV"
