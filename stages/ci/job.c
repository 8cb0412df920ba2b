/* A job as the readers build it, and what its steps are taken to do. */
#include "base/fields.h"
#include "base/text.h"
#include "git/survey.h"
#include "stages/ci/reader.h"
#include "stages/common/pattern.h"
#include "stages/common/shell.h"

/* A command's text is one argument, which Linux limits to 128 KiB. */
enum { TEXT_LIMIT = 60000, REMARK_LIMIT = 20 };

static const char *const role_names[] = {"unsupported", "check", "waiting", "unrelated", NULL};

CiJob ci_job_read(const json_t *json) {
#define KEY(member) FIELD(CiJob, member)
#define LABEL(member) FIELD_LABEL(CiJob, member)
    /* clang-format off */
    static const Field fields[] = {
        LABEL(key), LABEL(group), LABEL(id), LABEL(name), LABEL(title), LABEL(workflow), LABEL(file), KEY(line),
        FIELD_ENUM(CiJob, role, role_names), LABEL(reason), KEY(optional), KEY(awaits), KEY(autofix), KEY(mismatch), KEY(secret),
        KEY(cost), KEY(timeout_minutes),
        KEY(program), LABEL(setup_text), LABEL(check_text), LABEL(setup_key), KEY(image), KEY(services), KEY(notes),
        KEY(doubts), {0},
    };
    /* clang-format on */
    CiJob job = {.json = (json_t *) json};

    fields_read(fields, json, &job);
    return job;
}

json_t *job_add(CiReader *reader, const char *file, int64_t line, const char *workflow, const char *id,
                const char *name) {
    SCOPED(memory_release)
    char *group = xformat("%s %s", file, id), *shown = text_printable(name, strnlen(name, 300), false);
    json_t *job =
        json_pack("{s:o, s:o, s:s, s:s, s:o, s:o, s:I, s:s, s:[], s:[]}", "group", json_text(group), "id",
                  json_text(id), "name", shown, "title", shown, "workflow", json_text(workflow), "file",
                  json_text(file), "line", (json_int_t) line, "role", role_names[CI_JOB_CHECK], "notes", "doubts");

    json_array_append_new(reader->jobs, job);
    return job;
}

void job_set_aside(json_t *job, CiJobRole role, const char *format, ...) {
    SCOPED(memory_release) char *text = FORMAT_ARGUMENTS(format), *reason = text_printable(text, strlen(text), false);

    json_set_text(job, "role", role_names[role]);
    json_set_text(job, "reason", reason);
}

void job_refuse(json_t *job, const char *message) {
    Match match;

    if (MATCHES("^([^:]+\\.ya?ml):(\\d{1,9}): ", message, &match)) {
        json_set_text(job, "file", match.group[1]);
        json_set_int(job, "line", strtol(match.group[2], NULL, 10));
        message += strlen(match.group[0]);
    }
    job_set_aside(job, CI_JOB_UNSUPPORTED, "%s", message);
}

void job_make_optional(json_t *job, const char *reason) {
    json_object_set_new(job, "optional", json_true());
    if (!json_object_get(job, "reason"))
        json_set_text(job, "reason", reason);
}

void job_remark(json_t *job, const char *list, const json_t *step, const char *format, ...) {
    SCOPED(memory_release) char *text = FORMAT_ARGUMENTS(format);
    SCOPED(memory_release)
    char *placed = xformat("%s:%d: %s", json_get_label(step, "file"), (int) json_get_int(step, "line"), text);
    SCOPED(memory_release) char *shown = text_printable(placed, strlen(placed), false);
    json_t *remarks = json_object_get(job, list);

    if (json_array_size(remarks) < REMARK_LIMIT && !json_has_string(remarks, shown))
        json_array_append_new(remarks, json_text(shown));
}

static void commands_list(const char *script, Strings *out) {
    SCOPED(shell_commands_release) ShellCommands commands = {0};

    shell_split(script, &commands);
    for (size_t i = 0; i < commands.count; i++) {
        char *command = strings_join(&commands.items[i], " ");
        pattern_replace(pattern_of(json_get_label(ci_data(CI_COMMANDS), "wrappers")), "", &command);
        strings_adopt(out, command);
    }
}

