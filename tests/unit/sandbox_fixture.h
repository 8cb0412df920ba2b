/* A private sandbox service in a scratch directory, for the tests that drive it through the client. */
#pragma once

#include <stdio.h>

#include "base/fs.h"
#include "base/quantity.h"
#include "base/text.h"
#include "sandbox/client.h"
#include "unit.h"

#define PROJECT "/srv/shop"

#define MUST(call)                                                                                                     \
    do {                                                                                                               \
        Error failure = {0}, *err = &failure;                                                                          \
        if ((call) < 0)                                                                                                \
            fail_msg("%s: %s", #call, err->message);                                                                   \
    } while (0)

#define MUST_FAIL(call, expected, words)                                                                               \
    do {                                                                                                               \
        Error failure = {0}, *err = &failure;                                                                          \
        assert_int_equal((call), (expected));                                                                          \
        if (!strstr(err->message, (words)))                                                                            \
            fail_msg("'%s' does not mention '%s'", err->message, (words));                                             \
    } while (0)

static char scratch[] = "/var/tmp/darn-test-XXXXXX"; /* A pool takes 1 GiB, and /tmp may be in memory. */
static char *state;
static SandboxClient *client;
static Buffer output; /* Both streams of the latest command. */

static inline void output_collect(void *userdata, int fd, const char *data, size_t size) {
    (void) fd;
    buffer_append(userdata, data, size);
}

static inline SandboxResult run_with(SandboxName name, SandboxCommand command, const char *script) {
    SandboxResult result = {0};
    buffer_release(&output);
    command.argv = (const char *[]){"sh", "-ec", script, NULL};
    command.on_output = output_collect;
    command.userdata = &output;
    command.timeout_usec = command.timeout_usec ?: USEC_PER_MINUTE;
    MUST(sandbox_exec(client, name.text, &command, &result, err));
    return result;
}

/* Runs a script that must succeed, and returns its output. */
static inline const char *shell_as(SandboxName name, bool as_root, const char *script) {
    SandboxResult result = run_with(name, (SandboxCommand){.as_root = as_root}, script);
    if (result.status != 0)
        fail_msg("status %d from: %s\n%s", result.status, script, buffer_text(&output));
    return buffer_text(&output);
}

static inline const char *shell(SandboxName name, const char *script) {
    return shell_as(name, false, script);
}

static inline SandboxName create(const char *name, const char *root) {
    SandboxName made = {0};
    MUST(sandbox_create(client, &(SandboxSpec){.name = name, .root = root}, &made, err));
    return made;
}

static inline SandboxName fork_of(SandboxName parent) {
    SandboxName made = {0};
    MUST(sandbox_fork(client, parent.text, &(SandboxSpec){0}, &made, err));
    return made;
}

static inline void put(SandboxName name, const char *path, EntryMode mode, const char *content) {
    SCOPED(sandbox_upload_release) SandboxUpload *upload = NULL;
    MUST(sandbox_upload_begin(client, name.text, &upload, err));
    MUST(sandbox_upload_entry(upload, path, mode, content, strlen(content), err));
    MUST(sandbox_upload_finish(upload, err));
}

static inline int fixture_start(void **unused) {
    (void) unused;
    /* The service is built one folder above the tests. */
    SCOPED(memory_release) char *self = realpath("/proc/self/exe", NULL), *folder = path_parent(self);
    SCOPED(memory_release) char *path = xformat("%s/..:%s", folder, getenv("PATH"));
    setenv("PATH", path, 1);
    assert_non_null(mkdtemp(scratch));
    state = xformat("%s/state, é: x", scratch);
    MUST(sandbox_connect(state, &client, err));
    return 0;
}

static inline int fixture_stop(void **unused) {
    (void) unused;
    sandbox_client_release(&client);
    buffer_release(&output);

    /* Warnings and sanitizer reports of the service end up here. */
    SCOPED(memory_release) char *path = xformat("%s/pool/private.log", state);
    SCOPED(buffer_release) Buffer log = {0};
    (void) file_read(AT_FDCWD, path, MIB, &log, &(Error){0});
    free(MOVE(state));
    MUST(tree_remove(AT_FDCWD, scratch, err));
    if (log.size > 0) {
        fprintf(stderr, "The service logged:\n%s", log.data);
        exit(1);
    }
    return 0;
}

/* Ends the program where sandboxes cannot run. */
static inline void root_require(void) {
    if (geteuid() == 0)
        return;
    bool required = text_equal(getenv("CI"), "true");
    fprintf(stderr, "%s: the sandbox tests need root\n", required ? "FAILED" : "SKIPPED");
    exit(required);
}

/* The private service stops with its last client. */
static inline void service_restart(void) {
    sandbox_client_release(&client);
    MUST(sandbox_connect(state, &client, err));
}
