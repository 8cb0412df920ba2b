#include "git/remote/pack_transfer.h"

#include "base/fs.h"
#include "base/text.h"
#include "git/objects.h"
#include "git/remote/branches.h"
#include "git/remote/mirror.h"

#define SHALLOW_LIMIT MIB

static char *shallow_path(const Repo *repo) {
    return xformat("%s/shallow", repo->path);
}

static bool is_shallow(const Repo *repo) {
    SCOPED(memory_release) char *path = shallow_path(repo);
    return access(path, F_OK) == 0;
}

/* Adds {REF: id} for each tag in the commit's history. */
static int tags_gather(Repo *repo, const char *commit, json_t *tags, Error *err) {
    SCOPED(buffer_release) Buffer text = {0};
    SCOPED(strings_release) Strings lines = {0};

    int r = tags_list(repo, "--merged", commit, &text, err);
    strings_split(&lines, text.data, text.size, '\n');
    FOR_EACH_STRING (line, &lines)
        if (strlen(line) > GIT_OID_HEXSZ + 1)
            json_object_set_new(tags, line + GIT_OID_HEXSZ + 1, json_stringn(line, GIT_OID_HEXSZ));
    return r;
}

static void revision_add(Repo *repo, const char *mark, const char *id, Buffer *revisions) {
    if (id && id_is_valid(id) && repo_has_commit(repo, id))
        buffer_printf(revisions, "%s%s\n", mark, id);
}

static int label_write(Repo *repo, const PackTransfer *transfer, json_t *label, Buffer *revisions, Error *err) {
    SCOPED(memory_release) char *shallow = shallow_path(repo);
    SCOPED(buffer_release) Buffer roots = {0};
    json_t *tags = json_object_get(label, "tags");

    buffer_printf(revisions, "%s\n", transfer->commit->hex);
    int r = tags_gather(repo, transfer->commit->hex, tags, err);
    FOR_EACH_STRING (ref, transfer->refs) {
        ObjectId tip;
        if (r < 0 || mirror_tip(repo, ref, &tip, IGNORE_ERROR("it was never fetched")) < 0)
            continue;
        json_set_text(json_object_get(label, "tips"), ref, tip.hex);
        buffer_printf(revisions, "%s\n", tip.hex);
        r = tags_gather(repo, tip.hex, tags, err);
    }
    FOR_EACH_PAIR (name, id, tags)
        buffer_printf(revisions, "%s\n", json_string_value(id));
    if (r >= 0)
        r = branches_read(repo, json_object_get(label, "branches"), err);
    FOR_EACH_PAIR (name, id, json_object_get(label, "branches"))
        buffer_printf(revisions, "%s\n", json_string_value(id));
    if (r >= 0 && is_shallow(repo))
        r = file_read(AT_FDCWD, shallow, SHALLOW_LIMIT, &roots, err);
    json_set_text(label, "shallow", buffer_text(&roots));
    return r;
}

/* Git names a pack after its content, and writes none that would be empty. */
static int pack_place(const char *folder, Error *err) {
    SCOPED(memory_release) char *packs = xformat("%s/objects/pack", folder), *target = xformat("%s/pack", folder);
    SCOPED(strings_release) Strings names = {0};

    int r = directory_list(AT_FDCWD, packs, &names, err);
    FOR_EACH_STRING (name, &names) {
        SCOPED(memory_release) char *path = xformat("%s/%s", packs, name);
        if (text_ends_with(name, ".pack"))
            return rename(path, target) < 0 ? error_add(err, -errno, "cannot write '%s'", target) : 0;
    }
    return r < 0 ? r : file_replace(AT_FDCWD, target, "", 0, 0600, err);
}

int pack_transfer_write(Repo *repo, const PackTransfer *transfer, const char *folder, json_t **ret_label, Error *err) {
    SCOPED(json_release) json_t *label = json_pack("{s:{}, s:{}, s:{}}", "tips", "tags", "branches");
    SCOPED(buffer_release) Buffer revisions = {0};

    int r = label_write(repo, transfer, label, &revisions, err);
    FOR_EACH_STRING (id, transfer->extras)
        revision_add(repo, "", id, &revisions);
    FOR_EACH_ITEM (id, transfer->haves)
        revision_add(repo, "^", json_string_value(id), &revisions);
    if (r >= 0)
        r = pack_export(repo, &revisions, folder, err);
    if (r >= 0)
        r = pack_place(folder, err);
    if (r < 0)
        return error_add(err, r, "cannot pack the history of %.12s", transfer->commit->hex);
    *ret_label = MOVE(label);
    return 0;
}

json_t *pack_transfer_haves(Repo *repo) {
    SCOPED(memory_release) char *count = xformat("--count=%d", PACK_TRANSFER_HAVE_LIMIT);
    SCOPED(strings_release) Strings ids = {0};
    GitCall call = {.git_dir = repo->path,
                    .words = WORDS("for-each-ref", "--format=%(objectname)", "--sort=-committerdate", count,
                                   "refs/darn/tips", BRANCHES_PREFIX)};

    /* The sender's history may have grown deeper since. */
    if (!is_shallow(repo))
        (void) program_split(&call, '\n', &ids, IGNORE_ERROR("the pack is only larger"));
    return json_from_strings(&ids);
}

