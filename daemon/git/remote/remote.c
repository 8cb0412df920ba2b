#include "git/remote/remote.h"

#include <curl/curl.h>

#include "base/fs.h"
#include "base/redact.h"
#include "base/text.h"
#include "git/objects.h"

#define LOGIN_HELPER "!f() { test \"$1\" != get || printf '%%s\\n' \"$DARN_GIT_LOGIN\"; }; f"

void remote_set_access(Repo *repo, RemoteAccess access, const void *userdata) {
    repo->access = access;
    repo->access_userdata = userdata;
}

static void secret_blank(char *text, const char *secret) {
    for (char *at = text; at && *secret && (at = strstr(at, secret)); at += strlen(secret))
        memset(at, '*', strlen(secret));
}

/* Every process on the host can read git's arguments. So if an HTTP address holds a password, or a token as its user,
 * a credential helper takes that from the environment instead. Returns the "://USER:PASSWORD@" to cut, or NULL. */
static char *login_move(const char *url, Strings *env) {
    const char *login = text_after(url, "https://") ?: text_after(url, "http://");
    const char *at = login ? memrchr(login, '@', strcspn(login, "/?#")) : NULL;
    if (!at)
        return NULL;

    size_t user_size = strcspn(login, ":@");
    SCOPED(memory_release) char *user = xstrndup(login, user_size), *masked = redact(user, NULL);
    SCOPED(memory_release) char *password = xstrndup(login + user_size, (size_t) (at - login) - user_size);
    if (!*password && text_equal(user, masked))
        return NULL;

    long count = 0;
    for (size_t i = 0; i < env->count; i++)
        if (text_after(env->items[i], "GIT_CONFIG_COUNT=")) {
            count = strtol(strchr(env->items[i], '=') + 1, NULL, 10);
            *strchr(env->items[i], '=') = '\0';
        }
    strings_adopt(env, xformat("GIT_CONFIG_COUNT=%ld", count + 2));
    strings_adopt(env, xformat("GIT_CONFIG_KEY_%ld=credential.helper", count));
    strings_adopt(env, xformat("GIT_CONFIG_VALUE_%ld=", count));
    strings_adopt(env, xformat("GIT_CONFIG_KEY_%ld=credential.%.*s%.*s.helper", count + 1, (int) (login - url), url,
                               (int) strcspn(at + 1, "/?#"), at + 1));
    strings_adopt(env, xformat("GIT_CONFIG_VALUE_%ld=" LOGIN_HELPER, count + 1));
    char *plain_user = curl_easy_unescape(NULL, user, 0, NULL);
    char *plain_password = curl_easy_unescape(NULL, password + (*password != 0), 0, NULL);
    strings_adopt(env, xformat("DARN_GIT_LOGIN=username=%s\npassword=%s", plain_user ?: "", plain_password ?: ""));
    curl_free(plain_user);
    curl_free(plain_password);
    return xformat("://%.*s@", (int) (at - login), login);
}

static char *login_cut(const char *word, const char *login) {
    const char *found = login ? strstr(word, login) : NULL;
    return found ? xformat("%.*s://%s", (int) (found - word), word, found + strlen(login)) : xstrdup(word);
}

int remote_run(Repo *repo, const char *url, GitCall call, Buffer *out, Error *err) {
    SCOPED(strings_release) Strings env = {0}, words = {0};

    if (repo->access && repo->access(repo->access_userdata, url, &env, err) < 0)
        return err->code = -EHOSTUNREACH;
    SCOPED(memory_release) char *login = login_move(url, &env);
    SCOPED(memory_release) char *setting = call.setting ? login_cut(call.setting, login) : NULL;
    for (const char *const *word = call.words; *word; word++)
        strings_adopt(&words, login_cut(*word, login));
    call.words = (const char *const *) words.items;
    call.setting = setting;
    call.git_dir = repo->path;
    call.env = (const char *const *) env.items;
    call.transfer = true;
    call.foreign = repo->foreign;
    int r = program_run(&call, out, err);

    FOR_EACH_STRING (entry, &env) {
        const char *secret = text_after(entry, REMOTE_SECRET "=");
        if (!secret)
            continue;
        secret_blank(err->message, secret);
        secret_blank(out ? out->data : NULL, secret);
        secret_blank(call.log ? call.log->data : NULL, secret);
        explicit_bzero(entry, strlen(entry));
    }
    return r;
}

static bool is_local(const char *url) {
    return text_after(url, "file://") || url[strcspn(url, ":/")] != ':';
}

char *remote_address(const char *url) {
    return is_local(url) && !strstr(url, "://") ? path_absolute(url) : xstrdup(url);
}

const char *remote_upload_pack(const char *url) {
    return is_local(url) ? "--upload-pack=git -c 'safe.directory=*' -c core.fsmonitor= upload-pack"
                         : "--upload-pack=git-upload-pack";
}
