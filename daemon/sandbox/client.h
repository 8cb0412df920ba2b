/* The client of darn-sandboxd. Every call blocks. A connection serves one call at a time, so give each thread its
 * own; all connections of one user see the same sandboxes. Paths are clean, relative to the project's root, and may
 * hold any bytes. An error (the service died, the pool is full) is never a command's result. */
#pragma once

#include <time.h>

#include "base/entry.h"
#include "base/json.h"
#include "base/sandbox_bounds.h"

typedef struct SandboxClient SandboxClient;

/* Connects to the service of this state directory. If none runs, starts a private one with our own privileges,
 * which stops when its last connection closes. */
int sandbox_connect(const char *state, SandboxClient **ret_client, Error *err);

/* Returns once the connection's sandboxes are gone and, if it was a private service's last, the service too. */
void sandbox_disconnect(SandboxClient *client);
DEFINE_RELEASE(sandbox_client_release, SandboxClient, sandbox_disconnect)

/* The connection's socket, which stays the client's. Shutting it down for writing breaks off the call under way. */
int sandbox_descriptor(const SandboxClient *client);

/* Passes text_is_name(). Returned by value. */
typedef struct SandboxName {
    char text[65];
} SandboxName;

/* The format of a service's own loopback address, for its place in the list, counted from 1. */
#define SANDBOX_SERVICE_ADDRESS "127.0.1.%zu"
/* Every sandbox has this static program, which a service's commands may call:
 *     forward ADDRESS FROM:TO... -- COMMAND...   runs the command, with localhost's ports FROM leading to ADDRESS:TO
 *     enter FOLDER UID GID DIRECTORY NAME=VALUE... -- COMMAND...   runs it in an image, with only those variables
 *     reach PORT...                              exits 0 if one of these answers on localhost
 *     opened FILE FOLDER COMMAND...              runs the command, and writes to FILE each path in FOLDER that was
 * opened or moved, and then "end", with a NUL after each; or nothing, if unsure record FILE NAME... -- COMMAND... runs
 * the command, and if it fails writes FILE That file lists the programs whose failure failed the command, and then
 * those with a NAME in their first words. Each is these strings, with a NUL after each: "NUMBER PARENT DECISIVE", its
 * folder, a count and its words, a count and its variables. */
#define SANDBOX_HELPER "/.darn-init"
#define SANDBOX_EXPOSE_LIMIT 64
#define SANDBOX_SPARE_LIMIT 16
#define SANDBOX_TAG_LIMIT 256
/* The one tag that forks inherit. */
#define SANDBOX_SOURCE_TAG "source"

/* A folder of the caller's own that is exposed at one of these places is an image, and gets a writable layer. The first
 * replaces the host's system directories. The second is followed by a name, and is ready for chroot(). */
#define SANDBOX_ROOT_IMAGE "/.darn-root"
#define SANDBOX_IMAGES "/.darn-images/"

/* A host folder or file, mounted read-only. It shows only what the caller could read. */
typedef struct SandboxExpose {
    const char *path;        /* Absolute, inside the sandbox. */
    int fd;                  /* Opened for reading (not O_PATH); it stays the caller's. */
    const char *const *hide; /* Clean paths below it that are left out, ending in NULL. May be NULL. */
    uint16_t owner;          /* Of an image: the user and group, inside, that its files belong to. */
} SandboxExpose;

typedef struct SandboxSpec {
    /* A name makes the sandbox outlive the connection and the service; one in use is -EEXIST. With NULL the service
     * picks a name, and the sandbox dies with the connection. */
    const char *name;
    /* Where the project appears inside: any absolute path. A fork keeps its parent's. */
    const char *root;
    /* An object that the service stores with the sandbox and does not read; NULL gives a fork its parent's. */
    const json_t *labels;
    /* NULL, or an object whose keys are all optional:
     *   "memory", "disk": bytes    "pids": a count    "cpus": thousandths of a CPU    "output": bytes per command
     *   "ttl": microseconds from this sandbox's creation, after which it is removed
     *   "hibernate": microseconds for which a named sandbox's processes may be idle before it hibernates
     *   "runtime": "crun" or "runsc"    "rootfs": a name from root's configuration
     *   "network": an array of hosts, HOST:PORT or presets, for the gateway    "env": an object of strings
     *   "secret_files": paths of the host, absolute and without links, that it is not shown, besides
     *     those of sandbox/terms.h
     *   "services": an array, in starting order, of {"name", "run", and optionally "init", "seed", "ready" (a command
     *     or a port), "timeout" (microseconds), "env", "user", "directory" (as json_bytes() gives it), "hosts" (names
     *     that /etc/hosts gives its SANDBOX_SERVICE_ADDRESS), "privileged" (true to run as root, or
     *     without root as the one user, who may then enter an image)};
     *     docs/reference/services.md says what they mean
     * Defaults fill missing keys; a value above root's ceiling is -EPERM. A fork inherits its parent's policy and may
     * only narrow it (-EPERM, naming the key): lower numbers, part of the parent's "network", "runsc" for "crun", the
     * same "rootfs". Its "env" is laid over its parent's. */
    const json_t *policy;
    /* For sandbox_create() only; forks inherit them. */
    const SandboxExpose *expose;
    size_t expose_count;
    /* For sandbox_fork() of a named sandbox to a named one: carries the processes and their memory over too. If that
     * cannot be done there is no fork, and the parent goes on: -EBUSY while a command runs in it or it has a connection
     * through the gateway, -ENOTSUP for what CRIU cannot do. */
    bool live;
} SandboxSpec;

