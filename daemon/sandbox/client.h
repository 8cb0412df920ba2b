/* The client of darn-sandboxd. Every call blocks. A connection serves one call at a time, so give each thread its
 * own; all connections of one user see the same sandboxes. Paths are clean, relative to the project's root, and may
 * hold any bytes. An error (the service died, the pool is full) is never a command's result. */
#pragma once

#include <time.h>

#include "base/entry.h"
#include "base/json.h"

typedef struct SandboxClient SandboxClient;

/* Connects to the service of this state directory. If none runs, starts a private one with our own privileges,
 * which stops when its last connection closes. */
int sandbox_connect(const char *state, SandboxClient **ret_client, Error *err);

/* Returns once the connection's sandboxes are gone and, if it was a private service's last, the service too. */
void sandbox_disconnect(SandboxClient *client);
DEFINE_RELEASE(sandbox_client_release, SandboxClient, sandbox_disconnect)

/* Passes text_is_name(). Returned by value. */
typedef struct SandboxName {
    char text[65];
} SandboxName;

typedef struct SandboxSpec {
    /* A name makes the sandbox outlive the connection and the service; one in use is -EEXIST. With NULL the service
     * picks a name, and the sandbox dies with the connection. */
    const char *name;
    /* Where the project appears inside: any absolute path. A fork keeps its parent's. */
    const char *root;
    /* An object that the service stores with the sandbox and does not read; NULL gives a fork its parent's. */
    const json_t *labels;
} SandboxSpec;

/* A sandbox with an empty project folder and home. */
int sandbox_create(SandboxClient *client, const SandboxSpec *spec, SandboxName *ret_name, Error *err);

/* A copy of the parent's files (project, home, system changes) as they are now; processes are not copied. It does
 * not depend on its parent afterwards. -ENOENT if there is no such parent. */
int sandbox_fork(SandboxClient *client, const char *parent, const SandboxSpec *spec, SandboxName *ret_name, Error *err);

/* Ends its processes and removes it. Already gone is success. */
int sandbox_destroy(SandboxClient *client, const char *name, Error *err);

/* The caller's named sandboxes: an array of {"name", "root", "labels", "created_usec"}. The caller owns it. */
int sandbox_list(SandboxClient *client, json_t **ret_sandboxes, Error *err);

typedef enum SandboxEnd {
    SANDBOX_EXITED,
    SANDBOX_TIMEOUT,
    SANDBOX_OOM,
    SANDBOX_DISK_FULL,
} SandboxEnd;

typedef struct SandboxCommand {
    const char *const *argv; /* argv[0] is looked up in the sandbox's PATH; a missing one exits 127. */
    const char *const *env;  /* "NAME=value", on top of PATH, HOME, USER, LANG and TMPDIR. May be NULL. */
    const char *directory;   /* Relative to the project's root; NULL is the root. */
    bool as_root;            /* The sandbox's root, which is nobody on the host. */
    uint64_t timeout_usec;   /* 0 waits for ever. */
    const Buffer *input;     /* Standard input; NULL for none. */
    /* Called with output as it comes; 'fd' is 1 or 2. May be NULL. */
    void (*on_output)(void *userdata, int fd, const char *data, size_t size);
    void *userdata;
} SandboxCommand;

typedef struct SandboxResult {
    SandboxEnd end;
    int status; /* The exit status, or 128 plus the signal. Never 0 unless 'end' is SANDBOX_EXITED. */
    uint64_t duration_usec;
} SandboxResult;

/* Runs a command to its end. Whatever it leaves running in a sandbox that has no name of the caller's is killed
 * before this returns, so the files then hold still. */
int sandbox_exec(SandboxClient *client, const char *name, const SandboxCommand *command, SandboxResult *ret_result,
                 Error *err);

/* Streams files into the project, owned by the sandbox's user. Parent folders are made as needed; whatever is in
 * the way is replaced and no link is followed. The connection serves nothing else until the upload ends. */
typedef struct SandboxUpload SandboxUpload;

int sandbox_upload_begin(SandboxClient *client, const char *name, SandboxUpload **ret_upload, Error *err);
/* Written with the current time. ENTRY_ABSENT removes the path, and the folders which that leaves empty. */
int sandbox_upload_entry(SandboxUpload *upload, const char *path, EntryMode mode, const char *data, size_t size,
                         Error *err);
/* A regular file of any size, read from 'fd', keeping its permissions and modification time. */
int sandbox_upload_file(SandboxUpload *upload, const char *path, int fd, Error *err);
/* Says whether everything was written. The upload must still be freed. */
int sandbox_upload_finish(SandboxUpload *upload, Error *err);
/* Abandons an unfinished upload; the connection stays usable. */
void sandbox_upload_free(SandboxUpload *upload);
DEFINE_RELEASE(sandbox_upload_release, SandboxUpload, sandbox_upload_free)

/* Appends, sorted, every project file or link that may have been added, changed or removed since the sandbox was
 * forked, also those under a renamed or removed folder. It may list unchanged ones too, and lists nothing under the
 * top-level ".git". The cost follows the change, not the tree. -E2BIG past 1,000,000 paths. */
int sandbox_changes(SandboxClient *client, const char *name, Strings *out_paths, Error *err);

/* One project file, as entry_read() gives it. */
int sandbox_read(SandboxClient *client, const char *name, const char *path, size_t limit, Entry *ret_entry, Error *err);
