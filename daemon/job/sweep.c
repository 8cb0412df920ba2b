/* Removes the logs, transcripts, journals, pinned commits and their content that no stored incident needs. */
#include "base/fs.h"
#include "base/quantity.h"
#include "base/text.h"
#include "git/content/content.h"
#include "git/program.h"
#include "git/remote/branches.h"
#include "git/remote/mirror.h"
#include "job/promote/promote.h"
#include "store/backup/claim.h"

/* Things that are named after ids. */
typedef struct Keep {
    json_t *ids; /* As keys. */
    int64_t newest;
} Keep;

static void keep_release(Keep *keep) {
    json_release(&keep->ids);
}

static Keep keep_of(const Job *job, const char *list, const char *newest) {
    Keep keep = {json_object(), json_get_int(job->spec, newest)};

    for (const char *at = json_get_label(job->spec, list); *at; at += *at == ',') {
        size_t size = strcspn(at, ",");
        json_object_setn_new(keep.ids, at, size, json_true());
        at += size;
    }
    return keep;
}

static bool has_expired(const Keep *keep, const char *name) {
    size_t digits = strspn(name, "0123456789");
    return digits > 0 && strtoll(name, NULL, 10) <= keep->newest && !json_object_getn(keep->ids, name, digits);
}

/* One thing that cannot be removed must not keep the rest for ever. The first such error is the sweep's. */
static void failure_keep(Error *first, const Error *cause) {
    if (first->code == 0)
        *first = *cause;
}

/* A folder that was never made is empty. */
static int folder_list(const char *path, Strings *out, Error *err) {
    return access(path, F_OK) < 0 ? 0 : directory_list(AT_FDCWD, path, out, err);
}

static void folder_sweep(const char *state, const char *name, const Keep *keep, Error *first) {
    SCOPED(memory_release) char *folder = xformat("%s/%s", state, name);
    SCOPED(strings_release) Strings names = {0};
    Error listing = {0};

    if (folder_list(folder, &names, &listing) < 0)
        failure_keep(first, &listing);
    FOR_EACH_STRING (entry, &names) {
        SCOPED(memory_release) char *path = xformat("%s/%s", folder, entry);
        Error cause = {0};
        if (has_expired(keep, entry) && tree_remove(AT_FDCWD, path, &cause) < 0) {
            (void) error_add(&cause, cause.code, "cannot remove '%s'", path);
            failure_keep(first, &cause);
        }
    }
}

/* Those of a `darn shell` that was killed before it had read its own. */
static int exports_sweep(const char *state, Error *err) {
    SCOPED(fd_release) int fd = job_exports_open(state);
    SCOPED(strings_release) Strings names = {0};
    struct stat status;

    int r = fd < 0 ? 0 : directory_list(fd, ".", &names, err);
    for (size_t i = 0; r >= 0 && i < names.count; i++)
        if (fstatat(fd, names.items[i], &status, AT_SYMLINK_NOFOLLOW) == 0 &&
            (uint64_t) status.st_mtime * USEC_PER_SEC + USEC_PER_HOUR < realtime_usec())
            r = tree_remove(fd, names.items[i], err);
    return r;
}

static bool pin_has_expired(const Job *job, const Keep *incidents, const char *ref) {
    const char *incident = text_after(ref, MIRROR_KEPT_PREFIX);
    const char *commit = text_after(ref, "refs/darn/snapshots/") ?: text_after(ref, "refs/darn/commits/");

    return incident ? has_expired(incidents, incident)
                    : commit && !json_has_string(json_object_get(job->spec, "commits"), commit);
}

static int mirror_content_sweep(const char *mirror, Error *err) {
    SCOPED(buffer_release) Buffer listing = {0};
    SCOPED(strings_release) Strings needed = {0};
    GitCall call = {.git_dir = mirror,
                    .words = WORDS("for-each-ref", "--format=%(objectname)", MIRROR_KEPT_PREFIX, BRANCHES_PREFIX)};

    int r = program_run(&call, &listing, err);
    strings_split(&needed, listing.data, listing.size, '\n');
    return r < 0 ? r : content_sweep(mirror, &needed, err);
}

static int mirror_sweep(const Job *job, const Keep *incidents, const char *mirror, Error *err) {
    SCOPED(buffer_release) Buffer listing = {0}, deletions = {0};
    SCOPED(strings_release) Strings refs = {0};

    int r =
        program_run(&(GitCall){.git_dir = mirror, .words = WORDS("for-each-ref", "--format=%(refname)", "refs/darn")},
                    &listing, err);
    strings_split(&refs, listing.data, listing.size, '\n');
    FOR_EACH_STRING (ref, &refs)
        if (pin_has_expired(job, incidents, ref))
            buffer_printf(&deletions, "delete %s\n", ref);
    if (r >= 0 && deletions.size > 0)
        r = program_run(&(GitCall){.git_dir = mirror, .words = WORDS("update-ref", "--stdin"), .input = &deletions},
                        NULL, err);
    if (r >= 0)
        r = mirror_collect(mirror, err);
    return r < 0 ? r : mirror_content_sweep(mirror, err);
}

int job_sweep(const Job *job, json_t *result, Error *err) {
    const char *state = job->state;
    SCOPED(keep_release) Keep logs = keep_of(job, "logs", "newest_incident");
    SCOPED(keep_release) Keep incidents = keep_of(job, "incidents", "newest_incident");
    SCOPED(keep_release) Keep steps = keep_of(job, "steps", "newest_step");
    SCOPED(memory_release) char *folder = xformat("%s/mirrors", state);
    SCOPED(strings_release) Strings mirrors = {0};

    (void) result;
    /* A backup needs what its copy of the database names. The next sweep catches up. */
    SCOPED(fd_release) int lock_fd = -1;
    int r = claim_files(state, false, &lock_fd, err);
    if (r == -EBUSY)
        return 0;
    if (r < 0 || (r = folder_list(folder, &mirrors, err)) < 0)
        return r;
    (void) exports_sweep(state, err);
    folder_sweep(state, "logs", &logs, err);
    folder_sweep(state, "transcripts", &logs, err);
    folder_sweep(state, "journal", &steps, err);
    FOR_EACH_STRING (name, &mirrors) {
        SCOPED(memory_release) char *mirror = xformat("%s/%s", folder, name);
        Error cause = {0};
        if (text_ends_with(mirror, ".git") && mirror_sweep(job, &incidents, mirror, &cause) < 0)
            failure_keep(err, &cause);
    }
    return err->code;
}
