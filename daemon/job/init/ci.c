#include "job/init/ci.h"

#include <ctype.h>

#include "base/quantity.h"
#include "base/text.h"

enum { NOTE_LIMIT = 200, CHECK_LIMIT = 64, COMMAND_LIMIT = 500, NAME_SIZE = 56 };
#define FILE_LIMIT (256 * KIB)
#define WEIGHT_LIMIT MIB
#define RECIPE_LIMIT (24 * KIB)

json_t *draft_new(void) {
    return json_pack("{s:[], s:[], s:[], s:[]}", "checks", "installs", "network", "untranslated");
}

void place_note(const Place *place, const char *format, ...) {
    json_t *notes = json_object_get(place->draft, "untranslated");

    if (json_array_size(notes) > NOTE_LIMIT)
        return;
    SCOPED(memory_release) char *text = FORMAT_ARGUMENTS(format);
    SCOPED(memory_release) char *reason = text_printable(text, strnlen(text, 400), false);
    FOR_EACH_ITEM (note, notes)
        if (text_equal(json_get_text(note, "file"), place->file) && text_equal(json_get_text(note, "reason"), reason))
            return;
    bool last = json_array_size(notes) == NOTE_LIMIT;
    json_array_append_new(notes, json_pack("{s:o, s:I, s:o*, s:s}", "file", json_text(place->file), "line",
                                           (json_int_t) place->line, "job", place->job ? json_text(place->job) : NULL,
                                           "reason", last ? "there is more, which is not listed" : reason));
}

json_t *ci_parse(const Place *place, const Buffer *text, Document *ret_document) {
    Error err = {0};

    if (text->size > FILE_LIMIT)
        place_note(place, "not read: it is larger than %s", size_text(FILE_LIMIT).text);
    else if (document_parse("line", text, ret_document, &err) < 0)
        place_note(place, "not read: line %s", text_after(err.message, "line:") ?: err.message);
    else if (ret_document->root->weight > WEIGHT_LIMIT)
        place_note(place, "not read: with its aliases written out, it is larger than %s", size_text(WEIGHT_LIMIT).text);
    else if (ret_document->root->kind != NODE_MAP)
        place_note(place, "not read: it holds no mapping");
    else
        return node_to_json(ret_document->root);
    return NULL;
}

bool ci_names_delivery(const char *name) {
    return ci_mentions(name, "deploy|deploys|deployment|release|releases|publish|publishing|pages|upload|promote|"
                             "production|staging|goreleaser|automerge");
}

bool ci_names_other_system(const char *name) {
    return ci_mentions(name, "windows|macos|osx|darwin|msvc");
}

bool ci_step_drop(const Place *place, const char *script, const char *why) {
    int size = (int) strcspn(script, "\n");
    /* What follows a change of state would run in the wrong place, or without its secret. */
    bool matters = script_tests(script) || script_kind(script) == COMMAND_STATE;

    place_note(place, "%s%.100s%s left out: `%.*s%s` %s", matters ? "the job '" : "a step is",
               matters ? place->job : "", matters ? "' is" : "", size > 60 ? 60 : size, script,
               size > 60 || script[size] ? " ..." : "", why);
    return !matters;
}

typedef struct Translation {
    const Place *place;
    const json_t *env;
    Strings installs, work; /* Whole scripts, one for each session. */
    size_t commands;
    bool working; /* A later install may need what was done, so it stays in its place. */
    bool tests;
    bool used_pip; /* Without root, it puts programs into a folder that is not on the PATH. */
} Translation;

/* Those of a session's commands that are for `setup` or for the check. */
typedef struct ScriptPart {
    Strings commands;
    size_t useful; /* How many count, without the changes of state at the end. */
} ScriptPart;

static void part_release(ScriptPart *part) {
    strings_release(&part->commands);
}

static void part_add(ScriptPart *part, const char *command, bool useful) {
    strings_add(&part->commands, command);
    if (useful)
        part->useful = part->commands.count;
}

static void part_finish(const ScriptPart *part, const json_t *env, const CiSession *session, bool used_pip,
                        Strings *out) {
    static const char *const roots[] = {"CI_PROJECT_DIR", "GITHUB_WORKSPACE"};
    SCOPED(strings_release) Strings commands = {0};
    SCOPED(memory_release) char *text = strings_join(&part->commands, "\n");

    for (size_t i = 0; i < COUNT_OF(roots); i++)
        if (strstr(text, roots[i]))
            strings_adopt(&commands, xformat("export %s=\"$PWD\"", roots[i]));
    if (ci_mentions(text, "pip install|pip3 install"))
        strings_add(&commands, "export PIP_BREAK_SYSTEM_PACKAGES=1");
    if (used_pip)
        strings_add(&commands, "export PATH=\"$HOME/.local/bin:$PATH\"");
    script_exports(env, &commands);
    for (size_t i = 0; i < part->useful; i++)
        strings_add(&commands, part->commands.items[i]);
    if (part->useful > 0)
        strings_adopt(out, script_join(&commands, session->pipefail));
}

