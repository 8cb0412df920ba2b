#include "git/checkout/checkout_git.h"

#include <fnmatch.h>

#include "base/fs.h"
#include "base/quantity.h"
#include "base/text.h"
#include "git/checkout/view.h"
#include "git/objects.h"
#include "git/survey.h"

/* All others stay behind: a setting can name a program, or hold a secret. */
static const char *const settings_kept[] = {
    "core.autocrlf",       "core.eol",
    "core.filemode",       "core.quotepath",
    "core.whitespace",     "core.sparsecheckout*",
    "index.sparse",        "init.defaultbranch",
    "diff.renames",        "diff.ignoresubmodules",
    "submodule.*.ignore",  "status.showuntrackedfiles",
    "push.default",        "remote.pushdefault",
    "remote.*.url",        "remote.*.fetch",
    "branch.*.remote",     "branch.*.merge",
    "branch.*.pushremote", "extensions.objectformat",
};

typedef struct Export {
    View view;
    const char *git_dir, *kept_branch;
    Buffer revisions; /* One id a line. */
} Export;

static void export_release(Export *export) {
    view_release(&export->view);
    buffer_release(&export->revisions);
}

static int checkout_list(const Checkout *checkout, const char *const *words, Strings *out, Error *err) {
    SCOPED(view_release) View view = {0};

    int r = view_open(checkout->top, checkout->managed, &view, err);
    return r < 0 ? r : view_list(&view, words, out, err);
}

int checkout_digest(const Checkout *checkout, const ObjectId *snapshot, ObjectId *ret_digest, Error *err) {
    SCOPED(strings_release) Strings entries = {0};

    strings_add(&entries, snapshot->hex);
    int r = checkout->managed ? checkout_list(checkout, WORDS("ls-files", "-z", "--stage"), &entries, err) : 0;
    SCOPED(memory_release) char *text = strings_join(&entries, "//");
    *ret_digest = text_digest(text);
    return r;
}

int checkout_has_staged(const Checkout *checkout, Error *err) {
    SCOPED(view_release) View view = {0};
    SCOPED(strings_release) Strings paths = {0};
    SCOPED(memory_release) char *head = NULL;

    int r = view_open(checkout->top, true, &view, err);
    if (r >= 0)
        r = view_head(&view, &head, err);
    if (r >= 0)
        r = view_list(&view,
                      head ? WORDS("diff-index", "--cached", "--name-only", "-z", head) : WORDS("ls-files", "-z"),
                      &paths, err);
    return r < 0 ? r : paths.count > 0;
}

char *url_without_credentials(const char *url) {
    const char *scheme = strstr(url, "://"), *host = scheme ? scheme + 3 : url, *at = strrchr(host, '@');
    bool is_path = *host == '/' || *host == '.';

    if (text_after(url, "ext::"))
        return NULL;
    /* In "git@host:path" the user is no secret. */
    const char *rest = !is_path && at && (scheme || memchr(host, ':', (size_t) (at - host))) ? at + 1 : host;
    const char *query = is_path ? NULL : strpbrk(host, "?#");
    /* Either the password has a '?', or the query an '@'. */
    if (query && query < rest)
        return NULL;
    return xformat("%.*s%.*s", (int) (host - url), url, (int) (query ? (size_t) (query - rest) : strlen(rest)), rest);
}

/* 'entry' is "KEY\nVALUE", or only the key for true. */
static void setting_append(Buffer *config, const char *entry) {
    SCOPED(memory_release) char *key = xstrndup(entry, strcspn(entry, "\n"));
    const char *given = entry[strlen(key)] ? entry + strlen(key) + 1 : "true";
    bool kept = false;

    for (size_t i = 0; i < COUNT_OF(settings_kept); i++)
        kept = kept || fnmatch(settings_kept[i], key, 0) == 0;
    /* A URL may stand wherever a remote's name may. */
    bool is_remote =
        text_ends_with(key, ".url") || text_ends_with(key, "remote") || text_ends_with(key, ".pushdefault");
    SCOPED(memory_release) char *value = is_remote ? url_without_credentials(given) : xstrdup(given);
    if (!kept || !value || strstr(key, "://"))
        return;

    const char *first = strchr(key, '.'), *last = strrchr(key, '.');
    buffer_printf(config, "[%.*s%s", (int) (first - key), key, first < last ? " " : "");
    if (first < last)
        quoted_append(config, first + 1, (size_t) (last - first - 1));
    buffer_printf(config, "]\n\t%s = ", last + 1);
    quoted_append(config, value, strlen(value));
    buffer_puts(config, "\n");
}

