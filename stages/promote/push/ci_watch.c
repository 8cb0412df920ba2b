#include <inttypes.h>

#include "base/quantity.h"
#include "base/text.h"
#include "git/remote/push.h"
#include "stages/promote/push/publish.h"

/* A job that has not shown up by then is not going to. */
#define LONGEST_START (10 * USEC_PER_MINUTE)
#define USUAL_POLL (30 * USEC_PER_SEC)

typedef struct Comparison {
    Strings broken;         /* They passed before, and have failed since without passing again. */
    json_t *untried;        /* [JOB]: those of them that have failed once, and that darn has not had run again. */
    bool failed_twice;      /* One of them has failed again. */
    Strings failing;        /* The other failures, but for those that darn left alone. */
    Strings open;           /* They have not passed, and prove nothing against the fix. */
    bool running, expected; /* Some job is under way; one that ran before has yet to show up. */
    size_t passed;
} Comparison;

static void comparison_release(Comparison *comparison) {
    strings_release(&comparison->broken);
    json_release(&comparison->untried);
    strings_release(&comparison->failing);
    strings_release(&comparison->open);
}

/* "success" or "failure"; NULL if the job says nothing about the code. */
static const char *job_verdict(const json_t *job) {
    const char *conclusion = json_get_text(job, "conclusion");
    bool decided = text_equal(conclusion, "success") || text_equal(conclusion, "failure");
    return decided && !json_get_bool(job, "optional") && !json_get_text(job, "reason") ? conclusion : NULL;
}

/* Jobs may share a name, and then one failure outweighs the rest. */
static void verdicts_add(const json_t *ci, json_t *verdicts) {
    FOR_EACH_ITEM (job, json_object_get(ci, "jobs")) {
        const char *name = json_get_label(job, "name");
        if (job_verdict(job) && !text_equal(json_get_text(verdicts, name), "failure"))
            json_set_text(verdicts, name, job_verdict(job));
    }
}

/* A pull stands for its head alone. */
static int ci_read(Forge *forge, const char *sha, const json_t *pull, json_t **ret_ci, Error *err) {
    return forge_ci(forge, sha, text_equal(json_get_text(pull, "head_sha"), sha) ? pull : NULL, ret_ci, err);
}

int ci_watch_baseline(const Publication *publication, const json_t *pull, json_t **ret_before, Error *err) {
    const StageRun *run = publication->run;
    const char *failed = json_get_label(run->incident, "sha");
    SCOPED(json_release) json_t *before = json_object(), *ci = NULL, *older = NULL;
    int r = 0;

    if (publication->forge && json_get_int(run->options, "confirm") > 0) {
        r = ci_read(publication->forge, run->base.hex, pull, &ci, err);
        if (r >= 0 && !text_equal(failed, run->base.hex))
            r = ci_read(publication->forge, failed, pull, &older, err);
    }
    if (forge_error_passes(r))
        return r;
    *err = (Error){0};
    verdicts_add(ci, before);

    /* Commits have come since, so a pass back there is no measure of darn's. A failure is still what it must fix. */
    FOR_EACH_ITEM (job, json_object_get(older, "jobs"))
        if (text_equal(job_verdict(job), "failure") && !json_object_get(before, json_get_label(job, "name")))
            json_set_text(before, json_get_label(job, "name"), "failure");
    *ret_before = MOVE(before);
    return 0;
}

static bool was_left_alone(const StageRun *run, const char *name) {
    FOR_EACH_ITEM (job, json_object_get(run->background, "jobs"))
        if (text_equal(json_get_text(job, "name"), name) && json_get_text(job, "skip"))
            return true;
    return false;
}

/* Names an attempt of a job, for the record's "reruns". The caller frees it. */
static char *attempt_name(const json_t *job) {
    return xformat("%" PRId64 ".%" PRId64, json_get_int(job, "id"), json_get_int(job, "attempt"));
}

static void broken_add(const json_t *reruns, json_t *job, Comparison *out) {
    const char *name = json_get_label(job, "name");
    SCOPED(memory_release) char *attempt = attempt_name(job);

    strings_add(&out->broken, name);
    if (!json_object_get(reruns, name))
        json_array_append(out->untried, job);
    else if (json_object_get(json_object_get(reruns, name), attempt))
        out->running = true; /* The forge has yet to show the rerun. */
    else
        out->failed_twice = true;
}

