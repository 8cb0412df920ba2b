#include "git/remote.h"

#include "base/fs.h"
#include "base/text.h"
#include "git/objects.h"

void remote_set_access(Repo *repo, RemoteAccess access, const void *userdata) {
    repo->access = access;
    repo->access_userdata = userdata;
}

static void secret_blank(char *text, const char *secret) {
    for (char *at = text; at && *secret && (at = strstr(at, secret)); at += strlen(secret))
        memset(at, '*', strlen(secret));
}

int remote_run(Repo *repo, const char *url, GitCall call, Buffer *out, Error *err) {
    SCOPED(strings_release) Strings env = {0};

    if (repo->access && repo->access(repo->access_userdata, url, &env, err) < 0)
        return err->code = -EHOSTUNREACH;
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
