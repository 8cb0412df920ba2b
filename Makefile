VERSION := 0.1.0
BUILD   ?= build
PREFIX  ?= /usr/local
CFLAGS  ?= -O2 -g -D_FORTIFY_SOURCE=2 -fstack-protector-strong

# SANITIZE=1 adds ASan and UBSan; WERROR=1 makes warnings fatal. Give each its own BUILD folder.
WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wformat-security $(if $(WERROR),-Werror)
SANITIZERS := $(if $(SANITIZE),-fsanitize=address -fsanitize=undefined -fno-sanitize-recover=all -Og -g1 -U_FORTIFY_SOURCE)
# The tests start thousands of processes, and these start a fifth sooner. Clang links its runtime this way unasked.
SANITIZER_LINK := $(if $(SANITIZE),-no-pie $(if $(findstring clang,$(CC)),,-static-libasan -static-libubsan))
SOURCE_FLAGS = -std=gnu17 -D_GNU_SOURCE -DDARN_VERSION='"$(VERSION)"' -I. -Idaemon -I$(BUILD) $(WARNINGS) \
               -DINIT_PROGRAM='"$(BUILD)/obj/sandbox-init"' -DCI_RUNNER='"$(BUILD)/obj/ci-runner"' \
               -DTOOL_FILES='"$(BUILD)/obj/tool-files"'
COMPILE = $(CC) $(SOURCE_FLAGS) $(CPPFLAGS) $(CFLAGS) $(SANITIZERS) -pthread -MMD -MP
LINK = $(CC) $(CFLAGS) $(SANITIZERS) $(SANITIZER_LINK) $(LDFLAGS) -pthread -Wl,--as-needed

# The objects of these folders, and of all folders below them.
objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(sort $(shell find $(1) -name '*.c')))

