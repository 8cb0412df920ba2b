#include "stages/fixers/dependency/search.h"

#include "base/text.h"
#include "stages/common/shrink.h"
#include "stages/prepare/packages.h"
#include "stages/prepare/versions.h"
#include "stages/prepare/workspace.h"

enum { UPDATE_STEPS = 3 };

void search_release(Search *search) {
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
        !json_has_string(rejected, summary.digest))
        r = trials_run(attempt->trials, attempt->fork->repo, &offer.patch, json_get_label(attempt->options, "name"),
                       &trial, err);
    if (r < 0 || !trial_passed(trial))
        return r < 0 ? r : 0;
    offer_release(&search->offer);
    search->offer = offer;
    offer = (Offer){0};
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

int search_narrow(Search *search, const json_t *wishes, Error *err) {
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
static int release_is_doubtful(Search *search, const json_t *package, const char *version, Error *err) {
    SCOPED(memory_release) char *warning = NULL;

    int r = registry_open(search, err);
    if (r >= 0)
        r = registry_warning(&search->registry, package, version, &warning, &(bool){0}, err);
    return r < 0 ? r : warning != NULL;
}

int search_is_settled(Search *search, Error *err) {
    if (!search->granted || search->offer.undoes)
        return 0;
    FOR_EACH_ITEM (wish, search->granted) {
        int r =
            json_object_get(wish, "from") ? release_is_doubtful(search, wish, json_get_label(wish, "want"), err) : 1;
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

int search_update(Search *search, const json_t *packages, bool compatible, Error *err) {
    SCOPED(json_release) json_t *wishes = json_array();

    FOR_EACH_ITEM (package, packages) {
        SCOPED(strings_release) Strings releases = {0};
        const char *installed = json_get_label(package, "to"), *chosen = NULL;
        int r = releases_get(search, package, &releases, err);

        for (size_t i = releases.count, asked = 0; r >= 0 && i-- > 0 && asked < UPDATE_STEPS;) {
            const char *release = releases.items[i];
            if (version_compare(release, installed) <= 0 ||
                (compatible && strncmp(release, installed, strcspn(installed, ".") + 1) != 0))
                continue;
            asked++;
            r = release_is_doubtful(search, package, release, err);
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

int search_step_back(Search *search, const json_t *packages, size_t steps, Error *err) {
    SCOPED(json_release) json_t *wishes = json_array();

    FOR_EACH_ITEM (package, packages) {
        SCOPED(strings_release) Strings releases = {0};
        size_t earlier = 0;
        int r = releases_get(search, package, &releases, err);
        if (r < 0)
            return r;
        while (earlier < releases.count && version_compare(releases.items[earlier], json_get_label(package, "to")) < 0)
            earlier++;
        if (earlier >= steps)
            wish_add(wishes, package, releases.items[earlier - steps]);
    }
    return search_narrow(search, wishes, err);
}