/* As CiJob has it, or 0 if it neither lints nor tests. */
static int64_t command_cost(const char *command) {
    if (ci_text_is("install", command) || ci_text_is("neutral", command))
        return 0;
    return ci_text_is("lint", command) ? 1 : ci_text_is("types", command) ? 2 : ci_text_is("test", command) ? 3 : 0;
}

StepKind script_kind(const char *script, const char *name) {
    SCOPED(strings_release) Strings commands = {0};
    bool installs = false, aside = false, other = false, checks = false;

    commands_list(script, &commands);
    FOR_EACH_STRING (command, &commands) {
        if (ci_text_is("neutral", command))
            continue;
        if (ci_text_is("delivery", command))
            return STEP_DELIVERS;
        if (ci_text_is("engine", command))
            return STEP_NEEDS_ENGINE;
        bool is_aside = ci_text_is("upload", command) || ci_text_is("tuning", command);
        *(ci_text_is("install", command) ? &installs : is_aside ? &aside : &other) = true;
        checks |= command_cost(command) > 0;
    }
    if (other)
        return !checks && ci_text_is("setup_name", name) ? STEP_PREPARES : STEP_CHECKS;
    return aside ? STEP_ASIDE : installs ? STEP_PREPARES : STEP_NEUTRAL;
}

/* What a run of steps comes to. */
typedef struct Summary {
    Buffer text;
    json_t *effect; /* All that decides what they do. */
    bool partly;
} Summary;

static void summary_release(Summary *summary) {
    buffer_release(&summary->text);
    json_release(&summary->effect);
}

static void summary_add(Summary *summary, const json_t *step) {
    const char *text = json_get_label(step, "text");

    if (!json_get_bool(step, "quiet") && *text && summary->text.size + strlen(text) < TEXT_LIMIT)
        buffer_printf(&summary->text, "%s%s", text, text_ends_with(text, "\n") ? "" : "\n");
    for (const char *const *key = (const char *[]){"text", "effect", "tool", "version", "id", "shell", NULL}; *key;
         key++)
        json_array_append(summary->effect, json_object_get(step, *key) ?: json_null());
    summary->partly |= json_get_bool(step, "partly");
    FOR_EACH_ITEM (inner, json_object_get(step, "steps"))
        summary_add(summary, inner);
}

/* What a set-up leaves running would not be there for the check. */
static bool step_is_setup(const json_t *step) {
    FOR_EACH_ITEM (inner, json_object_get(step, "steps"))
        if (!step_is_setup(inner))
            return false;
    return json_object_get(step, "steps") ||
           (json_get_int(step, "kind") != STEP_CHECKS &&
            (json_get_bool(step, "quiet") || !ci_text_is("background", json_get_text(step, "text"))));
}

static bool steps_have_tool(const json_t *steps, const char *tool) {
    FOR_EACH_ITEM (step, steps)
        if (text_equal(json_get_text(step, "tool"), tool) || steps_have_tool(json_object_get(step, "steps"), tool))
            return true;
    return false;
}

/* CI's machines have some tools that no step asks for, and some programs fetch their own toolchain. */
static void tools_imply(CiReader *reader, const json_t *job, json_t *steps, const Buffer *text) {
    FOR_EACH_PAIR (name, tool, ci_data(CI_TOOLS)) {
        FOR_EACH_ITEM (rule, steps_have_tool(steps, name) ? NULL : json_object_get(tool, "implied")) {
            SCOPED(strings_release) Strings found = {0};
            json_t *step = NULL;

            match_all(json_get_label(rule, "by"), text, &found);
            if (found.count > 0)
                (void) tool_step(reader, name, json_get_bool(rule, "gives_version") ? found.items[0] : "", "", &step,
                                 IGNORE_ERROR("no file is named"));
            if (!step)
                continue;
            json_object_update_new(step, json_pack("{s:O, s:O, s:b}", "file", json_object_get(job, "file"), "line",
                                                   json_object_get(job, "line"), "implied", true));
            json_array_insert_new(steps, 0, step);
            break;
        }
    }
}

static void steps_tidy(json_t *steps) {
    FOR_EACH_ITEM (step, steps) {
        if (json_get_int(step, "kind") == STEP_PREPARES)
            json_object_set_new(step, "prepares", json_true());
        for (const char *const *key = (const char *[]){"kind", "text", "effect", "partly", "quiet", NULL}; *key; key++)
            json_object_del(step, *key);
        steps_tidy(json_object_get(step, "steps"));
    }
}

