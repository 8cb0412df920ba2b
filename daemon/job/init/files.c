/* What a project's files say about its setup, its check and the registries that it needs. */
#include "job/init/ci.h"
#include "stages/prepare/detect.h"

/* Returns whether the project has this ecosystem's files, and so needs its registry. */
static bool ecosystem_read(const json_t *ecosystem, Repo *repo, const ObjectId *commit, Strings *out_setup) {
    FOR_EACH_ITEM (setup, json_object_get(ecosystem, "setups")) {
        SCOPED(buffer_release) Buffer text = {0};
        if (!detect_read(repo, commit, "", json_get_label(setup, "file"), &text))
            continue;
        if (json_get_text(setup, "mentions") && !ci_mentions(buffer_text(&text), json_get_label(setup, "mentions")))
            return false;
        if (json_get_text(setup, "run"))
            strings_add(out_setup, json_get_label(setup, "run"));
        return true;
    }
    return false;
}

/* Some tools keep the packages that they install in an environment of their own. */
static const char *launcher_for(const Detection *found, const char *setup) {
    FOR_EACH_PAIR (command, launcher, json_object_get(preset_named(PRESET_ECOSYSTEM, found->ecosystem), "launchers"))
        if (strstr(setup, command))
            return json_string_value(launcher);
    return "";
}

void draft_files(json_t *draft, Repo *repo, const ObjectId *commit) {
    json_t *checks = json_object_get(draft, "checks");
    SCOPED(strings_release) Strings installs = {0}, usual = {0}, present = {0};

    json_to_strings(json_object_get(draft, "installs"), &installs);
    json_object_del(draft, "installs");
    FOR_EACH_PRESET (ecosystem, PRESET_ECOSYSTEM)
        if (ecosystem_read(ecosystem, repo, commit, &usual))
            strings_add(&present, json_get_label(ecosystem, "name"));
    const Strings *steps = installs.count > 0 ? &installs : &usual;
    SCOPED(memory_release) char *setup = steps->count > 0 ? script_sequence(steps) : xstrdup("");
    if (*setup)
        json_set_text(draft, "setup", setup);

    const Detection *found = json_array_size(checks) == 0 ? detect_check(repo, commit, "") : NULL;
    if (found)
        json_array_append_new(checks, json_pack("{s:s, s:s+, s:s}", "name", "check", "run", launcher_for(found, setup),
                                                found->run, "from", found->file));
    FOR_EACH_PRESET (ecosystem, PRESET_ECOSYSTEM) {
        const char *commands = json_get_label(ecosystem, "network_commands");
        bool needed = strings_contain(&present, json_get_label(ecosystem, "name")) || ci_mentions(setup, commands);
        FOR_EACH_ITEM (check, checks)
            needed |= ci_mentions(json_get_text(check, "run"), commands);
        if (needed)
            json_array_append_new(json_object_get(draft, "network"), json_text(json_get_label(ecosystem, "network")));
    }
}
