/* The ".git" that a sandbox gets. */
#include "base/fs.h"
#include "base/text.h"
#include "git/objects.h"

static const char config[] = "[core]\n\trepositoryformatversion = 0\n\tfilemode = true\n\tbare = false\n"
                             "[user]\n\tname = darn\n\temail = darn@localhost\n"
                             "[gc]\n\tauto = 0\n";

static int text_put(const char *git_dir, const char *name, const char *text, Error *err) {
    return file_write_below(git_dir, name, text, strlen(text), 0644, err);
}

int tags_list(Repo *repo, const char *relation, const char *commit, Buffer *out, Error *err) {
    return program_run(REPO_CALL(repo, "for-each-ref", REF_LINES, relation, commit, "refs/tags"), out, err);
}

/* Writes the tags in the commit's history, and appends their ids to 'revisions'. */
static int tags_export(Repo *repo, const ObjectId *have, const CommitInfo *commit, const char *git_dir,
                       Buffer *revisions, Error *err) {
    SCOPED(buffer_release) Buffer tags = {0};
    SCOPED(strings_release) Strings lines = {0};

    /* The usual case, one untagged commit more, needs no walk of the history. */
    if (have && text_equal(have->hex, commit->parent.hex)) {
        int r = tags_list(repo, "--points-at", commit->id.hex, &tags, err);
        if (r < 0 || tags.size == 0)
            return r;
        buffer_release(&tags);
    }
    int r = tags_list(repo, "--merged", commit->id.hex, &tags, err);
    if (r < 0)
        return r;
    strings_split(&lines, tags.data, tags.size, '\n');
    FOR_EACH_STRING (line, &lines)
        buffer_printf(revisions, "%.*s\n", GIT_OID_HEXSZ, line);
    return text_put(git_dir, "packed-refs", buffer_text(&tags), err);
}

void quoted_append(Buffer *out, const char *text, size_t size) {
    buffer_puts(out, "\"");
    for (size_t i = 0; i < size; i++)
        if (text[i] == '\n')
            buffer_puts(out, "\\n");
        else
            buffer_printf(out, "%s%c", strchr("\"\\", text[i]) ? "\\" : "", text[i]);
    buffer_puts(out, "\"");
}

/* Git renames a finished pack out of its own object folder, which cannot cross file systems. So the target serves as
 * that folder, and the repository as its alternate, quoted because ':' separates alternates. */
int pack_export_from(GitCall source, const char *store, bool with_index, const Buffer *revisions, const char *git_dir,
                     Error *err) {
    SCOPED(memory_release) char *objects = xformat("GIT_OBJECT_DIRECTORY=%s/objects", git_dir);
    SCOPED(memory_release) char *index = with_index ? xformat("GIT_INDEX_FILE=%s/index", git_dir) : NULL;
    SCOPED(memory_release) char *stem = xformat("%s/objects/pack/pack", git_dir), *folder = path_parent(stem);
    SCOPED(buffer_release) Buffer alternate = {0};

    buffer_puts(&alternate, "GIT_ALTERNATE_OBJECT_DIRECTORIES=");
    quoted_append(&alternate, store, strlen(store));
    source.setting = "core.fsync=none";
    source.words = WORDS("pack-objects", "--quiet", "--revs", "--non-empty", "--delta-base-offset", "--window=0",
                         "--compression=1", with_index ? "--indexed-objects" : stem,
                         with_index ? "--missing=allow-any" : NULL, stem);
    source.env = WORDS(objects, alternate.data, index);
    source.input = revisions;
    int r = directory_create(AT_FDCWD, folder, 0755, err);
    return r < 0 ? r : program_run(&source, NULL, err);
}

int pack_export(Repo *repo, const Buffer *revisions, const char *git_dir, Error *err) {
    SCOPED(memory_release) char *store = xformat("%s/objects", repo->path);
    return pack_export_from((GitCall){.git_dir = repo->path}, store, false, revisions, git_dir, err);
}

static int shallow_export(Repo *repo, const char *git_dir, Error *err) {
    SCOPED(memory_release) char *path = xformat("%s/shallow", repo->path);
    SCOPED(buffer_release) Buffer roots = {0};

    if (access(path, F_OK) < 0)
        return 0;
    int r = file_read(AT_FDCWD, path, 64 * MIB, &roots, err);
    return r < 0 ? r : text_put(git_dir, "shallow", buffer_text(&roots), err);
}

static int head_export(const ObjectId *commit, const char *branch, const char *git_dir, Error *err) {
    SCOPED(memory_release) char *id = xformat("%s\n", commit->hex);

    if (!branch || !text_after(branch, "refs/heads/"))
        return text_put(git_dir, "HEAD", id, err);
    if (!ref_is_valid(branch))
        return error_set(err, -EINVAL, "'%s' is not a valid branch", branch);
    SCOPED(memory_release) char *link = xformat("ref: %s\n", branch);
    int r = text_put(git_dir, branch, id, err);
    return r < 0 ? r : text_put(git_dir, "HEAD", link, err);
}

int repo_export_git(Repo *repo, const ObjectId *have, const ObjectId *commit, const char *branch, const char *git_dir,
                    Error *err) {
    SCOPED(memory_release) char *target = path_absolute(git_dir);
    SCOPED(buffer_release) Buffer revisions = {0};
    CommitInfo info;

    buffer_printf(&revisions, "%s\n", commit->hex);
    if (have)
        buffer_printf(&revisions, "^%s\n", have->hex);
    int r = have ? repo_commit(repo, have->hex, &info, err) : text_put(target, "config", config, err);
    /* Git needs this folder, and a copy that takes only files would lose it when HEAD is detached. */
    if (r >= 0 && !have)
        r = text_put(target, "refs/.keep", "", err);
    if (r >= 0)
        r = repo_commit(repo, commit->hex, &info, err);
    if (r >= 0)
        r = head_export(commit, branch, target, err);
    if (r >= 0)
        r = tags_export(repo, have, &info, target, &revisions, err);
    if (r >= 0)
        r = shallow_export(repo, target, err);
    if (r >= 0)
        r = pack_export(repo, &revisions, target, err);
    return r < 0 ? error_add(err, r, "cannot export the history of %.12s", commit->hex) : 0;
}