static int64_t cost_of(const char *text) {
    SCOPED(strings_release) Strings commands = {0};
    int64_t cost = 0;

    commands_list(text, &commands);
    FOR_EACH_STRING (command, &commands)
        cost = command_cost(command) > cost ? command_cost(command) : cost;
    return cost;
}

/* A job that publishes is a check only as far as it lints or tests before that. */
static void role_settle(json_t *job, int64_t cost, bool works) {
    const char *stop = json_string_value(json_array_get(json_object_get(job, "doubts"), 0));
    const char *cut = json_get_text(job, "cut");
    bool delivers = json_get_bool(job, "delivers") || ci_text_is("delivery_name", json_get_text(job, "id"));

    if (cost == 0 && (delivers || (cut && !stop))) {
        job_set_aside(job, CI_JOB_UNRELATED, "%s", cut ?: "it deploys or publishes");
        json_object_set_new(job, "skipped", json_boolean(!strstr(cut ?: "", "service")));
    } else if (stop && !works) {
        job_refuse(job, stop);
    } else if (json_get_bool(job, "fixes") || (json_get_bool(job, "commits") && cost < 3) ||
               ci_text_is("autofix_name", json_get_text(job, "group"))) {
        json_object_set_new(job, "autofix", json_true());
        json_set_int(job, "cost", 4);
    }
}

void job_finish(CiReader *reader, json_t *job, json_t *program) {
    json_t *steps = json_object_get(program, "steps");
    SCOPED(summary_release) Summary all = {.effect = json_array()}, setup = {.effect = json_array()};
    SCOPED(summary_release) Summary check = {.effect = json_array()};
    size_t count = 0;

    FOR_EACH_ITEM (step, steps)
        summary_add(&all, step);
    if (!json_object_get(job, "image"))
        tools_imply(reader, job, steps, &all.text);
    while (count < json_array_size(steps) && step_is_setup(json_array_get(steps, count)))
        count++;
    bool works = count < json_array_size(steps);
    count -= !works && count > 0;
    FOR_EACH_ITEM (step, steps)
        summary_add(step_index < count ? &setup : &check, step);

    json_array_append(setup.effect, json_object_get(program, "known_env"));
    json_array_append(setup.effect, setup.partly ? json_object_get(program, "contexts") : json_null());
    FOR_EACH_PAIR (name, value, json_object_get(program, "variables"))
        if (strstr(buffer_text(&setup.text), name))
            json_array_append(setup.effect, value);
    SCOPED(memory_release) char *effect = json_dumps(setup.effect, JSON_COMPACT | JSON_SORT_KEYS);
    int64_t cost = cost_of(buffer_text(&check.text));

    steps_tidy(steps);
    json_object_del(program, "known_env");
    json_set_text(program, "commit", reader->source->commit->hex);
    json_set_int(program, "setup_steps", (int64_t) count);
    json_object_set_new(job, "program", program);
    json_set_text(job, "setup_text", buffer_text(&setup.text));
    json_set_text(job, "check_text", buffer_text(&check.text));
    json_set_text(job, "setup_key", text_digest(effect).hex);
    bool lints = ci_text_is("lint", json_get_text(job, "id")) || ci_text_is("lint", json_get_text(job, "title"));
    json_set_int(job, "cost", lints ? 1 : cost ?: 3);
    role_settle(job, lints && works ? 1 : cost, works);
    SCOPED(memory_release)
    char *written = json_dumps(steps, JSON_COMPACT), *env = json_dumps(json_object_get(program, "env"), JSON_COMPACT);
    json_object_set_new(job, "secret", json_boolean(ci_text_is("secret", env)));
    if (ci_text_is("about_pull", written) && !ci_text_is("reads_files", buffer_text(&all.text)))
        job_set_aside(job, CI_JOB_UNRELATED, "it is about the pull request, not its files");
}

json_t *job_as_step(const json_t *producer) {
    CiJob job = ci_job_read(producer);
    SCOPED(memory_release) char *text = xformat("darn-runs-first\n%s%s", job.setup_text, job.check_text);

    return json_pack("{s:o, s:o, s:s, s:I, s:o, s:s, s:i}", "job", json_deep_copy(job.program), "name",
                     json_sprintf("the job '%s'", job.name), "file", job.file, "line", (json_int_t) job.line, "text",
                     json_text(text), "effect", job.group, "kind", STEP_PREPARES);
}