/* A sandbox with an empty project folder and home. */
int sandbox_create(SandboxClient *client, const SandboxSpec *spec, SandboxName *ret_name, Error *err);

/* A copy of the parent's files (project, home, system changes) as they are now; processes are paused meanwhile, and
 * copied only if 'live'. It does not depend on its parent afterwards. -ENOENT if there is no such parent. */
int sandbox_fork(SandboxClient *client, const char *parent, const SandboxSpec *spec, SandboxName *ret_name, Error *err);

/* Writes a named sandbox's processes to disk and ends them; the next command or upload brings them back. With no
 * processes it does nothing. It fails as a live fork does, or with -EDQUOT. 'discard' instead gives up the processes of
 * a sandbox that hibernates. */
int sandbox_hibernate(SandboxClient *client, const char *name, bool discard, Error *err);

/* Ends its processes and removes it. Already gone is success. */
int sandbox_destroy(SandboxClient *client, const char *name, Error *err);

/* The caller's named sandboxes, each as sandbox_describe() gives it. The caller owns the array. */
int sandbox_list(SandboxClient *client, json_t **ret_sandboxes, Error *err);

/* {"name", "root", "labels", "created_usec", "expires_usec" or null, "policy", "tags": [{"name", "created_usec"}]
 * oldest first, "running", "state": "running" (a process is), "hibernated" or "stopped", "awake_why": why it could not
 * hibernate when idle, or null, "spares": how many are ready, "usage": {"cpu_usec", "peak_memory", "disk_bytes"},
 * "services": [{"name", "state": "stopped", "starting", "running" or "failed", "reason" if it failed}]}. The caller
 * owns it. */
int sandbox_describe(SandboxClient *client, const char *name, json_t **ret_sandbox, Error *err);

/* What the service can do on this host: {"backend", "rootless", "unenforced": [{"limit", "why"}],
 * "pool": {"size", "free"}, "runtimes": [names], "bound": whether the caller is, to a profile}. The caller owns it. */
int sandbox_info(SandboxClient *client, json_t **ret_info, Error *err);

/* Replaces the labels. */
int sandbox_set_labels(SandboxClient *client, const char *name, const json_t *labels, Error *err);

/* Renames a sandbox in one step; an unnamed one becomes named. One that has 'new_name' already is destroyed if
 * 'replace' is set, and hands on its number of spares; otherwise that is -EEXIST. */
int sandbox_rename(SandboxClient *client, const char *name, const char *new_name, bool replace, Error *err);

/* Keeps the files as they are now, and the labels, under a tag that passes text_is_name(). -EEXIST if it is in use. */
int sandbox_snapshot(SandboxClient *client, const char *name, const char *tag, Error *err);

/* Ends the sandbox's processes and returns its files and labels to a tag. Every tag stays, later ones too. -ENOENT if
 * there is no such tag. */
int sandbox_rollback(SandboxClient *client, const char *name, const char *tag, Error *err);

/* Removes a tag. Already gone is success. */
int sandbox_untag(SandboxClient *client, const char *name, const char *tag, Error *err);

/* Replaces folders of the sandbox 'name' with those of the caller's sandbox 'source', each in one step. A folder is
 * "home/PATH" or "project/PATH", and no link leads to it. The cost follows the number of their files. */
int sandbox_graft(SandboxClient *client, const char *name, const char *source, const Strings *folders, Error *err);

