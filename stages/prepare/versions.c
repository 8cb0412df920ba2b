#include "stages/prepare/versions.h"

#include <ctype.h>

#include "stages/prepare/transfer/transfer.h"
#include "stages/prepare/workspace.h"

enum { PACKAGE_LIMIT = 5000, NAME_LIMIT = 214, VERSION_LIMIT = 64, COPY_LIMIT = 16 };

const char *ecosystem_out_of_step(const Buffer *log) {
    FOR_EACH_PRESET (preset, PRESET_ECOSYSTEM)
        FOR_EACH_ITEM (sign, json_object_get(preset, "out_of_step"))
            if (memmem(buffer_text(log), log->size, json_string_value(sign), json_string_length(sign)))
                return json_get_label(preset, "name");
    return NULL;
}

static bool is_word(const char *text, const char *marks, size_t limit) {
    for (const char *at = text; *at; at++)
        if (!isalnum((unsigned char) *at) && (at == text || !strchr(marks, *at)))
            return false;
    return *text && strlen(text) <= limit;
}

bool version_is_valid(const char *text) {
    return is_word(text, ".+!_-", VERSION_LIMIT) && isdigit((unsigned char) text[*text == 'v']);
}

static bool name_is_valid(const char *text) {
    return is_word(text + (*text == '@'), "./_~-", NAME_LIMIT) && !strstr(text, "..");
}

static void copies_split(const json_t *packages, const char *name, Strings *out) {
    const char *text = json_get_label(packages, name);
    strings_split(out, text, strlen(text), ' ');
}

static void package_add(json_t *versions, const char *ecosystem, const char *name, const char *version) {
    SCOPED(strings_release) Strings copies = {0};

    if (!json_object_get(versions, ecosystem))
        json_object_set_new(versions, ecosystem, json_object());
    json_t *packages = json_object_get(versions, ecosystem);
    copies_split(packages, name, &copies);
    if (copies.count < COPY_LIMIT)
        strings_add(&copies, version);
    strings_sort(&copies);
    SCOPED(memory_release) char *joined = strings_join(&copies, " ");
    json_set_text(packages, name, joined);
}

/* Each line is "ECOSYSTEM NAME VERSION". */
static json_t *listing_parse(const Buffer *listing) {
    SCOPED(strings_release) Strings lines = {0};
    json_t *versions = json_object();

    strings_split(&lines, buffer_text(listing), listing->size, '\n');
    for (size_t i = 0; i < lines.count && i < PACKAGE_LIMIT; i++) {
        SCOPED(strings_release) Strings words = {0};
        strings_split(&words, lines.items[i], strlen(lines.items[i]), ' ');
        if (words.count == 3 && json_object_get(preset_named(PRESET_ECOSYSTEM, words.items[0]), "installed") &&
            name_is_valid(words.items[1]) && version_is_valid(words.items[2]))
            package_add(versions, words.items[0], words.items[1], words.items[2]);
    }
    return versions;
}

json_t *versions_in(const Workspace *workspace, const char *sandbox) {
    SCOPED(fork_release) Fork fork = {0};
    SCOPED(fork_run_release) ForkRun run = {0};
    SCOPED(buffer_release) Buffer script = {0};
    Error err = {0};

    FOR_EACH_PRESET (preset, PRESET_ECOSYSTEM) {
        SCOPED(memory_release) char *listing = preset_script(preset, "installed");
        if (*listing)
            buffer_printf(&script, "(\n%s\n) 2>/dev/null\n", listing);
    }
    if (fork_open(workspace, sandbox, &fork, &err) < 0 ||
        fork_run(&fork, &(ForkCommand){.script = buffer_text(&script), .offline = true}, &run, &err) < 0 ||
        run.result.end != SANDBOX_EXITED)
        return NULL;
    SCOPED(json_release) json_t *versions = listing_parse(&run.log);
    return json_object_size(versions) > 0 ? MOVE(versions) : NULL;
}

int versions_at(const Workspace *workspace, const ObjectId *commit, bool by_checks, json_t **ret_versions, Error *err) {
    const Project *project = workspace->spec.project;
    SCOPED(fork_release) Fork fork = {0};
    SCOPED(fork_run_release) ForkRun run = {0};

    int r = fork_open(workspace, workspace->pristine.name.text, &fork, err);
    if (r >= 0)
        r = transfer_commit(&fork, &workspace->spec.commit, commit, err);
    if (r >= 0 && *project->setup && (r = fork_run(&fork, &(ForkCommand){.script = project->setup}, &run, err)) >= 0 &&
        !fork_run_passed(&run))
        return 0;
    for (size_t i = 0; by_checks && i < project->check_count; i++) {
        ForkCommand command = {.script = project->checks[i].run, .env = project->checks[i].env};
        fork_run_release(&run);
        if (r >= 0)
            r = fork_run(&fork, &command, &run, err);
    }
    if (r >= 0)
        *ret_versions = versions_in(workspace, fork.name.text);
    return r;
}

json_t *versions_installed(const Workspace *workspace) {
    return workspace->base.client && !workspace->setup_failed ? versions_in(workspace, workspace->base.name.text)
                                                              : NULL;
}

/* The version that 'to' most likely took the place of: the one that starts most like it. */
static const char *predecessor(const Strings *gone, const char *to) {
    const char *best = NULL;
    size_t longest = 0;

    FOR_EACH_STRING (version, gone) {
        size_t shared = 0;
        while (to[shared] && to[shared] == version[shared])
            shared++;
        if (version_is_valid(version) && (!best || shared > longest)) {
            best = version;
            longest = shared;
        }
    }
    return best;
}

static void moves_add(json_t *moves, const char *ecosystem, const char *name, const json_t *before,
                      const json_t *after) {
    SCOPED(strings_release) Strings old = {0}, gone = {0}, now = {0};

    copies_split(before, name, &old);
    copies_split(before, name, &gone);
    copies_split(after, name, &now);
    strings_sort(&now);
    strings_subtract(&gone, &now);
    FOR_EACH_STRING (to, &now) {
        const char *from = strings_contain(&old, to) ? NULL : predecessor(&gone, to);
        if (from && version_is_valid(to))
            json_array_append_new(
                moves, json_pack("{s:s, s:s, s:s, s:s}", "ecosystem", ecosystem, "name", name, "from", from, "to", to));
    }
}

json_t *versions_added(const json_t *before, const json_t *after) {
    json_t *added = json_array();

    FOR_EACH_PAIR (ecosystem, packages, after)
        FOR_EACH_PAIR (name, version, packages) {
            SCOPED(strings_release) Strings copies = {0};
            if (name_is_valid(name) && !json_object_get(json_object_get(before, ecosystem), name))
                copies_split(packages, name, &copies);
            FOR_EACH_STRING (to, &copies)
                if (version_is_valid(to))
                    json_array_append_new(added,
                                          json_pack("{s:s, s:s, s:s}", "ecosystem", ecosystem, "name", name, "to", to));
        }
    return added;
}

json_t *versions_moved(const json_t *before, const json_t *after) {
    json_t *moves = json_array();

    FOR_EACH_PAIR (ecosystem, packages, after)
        FOR_EACH_PAIR (name, version, packages)
            if (name_is_valid(name))
                moves_add(moves, ecosystem, name, json_object_get(before, ecosystem), packages);
    return moves;
}