/* A pack counts once its index is there, so that comes last. */
static int pack_adopt(Repo *repo, const char *folder, Error *err) {
    static const char *const kinds[] = {"pack", "idx"};
    SCOPED(memory_release) char *given = xformat("%s/pack", folder), *pack = xformat("%s/new.pack", folder), *id = NULL;
    struct stat status;

    if (stat(given, &status) < 0 || rename(given, pack) < 0)
        return error_add(err, -errno, "cannot read '%s'", given);
    if (status.st_size == 0)
        return 0;
    int r = program_line(REPO_CALL(repo, "index-pack", "--no-rev-index", pack), &id, err);
    for (size_t i = 0; r >= 0 && i < COUNT_OF(kinds); i++) {
        SCOPED(memory_release) char *from = xformat("%s/new.%s", folder, kinds[i]);
        SCOPED(memory_release) char *to = xformat("%s/objects/pack/pack-%s.%s", repo->path, id, kinds[i]);
        SCOPED(fd_release) int fd = open(from, O_RDONLY | O_CLOEXEC);
        if (fd < 0 || fsync(fd) < 0 || rename(from, to) < 0)
            r = error_add(err, -errno, "cannot write '%s'", to);
    }
    return r;
}

static int shallow_set(Repo *repo, const char *roots, Error *err) {
    SCOPED(memory_release) char *path = shallow_path(repo);

    if (*roots)
        return file_replace(AT_FDCWD, path, roots, strlen(roots), 0644, err);
    return unlink(path) < 0 && errno != ENOENT ? error_add(err, -errno, "cannot remove '%s'", path) : 0;
}

/* Turns the refs below 'prefix' from 'present' into 'wanted', both {NAME: id}. Invalid ones are skipped. */
static int refs_update(Repo *repo, const char *prefix, json_t *present, const json_t *wanted, Error *err) {
    SCOPED(buffer_release) Buffer deletions = {0}, updates = {0};
    GitCall call = {.git_dir = repo->path, .words = WORDS("update-ref", "--stdin"), .input = &deletions};

    FOR_EACH_PAIR (name, id, present)
        if (!json_object_get(wanted, name))
            buffer_printf(&deletions, "delete %s%s\n", prefix, name);
    FOR_EACH_PAIR (name, id, wanted) {
        SCOPED(memory_release) char *ref = xformat("%s%s", prefix, name);
        if (ref_is_valid(ref) && id_is_valid(json_get_label(wanted, name)) &&
            !json_equal(id, json_object_get(present, name)))
            buffer_printf(&updates, "update %s %s\n", ref, json_string_value(id));
    }
    /* In two steps, since "a/b" may take the place of "a". */
    int r = deletions.size > 0 ? program_run(&call, NULL, err) : 0;
    call.input = &updates;
    return r >= 0 && updates.size > 0 ? program_run(&call, NULL, err) : r;
}

/* Tags of other histories stay, for the jobs that work on those. */
static int refs_set(Repo *repo, const json_t *label, const ObjectId *commit, Error *err) {
    SCOPED(json_release) json_t *tags = json_object(), *old_tags = json_object(), *old_branches = json_object();

    FOR_EACH_PAIR (name, id, json_object_get(label, "tags"))
        if (text_after(name, "refs/tags/"))
            json_object_set(tags, name, id);
    int r = tags_gather(repo, commit->hex, old_tags, err);
    if (r < 0 || (r = refs_update(repo, "", old_tags, tags, err)) < 0 ||
        (r = branches_read(repo, old_branches, err)) < 0)
        return r;
    return refs_update(repo, BRANCHES_PREFIX, old_branches, json_object_get(label, "branches"), err);
}

int pack_transfer_read(Repo *repo, const char *folder, const json_t *label, const ObjectId *commit, Error *err) {
    SCOPED(fd_release) int lock_fd = -1;
    json_t *tips = json_object_get(label, "tips");

    int r = mirror_lock(repo, &lock_fd, err);
    if (r >= 0)
        r = pack_adopt(repo, folder, err);
    if (r >= 0)
        r = shallow_set(repo, json_get_label(label, "shallow"), err);
    if (r >= 0)
        r = refs_set(repo, label, commit, err);
    FOR_EACH_PAIR (ref, id, tips) {
        CommitInfo tip;
        if (r >= 0 && (r = repo_commit(repo, json_get_label(tips, ref), &tip, err)) >= 0)
            r = mirror_set_tip(repo, ref, &tip.id, err);
    }
    if (r < 0)
        return error_add(err, r, "cannot store the history of %.12s", commit->hex);
    (void) mirror_collect(repo->path, IGNORE_ERROR("the next transfer tries again"));
    return 0;
}
