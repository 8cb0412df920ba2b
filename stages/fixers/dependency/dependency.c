/* The `dependency` fixer: finds the release that broke the checks, and offers an update, a pin or a new lockfile.
 * Each try is a verification: `setup` afresh, then every check. Packages travel as arrays of offer.h's wishes, and a
 * function that tries something returns 1 if it passed. */
#include "base/text.h"
#include "git/history.h"
#include "stages/common/job_events.h"
#include "stages/common/paths.h"
#include "stages/common/requirements.h"
#include "stages/culprit/cut.h"
#include "stages/fixers/dependency/dates.h"
#include "stages/fixers/dependency/offer.h"
#include "stages/guard/flags/flags.h"
#include "stages/prepare/packages.h"
#include "stages/prepare/versions.h"
#include "stages/prepare/workspace.h"

enum { TRIES = 24, UPDATE_STEPS = 3, STEP_LIMIT = 4 };
enum { NAMED_LIMIT = 4, UNNAMED_LIMIT = 16, MOVE_LIMIT = 200, SHOWN_LIMIT = 50 };

typedef struct Search {
    Attempt *attempt;
    int64_t tries_left;
    Fork registry;    /* Where registries are asked; opened when first needed. */
    json_t *releases; /* Their answers. */
    Offer offer;      /* The last that passed. */
    json_t *granted;  /* Its wishes; NULL until one passes. */
} Search;

static void search_release(Search *search) {
    fork_release(&search->registry);
    offer_release(&search->offer);
    json_release(&search->releases);
    json_release(&search->granted);
}

static int wishes_try(Search *search, json_t *wishes, const json_t *rejected, Error *err) {
    Attempt *attempt = search->attempt;
    SCOPED(offer_release) Offer offer = {0};
    const Trial *trial = NULL;
    PatchSummary summary;

    if (json_array_size(wishes) == 0 || search->tries_left <= 0)
        return 0;
    search->tries_left--;
    int r = offer_build(attempt, wishes, NULL, &offer, err);
    if (r >= 0 && offer.patch.count > 0 && (r = patch_summarize(&offer.patch, &summary, err)) >= 0 &&
        !json_has_string(rejected, summary.digest) &&
        trials_try_quickly(attempt->trials, attempt->fork->repo, &offer.patch, "dependency", NULL) < QUICK_SAME)
        r = attempt_try(attempt, &offer.patch, &trial, err);
    if (r < 0 || !trial_passed(trial))
        return r < 0 ? r : 0;
    offer_release(&search->offer);
    search->offer = MOVE(offer);
    json_decref(search->granted);
    search->granted = json_incref(wishes);
    return 1;
}

typedef struct Narrowing {
    Search *search;
    const json_t *wishes;
} Narrowing;

static int subset_passes(void *userdata, const bool *keep, Error *err) {
    const Narrowing *narrowing = userdata;
    SCOPED(json_release) json_t *subset = json_array();

    for (size_t i = 0; i < json_array_size(narrowing->wishes); i++)
        if (keep[i])
            json_array_append(subset, json_array_get(narrowing->wishes, i));
    return wishes_try(narrowing->search, subset, NULL, err);
}

/* Tries the wishes together, and if they pass, narrows them down to those that matter. */
static int search_narrow(Search *search, const json_t *wishes, Error *err) {
    size_t count = json_array_size(wishes);
    SCOPED(memory_release) bool *keep = xalloc(count + 1), *named = xalloc(count + 1);
    Narrowing narrowing = {search, wishes};

    for (size_t i = 0; i < count; i++) {
        keep[i] = true;
        named[i] = package_mention(&search->attempt->failure->evidence.log,
                                   json_get_label(json_array_get(wishes, i), "name")) > 0;
    }
    int r = subset_passes(&narrowing, keep, err);
    if (r <= 0 || count == 1)
        return r;
    /* One at a time, so the last subset to pass is the smallest. */
    r = shrink_run(&(Shrink){count, subset_passes, &narrowing, .hint = named, .width = 1}, keep, NULL, err);
    return r < 0 ? r : 1;
}

static int registry_open(Search *search, Error *err) {
    const Workspace *workspace = search->attempt->fork->workspace;
    return search->registry.client ? 0 : fork_open(workspace, workspace_base(workspace), &search->registry, err);
}

/* Returns 1 if the registry warns of the release, or does not answer. */
static int release_is_suspect(Search *search, const json_t *package, const char *version, Error *err) {
    SCOPED(memory_release) char *warning = NULL;

    int r = registry_open(search, err);
    if (r >= 0)
        r = registry_warning(&search->registry, package, version, &warning, &(bool){0}, err);
    return r < 0 ? r : warning != NULL;
}

