/* Runs a program's steps, and keeps what they leave for those after them. */
#include "base/fs.h"
#include "base/quantity.h"
#include "base/text.h"
#include "stages/ci/expression.h"
#include "stages/ci/runner/runner.h"

#define FILE_LIMIT (16 * MIB)

/* The job itself, or one action in it. */
typedef struct Frame {
    const json_t *program;
    json_t *state;
    json_t *contexts;  /* Its own "steps", "inputs" and "github". */
    const json_t *env; /* Of the steps that it is part of, on top of the state's; may be NULL. */
} Frame;

static int steps_run(const Frame *frame, const json_t *steps, size_t first, size_t end, const json_t **ret_failed);

json_t *state_new(void) {
    return json_pack("{s:{}, s:[], s:{}}", "env", "path", "steps");
}

static char *hash_files(const Strings *globs) {
    static const char script[] =
        "shopt -s globstar nullglob dotglob; IFS=; files=()\n"
        "for glob; do case $glob in '!'*) GLOBIGNORE+=${GLOBIGNORE:+:}${glob#?} ;; esac; done\n"
        "for glob; do for file in $glob $glob/**; do [ ! -f \"$file\" ] || files+=(\"$file\"); done; done\n"
        "[ ${#files[@]} = 0 ] || printf \"$(for file in \"${files[@]}\"; do sha256sum <\"$file\"; done | cut -c-64 |\n"
        "    tr -d '\\n' | sed 's/../\\\\x&/g')\" | sha256sum | cut -c-64 | tr -d '\\n'";
    SCOPED(strings_release) Strings argv = {0};

    strings_extend(&argv, &(Strings){(char *[]){"bash", "-c", (char *) script, "hashFiles", NULL}, 4});
    strings_extend(&argv, globs);
    return command_output(argv.items);
}

static ExpressionScope scope_of(const Frame *frame) {
    return (ExpressionScope){frame->contexts, hash_files};
}

/* Adds the expanded values, as text. */
static int texts_add(const Frame *frame, const json_t *written, json_t *out, Error *err) {
    ExpressionScope scope = scope_of(frame);
    SCOPED(json_release) json_t *values = NULL;

    int r = template_value(&scope, written, &values, err);
    FOR_EACH_PAIR (name, value, values) {
        SCOPED(memory_release) char *text = value_text(value);
        json_set_text(out, name, text);
    }
    return r;
}

/* Sets the context "env" to what the job, earlier steps and the enclosing steps have made of it. */
static json_t *env_renew(const Frame *frame) {
    json_t *env = json_copy(json_object_get(frame->state, "env"));

    json_object_update(env, (json_t *) frame->env);
    json_object_set_new(frame->contexts, "env", env);
    return env;
}

/* The gateway's settings in these two must outlast the job's own. */
static void variable_set(const json_t *program, const char *name, const char *value) {
    const char *old = TEXT_IS_ANY(name, "NODE_OPTIONS", "JAVA_TOOL_OPTIONS") ? getenv(name) : NULL;
    SCOPED(memory_release) char *both = old && !strstr(value, old) ? xformat("%s %s", old, value) : NULL;

    if (!json_has_string(json_object_get(program, "fixed"), name) && !(old && strstr(old, value)))
        (void) setenv(name, both ?: value, 1);
}

/* What a fixer has put before the PATH that `runner exec` made stays first. */
static void environment_apply(const json_t *program, const json_t *state, const json_t *env) {
    const char *now = getenv("PATH") ?: "", *made = getenv("DARN_CI_PATH");
    const char *place = made ? strstr(now, made) : NULL;
    SCOPED(buffer_release) Buffer path = {0};
    SCOPED(memory_release) char *plain = xstrdup(place ? getenv("DARN_CI_PLAIN_PATH") ?: "" : now);

    buffer_append(&path, now, place ? (size_t) (place - now) : 0);
    size_t head = path.size;
    FOR_EACH_ITEM (folder, json_object_get(state, "path"))
        buffer_printf(&path, "%s:", json_string_value(folder));
    buffer_printf(&path, RUNNER_FOLDER "/bin:%s", json_get_text(env, "PATH") ?: plain);
    for (int own = 0; own < 2; own++)
        FOR_EACH_PAIR (name, value, own ? env : json_object_get(program, "variables"))
            variable_set(program, name, json_string_value(value) ?: "");
    (void) setenv("DARN_CI_PLAIN_PATH", plain, 1);
    (void) setenv("DARN_CI_PATH", path.data + head, 1);
    (void) setenv("PATH", path.data, 1);
}

