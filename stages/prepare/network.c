#include "stages/prepare/network.h"

#include <strings.h>

#include "base/embed.h"
#include "base/fs.h"
#include "base/quantity.h"
#include "base/text.h"
#include "gateway/mirrors.h"
#include "stages/common/glob.h"
#include "stages/common/job_events.h"
#include "stages/common/pattern.h"
#include "stages/prepare/authorities.h"

#define TEXT_LIMIT MIB
enum { READ_LIMIT = 256 };

EMBED_TEXT(needs_text, "config/network/needs.json");

static json_t *needs;

static void needs_parse(void) {
    needs = json_loads(needs_text, 0, NULL);
}

static const json_t *needs_get(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, needs_parse);
    return needs;
}

typedef struct Survey {
    Repo *repo;
    const ObjectId *commit;
    Strings files;
    size_t read_count;
} Survey;

static void file_append(Survey *survey, const char *path, Buffer *out) {
    SCOPED(entry_release) Entry entry = {0};

    if (survey->read_count++ < READ_LIMIT &&
        repo_read(survey->repo, survey->commit, path, TEXT_LIMIT, &entry, IGNORE_ERROR("it implies nothing")) >= 0)
        buffer_printf(out, "%s\n", buffer_text(&entry.content));
}

static void ci_text_append(Survey *survey, Buffer *out) {
    SCOPED(buffer_release) Buffer workflows = {0};

    FOR_EACH_STRING (path, &survey->files)
        if (glob_match_words(json_get_label(needs_get(), "ci_files"), path))
            file_append(survey, path, &workflows);
    buffer_puts(out, buffer_text(&workflows));
    FOR_EACH_STRING (path, &survey->files) {
        bool bare = strchr(path, '/') && !strchr(path_name(path), '.');
        if ((bare || glob_match_words(json_get_label(needs_get(), "scripts"), path_name(path))) &&
            strstr(buffer_text(&workflows), path))
            file_append(survey, path, out);
    }
}

static bool manifest_find(Survey *survey, const json_t *preset, const char *prefix) {
    FOR_EACH_STRING (path, &survey->files) {
        SCOPED(buffer_release) Buffer text = {0};
        SCOPED(memory_release) char *folder = path_parent(path);
        bool related = !*prefix || !strchr(path, '/') || path_is_within(path, prefix) || path_is_within(prefix, folder);
        if (!related || !glob_match_words(json_get_label(preset, "manifests"), path_name(path)))
            continue;
        if (json_get_text(preset, "holding"))
            file_append(survey, path, &text);
        if (strstr(buffer_text(&text), json_get_label(preset, "holding")))
            return true;
    }
    return false;
}

/* Without a project, CI's files count. */
static void presets_find(const Project *project, Repo *repo, const ObjectId *commit, const char *prefix, Strings *out) {
    Survey survey = {.repo = repo, .commit = commit};
    SCOPED(buffer_release) Buffer commands = {0};

    (void) repo_changes(repo, NULL, commit, &survey.files, IGNORE_ERROR("placing the commit fails likewise"));
    buffer_printf(&commands, "%s\n", project ? project->setup : "");
    if (!project || project->uses_jobs)
        ci_text_append(&survey, &commands);
    FOR_EACH_PAIR (name, preset, json_object_get(needs_get(), "presets")) {
        const char *words = json_get_text(preset, "words");
        if ((words && match_text(words, commands.data)) ||
            (json_get_text(preset, "manifests") && manifest_find(&survey, preset, prefix)))
            strings_add(out, name);
    }
    strings_release(&survey.files);
}

void network_needs(Repo *repo, const ObjectId *commit, const char *prefix, Strings *out_presets) {
    presets_find(NULL, repo, commit, prefix, out_presets);
}

static bool preset_is_dated(const json_t *entry) {
    return json_get_bool(json_object_get(json_object_get(needs_get(), "presets"), json_string_value(entry)), "dated");
}

bool network_has_dates(const Project *project) {
    FOR_EACH_ITEM (entry, project->network)
        if (preset_is_dated(entry))
            return true;
    return false;
}