/* Returns 1 if the offer pins only releases that were installed before, that nobody chose against and that their
 * registries still stand by. The judge decides the flags: this only says whether to look further. */
static int search_is_settled(Search *search, Error *err) {
    if (!search->granted || search->offer.undoes)
        return 0;
    FOR_EACH_ITEM (wish, search->granted) {
        int r = json_object_get(wish, "from") ? release_is_suspect(search, wish, json_get_label(wish, "want"), err) : 1;
        if (r != 0)
            return r < 0 ? r : 0;
    }
    return 1;
}

static int releases_get(Search *search, const json_t *package, Strings *out, Error *err) {
    const char *ecosystem = json_get_label(package, "ecosystem"), *name = json_get_label(package, "name");
    SCOPED(memory_release) char *key = xformat("%s %s", ecosystem, name);

    search->releases = search->releases ?: json_object();
    if (json_object_get(search->releases, key)) {
        json_to_strings(json_object_get(search->releases, key), out);
        return 0;
    }
    int r = registry_open(search, err);
    if (r >= 0)
        r = registry_releases(&search->registry, ecosystem, name, out, err);
    json_object_set_new(search->releases, key, json_from_strings(out));
    return r;
}

static void wish_add(json_t *wishes, json_t *package, const char *version) {
    json_t *wish = json_copy(package);

    json_set_text(wish, "want", version);
    json_array_append_new(wishes, wish);
}

/* Tries the newest release of each package that is not withdrawn, all together; with 'compatible', the newest of its
 * major version. */
static int search_update(Search *search, const json_t *packages, bool compatible, Error *err) {
    SCOPED(json_release) json_t *wishes = json_array();

    FOR_EACH_ITEM (package, packages) {
        SCOPED(strings_release) Strings releases = {0};
        const char *installed = json_get_label(package, "to"), *chosen = NULL;
        int r = releases_get(search, package, &releases, err);

        for (size_t i = releases.count, asked = 0; r >= 0 && i-- > 0 && asked < UPDATE_STEPS;) {
            const char *release = releases.items[i];
            if (version_compare(json_get_label(package, "ecosystem"), release, installed) <= 0 ||
                (compatible && strncmp(release, installed, strcspn(installed, ".") + 1) != 0))
                continue;
            asked++;
            r = release_is_suspect(search, package, release, err);
            /* A withdrawn release is better only than no offer at all. */
            if (r == 0 || (!chosen && !search->granted))
                chosen = release;
            if (r == 0)
                break;
        }
        if (r < 0)
            return r;
        if (chosen)
            wish_add(wishes, package, chosen);
    }
    return wishes_try(search, wishes, search->attempt->rejected, err);
}

/* Tries each package together with the others, 'steps' releases before the installed one. */
static int search_step_back(Search *search, const json_t *packages, size_t steps, Error *err) {
    SCOPED(json_release) json_t *wishes = json_array();

    FOR_EACH_ITEM (package, packages) {
        SCOPED(strings_release) Strings releases = {0};
        size_t earlier = 0;
        int r = releases_get(search, package, &releases, err);
        if (r < 0)
            return r;
        while (earlier < releases.count && version_compare(json_get_label(package, "ecosystem"),
                                                           releases.items[earlier], json_get_label(package, "to")) < 0)
            earlier++;
        if (earlier >= steps)
            wish_add(wishes, package, releases.items[earlier - steps]);
    }
    return search_narrow(search, wishes, err);
}

/* Gives what the commit changed since it last passed, or else since its parent, whose id it returns. */
static ObjectId latest_change_read(const Attempt *attempt, Patch *out) {
    Repo *repo = attempt->fork->repo;
    const ObjectId *own = &attempt->fork->workspace->spec.commit;
    CommitInfo commit = {0}, before = {0};

    if (repo_commit(repo, own->hex, &commit, IGNORE_ERROR("nothing is known then")) >= 0 &&
        repo_commit(repo, attempt->history->last_green ?: commit.parent.hex, &before,
                    IGNORE_ERROR("it has no parent")) >= 0)
        (void) history_patch(repo, &before.id, own, out, IGNORE_ERROR("nothing is known then"));
    return before.id;
}

static bool requirements_changed(const Patch *patch) {
    for (size_t i = 0; i < patch->count; i++)
        if (path_is_manifest(patch->files[i].path) && requirements_differ(&patch->files[i], OWN_VERSION_IGNORED))
            return true;
    return false;
}

