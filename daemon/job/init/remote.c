/* What a checkout knows about its remote. Nothing here reaches the network. */
#include <ctype.h>

#include "base/fs.h"
#include "base/ref.h"
#include "base/text.h"
#include "config/forge.h"
#include "forge/forge.h"
#include "git/program.h"
#include "job/init/init.h"
#include "stages/common/job_events.h"

/* The first line of git's answer, or NULL. The caller frees it. */
static char *git_answer(const Checkout *checkout, const char *const *words) {
    SCOPED(memory_release) char *git_dir = xformat("%s/.git", checkout->top);
    SCOPED(buffer_release) Buffer out = {0};

    if (!checkout->managed ||
        program_run(&(GitCall){.git_dir = git_dir, .words = words, .asks = true}, &out,
                    IGNORE_ERROR("the draft does without the answer")) != 0 ||
        !out.size)
        return NULL;
    return xstrndup(out.data, strcspn(out.data, "\r\n"));
}

static char *url_of(const Checkout *checkout, const char *remote) {
    SCOPED(memory_release) char *key = xformat("remote.%s.url", remote);
    return git_answer(checkout, WORDS("config", "--get", key));
}

/* The user of SSH is no secret, and is needed. Over HTTP, a user alone is often a token. */
static char *without_credentials(const char *url) {
    const char *scheme_end = strstr(url, "://"), *start = scheme_end ? scheme_end + strlen("://") : url;
    size_t size = strcspn(start, "/");
    const char *at = memrchr(start, '@', size), *colon = *start == '[' ? NULL : memchr(start, ':', size);

    /* What follows the colon is no port, so it is a password with a slash in it. */
    if (scheme_end && !at && colon && colon + 1 + strspn(colon + 1, "0123456789") < start + size)
        at = strrchr(start, '@');
    const char *host = at ? at + 1 : start;
    bool keeps_user = at && (!scheme_end || text_after(url, "ssh://") || text_after(url, "git+ssh://"));
    return xformat("%.*s%.*s%s%.*s", (int) (start - url), url, keeps_user ? (int) strcspn(start, ":@") : 0, start,
                   keeps_user ? "@" : "", (int) (scheme_end ? strcspn(host, "?#") : strlen(host)), host);
}

static char *branch_of(const Checkout *checkout, const char *remote) {
    static const char *const usual[] = {"main", "master"};
    SCOPED(memory_release) char *prefix = remote ? xformat("refs/remotes/%s/", remote) : xstrdup(REF_BRANCH_PREFIX);
    SCOPED(memory_release) char *head = xformat("%sHEAD", prefix);
    SCOPED(memory_release) char *target = git_answer(checkout, WORDS("symbolic-ref", "-q", head));

    if (target && text_after(target, prefix))
        return xstrdup(text_after(target, prefix));
    for (size_t i = 0; i < COUNT_OF(usual); i++) {
        SCOPED(memory_release) char *ref = xformat("%s%s", prefix, usual[i]);
        SCOPED(memory_release) char *found = git_answer(checkout, WORDS("rev-parse", "-q", "--verify", ref));
        if (found)
            return xstrdup(usual[i]);
    }
    return xstrdup(checkout->branch ? text_after(checkout->branch, REF_BRANCH_PREFIX) ?: "main" : "main");
}

static char *name_of(const char *remote) {
    SCOPED(buffer_release) Buffer name = {0};
    SCOPED(memory_release) char *path = xstrdup(remote);

    while (text_ends_with(path, "/") || text_ends_with(path, ".git"))
        path[strlen(path) - (text_ends_with(path, "/") ? 1 : strlen(".git"))] = '\0';
    const char *last = path_name(path);
    for (const char *at = strchr(last, ':') ?: last; *at && name.size < 64; at++)
        if (isascii(*at) && (isalnum((unsigned char) *at) || (name.size > 0 && strchr("._", *at))))
            buffer_append(&name, at, 1);
        else if (name.size > 0 && name.data[name.size - 1] != '-')
            buffer_puts(&name, "-");
    return name.size > 0 ? buffer_take(&name) : xstrdup("project");
}

void draft_remote(json_t *draft, const Checkout *checkout, const char *forge_hint) {
    SCOPED(memory_release) char *url = url_of(checkout, "origin");
    SCOPED(memory_release) char *remote = url ? xstrdup("origin") : git_answer(checkout, WORDS("remote"));

    if (!url && remote)
        url = url_of(checkout, remote);
    if (text_empty(url))
        job_note(checkout->managed ? "there is no remote, so `remote` is this folder"
                                   : "this folder is no git repository, and darnd needs one as `remote`");
    bool is_address = url && url[strcspn(url, ":/")] == ':';
    SCOPED(memory_release)
    char *address = is_address        ? without_credentials(url)
                    : text_empty(url) ? xstrdup(checkout->top)
                    : *url == '/'     ? xstrdup(url)
                                      : xformat("%s/%s", checkout->top, url);
    if (is_address && !text_equal(address, url))
        job_note("the credentials in the remote's URL are not copied; give darnd its own");

    SCOPED(memory_release) char *name = name_of(address), *branch = branch_of(checkout, remote);
    json_set_text(draft, "name", name);
    json_set_text(draft, "remote", address);
    json_set_text(draft, "branch", branch);
    json_t *forge = forge_guess(forge_kind_at, address, forge_hint);
    if (forge)
        json_object_set_new(draft, "forge", forge);
}