void program_enter(const json_t *program, json_t *state) {
    environment_apply(program, state, json_object_get(state, "env"));
}

/* Reads NAME=VALUE and NAME<<END lines. */
static void assignments_read(const char *path, json_t *out) {
    SCOPED(buffer_release) Buffer text = {0};

    (void) file_read(AT_FDCWD, path, FILE_LIMIT, &text, IGNORE_ERROR("the step removed it"));
    for (char *line, *rest = text.data; (line = strsep(&rest, "\n"));) {
        char *equals = strchr(line, '='), *arrows = strstr(line, "<<");
        if (equals && (!arrows || equals < arrows)) {
            *equals = '\0';
            json_set_text(out, line, equals + 1);
        } else if (arrows) {
            SCOPED(buffer_release) Buffer value = {0};
            *arrows = '\0';
            for (char *more, *joint = ""; (more = strsep(&rest, "\n")) && !text_equal(more, arrows + 2); joint = "\n")
                buffer_printf(&value, "%s%s", joint, more);
            json_set_text(out, line, buffer_text(&value));
        }
    }
}

static void shell_words(const char *shell, const char *script, Strings *out) {
    static const char *const known[][2] = {{"bash", "bash --noprofile --norc -eo pipefail {0}"},
                                           {"sh", "sh -e {0}"},
                                           {"python", "python {0}"},
                                           {"pwsh", "pwsh -command . {0}"}};
    SCOPED(memory_release) char *line = NULL;

    shell = *shell ? shell : access("/bin/bash", X_OK) == 0 ? "bash -e {0}" : "sh";
    for (size_t i = 0; i < COUNT_OF(known); i++)
        shell = text_equal(shell, known[i][0]) ? known[i][1] : shell;
    const char *hole = strstr(shell, "{0}");
    line =
        xformat("exec %.*s%s%s", (int) (hole ? hole - shell : 0), shell, hole ? script : shell, hole ? hole + 3 : "");
    strings_extend(out, &(Strings){(char *[]){"/bin/sh", "-c", line, NULL}, 3});
}

static int script_run(const Frame *frame, const json_t *step, const json_t *env, json_t *outputs, Error *err) {
    static const char *const files[] = {"GITHUB_ENV",          "GITHUB_OUTPUT", "GITHUB_PATH",
                                        "GITHUB_STEP_SUMMARY", "GITHUB_STATE",  "step"};
    static unsigned number;
    SCOPED(json_release) json_t *texts = json_object();
    SCOPED(json_release)
    json_t *written = json_pack("{s:O, s:O?, s:O?}", "run", json_object_get(step, "run"), "shell",
                                json_object_get(step, "shell") ?: json_object_get(frame->program, "shell"), "folder",
                                json_object_get(step, "working-directory"));
    SCOPED(strings_release) Strings paths = {0}, argv = {0}, folders = {0};

    int r = texts_add(frame, written, texts, err);
    number++;
    for (size_t i = 0; r >= 0 && i < COUNT_OF(files); i++) {
        const char *text = i + 1 == COUNT_OF(files) ? json_get_label(texts, "run") : "";
        /* The script's name is in the shell's messages, so it is the same in every run. */
        strings_adopt(&paths, xformat(RUNNER_TEMP "/%s-%u", files[i], number));
        (void) unlink(paths.items[i]);
        if ((r = file_write_text(AT_FDCWD, paths.items[i], O_CREAT | O_TRUNC, 0755, text)) < 0)
            return error_add(err, r, "cannot write '%s'", paths.items[i]);
    }
    if (r < 0)
        return r;
    shell_words(json_get_label(texts, "shell"), paths.items[paths.count - 1], &argv);

    pid_t pid = fork();
    if (pid == 0) {
        const char *folder = json_get_label(texts, "folder");
        environment_apply(frame->program, frame->state, env);
        for (size_t i = 0; i + 1 < COUNT_OF(files); i++)
            (void) setenv(files[i], paths.items[i], 1);
        (void) setenv("GITHUB_ACTION_PATH", json_get_label(json_object_get(frame->contexts, "github"), "action_path"),
                      1);
        if (*folder && chdir(folder) < 0) {
            fprintf(stderr, "darn-ci: cannot enter '%s': %s\n", folder, strerror(errno));
            _exit(1);
        }
        command_become(argv.items);
    }
    int status = child_wait(pid);
    assignments_read(paths.items[0], json_object_get(frame->state, "env"));
    assignments_read(paths.items[1], outputs);
    (void) file_read_split(AT_FDCWD, paths.items[2], '\n', &folders);
    FOR_EACH_STRING (folder, &folders)
        json_array_insert_new(json_object_get(frame->state, "path"), 0, json_text(folder));
    return status;
}