/* A compiler, linter or formatter that complains of a file which has just changed is complaining of that change. */
static bool dependency_applies(const Attempt *attempt) {
    const Project *project = attempt->fork->workspace->spec.project;
    const Failure *failure = attempt->failure;
    SCOPED(buffer_release) Buffer manifests = {0};
    SCOPED(patch_release) Patch change = {0};

    if (!manifests_read(attempt->fork, &manifests) || (project->job && job_lacks(project, &failure->evidence)))
        return false;
    if (ecosystem_out_of_step(&failure->evidence.log))
        return true;
    if (failure->has_complaints && failure->evidence.tests.failed == 0)
        (void) latest_change_read(attempt, &change);
    for (size_t i = 0; i < change.count && !requirements_changed(&change); i++)
        if (failure_mentions(failure, change.files[i].path) == MENTION_NAME)
            return false;
    return *project->setup;
}

static int lockfile_renew(Attempt *attempt, const char *ecosystem, Error *err) {
    SCOPED(offer_release) Offer offer = {0};

    int r = offer_build(attempt, NULL, ecosystem, &offer, err);
    if (r < 0)
        return r;
    verification_set(&attempt->end, VERDICT_EMPTY, "the lockfile could not be renewed: %s",
                     *offer.problem ? offer.problem : "nothing changed");
    if (offer.patch.count > 0)
        json_set_text(attempt->details, "offer", "lockfile");
    return offer_deliver(attempt, &offer, err);
}

/* Gives the best record that there is of the versions from before, which the caller owns; or NULL. A commit that
 * changes what is asked for is its own record. */
static int versions_recall(const Attempt *attempt, json_t **ret_versions, Error *err) {
    const Workspace *workspace = attempt->fork->workspace;
    SCOPED(patch_release) Patch change = {0};

    *ret_versions = json_deep_copy(attempt->history->green_versions ?: workspace->earlier_versions);
    if (*ret_versions)
        return 0;
    ObjectId before = latest_change_read(attempt, &change);
    if (workspace->spec.checkout && (*ret_versions = versions_in(workspace, workspace->pristine.name.text)))
        return 0;
    return requirements_changed(&change) ? versions_at(workspace, &before, false, ret_versions, err) : 0;
}

/* Wishes for the versions from before. */
static json_t *moves_find(const json_t *before, const json_t *installed) {
    json_t *moves = versions_moved(before, installed);

    while (json_array_size(moves) > MOVE_LIMIT)
        json_array_remove(moves, json_array_size(moves) - 1);
    FOR_EACH_ITEM (move, moves) {
        const json_t *packages = json_object_get(installed, json_get_label(move, "ecosystem"));
        json_set_text(move, "want", json_get_label(move, "from"));
        json_object_set_new(move, "several",
                            json_boolean(strchr(json_get_label(packages, json_get_label(move, "name")), ' ')));
    }
    return moves;
}

/* The packages that are installed in one version. */
static json_t *packages_list(const json_t *installed) {
    json_t *list = json_array();

    FOR_EACH_PAIR (ecosystem, packages, installed)
        FOR_EACH_PAIR (name, version, packages)
            if (version_is_valid(json_string_value(version)) && !text_equal(name, "pip"))
                json_array_append_new(
                    list, json_pack("{s:s, s:s, s:O}", "ecosystem", ecosystem, "name", name, "to", version));
    return list;
}

/* Those that the text mentions, the clearest first. */
static json_t *packages_named(const json_t *packages, const Buffer *text, size_t limit) {
    SCOPED(json_release) json_t *vague = json_array();
    json_t *named = json_array();

    FOR_EACH_ITEM (package, packages) {
        int weight = package_mention(text, json_get_label(package, "name"));
        if (weight > 0)
            json_array_append(weight > 1 ? named : vague, package);
    }
    json_array_extend(named, vague);
    while (json_array_size(named) > limit)
        json_array_remove(named, json_array_size(named) - 1);
    return named;
}

/* A version in a committed lockfile has not drifted. */
static json_t *packages_unlocked(const Attempt *attempt, const json_t *packages) {
    json_t *unlocked = json_array();

    FOR_EACH_ITEM (package, packages)
        if (!package_is_locked(attempt->fork, json_get_label(package, "ecosystem"), json_get_label(package, "name"),
                               json_get_label(package, "to")))
            json_array_append(unlocked, package);
    return unlocked;
}