CLIENT_DIRS := daemon/base daemon/words daemon/sandbox/*.c daemon/gateway/*.c
DAEMON_DIRS := daemon/config daemon/git daemon/gateway/proxy daemon/http daemon/store daemon/forge stages hooks \
               daemon/job daemon/incident daemon/web daemon/worker

CLI_LIBS      := -ljansson -lpcre2-8
SANDBOXD_LIBS := -ljansson -lsystemd -lbtrfsutil -lseccomp -lpcre2-8
DAEMON_LIBS   := -ljansson -lsystemd -lgit2 -lsqlite3 -lcurl -lmicrohttpd -lgnutls -lyaml -lcrypto -lexpat -lpcre2-8

PROGRAMS   := $(BUILD)/darn $(BUILD)/darnd $(BUILD)/darn-sandboxd
UNIT_TESTS := $(patsubst tests/unit/%.c,$(BUILD)/tests/%,$(wildcard tests/unit/test_*.c))

.PHONY: all clean unit-tests
.SECONDARY:
all: $(PROGRAMS)

$(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(COMPILE) -c -o $@ $<

$(BUILD)/obj/stages/common/presets.o: $(wildcard config/*.json config/fixers/*.json)
$(BUILD)/obj/stages/prepare/kept/run_caches.o: config/kept_caches.sh
$(BUILD)/obj/stages/tools/focus.o: config/tools/focus.sh
$(BUILD)/obj/stages/tools/call_script.o: config/tools/prelude.sh config/tools/edit.py
$(BUILD)/obj/stages/tools/tool.o: $(BUILD)/obj/tool-files
$(BUILD)/obj/stages/fixers/scripts.o: config/fixers/scripts.yml
$(BUILD)/obj/stages/guard/flags/source.o: config/languages.json
$(BUILD)/obj/stages/prepare/job/services.o: config/services.json
$(BUILD)/obj/daemon/web/api.o: config/openapi.json
$(BUILD)/obj/daemon/web/pages.o: daemon/web/login.html $(wildcard daemon/web/console/*)
$(BUILD)/obj/daemon/base/allow.o: config/network/presets.json
$(BUILD)/obj/stages/prepare/network.o $(BUILD)/obj/stages/prepare/authorities.o $(BUILD)/obj/daemon/gateway/mirrors.o: $(wildcard config/network/*.json)
$(BUILD)/obj/daemon/base/redact.o: config/secret-forms.json
$(BUILD)/obj/daemon/cli/manual.o: config/darn.schema.json
$(BUILD)/obj/daemon/cli/mcp/catalog.o: daemon/cli/mcp/tools.json
$(BUILD)/obj/daemon/gateway/gateway.o: $(wildcard config/network/*.cjs)

$(BUILD)/obj/tool-files: config/tools $(wildcard config/tools/*.yml)
	@mkdir -p $(@D)
	for file in $(sort $(filter %.yml,$^)); do printf '%s\0' $$file; cat $$file; printf '\0'; done >$@

$(BUILD)/libclient.a: $(call objects,$(CLIENT_DIRS))
$(BUILD)/libdaemon.a: $(filter-out $(call objects,stages/ci/runner),$(call objects,$(DAEMON_DIRS)))
$(BUILD)/%.a:
	@rm -f $@
	$(AR) qcs $@ $^

$(BUILD)/darn: $(call objects,daemon/cli) $(BUILD)/libclient.a
	$(LINK) -o $@ $^ $(CLI_LIBS)

$(BUILD)/darn-sandboxd: $(call objects,daemon/sandbox/service) $(BUILD)/libclient.a
	$(LINK) -o $@ $^ $(SANDBOXD_LIBS)

# Process 1 of each sandbox travels inside darn-sandboxd. It is static, so it takes no sanitizers.
$(BUILD)/obj/sandbox-init: $(wildcard daemon/sandbox/init/*.[ch]) daemon/sandbox/service/isolation/seccomp.h \
                          daemon/base/sandbox_bounds.h
	@mkdir -p $(@D)
	$(CC) $(SOURCE_FLAGS) $(CPPFLAGS) $(filter-out -fsanitize% --coverage,$(CFLAGS)) -static -s -o $@ $(filter %.c,$^)

$(BUILD)/obj/daemon/sandbox/service/isolation/mounts.o: $(BUILD)/obj/sandbox-init

# So does the library that programs under runsc preload.
$(BUILD)/obj/sandbox-init.so: daemon/sandbox/preload/statx.c
	@mkdir -p $(@D)
	$(CC) $(SOURCE_FLAGS) -O2 -fno-stack-protector -fPIC -shared -nostdlib -s -o $@ $<

$(BUILD)/obj/daemon/sandbox/service/isolation/runtime.o: $(BUILD)/obj/sandbox-init.so

# And darnd carries the program that runs a job of CI in a sandbox.
RUNNER_SOURCES := $(wildcard stages/ci/runner/*.c) stages/ci/expression.c \
                  $(patsubst %,daemon/base/%.c,buffer error fs json memory text)
$(BUILD)/obj/ci-runner: $(RUNNER_SOURCES) $(wildcard stages/ci/runner/*.h stages/ci/expression.h daemon/base/*.h)
	@mkdir -p $(@D)
	$(CC) $(SOURCE_FLAGS) $(CPPFLAGS) $(filter-out -fsanitize% --coverage,$(CFLAGS)) -ffunction-sections -Wl,--gc-sections \
	    -static -s -o $@ $(RUNNER_SOURCES) -ljansson

$(BUILD)/obj/stages/prepare/job/runner.o: $(BUILD)/obj/ci-runner
$(BUILD)/obj/stages/prepare/job/project.o: config/ci/prelude.sh
$(BUILD)/obj/stages/ci/reader.o: $(wildcard config/ci/*.yml)

$(BUILD)/darnd: $(BUILD)/obj/daemon/main.o $(BUILD)/libdaemon.a $(BUILD)/libclient.a
	$(LINK) -o $@ $^ $(DAEMON_LIBS)

$(BUILD)/tests/%: $(BUILD)/obj/tests/unit/%.o $(BUILD)/libdaemon.a $(BUILD)/libclient.a
	@mkdir -p $(@D)
	$(LINK) -o $@ $^ $(DAEMON_LIBS) -lcmocka

# darnd with faults on demand. It finds its siblings in its own folder.
$(BUILD)/faulty/darnd: $(BUILD)/obj/tests/e2e/harness/faults.o $(BUILD)/obj/daemon/main.o $(BUILD)/libdaemon.a $(BUILD)/libclient.a
	@mkdir -p $(@D)
	@ln -sf ../darn-sandboxd $(@D)/
	$(LINK) -rdynamic -o $@ $^ $(DAEMON_LIBS)

# darn-sandboxd on a pool that refuses some writes.
$(BUILD)/refusing/darn-sandboxd: $(BUILD)/obj/tests/e2e/harness/refusals.o $(call objects,daemon/sandbox/service) $(BUILD)/libclient.a
	@mkdir -p $(@D)
	$(LINK) -o $@ $^ $(SANDBOXD_LIBS)

$(BUILD)/forge-driver: $(BUILD)/obj/tests/e2e/harness/forges/driver.o $(BUILD)/libdaemon.a $(BUILD)/libclient.a
	$(LINK) -o $@ $^ $(DAEMON_LIBS)

unit-tests: $(UNIT_TESTS) $(BUILD)/faulty/darnd $(BUILD)/refusing/darn-sandboxd $(BUILD)/forge-driver

# The targets that install packages build in a second make, once those are there, on every core unless -j was given.
SUBMAKE = $(MAKE) --no-print-directory $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))

.PHONY: deps demo test sweep soak
deps:
	@.ci/install-packages build run

demo:
	@.ci/install-packages build run demo
	+@$(SUBMAKE) --silent all
	@DARN_BUILD='$(BUILD)' config/demo/run

test:
	@.ci/install-packages build run test
	+@$(SUBMAKE) --silent all unit-tests
	@DARN_BUILD='$(BUILD)' tests/run $(UNIT_TESTS)

.PHONY: bench bench-repair bench-jobs
$(BUILD)/bench-driver: $(BUILD)/obj/tests/bench/driver.o $(BUILD)/libclient.a
	$(LINK) -o $@ $^ $(CLI_LIBS)

$(BUILD)/bench-load: $(BUILD)/obj/tests/bench/load.o $(BUILD)/libclient.a
	$(LINK) -o $@ $^ $(CLI_LIBS)

# Options go in BENCH, as in: make bench BENCH='--rows fork,diff --trees 1000'
bench: all $(BUILD)/bench-driver $(BUILD)/bench-load
	@DARN_BUILD='$(BUILD)' /usr/bin/python3 -B tests/bench/bench.py $(BENCH)

bench-repair: all
	@.ci/install-packages test bench
	@.ci/install-tools
	@DARN_BUILD='$(BUILD)' /usr/bin/python3 -B tests/bench/repair.py $(BENCH)

bench-jobs: all
	@.ci/install-packages test
	@DARN_BUILD='$(BUILD)' /usr/bin/python3 -B tests/bench/jobs.py $(BENCH)

PYTEST = DARN_BUILD='$(BUILD)' /usr/bin/python3 -B -m pytest -q -pno:cacheprovider

sweep: all $(BUILD)/faulty/darnd
	DARN_SWEEP_STRIDE=1 DARN_CHAOS_SEEDS=20 $(PYTEST) -n2 -rP --show-capture=stdout tests/e2e/durability/test_crashes.py tests/e2e/durability/test_chaos.py

soak: all
	$(PYTEST) tests/e2e/on_demand/soak.py

.PHONY: fuzz
FUZZ_SECONDS ?= 30
$(BUILD)/fuzzer: $(call objects,tests/fuzz) $(BUILD)/libdaemon.a $(BUILD)/libclient.a
	$(LINK) -fsanitize=fuzzer -o $@ $^ $(DAEMON_LIBS)

# FUZZ_TARGETS names some of the targets; build/fuzz/fuzzer lists them.
fuzz:
	@.ci/install-packages build fuzz
	+@$(SUBMAKE) --silent BUILD='$(BUILD)/fuzz' CC=clang SANITIZE=1 CFLAGS='-g -fsanitize=fuzzer-no-link' '$(BUILD)/fuzz/fuzzer'
	@tests/fuzz/run '$(BUILD)/fuzz' $(FUZZ_SECONDS) $(FUZZ_TARGETS)

C_FILES = $(sort $(shell find daemon stages hooks tests -name '*.[ch]'))
scripts = $(sort $(shell grep -rlIsP '^\x23!/.*\b$(1)' --exclude='*.py' --exclude='*.[ch]' .ci config debian tests))
SHELL_FILES = $(call scripts,(ba)?sh\b)
PYTHON_FILES = $(sort $(shell find config tests -name '*.py') $(call scripts,python))
TIDY_TARGETS = $(addprefix lint-tidy/,$(filter %.c,$(C_FILES)))

.PHONY: lint lint-console lint-format lint-structure lint-shell lint-python lint-tidy
lint:
	@.ci/install-packages build test lint
	@.ci/install-tools tsc
	+@$(SUBMAKE) --keep-going --output-sync lint-console lint-format lint-structure lint-shell lint-python lint-tidy

lint-console:
	@tsc --project daemon/web/console

lint-format:
	@clang-format --dry-run --Werror $(C_FILES)

lint-structure:
	@.ci/check-structure $(filter-out tests/%,$(C_FILES))

lint-shell:
	@shellcheck $(SHELL_FILES)

lint-python:
	@flake8 $(PYTHON_FILES)
	@black --line-length 120 --quiet --check --diff $(PYTHON_FILES)

# The analyzer's own limit of steps for each function is 225000, which takes several times as long.
ANALYZER_STEPS ?= 20000
lint-tidy: $(TIDY_TARGETS)
lint-tidy/%:
	@clang-tidy --quiet $* -- $(SOURCE_FLAGS) -fno-caret-diagnostics \
	    -Xclang -analyzer-config -Xclang max-nodes=$(ANALYZER_STEPS)

include units/install.mk

clean:
	rm -rf $(BUILD)

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
