#include "stages/promote/command/logins.h"

#include <glob.h>
#include <pwd.h>
#include <strings.h>

#include "base/fs.h"
#include "base/process.h"
#include "base/quantity.h"
#include "base/text.h"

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

int logins_hide(Confinement *confinement, Error *err) {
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