static int action_run(const Frame *frame, const json_t *step, const json_t *own_env, json_t *outputs,
                      const json_t **ret_failed, Error *err) {
    SCOPED(json_release) json_t *contexts = json_copy(frame->contexts);
    json_t *github = json_copy(json_object_get(contexts, "github")) ?: json_object(), *inputs = json_object();
    Frame inner = {frame->program, frame->state, contexts, own_env};

    json_object_set(github, "action_path", json_object_get(step, "action_path"));
    json_object_set(github, "action_ref", json_object_get(step, "action_ref"));
    json_object_update_new(contexts, json_pack("{s:o, s:o, s:{}}", "github", github, "inputs", inputs, "steps"));
    int r = texts_add(frame, json_object_get(step, "with"), inputs, err);
    if (r < 0)
        return r;
    int status = steps_run(&inner, json_object_get(step, "steps"), 0, SIZE_MAX, ret_failed);
    env_renew(&inner);
    r = status == 0 ? texts_add(&inner, json_object_get(step, "outputs"), outputs, err) : 0;
    return r < 0 ? r : status;
}

/* It gets a copy of the project, and tools of its own. */
static int producer_run(const json_t *step) {
    static unsigned number;
    SCOPED(memory_release) char *folder = xformat(RUNNER_FOLDER "/first-%d-%u", getpid(), number++);
    SCOPED(memory_release) char *work = xformat("%s/work", folder), *tools = xformat("%s/tools", folder);

    pid_t pid = fork();
    if (pid != 0)
        return child_wait(pid);
    if ((pid = fork()) == 0)
        command_become(
            (char *[]){"/bin/sh", "-c", "rm -rf \"$0\" && mkdir -p \"$0/tools\" && cp -a . \"$0/work\"", folder, NULL});
    if (child_wait(pid) != 0 || chdir(work) < 0)
        _exit(RUNNER_BROKEN);

    json_t *program = json_object_get(step, "job"), *variables = json_object_get(program, "variables");
    json_set_text(json_object_get(json_object_get(program, "contexts"), "github"), "workspace", work);
    json_set_text(variables, json_object_get(variables, "GITLAB_CI") ? "CI_PROJECT_DIR" : "GITHUB_WORKSPACE", work);
    json_set_text(variables, "RUNNER_TOOL_CACHE", tools);
    json_t *state = state_new();
    json_set_text(json_object_get(state, "env"), "DARN_KEEPS_ARTIFACTS", "true");
    _exit(program_run(program, state, 0, SIZE_MAX));
}