static void jobs_compare(const Publication *publication, const json_t *ci, Comparison *out) {
    json_t *before = json_object_get(publication->record, "before");
    json_t *reruns = json_object_get(publication->record, "reruns");
    const StageRun *run = publication->run;
    SCOPED(json_release) json_t *now = json_object();

    out->untried = json_array();
    verdicts_add(ci, now);
    FOR_EACH_ITEM (job, json_object_get(ci, "jobs")) {
        const char *conclusion = json_get_text(job, "conclusion"), *verdict = job_verdict(job);
        const char *name = json_get_label(job, "name");
        if (json_get_bool(job, "optional"))
            continue;
        out->running = out->running || text_equal(conclusion, "pending");
        if (text_equal(verdict, "success"))
            out->passed++;
        else if (verdict && text_equal(json_get_text(before, name), "success"))
            broken_add(reruns, job, out);
        else if (verdict && !was_left_alone(run, name))
            strings_add(&out->failing, name);
        else if (!text_equal(conclusion, "skipped"))
            strings_add(&out->open, name);
        json_object_update_missing_new(now, json_pack("{s:n}", name));
    }
    FOR_EACH_PAIR (name, earlier, before) {
        out->expected = out->expected || !json_object_get(now, name);
        if (text_equal(json_string_value(earlier), "failure") && !json_get_text(now, name))
            strings_add(&out->open, name);
    }
    /* A rerun that is cancelled or never ends leaves the failure standing. */
    FOR_EACH_PAIR (name, attempts, reruns)
        if (!json_get_text(now, name))
            strings_add(&out->broken, name);
}

static char *names_text(Strings *names) {
    strings_sort(names);
    SCOPED(memory_release) char *all = strings_join(names, ", ");
    return text_printable(all, strnlen(all, 300), false);
}

/* Takes 'detail'. */
static int ci_watch_end(const Publication *publication, StageOutcome outcome, const char *ci, char *detail,
                        StageResult *result) {
    const json_t *opened = json_object_get(publication->record, "opened");
    SCOPED(memory_release) char *words = detail;
    SCOPED(memory_release) char *pull = xformat(" for %s", json_get_label(opened, "url"));

    publication_announce(
        publication, "commit",
        json_pack("{s:b, s:s, s:o, s:O*}", "landed", true, "ci", ci, "detail", json_text(words), "pull", opened));
    return stage_end(result, outcome, "pushed %.12s to %s%s; %s", json_get_label(publication->record, "commit"),
                     publication_branch(publication), opened ? pull : "", words);
}

static int unconfirmed(const Publication *publication, const char *why, const char *names, StageResult *result) {
    return ci_watch_end(publication, STAGE_PASSED, "unconfirmed", xformat("CI is unconfirmed: %s%s", why, names),
                        result);
}

static int wait_on(const Publication *publication, uint64_t left_usec, StageResult *result) {
    uint64_t poll = publication->run->project->forge.poll_usec ?: USUAL_POLL;

    if (result->wait_usec == 0)
        result->wait_usec = poll < left_usec ? poll : left_usec;
    return ci_watch_end(publication, STAGE_PENDING, "pending", xstrdup("waiting for CI"), result);
}

static int comparison_make(const Publication *publication, json_t **ret_pull, Comparison *out, Error *err) {
    json_t *before = json_object_get(publication->record, "before");
    int64_t number = json_get_int(publication->record, "number");
    SCOPED(json_release) json_t *ci = NULL, *parent = NULL, *lately = json_object();

    int r = number ? forge_pull(publication->forge, number, ret_pull, err) : 0;
    if (r >= 0)
        r = ci_read(publication->forge, json_get_label(publication->record, "commit"), *ret_pull, &ci, err);
    /* Slow jobs of the commit beneath may have ended only after the push. */
    if (r >= 0 && text_equal(json_get_text(ci, "state"), "failure"))
        r = forge_ci(publication->forge, publication->run->base.hex, NULL, &parent, err);
    if (r < 0)
        return r;
    verdicts_add(parent, lately);
    json_object_update_missing(before, lately);
    jobs_compare(publication, ci, out);
    return 0;
}

/* CI is usually cancelled then, and an incident for the new commit may be waiting for the branch. */
static bool branch_moved_on(const Publication *publication) {
    ObjectId tip;
    return push_tip(publication->run->repo, publication_url(publication), json_get_label(publication->record, "ref"),
                    &tip, IGNORE_ERROR("no answer means waiting on")) >= 0 &&
           !text_equal(tip.hex, json_get_text(publication->record, "commit"));
}

