# The demo's configuration. Paths start at this file's folder; `run` adds a `listen` line with a free port.
projects:
  shop:
    remote: shop.git
    hooks:
      generic: {secret_file: shop.secret}
    check: make check
    fixers:
      - use: format
      # A crude fixer: it gives an empty value to whatever the compiler misses.
      - name: stubs
        run: |
          grep undeclared "$DARN_FAILURE_LOG" | grep -o '[A-Z]*_[A-Z]*' | sort -u |
            sed 's/^NAME.*/#define & ""/; s/^CENTS.*/#define & 0/' >>catalogue.h
      - {name: codegen, run: make generate}
    pipelines:
      branch: [sandbox, verify, dev, staging]
    stages:
      dev: {type: worktree, path: dev, approve: false}
      staging:
        type: release
        path: staging
        build: make shop
        # Stricter than the project's own check: everything in the catalogue must be for sale.
        health: for item in $(cut -d, -f1 catalogue.csv); do ./shop "$item" || exit; done
        soak: 1s
        approve: false