/* Keeps 'count' started forks of a sandbox ready, until the service stops. A fork whose policy comes out equal
 * to its parent's ("network", "env", "ttl" and "output" aside) takes one. A change to the parent discards them. */
int sandbox_keep_spares(SandboxClient *client, const char *name, unsigned count, Error *err);

/* A listening stream socket, the caller's to close, that receives the connections made to 127.0.0.1:3128 inside. It
 * serves until the sandbox is destroyed or the service stops. The callers for one sandbox share one queue, so it is
 * non-blocking; connections wait there until one of them accepts. */
int sandbox_listen(SandboxClient *client, const char *name, int *ret_fd, Error *err);

/* What sandbox_listen() answers a user who is bound to a profile. */
#define SANDBOX_BOUND (-EREMOTE)
/* For that user, the service starts a gateway to the part of 'allow' that the sandbox has, with the profile's
 * credential routes if asked. The caller closes *ret_control, which is as sandbox/gateway_job.h has it. */
int sandbox_gateway(SandboxClient *client, const char *name, const json_t *allow, const char *remedy, bool routes,
                    int *ret_control, Error *err);

typedef enum SandboxEnd {
    SANDBOX_EXITED,
    SANDBOX_TIMEOUT,
    SANDBOX_OOM,
    SANDBOX_DISK_FULL,
    SANDBOX_PIDS,    /* It failed after it was refused a process. */
    SANDBOX_OUTPUT,  /* It was killed for writing more than the policy's "output". */
    SANDBOX_EXPIRED, /* The sandbox's time to live ran out, and the sandbox is gone. */
    SANDBOX_SERVICE, /* It was not run, as a service did not come up. The last line of the output says why. */
} SandboxEnd;

/* Whether the sandbox's services that do not run are started, and waited for, before a command. That time is not the
 * command's. What goes wrong with them is told on the command's standard error. */
typedef enum SandboxServices {
    SERVICES_UNTOUCHED,
    SERVICES_REQUIRED,
    SERVICES_WANTED,      /* The command runs even if one does not come up. */
    SERVICES_INITIALISED, /* As required, but only up to the last that has an "init" or a "seed". */
} SandboxServices;

/* Input that is read while the command runs. */
typedef struct SandboxStream {
    int input_fd; /* Read until its end or the command's. */
    /* Gives the command a terminal; all its output then comes as fd 1. If 'input_fd' is a terminal, its window size is
     * copied and followed (SIGWINCH is blocked during the call). Raw mode is the caller's to set. */
    bool terminal;
} SandboxStream;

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
    const SandboxStream *stream; /* In place of 'input'. May be NULL. */
    SandboxServices services;
} SandboxCommand;

/* Totals of one sandbox; a fork starts from nothing. 0 where this host cannot measure it. */
typedef struct SandboxUsage {
    uint64_t cpu_usec, peak_memory, disk_bytes;
} SandboxUsage;

typedef struct SandboxResult {
    SandboxEnd end;
    int status; /* The exit status, or 128 plus the signal. Never 0 unless 'end' is SANDBOX_EXITED. */
    uint64_t duration_usec;
    SandboxUsage usage; /* Of the sandbox so far, not of this command alone. */
} SandboxResult;

/* Runs a command to its end. Whatever it leaves running in a sandbox that has no name of the caller's is killed
 * before this returns, so the files then hold still. */
int sandbox_exec(SandboxClient *client, const char *name, const SandboxCommand *command, SandboxResult *ret_result,
                 Error *err);

/* Starts the services that do not run, in order, and waits until each is ready. -ESRCH if one does not come up, with
 * its name and the end of its log. In an unnamed sandbox they end again at once, as they do after every command. */
int sandbox_services_start(SandboxClient *client, const char *name, Error *err);
/* Asks them to end, last first, and kills those that take more than ten seconds. */
int sandbox_services_stop(SandboxClient *client, const char *name, Error *err);
/* Appends what is kept of one service's output, which may be any bytes. -ENOENT if there is no such service. */
int sandbox_service_log(SandboxClient *client, const char *name, const char *service, Buffer *out, Error *err);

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

/* The same two, against a tag: the changes since it, and a file as it was in it. A NULL tag gives the calls above. */
int sandbox_changes_since(SandboxClient *client, const char *name, const char *tag, Strings *out_paths, Error *err);
int sandbox_read_at(SandboxClient *client, const char *name, const char *tag, const char *path, size_t limit,
                    Entry *ret_entry, Error *err);
