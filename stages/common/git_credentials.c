/* The token reaches git through a credential helper that reads it from the environment, so it is in no argument and
 * no file. Git asks that helper for the forge's origin alone, also after a redirect. The user's own helpers are turned
 * off, since git would have them store the token. */
#include "stages/common/git_credentials.h"

#include <strings.h>

#include "base/text.h"
#include "config/config.h"
#include "forge/forge.h"
#include "git/remote/remote.h"

#define HELPER                                                                                                         \
    "!f() { test \"$1\" != get || printf 'username=%s\\npassword=%s\\n' \"$DARN_GIT_USER\" \"$" REMOTE_SECRET "\"; "   \
    "}; f"

/* Without a user, and without the scheme's usual port. NULL unless it is an HTTP address. */
static char *origin_of_url(const char *url) {
    const char *secure = text_after(url, "https://"), *host = secure ?: text_after(url, "http://");
    if (!host)
        return NULL;

    const char *end = host + strcspn(host, "/?#"), *at = memrchr(host, '@', (size_t) (end - host));
    host = at ? at + 1 : host;
    char *origin = xformat("%s://%.*s", secure ? "https" : "http", (int) (end - host), host);
    if (text_ends_with(origin, secure ? ":443" : ":80"))
        *strrchr(origin, ':') = '\0';
    return origin;
}

bool git_credentials_is_forge(const Project *project, const char *url) {
    SCOPED(memory_release) char *ours = origin_of_url(project->forge.url ?: "");
    SCOPED(memory_release) char *theirs = origin_of_url(url);
    return ours && theirs && strcasecmp(ours, theirs) == 0;
}

static int token_add(const Project *project, const char *url, Strings *env, Error *err) {
    const char *ca_file = project->forge.ca_file, *user = NULL;
    SCOPED(memory_release) char *origin = origin_of_url(url);
    SCOPED(secret_release) Buffer password = {0};
    SCOPED(forge_release) Forge *forge = NULL;

    int r = forge_open(project, NULL, &forge, err);
    if (r >= 0)
        r = forge_git_credentials(forge, &user, &password, err);
    if (r < 0)
        return r;
    strings_add(env, "GIT_CONFIG_COUNT=2");
    strings_add(env, "GIT_CONFIG_KEY_0=credential.helper");
    strings_add(env, "GIT_CONFIG_VALUE_0=");
    strings_adopt(env, xformat("GIT_CONFIG_KEY_1=credential.%s.helper", origin));
    strings_add(env, "GIT_CONFIG_VALUE_1=" HELPER);
    strings_adopt(env, xformat("DARN_GIT_USER=%s", user));
    strings_adopt(env, xformat(REMOTE_SECRET "=%s", buffer_text(&password)));
    if (ca_file)
        strings_adopt(env, xformat("GIT_SSL_CAINFO=%s", ca_file));
    return 0;
}

/* The path passes the shell, then ssh's own quoting, then its expansion of '%'. */
static void ssh_file_add(Buffer *command, const char *option, const char *path) {
    SCOPED(buffer_release) Buffer word = {0};

    buffer_printf(&word, "%s=\"", option);
    for (const char *at = path; *at; at++)
        buffer_printf(&word, "%s%c", *at == '%' ? "%" : strchr("\"\\", *at) ? "\\" : "", *at);
    buffer_puts(&word, "\"");
    SCOPED(memory_release) char *quoted = text_shell_quote(word.data);
    buffer_printf(command, " -o %s", quoted);
}

static void ssh_add(const Project *project, Strings *env) {
    const char *key = project->ssh_key_file, *hosts = project->ssh_known_hosts;
    Buffer command = {0};

    if (!key && !hosts)
        return;
    buffer_puts(&command, "GIT_SSH_COMMAND=ssh -o BatchMode=yes");
    if (key) {
        buffer_puts(&command, " -o IdentitiesOnly=yes");
        ssh_file_add(&command, "IdentityFile", key);
    }
    if (hosts) {
        buffer_puts(&command, " -o StrictHostKeyChecking=yes -o UpdateHostKeys=no -o GlobalKnownHostsFile=/dev/null");
        ssh_file_add(&command, "UserKnownHostsFile", hosts);
    }
    strings_adopt(env, buffer_take(&command));
}

int git_credentials_variables(const void *project, const char *url, Strings *env, Error *err) {
    ssh_add(project, env);
    return git_credentials_is_forge(project, url) ? token_add(project, url, env, err) : 0;
}

void git_credentials_grant(Repo *repo, const Project *project) {
    remote_set_access(repo, git_credentials_variables, project);
}
