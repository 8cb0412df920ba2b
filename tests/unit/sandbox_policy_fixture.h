/* More for the tests of policies, tags and spares. */
#pragma once

#include <poll.h>
#include <signal.h>
#include <sys/syscall.h>

#include "sandbox/connection.h"
#include "sandbox_fixture.h"

#define JSON SCOPED(json_release) json_t *

/* For conditions that the service announces to nobody. */
#define EVENTUALLY(condition)                                                                                          \
    for (uint64_t deadline = monotonic_usec() + 30 * USEC_PER_SEC; !(condition); poll(NULL, 0, 5))                     \
        if (monotonic_usec() > deadline)                                                                               \
    fail_msg("never true: %s", #condition)

/* JSON with single quotes. */
static inline json_t *json_of(const char *text) {
    SCOPED(memory_release) char *copy = xstrdup(text);
    json_t *value = NULL;
    for (char *quote; (quote = strchr(copy, '\''));)
        *quote = '"';
    MUST(json_parse(copy, strlen(copy), &value, err));
    return value;
}

/* Forks if there is a parent, and creates otherwise. */
static inline int make_try(const char *parent, const char *name, const char *policy, SandboxName *ret_name,
                           Error *err) {
    JSON value = json_of(policy);
    SandboxSpec spec = {.name = name, .root = PROJECT, .policy = value};
    return parent ? sandbox_fork(client, parent, &spec, ret_name, err) : sandbox_create(client, &spec, ret_name, err);
}

static inline SandboxName make(const char *parent, const char *name, const char *policy) {
    SandboxName made = {0};
    MUST(make_try(parent, name, policy, &made, err));
    return made;
}

static inline json_t *describe(SandboxName name) {
    json_t *description = NULL;
    MUST(sandbox_describe(client, name.text, &description, err));
    return description;
}

static inline void assert_described(SandboxName name, const char *key, const char *expected) {
    JSON description = describe(name);
    JSON wanted = json_of(expected);
    if (!json_equal(json_object_get(description, key), wanted))
        fail_msg("'%s' is not %s in %s", key, expected, json_dumps(description, 0));
}

static inline size_t volume_count(void) {
    SCOPED(memory_release) char *info = xformat("/proc/self/fdinfo/%d", client->service_pid_fd);
    SCOPED(buffer_release) Buffer text = {0};
    SCOPED(strings_release) Strings volumes = {0};
    MUST(file_read(AT_FDCWD, info, MIB, &text, err));
    SCOPED(memory_release) char *path = xformat("/proc/%d/cwd/data/volumes", atoi(strstr(text.data, "Pid:") + 4));
    MUST(directory_list(AT_FDCWD, path, &volumes, err));
    return volumes.count;
}

static inline void service_kill(void) {
    assert_int_equal(syscall(SYS_pidfd_send_signal, client->service_pid_fd, SIGKILL, NULL, 0), 0);
}
