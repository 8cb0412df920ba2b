/* The last state that was seen is pinned in the mirror, and only after its event was sent. So a crash can repeat an
 * event but not lose one, and edits made while nothing watched are found at the next start. */
#include "base/text.h"
#include "git/remote/mirror.h"
#include "hooks/files.h"
#include "job/job.h"
#include "stages/common/job_events.h"

/* The very first start has nothing to compare with. */
static int first_snapshot_take(Repo *mirror, const char *path, Error *err) {
    SCOPED(checkout_release) Checkout checkout = {0};
    CommitInfo seen;

    int r = repo_commit(mirror, WATCHED_SEEN_REF, &seen, err);
    if (r != -ENOENT)
        return r;
    *err = (Error){0};
    r = checkout_open(path, &checkout, err);
    if (r >= 0)
        r = checkout_snapshot(&checkout, mirror, CHECKOUT_COPY, &seen, err);
    return r < 0 ? r : repo_pin(mirror, WATCHED_SEEN_REF, &seen.id, err);
}

static int snapshot_announce(Repo *mirror, const Checkout *checkout, const CommitInfo *snapshot, bool edited,
                             Error *err) {
    SCOPED(memory_release) char *pin = xformat("refs/darn/snapshots/%s", snapshot->id.hex);

    int r = repo_pin(mirror, pin, &snapshot->id, err);
    if (r < 0)
        return r;
    job_event("tree", json_pack("{s:o, s:s, s:s, s:b}", "ref", json_text(checkout->branch ?: "HEAD"), "sha",
                                snapshot->id.hex, "tree", snapshot->tree.hex, "edited", edited));
    return repo_pin(mirror, WATCHED_SEEN_REF, &snapshot->id, err);
}

static int change_await(FileWatch *watch, Repo *mirror, Error *err) {
    SCOPED(checkout_release) Checkout checkout = {0};
    CommitInfo snapshot = {0}, seen;
    Error cause = {0};

    int r = files_wait(watch, &checkout, err);
    if (r < 0)
        return r;
    int taken = checkout_snapshot(&checkout, mirror, CHECKOUT_COPY, &snapshot, &cause);
    r = files_disturbed(watch, err);
    if (r != 0)
        return r;
    if (taken < 0) {
        *err = cause;
        return taken;
    }
    r = repo_commit(mirror, WATCHED_SEEN_REF, &seen, err);
    /* The same files are news if someone saved them over a fix that darn wrote a moment ago. */
    FileAuthors authors = files_authors(watch);
    if (r < 0 || (text_equal(snapshot.tree.hex, seen.tree.hex) && !(authors.darn && authors.others_last)))
        return r;
    return snapshot_announce(mirror, &checkout, &snapshot, authors.others_last, err);
}

/* Each snapshot would otherwise be a change that calls for the next. */
static int mirror_is_apart(const FileWatch *watch, const Repo *mirror, Error *err) {
    SCOPED(memory_release) char *real = realpath(repo_path(mirror), NULL);

    int r = real ? files_cover(watch, real, err) : 0;
    return r > 0 ? error_set(err, -EINVAL, "darn's state directory lies in it: move it, or add it to .gitignore") : r;
}

int job_watch(const Job *job, json_t *result, Error *err) {
    const Project *project = job->project;
    const char *state = job->state, *name = project->name;
    const char *path = project->watch.path ?: "";
    int64_t idle_usec = (int64_t) project->watch.idle_usec;
    SCOPED(files_release) FileWatch *watch = NULL;
    SCOPED(repo_release) Repo *mirror = NULL;

    (void) result;
    if (!*state || !text_is_name(name) || !*path || idle_usec < 0)
        return error_set(err, -EINVAL, "the job needs a state directory and a project with 'watch'");
    SCOPED(memory_release) char *mirror_at = mirror_path(state, name);
    int r = repo_open(mirror_at, &mirror, err);
    if (r >= 0)
        r = files_watch(path, (uint64_t) idle_usec, &watch, err);
    if (r >= 0)
        r = mirror_is_apart(watch, mirror, err);
    if (r >= 0)
        r = first_snapshot_take(mirror, path, err);
    if (r >= 0)
        job_event("ready", NULL);
    while (r >= 0)
        r = change_await(watch, mirror, err);
    return error_add(err, r, "cannot watch '%s'", path);
}