/* These return false if the job cannot be a check, having noted why. */
static bool command_translate(Translation *job, const char *command, ScriptPart *install, ScriptPart *work) {
    CommandKind kind = script_kind(command);
    SCOPED(memory_release) char *variable = script_ci_variable(command, job->env);
    SCOPED(memory_release) char *needs = xformat("needs $%.64s, which only CI has", variable ?: "");

    if (kind == COMMAND_DELIVERY) {
        place_note(job->place, "the job '%.100s' is left out: it deploys or publishes", job->place->job);
        return false;
    }
    if (kind == COMMAND_NOISE)
        return true;
    if (variable || kind == COMMAND_SYSTEM || kind == COMMAND_UPLOAD)
        return ci_step_drop(job->place, command,
                            variable ? needs
                            : kind == COMMAND_UPLOAD
                                ? "uploads coverage"
                                : "needs root or containers; put such tools on the host or in a rootfs");
    if (kind == COMMAND_STATE) {
        part_add(install, command, false);
        part_add(work, command, false);
        return true;
    }
    job->used_pip |= ci_mentions(command, "pip install|pip3 install|pipx install");
    job->working |= kind == COMMAND_WORK;
    job->tests |= kind == COMMAND_WORK && script_tests(command);
    part_add(job->working ? work : install, command, true);
    return true;
}

static bool session_translate(Translation *job, const CiSession *session) {
    SCOPED(strings_release) Strings commands = {0};
    SCOPED(part_release) ScriptPart install = {0}, work = {0};

    FOR_EACH_STRING (command, &session->prelude) {
        part_add(&install, command, false);
        part_add(&work, command, false);
    }
    FOR_EACH_STRING (script, &session->scripts)
        script_split(script, &commands);
    if ((job->commands += commands.count) > COMMAND_LIMIT) {
        place_note(job->place, "the job '%.100s' is left out: it has more than %d commands", job->place->job,
                   COMMAND_LIMIT);
        return false;
    }
    FOR_EACH_STRING (command, &commands)
        if (*command && !command_translate(job, command, &install, &work))
            return false;
    part_finish(&install, job->env, session, job->used_pip, &job->installs);
    part_finish(&work, NULL, session, job->used_pip, &job->work);
    return true;
}

static char *check_name(const json_t *checks, const char *job) {
    SCOPED(buffer_release) Buffer base = {0};
    SCOPED(strings_release) Strings taken = {0};

    for (; *job && base.size < NAME_SIZE; job++)
        if (isascii(*job) && isalnum((unsigned char) *job))
            buffer_append(&base, job, 1);
        else if (base.size > 0 && base.data[base.size - 1] != '-' && job[1])
            buffer_puts(&base, "-");
    FOR_EACH_ITEM (check, checks)
        strings_add(&taken, json_get_label(check, "name"));
    char *name = xstrdup(base.size ? base.data : "check");
    for (int number = 2; strings_contain(&taken, name); number++) {
        free(name);
        name = xformat("%s-%d", base.size ? base.data : "check", number);
    }
    return name;
}

/* Jobs that do the same share a check. */
static bool check_add(const Place *place, const char *pattern, const json_t *env, const Translation *job) {
    json_t *checks = json_object_get(place->draft, "checks");
    SCOPED(memory_release) char *run = script_sequence(&job->work), *name = check_name(checks, place->job);
    SCOPED(json_release)
    json_t *check = json_pack("{s:s, s:o, s:o, s:[o], s:o}", "name", name, "run", json_text(run), "env",
                              json_deep_copy(env), "ci_job", json_text(pattern), "from", json_text(place->file));
    SCOPED(json_release) json_t *installs = json_from_strings(&job->installs);
    SCOPED(json_release)
    json_t *all = json_pack("[O, O, O, O]", checks, json_object_get(place->draft, "installs"), check, installs);

    if (json_array_size(checks) == CHECK_LIMIT || json_dumpb(all, NULL, 0, JSON_COMPACT) > RECIPE_LIMIT)
        return false;
    FOR_EACH_ITEM (other, checks) {
        if (!text_equal(json_get_text(other, "run"), run) || !json_equal(json_object_get(other, "env"), env))
            continue;
        if (!json_has_string(json_object_get(other, "ci_job"), pattern))
            json_array_append_new(json_object_get(other, "ci_job"), json_text(pattern));
        return true;
    }
    json_array_append(checks, check);
    return true;
}

void ci_session_release(CiSession *session) {
    strings_release(&session->prelude);
    strings_release(&session->scripts);
}

void ci_job_add(const Place *place, const char *pattern, const json_t *env, const CiSession *sessions, size_t count) {
    Translation job = {.place = place, .env = env};
    json_t *installs = json_object_get(place->draft, "installs");
    bool usable = pattern[strspn(pattern, " \t\r\n")];

    for (size_t i = 0; usable && i < count; i++)
        usable = session_translate(&job, &sessions[i]);
    if (usable && (job.work.count == 0 || !(job.tests || ci_names_test(place->job))))
        place_note(place, "the job '%.100s' is left out: none of its commands looks like a test or a build",
                   place->job);
    else if (usable && !check_add(place, pattern, env, &job))
        place_note(place, "the job '%.100s' is left out: a draft holds %d checks and %s of commands", place->job,
                   CHECK_LIMIT, size_text(RECIPE_LIMIT).text);
    else if (usable)
        FOR_EACH_STRING (script, &job.installs)
            if (!json_has_string(installs, script))
                json_array_append_new(installs, json_text(script));
    strings_release(&job.installs);
    strings_release(&job.work);
}
