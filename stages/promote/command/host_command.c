#include "stages/promote/command/host_command.h"

#include <fnmatch.h>
#include <glob.h>
#include <inttypes.h>
#include <pwd.h>
#include <strings.h>

#include "base/confine/confine.h"
#include "base/confine/keeper.h"
#include "base/fs.h"
#include "base/process.h"
#include "base/quantity.h"
#include "base/redact.h"
#include "base/state.h"
#include "base/text.h"
#include "config/config.h"
#include "sandbox/toolchain.h"
#include "stages/common/job_events.h"
#include "stages/verify/reproduce.h"

/* What a stage's command sees: the host, without darn's secrets, state and environment, and with what the operator
 * hands the stage. */

/* Starts zeroed. */
typedef struct HostView {
    Confinement confinement;
    Strings env; /* As for a Process. */
} HostView;

/* Besides those that a sandbox gets. Any other variable of darnd's may be a secret. */
static const char *const inherited[] = {
    "PATH",
    "HOME",
    "USER",
    "LOGNAME",
    "SHELL",
    "TERM",
    "TMPDIR",
    "LC_*",
    "XDG_*_HOME",
    "XDG_*_DIR",
    "XDG_*_DIRS",
    "JAVA_HOME",
    "CARGO_HOME",
    "RUSTUP_HOME",
    "GOPATH",
    "GOROOT",
    "GOCACHE",
    "GOPROXY",
    "NVM_DIR",
    "PYENV_ROOT",
    "VIRTUAL_ENV",
    "*_PROXY",
    "*_proxy",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "*_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
    "LD_LIBRARY_PATH",
};

/* Whether or not this darnd uses them: its user may be an admin of the system's. */
static const char *const system_paths[] = {STATE_SYSTEM, "/etc/darn/darn.yaml", "/etc/darn/keys",
                                           "/etc/darn/credentials", "/run/credentials"};

/* The options that hold the stage's "credentials", "env" and "user_manager". They are today's while the stage is still
 * configured, so that an old step can be rolled back after a key has moved. */
static const json_t *host_command_grants(const StageRun *run) {
    const json_t *stages = run->project->stages;
    return json_object_get(stages, json_get_label(run->options, "name")) ?: run->options;
}

static bool is_inherited(const char *name, const char *value) {
    bool listed = variable_passes(name);

    for (size_t i = 0; i < COUNT_OF(inherited); i++)
        listed = listed || fnmatch(inherited[i], name, 0) == 0;
    /* A proxy's address may hold a password. */
    return listed && !(strcasestr(name, "proxy") && strchr(value, '@'));
}

static void variables_set(Strings *env, const json_t *variables) {
    FOR_EACH_PAIR (name, value, variables)
        strings_set_variable(env, name, json_string_value(value));
}

static bool is_below(const char *path, const char *real_folder) {
    SCOPED(memory_release) char *real = text_empty(path) ? NULL : realpath(path, NULL);
    return real && path_is_within(real, real_folder) && !text_equal(real, real_folder);
}

static void secrets_hide(const StageRun *run, Confinement *confinement) {
    SCOPED(buffer_release) Buffer file = {0};
    SCOPED(memory_release) char *own_state = state_own_folder(NULL, "");

    json_bytes_read(run->config_file, &file);
    confinement_add(confinement, COVER_HIDE, file.data);
    FOR_EACH_ITEM (path, run->secret_files)
        confinement_add(confinement, COVER_HIDE, json_string_value(path));
    confinement_add(confinement, COVER_HIDE, getenv("CREDENTIALS_DIRECTORY"));
    confinement_add(confinement, COVER_HIDE, run->state);
    confinement_add(confinement, COVER_HIDE, own_state);
    for (size_t i = 0; i < COUNT_OF(system_paths); i++)
        confinement_add(confinement, COVER_HIDE, system_paths[i]);
}