/* With 0 steps, each package is tried with the version that it wants. */
static int each_try(Search *search, const json_t *packages, size_t steps, Error *err) {
    FOR_EACH_ITEM (package, packages) {
        SCOPED(json_release) json_t *one = json_pack("[O]", package);
        int r = steps > 0 ? search_step_back(search, one, steps, err) : search_narrow(search, one, err);
        if (r != 0)
            return r;
    }
    return 0;
}

/* With no record of what was installed before, and no dates, the registry's earlier releases stand in for it. */
static int history_search(Search *search, const json_t *packages, const json_t *named, Error *err) {
    SCOPED(json_release) json_t *suspects = packages_unlocked(search->attempt, named);
    SCOPED(buffer_release) Buffer manifests = {0};

    for (size_t steps = 1; steps <= STEP_LIMIT; steps++) {
        int r = each_try(search, suspects, steps, err);
        if (r != 0)
            return r;
    }
    (void) manifests_read(search->attempt->fork, &manifests);
    SCOPED(json_release)
    json_t *few = json_array_size(packages) > UNNAMED_LIMIT ? packages_named(packages, &manifests, UNNAMED_LIMIT)
                                                            : json_deep_copy(packages);
    SCOPED(json_release) json_t *rest = packages_unlocked(search->attempt, few);
    return search_step_back(search, rest, 1, err);
}

/* Narrows the moves since a date that passes to those between two near dates. If no date passes, its packages may be
 * too old for today's toolchain, so only those that the failure names go back. */
static int dates_search(Search *search, DateSearch *dates, Error *err) {
    int r = dates_find_good(dates, err);
    if (r < 0 || (!dates->good && !dates->answered))
        return r < 0 ? r : 0;
    SCOPED(json_release) json_t *all = moves_find(dates->good ?: dates->bad, dates->installed);
    SCOPED(json_release) json_t *likely = packages_named(all, &search->attempt->failure->evidence.log, NAMED_LIMIT);
    if ((r = search_narrow(search, likely, err)) != 0 || !dates->good || (r = dates_bisect(dates, err)) < 0)
        return r;

    SCOPED(json_release) json_t *moves = moves_find(dates->good, dates->installed);
    SCOPED(json_release) json_t *near = versions_moved(dates->good, dates->bad), *few = json_array();
    FOR_EACH_ITEM (move, moves)
        if (json_find(near, "name", json_get_label(move, "name")))
            json_array_append(few, move);
    r = search_narrow(search, few, err);
    return r != 0 || json_array_size(few) == json_array_size(moves) ? r : search_narrow(search, moves, err);
}

/* What a committed lockfile holds is the same on any date. */
static bool ecosystems_are_locked(const Attempt *attempt, const json_t *packages) {
    const char *ecosystem = NULL;

    FOR_EACH_ITEM (package, packages) {
        if (text_equal(ecosystem, json_get_label(package, "ecosystem")))
            continue;
        ecosystem = json_get_label(package, "ecosystem");
        if (!package_is_locked(attempt->fork, ecosystem, json_get_label(package, "name"),
                               json_get_label(package, "to")))
            return false;
    }
    return true;
}

/* Packages may refuse to go back all together, so those that the failure names are also tried alone. */
static int pin_search(Search *search, const json_t *installed, const json_t *moves, const json_t *named, Error *err) {
    const Attempt *attempt = search->attempt;
    SCOPED(date_search_release) DateSearch dates = {attempt, .installed = installed};
    SCOPED(json_release) json_t *packages = packages_list(installed);
    SCOPED(json_release) json_t *likely = packages_named(moves, &attempt->failure->evidence.log, NAMED_LIMIT);

    int r = search_narrow(search, moves, err);
    if (r == 0 && json_array_size(moves) > 1)
        r = each_try(search, likely, 0, err);
    if (r != 0 || attempt->history->green_versions || ecosystems_are_locked(attempt, packages))
        return r;
    r = dates_search(search, &dates, err);
    return r != 0 || dates.answered ? r : history_search(search, packages, named, err);
}

/* Gives [{"ecosystem", "name", "from", "to"}], taking the two versions from these keys of the wishes. */
static json_t *changes_describe(const json_t *wishes, const char *from, const char *to) {
    json_t *changes = json_array();

    FOR_EACH_ITEM (wish, wishes)
        if (json_array_size(changes) < SHOWN_LIMIT)
            json_array_append_new(changes,
                                  json_pack("{s:s, s:s, s:s, s:s}", "ecosystem", json_get_label(wish, "ecosystem"),
                                            "name", json_get_label(wish, "name"), "from", json_get_label(wish, from),
                                            "to", json_get_label(wish, to)));
    return changes;
}

