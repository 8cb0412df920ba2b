/* Reaching a sandbox service as an ordinary user, from a test that runs as root. */
#pragma once

#include <grp.h>

#include "base/process.h"
#include "sandbox_fixture.h"

#define OTHER_ID 54321u

/* Runs a script on the host, in the scratch directory. */
static inline void host_shell(const char *script) {
    SCOPED(process_result_release) ProcessResult result = {0};
    ProcessRun run = {.process = {.argv = (const char *[]){"sh", "-ec", script, NULL}, .directory = scratch}};
    MUST(process_run(&run, &result, err));
    if (result.status != 0)
        fail_msg("status %d from: %s\n%s", result.status, script, buffer_text(&result.log));
}

/* Only the saved ids stay root's, and a program that is started meanwhile loses those too. */
static inline SandboxClient *connect_as(uid_t uid, gid_t gid, const char *folder) {
    SandboxClient *made = NULL;
    Error err = {0};
    assert_true(setgroups(0, NULL) == 0 && setresgid(gid, gid, 0) == 0 && setresuid(uid, uid, 0) == 0);
    int r = sandbox_connect(folder, &made, &err);
    assert_true(setresuid(0, 0, 0) == 0 && setresgid(0, 0, 0) == 0);
    if (r < 0)
        fail_msg("%s", err.message);
    return made;
}

/* Starts a rootless service, by default in the scratch directory. The build may lie where its user cannot go, so it
 * runs from a copy. */
static inline SandboxClient *connect_rootless(const char *place) {
    SCOPED(memory_release)
    char *script = xformat(
        "chmod 755 .; mkdir -p bin rootless; cp -n \"$(command -v darn-sandboxd)\" bin; chown %1$u:%1$u rootless",
        OTHER_ID);
    SCOPED(memory_release)
    char *usual = xstrdup(getenv("PATH") ?: ""), *path = xformat("%s/bin:/usr/bin:/bin", scratch);
    SCOPED(memory_release) char *folder = xformat("%s/rootless", scratch);
    host_shell(script);
    setenv("PATH", path, 1);
    SandboxClient *made = connect_as(OTHER_ID, OTHER_ID, place ?: folder);
    setenv("PATH", usual, 1);
    return made;
}