/* The record is saved first, so that a failure cannot be forgotten while its rerun is under way. */
static int jobs_rerun(const Publication *publication, const json_t *jobs, Error *err) {
    SCOPED(json_release) json_t *earlier = json_incref(json_object_get(publication->record, "reruns")) ?: json_object();
    json_t *reruns = json_deep_copy(earlier);

    FOR_EACH_ITEM (job, jobs) {
        SCOPED(memory_release) char *attempt = attempt_name(job);
        SCOPED(json_release) json_t *entry = json_pack("{s:{s:b}}", json_get_label(job, "name"), attempt, true);
        json_object_update_recursive(reruns, entry);
    }
    json_object_set_new(publication->record, "reruns", reruns);
    int r = publication_save(publication, err);
    if (r >= 0)
        r = forge_jobs_rerun(publication->forge, jobs, err);
    if (!forge_error_passes(r))
        return r;
    *err = (Error){0};
    json_object_set(publication->record, "reruns", earlier);
    return publication_save(publication, err);
}

/* A job may fail by chance, so darn has it run again before it takes its commit back. Forges rerun only what has ended.
 */
static int broken_judge(const Publication *publication, const Comparison *seen, const char *names, uint64_t left_usec,
                        StageResult *result) {
    Error err = {0};

    if (seen->failed_twice)
        return ci_watch_end(publication, STAGE_FAILED, "worse",
                            xformat("CI got worse: %s passed before, and has failed twice", names), result);
    if (left_usec == 0)
        (void) error_set(&err, -ETIME, "'confirm' has run out");
    else if (!seen->running && json_array_size(seen->untried) == 0)
        (void) error_set(&err, -ECANCELED, "the rerun gave no result");
    else if (seen->running || jobs_rerun(publication, seen->untried, &err) >= 0)
        return wait_on(publication, left_usec, result);
    return ci_watch_end(
        publication, STAGE_FAILED, "worse",
        xformat("CI got worse: %s passed before, and darn could not try it again: %s", names, err.message), result);
}

static int ci_judge(const Publication *publication, uint64_t elapsed, uint64_t limit, StageResult *result) {
    SCOPED(comparison_release) Comparison seen = {0};
    SCOPED(json_release) json_t *pull = NULL;
    Error err = {0};

    int r = comparison_make(publication, &pull, &seen, &err);
    if (r == -EAGAIN)
        result->wait_usec = forge_wait_usec(publication->forge);
    if (r < 0 && elapsed < limit)
        return wait_on(publication, limit - elapsed, result);
    if (r < 0 && json_object_size(json_object_get(publication->record, "reruns")) > 0)
        return ci_watch_end(publication, STAGE_FAILED, "worse",
                            xformat("CI got worse, and darn cannot see the rerun: %s", err.message), result);
    if (r < 0)
        return unconfirmed(publication, err.message, "", result);

    SCOPED(memory_release) char *broken = names_text(&seen.broken), *failing = names_text(&seen.failing);
    SCOPED(memory_release) char *open = names_text(&seen.open);
    bool closed = pull && !text_equal(json_get_text(pull, "state"), "open");
    if (*broken && !closed)
        return broken_judge(publication, &seen, broken, elapsed < limit ? limit - elapsed : 0, result);

    bool silent = !seen.running && !seen.passed && !*failing && !*broken;
    uint64_t patience = seen.running || limit < LONGEST_START ? limit : LONGEST_START;
    bool waiting = (seen.running || seen.expected || silent) && elapsed < patience;
    if (waiting && !closed && !branch_moved_on(publication))
        return wait_on(publication, patience - elapsed, result);
    if (*failing || *broken)
        return ci_watch_end(publication, STAGE_HALTED, "failing",
                            xformat("CI still fails: %s", *failing ? failing : broken), result);
    if (waiting)
        return unconfirmed(publication, closed ? "the pull request was closed first" : "the branch moved on first", "",
                           result);
    if (silent)
        return unconfirmed(publication, "no job gave a result within ", duration_text(patience).text, result);
    if (*open)
        return unconfirmed(publication, "there is no pass of ", open, result);
    return ci_watch_end(publication, STAGE_PASSED, "green", xstrdup("CI is green"), result);
}

int ci_watch_check(const StageRun *run, StageResult *result, Error *err) {
    SCOPED(publication_release) Publication publication = {0};
    uint64_t limit = (uint64_t) json_get_int(run->options, "confirm"), now = realtime_usec();

    int r = publication_open(run, &publication, err);
    if (r < 0 || !publication.record)
        return r;
    if (!publication.forge)
        return unconfirmed(&publication, "there is no 'forge' to ask", "", result);
    if (limit == 0)
        return unconfirmed(&publication, "'confirm' is 0", "", result);
    uint64_t landed = (uint64_t) json_get_int(publication.record, "landed");
    return ci_judge(&publication, now > landed ? now - landed : 0, limit, result);
}