/* Confirmed: the checks pass with all of these back, and no one of them can be spared. */
static void drift_record(Attempt *attempt, const json_t *wishes, bool confirmed) {
    if (json_array_size(wishes) == 0)
        return;
    json_object_set_new(attempt->details, "drifted", changes_describe(wishes, "want", "to"));
    json_object_set_new(attempt->details, "confirmed", json_boolean(confirmed));
    FOR_EACH_ITEM (wish, confirmed ? wishes : NULL)
        job_note("The check fails with %s %s, and passes with %s.", json_get_label(wish, "name"),
                 json_get_label(wish, "to"), json_get_label(wish, "want"));
}

/* The pins that did not help are still offered: they may have uncovered another failure, for a chain to mend. */
static int failure_conclude(Search *search, const json_t *moves, Error *err) {
    Attempt *attempt = search->attempt;

    verification_set(&attempt->end, VERDICT_EMPTY, "%s",
                     json_array_size(moves) > 0 ? "packages have moved, but no manifest could take a pin"
                                                : "no package is known to have moved, and no other release helps");
    int r = offer_build(attempt, moves, NULL, &search->offer, err);
    if (*search->offer.problem)
        verification_set(&attempt->end, VERDICT_EMPTY, "no pin could be made: %s", search->offer.problem);
    return r < 0 ? r : offer_deliver(attempt, &search->offer, err);
}

/* An older linter or test runner may pass only because it notices less, unless it is known to be the one from before.
 */
static void checkers_flag(Attempt *attempt, const json_t *pins) {
    FOR_EACH_ITEM (pin, pins) {
        const char *name = json_get_label(pin, "name");
        if (json_object_get(pin, "from") || !name_is_checker(name))
            continue;
        flag_set_add(
            &attempt->raised, FLAG_CHANGES_CHECK, NULL,
            "it takes %s, which is part of the check, back to a release that no green run is known to have used", name);
    }
}

static int dependency_run(Attempt *attempt, Error *err) {
    const Buffer *log = &attempt->failure->evidence.log;
    const char *out_of_step = ecosystem_out_of_step(log);

    if (out_of_step)
        return lockfile_renew(attempt, out_of_step, err);
    const Workspace *workspace = attempt->fork->workspace;
    const Recording *recording = attempt->failure->recording;
    /* A job may install in any of its steps. */
    SCOPED(json_release)
    json_t *before = NULL, *installed = workspace->spec.project->job && recording
                                            ? versions_in(workspace, recording->fork.name.text)
                                            : versions_installed(workspace);
    if (!installed) {
        verification_set(&attempt->end, VERDICT_EMPTY,
                         "darn sees no packages of npm, pip, cargo, Go or Maven that `setup` installed");
        return 0;
    }
    SCOPED(search_release) Search search = {attempt, .tries_left = json_get_int(attempt->options, "tries") ?: TRIES};
    int r = versions_recall(attempt, &before, err);
    SCOPED(json_release) json_t *moves = moves_find(before, installed), *packages = packages_list(installed);
    SCOPED(json_release) json_t *named = packages_named(packages, log, NAMED_LIMIT);

    if (r >= 0)
        r = pin_search(&search, installed, moves, named, err);
    SCOPED(json_release) json_t *culprits = json_incref(search.granted);
    drift_record(attempt, culprits ?: moves, culprits && (search.tries_left > 0 || json_array_size(culprits) == 1));
    /* Updates have tries of their own. */
    search.tries_left = 2;
    if (r >= 0 && (r = search_update(&search, culprits ?: named, true, err)) == 0) {
        /* A new major version is a last resort. */
        r = search_is_settled(&search, err);
        r = r == 0 ? search_update(&search, culprits ?: named, false, err) : r < 0 ? r : 0;
    }
    if (r < 0 || !search.granted)
        return r < 0 ? r : failure_conclude(&search, moves, err);
    if (r == 0)
        checkers_flag(attempt, search.granted);
    json_set_text(attempt->details, "offer", r > 0 ? "update" : "pin");
    json_object_set_new(attempt->details, "changes", changes_describe(search.granted, "to", "want"));
    return offer_deliver(attempt, &search.offer, err);
}

const Fixer fixer_dependency = {
    .kind = {"dependency", (const Option[]){{"tries", OPTION_INTEGER, .least = 1, .most = 200}, {0}}},
    .run = dependency_run,
    .applies = dependency_applies,
    .round = 2,
};