static int export_put(const Export *export, const char *name, const Buffer *content, Error *err) {
    return file_write_below(export->git_dir, name, buffer_text(content), content->size, 0644, err);
}

static int ref_put(const Export *export, const char *name, const char *target, Error *err) {
    SCOPED(buffer_release) Buffer line = {0};

    buffer_printf(&line, "%s%s\n", text_after(target, "refs/") ? "ref: " : "", target);
    return export_put(export, name, &line, err);
}

static int config_export(const Export *export, Error *err) {
    SCOPED(strings_release) Strings entries = {0};
    SCOPED(buffer_release) Buffer config = {0};

    int r = view_list(&export->view, WORDS("config", "--list", "-z"), &entries, err);
    buffer_printf(&config,
                  "[core]\n\trepositoryformatversion = %d\n\tbare = false\n"
                  "[user]\n\tname = darn\n\temail = darn@localhost\n[gc]\n\tauto = 0\n",
                  strings_contain(&entries, "extensions.objectformat\nsha256"));
    FOR_EACH_STRING (entry, &entries)
        if (!text_equal(entry, "extensions.objectformat\nsha1"))
            setting_append(&config, entry);
    return r < 0 ? r : export_put(export, "config", &config, err);
}

/* Tags are packed and branches are loose, so that the tags alone can be replaced later. */
static int refs_export(Export *export, Error *err) {
    SCOPED(buffer_release) Buffer tags = {0};
    SCOPED(strings_release) Strings lines = {0};
    GitCall call = view_call(&export->view, WORDS("for-each-ref", "--format=%(objectname) %(refname) %(symref)",
                                                  "refs/heads", "refs/remotes", "refs/tags", "refs/notes"));

    /* Passes over a ref whose object is lost. */
    call.env = WORDS("GIT_REF_PARANOIA=0");
    int r = program_split(&call, '\n', &lines, err);
    for (size_t i = 0; r >= 0 && i < lines.count; i++) {
        SCOPED(strings_release) Strings words = {0};
        strings_split(&words, lines.items[i], strlen(lines.items[i]), ' ');
        if (words.count < 2 || !path_is_clean(words.items[1]) || text_equal(words.items[1], export->kept_branch))
            continue;
        buffer_printf(&export->revisions, "%s\n", words.items[0]);
        if (text_after(words.items[1], "refs/tags/"))
            buffer_printf(&tags, "%s %s\n", words.items[0], words.items[1]);
        else
            r = ref_put(export, words.items[1], words.items[2] ?: words.items[0], err);
    }
    if (r >= 0)
        r = export_put(export, "packed-refs", &tags, err);
    /* Git needs these folders, and a copy that takes only files would lose them. */
    if (r >= 0)
        r = export_put(export, "objects/info/.keep", &(Buffer){0}, err);
    return r < 0 ? r : export_put(export, "refs/.keep", &(Buffer){0}, err);
}

/* Copies a file of the git folder, behind what 'content' has already. */
static int file_copy(const Export *export, const char *name, Buffer *content, Error *err) {
    SCOPED(memory_release) char *path = NULL;

    int r = view_git_path(&export->view, name, &path, err);
    if (r >= 0)
        r = view_read_optional(path, GIB, content, err);
    return r < 0 || content->size == 0 ? r : export_put(export, name, content, err);
}

static int rules_export(const Export *export, Error *err) {
    SCOPED(buffer_release) Buffer excludes = {0}, attributes = {0}, shallow = {0};
    SCOPED(memory_release) char *global = NULL;

    int r = view_excludes_path(&export->view, &global, err);
    if (r >= 0 && access(global, R_OK) == 0)
        r = view_read_optional(global, GIB, &excludes, err);
    buffer_puts(&excludes, "\n");
    if (r >= 0)
        r = file_copy(export, "info/exclude", &excludes, err);
    if (r >= 0)
        r = file_copy(export, "info/attributes", &attributes, err);
    return r < 0 ? r : file_copy(export, "shallow", &shallow, err);
}

