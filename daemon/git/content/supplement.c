#include "git/content/supplement.h"

#include "base/text.h"
#include "git/checkout/view.h"
#include "git/content/filters.h"
#include "git/history.h"
#include "git/objects.h"

enum { EARLIER_LIMIT = 256 };
#define EARLIER_SIZE_LIMIT (256 * MIB)

typedef struct Gathering {
    Repo *repo;
    uint64_t size;
    Strings commits;
    Strings files; /* Each is "NAME ID". */
} Gathering;

static void gathering_release(Gathering *gathering) {
    strings_release(&gathering->commits);
    strings_release(&gathering->files);
}

static int filtered_gather(void *userdata, const FilteredFile *file, const Entry *content, Error *err) {
    Gathering *gathering = userdata;
    git_oid oid;

    gathering->size += content->content.size;
    strings_adopt(&gathering->files,
                  xformat("%s %s", supplement_file_name(file->path, &file->stored).hex, file->content.hex));
    return blob_write(gathering->repo, &content->content, &oid, err);
}

static int module_gather(void *userdata, const char *path, Repo *module, const ObjectId *from, const ObjectId *commit,
                         Error *err) {
    Gathering *gathering = userdata;

    (void) from;
    int r = mirror_copy(gathering->repo, module->path, commit, err);
    if (r < 0)
        return error_add(err, r, "cannot copy the submodule '%s'", path);
    strings_add(&gathering->commits, commit->hex);
    return 0;
}

static int gathering_commit(Gathering *gathering, ObjectId *ret_commit, Error *err) {
    SCOPED(memory_release) TreeEdit *edits = xalloc(gathering->files.count * sizeof *edits);

    size_t count = 0;
    git_oid oid;

    strings_sort(&gathering->commits);
    strings_sort(&gathering->files);
    FOR_EACH_STRING (name, &gathering->files) {
        name[GIT_OID_HEXSZ] = '\0';
        if (count > 0 && text_equal(edits[count - 1].path, name))
            continue;
        edits[count] = (TreeEdit){.path = name, .mode = ENTRY_FILE};
        (void) git_oid_fromstr(&edits[count++].oid, name + GIT_OID_HEXSZ + 1);
    }
    int r = tree_write(gathering->repo, NULL, edits, count, &oid, err);
    const char *const *parents = (const char *const *) gathering->commits.items;
    return r < 0 ? r : commit_write(gathering->repo, &oid, parents, 0, "Supplement", ret_commit, err);
}

int supplement_write(Repo *repo, const ContentSource *source, const ObjectId *commit, const ObjectId *oldest,
                     ObjectId *ret_supplement, Error *err) {
    SCOPED(gathering_release) Gathering gathering = {.repo = repo};
    SCOPED(history_release) History earlier = {0};
    ContentVisitor visitor = {.filtered = filtered_gather, .module = module_gather, .userdata = &gathering};

    *ret_supplement = (ObjectId){0};
    int r = content_visit(repo, source, NULL, commit, &visitor, err);
    if (r < 0 || gathering.commits.count + gathering.files.count == 0)
        return r;

    if (oldest)
        (void) history_read(repo, commit, NULL, HISTORY_FIRST_PARENTS, EARLIER_LIMIT + 1, &earlier,
                            IGNORE_ERROR("a bisection says what is missing"));
    const ObjectId *whole = commit;
    gathering.size = 0;
    for (size_t i = 1; i < earlier.count && gathering.size < EARLIER_SIZE_LIMIT &&
                       !text_equal(earlier.items[i - 1].info.id.hex, oldest->hex);
         i++)
        if (content_visit(repo, source, whole, &earlier.items[i].info.id, &visitor,
                          IGNORE_ERROR("a bisection says what is missing")) >= 0)
            whole = &earlier.items[i].info.id;
    return gathering_commit(&gathering, ret_supplement, err);
}

int supplement_export(Repo *repo, const ObjectId *supplement, const char *git_dir, Error *err) {
    SCOPED(buffer_release) Buffer line = {0};

    buffer_printf(&line, "%s\n", supplement->hex);
    int r = pack_export(repo, &line, git_dir, err);
    return r < 0 ? r : view_put(git_dir, SUPPLEMENT_REF, &line, err);
}
