#include "git/remote/push.h"

#include "base/text.h"
#include "git/objects.h"
#include "git/remote/mirror.h"

#define MOST_REMOTE_LINES 4

/* A forge says that a repository does not exist to those who may not see it. */
static const char *const denials[] = {
    "error: 401",          "error: 403",  "Authentication failed", "Permission denied",  "Permission to",
    "not allowed to push", "' not found", "Repository not found",  "could not be found", NULL};

static bool says_any(const char *text, const char *const *phrases) {
    for (; *phrases; phrases++)
        if (strcasestr(text, *phrases))
            return true;
    return false;
}

/* Git's summary, after the start of what the server printed. */
static void refusal_explain(const char *summary, const Buffer *log, Error *err) {
    SCOPED(strings_release) Strings lines = {0}, words = {0};

    strings_split(&lines, log->data, log->size, '\n');
    FOR_EACH_STRING (line, &lines) {
        const char *said = text_after(line, "remote: ");
        char *kept = said ? text_last_line(said, strlen(said)) : NULL;
        if (!text_empty(kept) && words.count < MOST_REMOTE_LINES)
            strings_add(&words, kept);
        free(kept);
    }
    strings_adopt(&words, text_last_line(summary, strcspn(summary, "\n")));
    SCOPED(memory_release) char *all = strings_join(&words, " ");
    (void) error_set(err, -EPERM, "%s", all);
}

/* The porcelain line of a refused ref is "!", the refspec, and a summary, with tabs between. */
static int refusal_read(const Buffer *output, const Buffer *log, Error *err) {
    const char *line = strstr(buffer_text(output), "\n!\t"), *summary = line ? strstr(line, "\t[") : NULL;

    if (!summary || text_after(summary, "\t[remote failure]"))
        return error_set(err, -EHOSTUNREACH, "the remote did not say what became of the push");
    refusal_explain(summary + 1, log, err);
    if (text_after(summary, "\t[rejected] (stale info)") || strstr(err->message, "but expected"))
        return PUSH_MOVED;
    if (says_any(err->message, WORDS("protected branch", "GH006", "GH013")))
        return PUSH_PROTECTED;
    return says_any(err->message, WORDS("permission denied")) ? PUSH_DENIED : PUSH_DECLINED;
}

int push_swap(Repo *repo, const char *url, const char *ref, const ObjectId *expected, const ObjectId *commit,
              Error *err) {
    SCOPED(memory_release) char *lease = xformat("--force-with-lease=%s:%s", ref, expected->hex);
    SCOPED(memory_release) char *refspec = xformat("%s:%s", commit->hex, ref), *address = remote_address(url);
    SCOPED(buffer_release) Buffer output = {0}, log = {0};

    if (!ref_is_valid(ref))
        return error_set(err, -EINVAL, "'%s' is not a valid ref", ref);
    GitCall call = {.words = WORDS("push", "--porcelain", "--no-follow-tags", "--no-signed", "--no-force-if-includes",
                                   "--recurse-submodules=no", lease, "--", address, refspec),
                    .log = &log,
                    .tether = true,
                    .asks = true};
    int r = remote_run(repo, url, call, &output, err);
    if (r >= 0)
        return r == 0 ? PUSH_DONE : refusal_read(&output, &log, err);
    if (r == -EPROTO && says_any(buffer_text(&log), denials))
        return PUSH_DENIED;
    return err->code = r == -EPROTO || r == -ETIMEDOUT ? -EHOSTUNREACH : r;
}

int push_tip(Repo *repo, const char *url, const char *ref, ObjectId *ret_tip, Error *err) {
    SCOPED(memory_release) char *address = remote_address(url), *shown = program_redact(url);
    SCOPED(buffer_release) Buffer output = {0}, log = {0};
    SCOPED(strings_release) Strings lines = {0};
    const size_t digits = sizeof ret_tip->hex - 1;

    *ret_tip = (ObjectId){0};
    GitCall call = {.words = WORDS("ls-remote", "--heads", remote_upload_pack(url), "--", address, ref), .log = &log};
    if (remote_run(repo, url, call, &output, err) < 0)
        return error_add(err, says_any(buffer_text(&log), denials) ? -EACCES : -EHOSTUNREACH, "cannot read '%s'",
                         shown);

    /* The name is a pattern to git, which also lists longer ones that end in it. */
    strings_split(&lines, output.data, output.size, '\n');
    FOR_EACH_STRING (line, &lines)
        if (strcspn(line, "\t") == digits && line[digits] && text_equal(line + digits + 1, ref))
            memcpy(ret_tip->hex, line, digits);
    int r = *ret_tip->hex ? mirror_require(repo, url, ret_tip, err) : 0;
    return r == -ENOENT ? error_add(err, -EHOSTUNREACH, "'%s' moved while it was read", ref) : r;
}

int push_reword(Repo *repo, const ObjectId *model, const char *message, uint64_t time_usec, ObjectId *ret_commit,
                Error *err) {
    CommitInfo info;

    int r = repo_commit(repo, model->hex, &info, err);
    if (r < 0)
        return r;
    git_oid tree = id_to_oid(&info.tree);
    return commit_write(repo, &tree, WORDS(info.parent.hex), time_usec, message, ret_commit, err);
}

int push_revert(Repo *repo, const ObjectId *commit, const ObjectId *tip, const char *message, uint64_t time_usec,
                ObjectId *ret_commit, Error *err) {
    SCOPED(patch_release) Patch reverse = {0}, fitted = {0};
    CommitInfo info;
    ObjectId draft;

    *ret_commit = (ObjectId){0};
    int r = repo_commit(repo, commit->hex, &info, err);
    if (r >= 0)
        r = patch_between(repo, commit, &info.parent, &reverse, err);
    if (r >= 0)
        r = patch_rebase(repo, &reverse, tip, &fitted, err);
    if (r < 0 || fitted.count == 0)
        return r;
    r = patch_commit(repo, tip, &fitted, message, &draft, err);
    return r < 0 ? r : push_reword(repo, &draft, message, time_usec, ret_commit, err);
}