/* Whoever can read a disk can read every file on it. */
static void disks_hide(Confinement *confinement) {
    SCOPED(dir_release) DIR *devices = opendir("/dev");

    for (const struct dirent *entry; devices && (entry = readdir(devices));) {
        SCOPED(memory_release) char *path = xformat("/dev/%s", entry->d_name);
        if (entry->d_type == DT_BLK && access(path, R_OK) == 0)
            confinement_add(confinement, COVER_HIDE, path);
    }
}

/* The user's service manager starts anything for whoever asks, and outside the confinement. */
static void user_manager_hide(Confinement *confinement) {
    SCOPED(memory_release) char *usual = xformat("/run/user/%u", geteuid());
    const char *folders[] = {usual, getenv("XDG_RUNTIME_DIR") ?: usual};

    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        SCOPED(memory_release) char *bus = xformat("%s/bus", folders[i]), *manager = xformat("%s/systemd", folders[i]);
        confinement_add(confinement, COVER_HIDE, bus);
        confinement_add(confinement, COVER_HIDE, manager);
    }
}

/* The system unit's home lies in the state, and holds settings that darnd's own git obeys. Tools need a home for their
 * caches, so each project gets another. */
static int home_replace(const StageRun *run, const char *state, HostView *view, Error *err) {
    SCOPED(memory_release) char *home = xformat("%s/homes/%s", state, run->project->name);
    SCOPED(memory_release) char *own = getenv("HOME") ? realpath(getenv("HOME"), NULL) : NULL;

    if (!is_below(own, state) && !text_equal(own, state))
        return 0;
    int r = directory_create(AT_FDCWD, home, 0700, err);
    confinement_add(&view->confinement, COVER_SHOW, home);
    strings_set_variable(&view->env, "HOME", home);
    return r;
}

/* The exports of this step and of the one that it replaces, and a target that was put in the state. The folder that
 * a command runs in is no guide: it may be the link `current`, which the project's code can point anywhere. */
static void work_show(const StageRun *run, const char *state, Confinement *confinement) {
    const char *target = json_get_text(run->options, "path");
    SCOPED(memory_release) char *previous = stage_journal(state, json_get_int(stage_previous(run), "step"));
    SCOPED(memory_release) char *tree = xformat("%s/tree", run->journal), *previous_tree = xformat("%s/tree", previous);

    confinement_add(confinement, COVER_SHOW, tree);
    confinement_add(confinement, COVER_SHOW, previous_tree);
    if (is_below(target, state) && (text_after(target, state) || text_after(target, run->state)))
        confinement_add(confinement, COVER_SHOW, target);
}

/* Each also stays where it is, for programs such as ssh that look there by themselves. */
static void credentials_show(const json_t *credentials, const char *state, HostView *view) {
    SCOPED(memory_release) char *folder = xformat("%s/credentials", state);

    FOR_EACH_PAIR (name, source, credentials) {
        SCOPED(memory_release) char *path = xformat("%s/%s", folder, name);
        confinement_place(&view->confinement, json_string_value(source), path);
        confinement_add(&view->confinement, COVER_SHOW_READ_ONLY, json_string_value(source));
        strings_set_variable(&view->env, "CREDENTIALS_DIRECTORY", folder);
    }
}

/* Where git and ssh find what lets darnd's user into a remote. */

#define MOST_INCLUDES 4
#define GIT_KEYS "^(credential\\..*|url\\..*[@].*|core\\.sshcommand|http\\..*(extraheader|cookiefile|sslkey|proxy))$"

static const struct {
    const char *variable, *below_home, *path;
} places[] = {
    {NULL, "", ".ssh"},
    {NULL, "", ".git-credentials"},
    {NULL, "", ".git-credential-cache"},
    {NULL, "", ".netrc"},
    {"XDG_CONFIG_HOME", ".config", "git/credentials"},
    {"XDG_CONFIG_HOME", ".config", "gh"},
    {"XDG_CONFIG_HOME", ".config", "glab-cli"},
    {"XDG_CACHE_HOME", ".cache", "git/credential"},
    {"XDG_RUNTIME_DIR", NULL, "keyring"},
    {"XDG_RUNTIME_DIR", NULL, "gcr"},
    {"XDG_RUNTIME_DIR", NULL, "gnupg"},
    {"XDG_RUNTIME_DIR", NULL, "openssh_agent"},
};

