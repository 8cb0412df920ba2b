/* darn init */
#include "base/fs.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/fix/progress.h"
#include "cli/sandbox/policy_options.h"
#include "cli/table.h"

static int exists_fail(const char *path, Error *err) {
    return error_set(err, COMMAND_FAILED, "'%s' exists already; without --write, the draft is printed", path);
}

/* Said before the trial, which may take minutes. */
static int destination_check(const char *path, Error *err) {
    SCOPED(memory_release) char *folder = path_parent(path);

    if (lstat(path, &(struct stat){0}) == 0)
        return exists_fail(path, err);
    return access(folder, W_OK) < 0 ? error_set(err, -EINVAL, "cannot write in '%s': %s", folder, strerror(errno)) : 0;
}

static int draft_save(const char *path, const char *yaml, Error *err) {
    SCOPED(fd_release) int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);

    if (fd < 0)
        return errno == EEXIST ? exists_fail(path, err) : error_add(err, -errno, "cannot create '%s'", path);
    int r = fd_write_all(fd, yaml, strlen(yaml));
    if (r >= 0)
        return 0;
    (void) unlink(path);
    return error_add(err, r, "cannot write '%s'", path);
}

static void notes_print(const json_t *notes) {
    SCOPED(table_release) Table table = {.columns = 2, .indent = 2};

    FOR_EACH_ITEM (note, notes) {
        int line = (int) json_get_int(note, "line");
        table_cell(&table, STYLE_DIM, "%s%s%.0d", json_get_label(note, "file"), line ? ":" : "", line);
        table_cell(&table, STYLE_PLAIN, "%s", json_get_label(note, "reason"));
    }
    table_print_section(&table, "What darn cannot run:", stderr);
}

static void trial_print(const json_t *trial) {
    SCOPED(table_release) Table table = {.columns = 3, .indent = 2};
    const char *outcome = json_get_label(trial, "outcome");

    print_styled(stderr, STYLE_BOLD, "\nTried in a sandbox:\n");
    FOR_EACH_ITEM (check, json_object_get(trial, "checks")) {
        table_cell(&table, STYLE_PLAIN, "%s", json_get_label(check, "name"));
        table_cell(&table, style_of_status(json_get_label(check, "verdict")), "%s", json_get_label(check, "verdict"));
        table_cell(&table, STYLE_PLAIN, "%s", json_get_label(check, "reason"));
    }
    table_print(&table, stderr);
    if (text_equal(outcome, "infra"))
        print_styled(stderr, STYLE_RED, "  It could not run: %s\n", json_get_label(trial, "reason"));
    if (!text_equal(outcome, "passed"))
        print_styled(stderr, STYLE_PLAIN, "If CI passes on this commit, edit the draft. --verbose shows all output.\n");
}

static void result_print(const Invocation *call, const json_t *result) {
    const char *path = invocation_value(call, "write");

    if (!path)
        fputs(json_get_label(result, "yaml"), stdout);
    (void) fflush(stdout);
    /* The draft ends with the same list. */
    if (path || !isatty(STDOUT_FILENO))
        notes_print(json_object_get(result, "untranslated"));
    if (json_is_object(json_object_get(result, "trial")))
        trial_print(json_object_get(result, "trial"));
    else if (json_array_size(json_object_get(result, "checks")) + json_array_size(json_object_get(result, "jobs")) ==
                 0 &&
             !json_has_string(json_object_get(result, "kept"), "checks"))
        print_styled(stderr, STYLE_YELLOW, "\nNo check was found; add `check:` to the draft.\n");
    if (path)
        print_styled(stdout, STYLE_PLAIN, "\nWrote %s. Read it before you use it.\n", path);
}

static int init(const Invocation *call, Error *err) {
    SCOPED(json_release)
    json_t *spec = json_pack("{s:{}, s:b, s:b}", "project", "repository", invocation_has(call, "repository"), "try",
                             !invocation_has(call, "no-try"));
    SCOPED(json_release) json_t *result = NULL;
    const char *path = invocation_value(call, "write");

    int r = option_directory(invocation_operand(call, 0) ?: ".", spec, err);
    if (r >= 0)
        r = recipe_options_read(call, json_object_get(spec, "project"), err);
    if (r >= 0 && path)
        r = destination_check(path, err);
    if (r >= 0)
        r = progress_job_run(call, "init", spec, NULL, &result, err);
    if (r >= 0 && path)
        r = draft_save(path, json_get_label(result, "yaml"), err);
    if (r < 0)
        return r;
    if (call->json)
        print_json(result);
    else
        result_print(call, result);
    return EXIT_DONE;
}

const Command command_init = {
    .name = "init",
    .summary = "Draft a project's configuration from its remote, its files and its CI",
    .operands = "[DIR]",
    .details = "The draft holds only what darn cannot read from the repository: where it is, and which registries it\n"
               "may reach. The jobs of CI are the checks, so a setup and a check are drafted only if there are none.\n"
               "It lists the jobs that darn cannot run, and tries each of the others once, in a sandbox.\n"
               "The folder is never changed, and no file is overwritten.\n"
               "\n"
               "It exits 0 once there is a draft, however the checks went.",
    .examples = "darn init ~/shop --write darn.yaml\n"
                "darn init --repository --write .darn.yaml\n"
                "darn init --no-try | less",
    .options =
        (const CommandOption[]){
            {.name = "write",
             .letter = 'w',
             .value = "FILE",
             .help = "save the draft in a new file, and do not print it"},
            {.name = "repository", .help = "draft a .darn.yaml, which holds only the setup and the checks"},
            {.name = "no-try", .help = "run nothing"},
            {.name = "timeout", .value = "TIME", .help = "the limit for each command (default: 10m)"},
            {.name = "verbose", .letter = 'v', .help = "show the output of every command"},
            {0},
        },
    .run = init,
};