json_t *as_of_change(uint64_t time_usec) {
    time_t seconds = (time_t) (time_usec / USEC_PER_SEC);
    char moment[32];

    strftime(moment, sizeof moment, "%FT%TZ", gmtime_r(&seconds, &(struct tm){0}));
    return json_pack("{s:s}", "as_of", moment);
}

uint64_t as_of_usec(const Project *project) {
    struct tm parts = {0};
    return project->as_of && strptime(project->as_of, "%FT%T", &parts) ? (uint64_t) timegm(&parts) * USEC_PER_SEC
                                                                       : realtime_usec();
}

static void dates_note(const Project *project) {
    SCOPED(strings_release) Strings others = {0};

    FOR_EACH_ITEM (entry, project->network)
        if (!preset_is_dated(entry))
            strings_add(&others, json_string_value(entry));
    SCOPED(memory_release) char *names = strings_join(&others, ", ");
    if (project->as_of && others.count > 0)
        job_note("--as-of does not cover what comes from: %s.", names);
}

void network_imply(Project **project, Repo *repo, const ObjectId *commit, const char *prefix) {
    SCOPED(strings_release) Strings needed = {0}, added = {0};

    if ((*project)->offline)
        return;
    json_t *network = json_deep_copy((*project)->network) ?: json_array();
    json_t *images = json_deep_copy((*project)->images) ?: json_array();
    json_array_extend(images, json_object_get(needs_get(), "images"));
    presets_find(*project, repo, commit, prefix, &needed);
    FOR_EACH_STRING (name, &needed)
        if (!json_has_string(network, name)) {
            json_array_append_new(network, json_text(name));
            strings_add(&added, name);
        }
    project_update(project, json_pack("{s:o, s:o, s:o}", "network", network, "images", images, "implied_network",
                                      json_from_strings(&added)));
    SCOPED(memory_release) char *names = strings_join(&added, ", ");
    if (added.count > 0)
        job_note("Allowed the registries that this project needs: %s. --offline turns that off.", names);
    dates_note(*project);
}

bool network_lends_caches(const Project *project) {
    bool only_implied = json_array_size(project->network) == json_array_size(project->implied_network);
    return only_implied && !project->as_of && (project->offline || !project->uses_jobs);
}

/* Only `darn fix` acts for the person whose settings hold them. */
static bool uses_host_credentials(const Project *project) {
    return !project_is_configured(project) && project->implied_network;
}

static bool needs_authority(const Project *project, const Mirrors *mirrors) {
    return project->as_of || json_array_size(project->registries) > 0 ||
           (uses_host_credentials(project) && json_array_size(mirrors->credentials) > 0);
}

int network_policy_extend(const Project *project, Policy *policy, Error *err) {
    SCOPED(mirrors_release) Mirrors mirrors = {0};
    json_t *env = json_object_get(policy->json, "env");

    if (json_array_size(project->network) == 0 && json_array_size(project->registries) == 0)
        return 0;
    mirrors_find(project->network, &mirrors);
    /* npm reads its variables in either case. */
    FOR_EACH_PAIR (name, value, project->env)
        FOR_EACH_PAIR (ours, address, mirrors.env)
            if (strcasecmp(name, ours) == 0)
                json_object_set(mirrors.env, ours, value);
    json_object_update_missing(env, mirrors.env);
    FOR_EACH_ITEM (path, mirrors.secret_files)
        policy_hide(policy, json_string_value(path));
    return authorities_lend(policy, needs_authority(project, &mirrors), err);
}

json_t *network_registries(const Project *project, bool trusted) {
    SCOPED(mirrors_release) Mirrors mirrors = {0};
    SCOPED(strings_release) Strings files = {0};
    SCOPED(memory_release) char *folder = NULL;

    mirrors_find(project->network, &mirrors);
    authorities_of_host(&files);
    if (needs_authority(project, &mirrors))
        (void) authorities_own_folder(&folder, IGNORE_ERROR("the gateway says so when it needs it"));
    return json_pack("{s:s*, s:O*, s:O*, s:s*, s:o}", "as_of", project->as_of, "private",
                     trusted ? project->registries : NULL, "credentials",
                     trusted && uses_host_credentials(project) ? mirrors.credentials : NULL, "authority", folder,
                     "trusted", json_from_strings(&files));
}