/* Splits a command or ssh's settings at blanks and '=', except within quotes. */
static void words_split(const char *text, Strings *out) {
    for (text += strspn(text, " \t\r\n="); *text; text += strspn(text, " \t\r\n=")) {
        bool quoted = *text == '"' || *text == '\'';
        size_t size = quoted ? strcspn(text + 1, (char[]){*text, '\n', 0}) : strcspn(text, " \t\r\n=");
        strings_adopt(out, xstrndup(text + quoted, size));
        text += quoted + size;
        text += quoted && *text;
    }
}

/* NULL for a path that is neither absolute nor in the home. */
static char *path_expand(const char *path, const char *home) {
    const char *rest = text_after(path, "~/") ?: text_after(path, "%d/") ?: text_after(path, "$HOME/");
    return rest ? xformat("%s/%s", home, rest) : *path == '/' ? xstrdup(path) : NULL;
}

/* Hides the files that a command or ssh's settings name as keys, and goes on into the settings that they name. */
static void named_hide(Confinement *confinement, const char *text, const char *home, int depth) {
    static const char *const marks[] = {"--file", "--socket", "IdentityFile", "-oIdentityFile", "IdentityAgent"};
    SCOPED(strings_release) Strings words = {0};

    words_split(text, &words);
    for (size_t i = 0; i < words.count; i++) {
        const char *word = words.items[i], *next = words.items[i + 1] ?: "", *joined = text_after(word, "-i");
        SCOPED(memory_release) char *path = path_expand(text_empty(joined) ? next : joined, home);
        bool is_key = joined;
        for (size_t j = 0; j < COUNT_OF(marks); j++)
            is_key = is_key || strcasecmp(word, marks[j]) == 0;
        if (is_key)
            confinement_add(confinement, COVER_HIDE, path);
        if (depth == MOST_INCLUDES || (!text_equal(word, "-F") && strcasecmp(word, "Include") != 0))
            continue;

        glob_t found = {0};
        path = path ?: xformat("%s/.ssh/%s", home, next);
        for (size_t j = glob(path, 0, NULL, &found) == 0 ? 0 : SIZE_MAX; j < found.gl_pathc; j++) {
            SCOPED(buffer_release) Buffer settings = {0};
            if (file_read(AT_FDCWD, found.gl_pathv[j], MIB, &settings,
                          IGNORE_ERROR("a pattern may match no readable file")) >= 0)
                named_hide(confinement, buffer_text(&settings), home, depth + 1);
        }
        globfree(&found);
    }
}

static void home_hide(Confinement *confinement, const char *home) {
    SCOPED(memory_release) char *ssh = xformat("%s/.ssh", home);
    SCOPED(strings_release) Strings names = {0};

    for (size_t i = 0; i < COUNT_OF(places); i++) {
        const char *folder = places[i].variable ? getenv(places[i].variable) : NULL;
        if (text_empty(folder) && !places[i].below_home)
            continue;
        SCOPED(memory_release)
        char *path = text_empty(folder) ? xformat("%s/%s/%s", home, places[i].below_home, places[i].path)
                                        : xformat("%s/%s", folder, places[i].path);
        confinement_add(confinement, COVER_HIDE, path);
    }
    /* A key in there may be a link to elsewhere. */
    (void) directory_list(AT_FDCWD, ssh, &names, IGNORE_ERROR("there may be no such folder"));
    FOR_EACH_STRING (name, &names) {
        SCOPED(memory_release) char *path = xformat("%s/%s", ssh, name);
        struct stat status;
        if (lstat(path, &status) == 0 && S_ISLNK(status.st_mode))
            confinement_add(confinement, COVER_HIDE, path);
        else if (text_equal(name, "known_hosts"))
            confinement_add(confinement, COVER_SHOW_READ_ONLY, path);
    }
    named_hide(confinement, "-F ~/.ssh/config -F /etc/ssh/ssh_config", home, 0);
}

