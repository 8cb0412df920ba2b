VERSION := 0.1.0
BUILD   ?= build
PREFIX  ?= /usr/local
CFLAGS  ?= -O2 -g -D_FORTIFY_SOURCE=2 -fstack-protector-strong

# SANITIZE=1 adds ASan and UBSan; WERROR=1 makes warnings fatal. Give each its own BUILD folder.
WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wformat-security $(if $(WERROR),-Werror)
SANITIZERS := $(if $(SANITIZE),-fsanitize=address -fsanitize=undefined -fno-sanitize-recover=all -O1 -U_FORTIFY_SOURCE)
SOURCE_FLAGS = -std=gnu17 -D_GNU_SOURCE -DDARN_VERSION='"$(VERSION)"' -I. -Idaemon -I$(BUILD) $(WARNINGS) \
               -DINIT_PROGRAM='"$(BUILD)/obj/sandbox-init"'
COMPILE = $(CC) $(SOURCE_FLAGS) $(CPPFLAGS) $(CFLAGS) $(SANITIZERS) -pthread -MMD -MP
LINK = $(CC) $(CFLAGS) $(SANITIZERS) $(LDFLAGS) -pthread -Wl,--as-needed

sources = $(sort $(wildcard $(addsuffix /*.c,$(1))))
objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(call sources,$(1)))

CLIENT_DIRS := daemon/base daemon/sandbox
DAEMON_DIRS := daemon/config daemon/git daemon/http daemon/store stages stages/fixers hooks \
               daemon/job daemon/incident daemon/web

CLI_LIBS      := -ljansson
SANDBOXD_LIBS := -ljansson -lsystemd -lbtrfsutil
DAEMON_LIBS   := -ljansson -lsystemd -lgit2 -lsqlite3 -lcurl -lmicrohttpd -lyaml -lcrypto

PROGRAMS   := $(BUILD)/darn $(BUILD)/darnd $(BUILD)/darn-sandboxd
UNIT_TESTS := $(patsubst tests/unit/%.c,$(BUILD)/tests/%,$(wildcard tests/unit/test_*.c))

.PHONY: all clean unit-tests
.SECONDARY:
all: $(PROGRAMS)

$(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(COMPILE) -c -o $@ $<

$(BUILD)/obj/stages/fixers/formatter.o: config/fixers/format.json

$(BUILD)/libclient.a: $(call objects,$(CLIENT_DIRS))
$(BUILD)/libdaemon.a: $(call objects,$(DAEMON_DIRS))
$(BUILD)/%.a:
	@rm -f $@
	$(AR) qcs $@ $^

$(BUILD)/darn: $(call objects,daemon/cli) $(BUILD)/libclient.a
	$(LINK) -o $@ $^ $(CLI_LIBS)

$(BUILD)/darn-sandboxd: $(call objects,daemon/sandbox/service) $(BUILD)/libclient.a
	$(LINK) -o $@ $^ $(SANDBOXD_LIBS)

# Process 1 of each sandbox travels inside darn-sandboxd. It is static, so it takes no sanitizers.
$(BUILD)/obj/sandbox-init: daemon/sandbox/init/init.c daemon/sandbox/init/protocol.h
	@mkdir -p $(@D)
	$(CC) $(SOURCE_FLAGS) $(CPPFLAGS) $(filter-out -fsanitize% --coverage,$(CFLAGS)) -static -s -o $@ $<

$(BUILD)/obj/daemon/sandbox/service/mounts.o: $(BUILD)/obj/sandbox-init

$(BUILD)/darnd: $(BUILD)/obj/daemon/main.o $(BUILD)/libdaemon.a $(BUILD)/libclient.a
	$(LINK) -o $@ $^ $(DAEMON_LIBS)

$(BUILD)/tests/%: $(BUILD)/obj/tests/unit/%.o $(BUILD)/libdaemon.a $(BUILD)/libclient.a
	@mkdir -p $(@D)
	$(LINK) -o $@ $^ $(DAEMON_LIBS) -lcmocka

unit-tests: $(UNIT_TESTS)

clean:
	rm -rf $(BUILD)

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
