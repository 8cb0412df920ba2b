# darnd's configuration. Check it with `darn check-config FILE`, then `systemctl reload darnd`.
# Relative paths start at this file's folder. Every key is described in docs/reference/configuration.md.

# Where the console, the API and webhooks are served: in plain HTTP, unless there is `tls`. See docs/reference/api.md.
listen: 127.0.0.1:7420
# public_url: https://darn.example.com
# tls: {cert_file: fullchain.pem, key_file: key.pem}

# Without this, every member of the group darn is an admin of every project.
# access: {users: {ann: admin}, groups: {darn: viewer}}

# What each coding agent may do through `darn mcp`. See docs/reference/agents.md.
# profiles: {helper: {access: write, projects: [shop], network: [npm], daily: {cpu: 2h}}}

# How many incidents are repaired or promoted at once.
concurrency: 2

# Without this, every repair runs on this host. See docs/reference/workers.md.
# workers: {url: "https://darn.example.com:7420", nomad: {address: "https://nomad.example.com:4646"}}

# Who hears of fixes that wait, promotions, rollbacks and alerts. See docs/reference/monitoring.md.
# notify: {ops: {type: slack, url_file: slack.url, report: "07:30"}}

# Models for the fixers agent, claude-code and codex. darn needs none. See docs/reference/models.md.
models:
#  default:
#    api: anthropic                                 # or openai, also for compatible servers
#    url: https://api.anthropic.com
#    model: MODEL-ID
#    key_file: model.key                            # or credential:NAME, with systemd's LoadCredential=
#    price: {input: 3, output: 15}                  # for a million tokens
#    budget:
#      incident: {tokens: 1000000, money: 2, turns: 60}
#      day: {tokens: 5000000, money: 10, turns: 300}

projects:
#  shop:
#    remote: https://git.example.com/acme/shop.git   # or a path
#    branch: main
#
#    # Signals. Use any of them; `darn trigger shop` always works.
#    hooks:
#      generic: {secret_file: shop.secret}           # POST /hooks/shop/generic
#      github: {secret_file: shop.secret}            # Likewise gitlab, gitea, forgejo and alertmanager.
#    forge: {type: github, token_file: shop.token}   # pull requests, comments and CI logs
#    poll: 1m                                        # fetch, and measure staleness, this often
#    nightly: "02:30"                                # run the check each night, in local time
#    watch: {path: /srv/dev/shop, idle: 2m}          # check a checkout once its files have come to rest
#
#    # What runs in the sandbox. The repository's .darn.yaml may supply these; keys here win.
#    setup: ./configure
#    services:                                       # started before each check; see docs/reference/services.md
#      - {name: web, run: ./server --port 8080, ready: 8080}
#    check: make test
#    fixers:                                         # without this: the free ones that apply
#      - use: format
#      - {name: codegen, run: make generate}
#      - {use: agent, count: 3}                      # only if no free fixer passes
#
#    # What the sandbox may use and reach. Only this file can say.
#    network: [npm]                                  # presets or hosts; the default is none
#    limits: {memory: 4G, disk: 10G, pids: 1024, cpus: 2}
#    runtime: {trusted: crun, untrusted: runsc}      # untrusted: any commit that is not on a branch of the remote
#
#    # Where a verified fix goes. A stage waits for `darn approve` unless it says otherwise.
#    pipelines:
#      branch: [sandbox, verify, dev, staging]
#      files: [sandbox, verify, dev]
#    stages:
#      dev: {type: worktree, path: /srv/dev/shop, check: make test, approve: false}
#      staging:
#        type: release
#        path: /srv/shop
#        build: make
#        unit: shop.service
#        health: http://127.0.0.1:8080/up
#        soak: 5m
#        auto: [format]