static int git_settings_hide(Confinement *confinement, const char *home, Error *err) {
    const char *const argv[] = {"git",           "--git-dir=/dev/null", "config", "--null",
                                "--show-origin", "--get-regexp",        GIT_KEYS, NULL};
    SCOPED(process_result_release) ProcessResult result = {0};
    SCOPED(strings_release) Strings fields = {0};

    int r = process_run(&(ProcessRun){.process.argv = argv, .timeout_usec = USEC_PER_MINUTE, .output_limit = MIB},
                        &result, err);
    if (r < 0)
        return r;
    /* 1 means that no key matches. */
    if (result.status > 1) {
        SCOPED(memory_release) char *last = text_last_line(buffer_text(&result.log), result.log.size);
        return error_set(err, -EINVAL, "cannot read git's settings: %s", last);
    }
    strings_split(&fields, result.output.data, result.output.size, '\0');
    for (size_t i = 0; i + 1 < fields.count; i += 2) {
        const char *entry = fields.items[i + 1], *value = strchrnul(entry, '\n');
        SCOPED(memory_release) char *path = path_expand(value + (*value != 0), home);
        confinement_add(confinement, COVER_BLANK, text_after(fields.items[i], "file:"));
        if (text_after(entry, "http."))
            confinement_add(confinement, COVER_HIDE, path);
        else
            named_hide(confinement, value, home, 0);
    }
    return 0;
}

/* Hides the keys, agents and stored passwords, in their usual places and wherever the settings point, and those of
 * git's settings that may hold one. The known host keys stay readable. */
static int logins_hide(Confinement *confinement, Error *err) {
    /* ssh asks the user database, and git the environment. */
    const struct passwd *account = getpwuid(geteuid());
    SCOPED(memory_release) char *listed = xstrdup(account ? account->pw_dir : "/");
    const char *home = text_empty(getenv("HOME")) ? listed : getenv("HOME");

    home_hide(confinement, listed);
    if (!text_equal(home, listed))
        home_hide(confinement, home);
    confinement_add(confinement, COVER_HIDE, getenv("SSH_AUTH_SOCK"));
    confinement_add(confinement, COVER_HIDE, getenv("GIT_SSL_KEY"));
    named_hide(confinement, getenv("GIT_SSH_COMMAND") ?: "", home, 0);
    return git_settings_hide(confinement, home, err);
}

/* For a command that runs in 'directory' with these further 'variables'. Release the view also after a failure. */
static int host_view_build(const StageRun *run, const char *directory, const json_t *variables, HostView *view,
                           Error *err) {
    const json_t *grants = host_command_grants(run);
    SCOPED(memory_release) char *state = realpath(run->state, NULL);
    if (!state)
        return error_add(err, -errno, "cannot find '%s'", run->state);

    for (char **entry = environ; *entry; entry++) {
        char *name = xstrndup(*entry, strcspn(*entry, "="));
        if (is_inherited(name, *entry))
            free(name);
        else
            strings_adopt(&view->env, name);
    }
    secrets_hide(run, &view->confinement);
    disks_hide(&view->confinement);
    if (!json_get_bool(grants, "user_manager"))
        user_manager_hide(&view->confinement);
    int r = logins_hide(&view->confinement, err);
    if (r >= 0)
        r = home_replace(run, state, view, err);

    work_show(run, state, &view->confinement);
    credentials_show(json_object_get(grants, "credentials"), state, view);
    variables_set(&view->env, json_object_get(grants, "env"));
    variables_set(&view->env, variables);
    strings_set_variable(&view->env, "PWD", directory);
    return r;
}

static void host_view_release(HostView *view) {
    confinement_release(&view->confinement);
    strings_release(&view->env);
}

static char *roll_path(const char *journal) {
    return xformat("%s/commands", journal);
}

/* Each must be there. The command that was given one may well print it, so even a short one is masked. */
static int credentials_read(const StageRun *run, Strings *out, Error *err) {
    FOR_EACH_PAIR (name, path, json_object_get(host_command_grants(run), "credentials")) {
        SCOPED(secret_release) Buffer secret = {0};
        int r = secret_read(json_string_value(path), &secret, err);
        if (r < 0)
            return error_add(err, r, "the credential '%s'", name);
        strings_add(out, secret.data);
    }
    return 0;
}