/* The index is copied as it is, with its conflicts, its flags and what is only meant to be added. */
static int state_export(Export *export, const Checkout *checkout, Error *err) {
    SCOPED(memory_release) char *head = NULL, *own = NULL;
    SCOPED(strings_release) Strings names = {0};
    GitCall locate = view_call(&export->view, WORDS("rev-parse", "--absolute-git-dir"));

    int r = view_head(&export->view, &head, err);
    if (r >= 0)
        r = ref_put(export, "HEAD", checkout->branch ?: head ?: "refs/heads/main", err);
    if (head)
        buffer_printf(&export->revisions, "%s\n", head);
    if (r >= 0)
        r = program_line(&locate, &own, err);
    if (r >= 0)
        r = directory_list(AT_FDCWD, own, &names, err);
    strings_add(&names, "info/sparse-checkout");
    FOR_EACH_STRING (name, &names) {
        SCOPED(memory_release) char *path = xformat("%s/%s", own, name);
        SCOPED(buffer_release) Buffer content = {0};
        if (r < 0 || !(TEXT_IS_ANY(name, "index", "MERGE_HEAD", "MERGE_MSG") || text_after(name, "sharedindex.") ||
                       text_after(name, "info/")))
            continue;
        r = view_read_optional(path, GIB, &content, err);
        if (r >= 0 && content.size > 0)
            r = export_put(export, name, &content, err);
        if (text_equal(name, "MERGE_HEAD"))
            buffer_append(&export->revisions, content.data, content.size);
    }
    return r;
}

int checkout_export_git(const Checkout *checkout, const char *kept_branch, const char *have, const char *git_dir,
                        Error *err) {
    SCOPED(memory_release) char *target = path_absolute(git_dir), *store = NULL;
    SCOPED(export_release) Export export = {.git_dir = target, .kept_branch = kept_branch};

    int r = view_open(checkout->top, true, &export.view, err);
    if (r >= 0)
        r = config_export(&export, err);
    if (r >= 0)
        r = refs_export(&export, err);
    if (r >= 0)
        r = rules_export(&export, err);
    if (r >= 0 && !kept_branch)
        r = state_export(&export, checkout, err);
    if (r >= 0)
        r = view_git_path(&export.view, "objects", &store, err);
    if (*have)
        buffer_printf(&export.revisions, "^%s\n^%s^{tree}\n", have, have);
    if (r >= 0)
        r = pack_export_from(view_call(&export.view, NULL), store, true, &export.revisions, target, err);
    return r < 0 ? error_add(err, r, "cannot copy the git state of '%s'", checkout->top) : 0;
}

char *checkout_history_shape(const Checkout *checkout) {
    SCOPED(view_release) View view = {0};
    SCOPED(memory_release) char *shallow = NULL, *objects = NULL;
    SCOPED(buffer_release) Buffer shape = {0};
    Error err = {0};

    if (view_open(checkout->top, true, &view, &err) < 0 || view_git_path(&view, "shallow", &shallow, &err) < 0 ||
        view_git_path(&view, "objects", &objects, &err) < 0 || view_read_optional(shallow, GIB, &shape, &err) < 0 ||
        store_is_partial(objects))
        return NULL;
    return buffer_take(&shape);
}

int checkout_untracked_folders(const Checkout *checkout, Strings *out_paths, Error *err) {
    SCOPED(strings_release) Strings paths = {0};

    int r =
        checkout_list(checkout, WORDS("ls-files", "-z", "--others", "--exclude-standard", "--directory"), &paths, err);
    FOR_EACH_STRING (path, &paths)
        if (text_ends_with(path, "/"))
            strings_adopt(out_paths, xstrndup(path, strlen(path) - 1));
    return r;
}

int checkout_former_files(const Checkout *checkout, Strings *out_paths, Error *err) {
    SCOPED(view_release) View view = {0};
    SCOPED(buffer_release) Buffer commits = {0};

    if (!checkout->managed)
        return 0;
    int r = view_open(checkout->top, true, &view, err);
    GitCall list = view_call(&view, WORDS("rev-list", "-500", "--ignore-missing", "--all", "--reflog", "--"));
    GitCall compare = view_call(
        &view, WORDS("diff-tree", "--stdin", "-r", "-z", "--no-commit-id", "--name-only", "--diff-filter=AD"));
    compare.input = &commits;
    if (r >= 0)
        r = program_run(&list, &commits, err);
    if (r >= 0)
        r = program_split(&compare, '\0', out_paths, err);
    return r < 0 ? r : view_list(&view, WORDS("ls-files", "-z"), out_paths, err);
}
