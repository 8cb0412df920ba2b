#include "stages/promote/staleness.h"

#include <sys/stat.h>

#include "base/quantity.h"
#include "base/sha256.h"
#include "base/text.h"
#include "git/checkout/checkout.h"
#include "git/remote/mirror.h"
#include "stages/common/paths.h"
#include "stages/prepare/origin.h"
#include "stages/race/recipe.h"

#define DIGEST_DIGITS 32

char *staleness_rules(const Project *project) {
    SCOPED(json_release) json_t *rules = project ? project_rules(project) : json_object();
    SCOPED(memory_release) char *text = json_dumps(rules, JSON_SORT_KEYS | JSON_COMPACT);
    return sha256_hex(text, strlen(text), DIGEST_DIGITS);
}

json_t *staleness_environment(const Project *project) {
    static const char *const package_lists[] = {"/var/lib/dpkg/status", "/var/lib/rpm/rpmdb.sqlite",
                                                "/var/lib/pacman/local"};
    SCOPED(buffer_release) Buffer facts = {0};

    for (size_t i = 0; i < COUNT_OF(package_lists); i++) {
        struct stat status;
        if (stat(package_lists[i], &status) == 0)
            buffer_printf(&facts, "%jd %jd\n", (intmax_t) status.st_size, (intmax_t) status.st_mtime);
    }
    SCOPED(memory_release) char *rules = staleness_rules(project);
    SCOPED(memory_release) char *host = sha256_hex(buffer_text(&facts), facts.size, DIGEST_DIGITS);
    return json_sprintf("%s %s", rules, host);
}

bool staleness_same_rules(const json_t *subject, const Project *project) {
    SCOPED(memory_release) char *rules = staleness_rules(project);
    return text_after(json_get_label(subject, "environment"), rules) != NULL;
}

/* The project as a verification would now resolve it. NULL if it cannot be, which verifying will then report. */
static Project *project_resolve(Repo *repo, const Project *project, const json_t *subject) {
    const char *directory = json_get_text(subject, "checkout");
    SCOPED(checkout_release) Checkout checkout = {0};
    Project *resolved = NULL;
    Error ignored = {0};
    ObjectId trusted;

    if ((!directory || checkout_open(directory, &checkout, &ignored) >= 0) &&
        mirror_tip(repo, project->ref, &trusted, &ignored) >= 0)
        (void) recipe_resolve(project, repo, &trusted, checkout.prefix ?: "", &resolved, &ignored);
    return resolved;
}

static int overlap_find(Repo *repo, const ObjectId *from, const ObjectId *tip, const json_t *files, json_t *overlap,
                        Error *err) {
    SCOPED(strings_release) Strings changed = {0};

    int r = json_array_size(files) > 0 ? repo_changes(repo, from, tip, &changed, err) : 0;
    FOR_EACH_STRING (path, &changed) {
        SCOPED(json_release) json_t *name = json_text(path);
        if (json_has_string(files, json_string_value(name)))
            json_array_append(overlap, name);
    }
    return r;
}

/* Landing a base that lacks such a commit would take it back. One that the mirror no longer has counts as lacking. */
static bool base_lacks(Repo *repo, const ObjectId *base, const char *commit) {
    CommitInfo info;

    return repo_commit(repo, commit, &info, IGNORE_ERROR("it then counts as lacking")) < 0 ||
           !history_holds(repo, base, &info.id);
}

static bool change_matters(const Project *project, const json_t *subject, const char *path) {
    SCOPED(json_release) json_t *name = json_text(path);
    bool environment = path_is_manifest(path) || path_is_lockfile(path) || path_protection(path);

    return (environment && project->stale.environment) ||
           (project->stale.overlap && json_has_string(json_object_get(subject, "files"), json_string_value(name)));
}

/* Whether upstream has moved further from the verified base than the project tolerates. A rewritten branch always has.
 */
static int moved_too_far(Repo *repo, const Project *project, const json_t *subject, const ObjectId *tip,
                         bool *ret_moved, Error *err) {
    SCOPED(strings_release) Strings changed = {0};
    int64_t gained = 0;
    CommitInfo base;

    *ret_moved = !text_equal(tip->hex, json_get_label(subject, "base"));
    if (!*ret_moved || project->stale.commits == 0)
        return 0;
    int r = repo_commit(repo, json_get_label(subject, "base"), &base, err);
    if (r >= 0)
        r = repo_count(repo, &base.id, tip, &gained, err);
    if (r >= 0)
        r = repo_changes(repo, &base.id, tip, &changed, err);
    if (r < 0)
        return r;

    *ret_moved = gained > project->stale.commits || base_lacks(repo, tip, base.id.hex);
    FOR_EACH_ITEM (live, json_object_get(subject, "live"))
        *ret_moved = *ret_moved || base_lacks(repo, &base.id, json_string_value(live));
    FOR_EACH_STRING (path, &changed)
        *ret_moved = *ret_moved || change_matters(project, subject, path);
    return 0;
}

int staleness_measure(Repo *repo, const Project *project, const json_t *subject, const ObjectId *tip,
                      json_t **ret_measure, Error *err) {
    SCOPED(json_release) json_t *overlap = json_array();
    bool from_checkout = json_get_text(subject, "checkout") != NULL;
    bool moved = false;
    CommitInfo failing;
    int64_t behind = 0;

    int r = repo_commit(repo, json_get_label(subject, "sha"), &failing, err);
    if (r >= 0)
        r = repo_count(repo, &failing.id, tip, &behind, err);
    if (r >= 0 && (behind > 0 || !from_checkout))
        r = overlap_find(repo, &failing.id, tip, json_object_get(subject, "files"), overlap, err);
    if (r >= 0 && !from_checkout)
        r = moved_too_far(repo, project, subject, tip, &moved, err);
    if (r < 0)
        return error_add(err, r, "measuring staleness");

    const char *verified_in = json_get_text(subject, "environment");
    SCOPED(project_release) Project *resolved = verified_in ? project_resolve(repo, project, subject) : NULL;
    SCOPED(json_release) json_t *environment = staleness_environment(resolved);
    bool changed = verified_in && !text_equal(verified_in, json_string_value(environment));
    int64_t age_usec = (int64_t) realtime_usec() - json_get_int(subject, "since"),
            age = age_usec / (int64_t) USEC_PER_SEC;
    bool aged = verified_in && age_usec > (int64_t) project->stale.age_usec;
    /* No threshold lets a verdict outlive its rules. Otherwise a checkout's own stage checks it as it then stands. */
    bool stale = (changed && !staleness_same_rules(subject, resolved)) ||
                 (!from_checkout && (moved || aged || (changed && project->stale.environment)));

    *ret_measure = json_pack("{s:s, s:I, s:I, s:O, s:b, s:b}", "tip", tip->hex, "commits_behind", (json_int_t) behind,
                             "age_seconds", (json_int_t) (age > 0 ? age : 0), "overlap", overlap, "environment_changed",
                             changed, "stale", stale);
    return 0;
}