int host_command_run(const StageRun *run, const HostCommand *command, Error *err) {
    SCOPED(host_view_release) HostView view = {0};
    SCOPED(json_release) json_t *variables = json_object();
    SCOPED(strings_release) Strings secrets = {0};
    SCOPED(buffer_release) Buffer input = {0};
    SCOPED(process_result_release) ProcessResult result = {0};
    SCOPED(memory_release) char *roll = roll_path(run->journal);

    json_object_set_new(variables, "DARN_INCIDENT", json_sprintf("%" PRId64, json_get_int(run->incident, "id")));
    json_set_text(variables, "DARN_PROJECT", run->project->name);
    json_set_text(variables, "DARN_STAGE", json_get_label(run->options, "name"));
    json_set_text(variables, "DARN_COMMIT", run->head.hex);
    json_set_text(variables, "DARN_BASE", run->base.hex);
    if (command->result)
        json_set_text(variables, "DARN_RESULT", command->result);
    json_append_line(&input, run->incident);
    int r = credentials_read(run, &secrets, err);
    if (r >= 0)
        r = host_view_build(run, command->directory, variables, &view, err);
    ProcessRun process = {
        .process = {.argv = (const char *[]){"/bin/sh", "-c", command->line, NULL},
                    .env = (const char *const *) view.env.items,
                    .directory = command->directory},
        .input = &input,
        .timeout_usec = command->timeout_usec ?: run->project->timeout_usec,
    };
    if (r >= 0)
        r = keeper_run(&process, &view.confinement, roll, &result, err);

    SCOPED(memory_release) char *part = xformat("%s %s", json_get_label(run->options, "name"), command->label);
    SCOPED(memory_release) char *text = text_to_utf8(buffer_text(&result.log), result.log.size);
    SCOPED(memory_release) char *log = redact(text, (const char *const *) secrets.items);
    job_log(part, log, strlen(log));
    if (r < 0)
        return error_add(err, r, "cannot run the %s", command->label);
    if (result.timed_out)
        return error_set(err, -ETIMEDOUT, "the %s did not end within %s", command->label,
                         duration_text(process.timeout_usec).text);
    if (result.status == 0)
        return 0;
    SCOPED(memory_release) char *last = text_last_line(log, strlen(log)), *tool = NULL;
    const char *own = json_get_text(run->options, "path") ?: command->directory;
    if (failure_lacks_tool(result.status, &(Buffer){.data = log, .size = strlen(log)}, own, &tool) && tool)
        return error_set(err, -ENOENT, "the %s needs '%.200s', which darnd's user cannot run", command->label, tool);
    return error_set(err, -ECHILD, "the %s exited with status %d%s%s", command->label, result.status, *last ? ": " : "",
                     last);
}

bool host_command_is_needed(const json_t *options) {
    const char *health = json_get_text(options, "health");

    return json_get_text(options, "before") || json_get_text(options, "build") || json_get_text(options, "deploy") ||
           (health && !text_after(health, "http://") && !text_after(health, "https://"));
}

int host_command_prepare(const StageRun *run, Error *err) {
    Error cause = {0};

    if (!host_command_is_needed(run->options))
        return 0;
    int r = host_command_run(run, &(HostCommand){.label = "stage's commands", .line = ":", .directory = "/"}, err);
    if (r < 0 && keeper_probe(&cause) < 0)
        return error_set(err, r, "its commands cannot be kept from darn's secrets: %s (" KEEPER_REMEDY ")",
                         cause.message);
    return r;
}

int host_command_stop(const StageRun *run, Error *err) {
    SCOPED(memory_release) char *roll = roll_path(run->journal);

    int r = keeper_stop_all(roll, err);
    return r < 0 ? error_add(err, r, "nothing was undone, because the stage's commands may still run") : 0;
}

bool host_command_is_running(const char *journal) {
    SCOPED(memory_release) char *roll = roll_path(journal);
    return keeper_is_running(roll);
}