static int step_run(const Frame *frame, const json_t *step, const json_t **ret_failed, Error *err) {
    SCOPED(json_release)
    json_t *own_env = json_copy((json_t *) frame->env) ?: json_object(), *outputs = json_object(), *excused = NULL;
    ExpressionScope scope = scope_of(frame);
    json_t *env = env_renew(frame);
    bool runs = true;

    int r = texts_add(frame, json_object_get(step, "env"), own_env, err);
    json_object_update(env, own_env);
    if (r < 0 || (r = condition_test(&scope, json_object_get(step, "if"), &runs, err)) < 0 ||
        (r = template_value(&scope, json_object_get(step, "continue-on-error"), &excused, err)) < 0)
        return r;
    int status = !runs                            ? 0
                 : json_object_get(step, "job")   ? producer_run(step)
                 : json_object_get(step, "steps") ? action_run(frame, step, own_env, outputs, ret_failed, err)
                                                  : script_run(frame, step, env, outputs, err);
    const char *outcome = !runs ? "skipped" : status ? "failure" : "success";
    if (status > 0 && (json_is_true(excused) || text_equal(json_string_value(excused), "true"))) {
        status = 0;
        *ret_failed = NULL;
    }
    if (json_get_text(step, "id"))
        json_object_set_new(json_object_get(frame->contexts, "steps"), json_get_label(step, "id"),
                            json_pack("{s:O, s:s, s:s}", "outputs", outputs, "outcome", outcome, "conclusion",
                                      runs && !status ? "success" : outcome));
    return status;
}

static bool step_is_at(const json_t *step, const char *variable) {
    SCOPED(memory_release)
    char *place = xformat("\n%s:%d\n", json_get_label(step, "file"), (int) json_get_int(step, "line"));
    return strstr(getenv(variable) ?: "", place);
}

/* Sets *ret_failed to the innermost step that failed. */
static int steps_run(const Frame *frame, const json_t *steps, size_t first, size_t end, const json_t **ret_failed) {
    for (size_t i = first; i < end && i < json_array_size(steps); i++) {
        json_t *step = json_array_get(steps, i);
        Error err = {0};

        if (step_is_at(step, RUNNER_STOP))
            exit(0);
        if (step_is_at(step, RUNNER_EXCUSED))
            json_object_set_new(step, "continue-on-error", json_true());
        if (first > 0)
            fprintf(stderr, RUNNER_STEP "%s:%d\n", json_get_label(step, "file"), (int) json_get_int(step, "line"));
        int status = step_run(frame, step, ret_failed, &err);
        if (status < 0) {
            fprintf(stderr, "darn-ci: %s\n", err.message);
            json_object_set_new(step, "prepares", json_true());
        }
        if (status == 0 && first > 0 && step_is_at(step, RUNNER_LAST))
            exit(0);
        if (status == 0)
            continue;
        *ret_failed = *ret_failed ?: step;
        if (json_get_bool(step, "secret"))
            json_object_set_new((json_t *) *ret_failed, "secret", json_true());
        return status < 0 ? RUNNER_BROKEN : status;
    }
    return 0;
}

int program_run(const json_t *program, json_t *state, size_t first, size_t end) {
    SCOPED(json_release) json_t *contexts = json_copy(json_object_get(program, "contexts")), *outputs = json_object();
    const Frame frame = {program, state, contexts, NULL};
    const json_t *failed = NULL;
    Error err = {0};

    json_object_set(contexts, "steps", json_object_get(state, "steps"));
    (void) json_dump_file(json_object_get(json_object_get(contexts, "github"), "event"), RUNNER_EVENT, 0);
    FOR_EACH_ITEM (layer, first == 0 ? json_object_get(program, "env") : NULL) {
        env_renew(&frame);
        (void) texts_add(&frame, layer, json_object_get(state, "env"), &err);
    }
    int status = steps_run(&frame, json_object_get(program, "steps"), first, end, &failed);
    if (failed)
        fprintf(stderr, "\n" RUNNER_FAILED "%s:%d%s%s\n", json_get_label(failed, "file"),
                (int) json_get_int(failed, "line"), json_get_bool(failed, "prepares") ? RUNNER_PREPARES : "",
                json_get_bool(failed, "secret") ? RUNNER_SECRET : "");
    env_renew(&frame);
    if (status == 0 && end == SIZE_MAX && texts_add(&frame, json_object_get(program, "outputs"), outputs, &err) >= 0)
        (void) json_dump_file(outputs, RUNNER_OUTPUTS, 0);
    return status;
}
