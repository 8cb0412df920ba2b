#include "stages/common/lockfiles.h"

#include "base/fs.h"
#include "base/text.h"
#include "stages/common/glob.h"

const json_t *lockfile_kinds(void) {
    return presets_of(PRESET_LOCKFILE);
}

const json_t *lockfile_kind(const char *path) {
    return preset_matching(PRESET_LOCKFILE, "files", path_name(path));
}

bool lockfile_kind_reads(const json_t *kind, const char *path) {
    return glob_match_words(json_get_label(kind, "manifests"), path);
}

bool lockfile_covers(const char *lockfile, const char *path) {
    const json_t *kind = lockfile_kind(lockfile);
    size_t folder_size = (size_t) (path_name(lockfile) - lockfile);

    return kind && strncmp(lockfile, path, folder_size) == 0 &&
           (text_equal(lockfile, path) || lockfile_kind_reads(kind, path));
}

int lockfiles_above(Repo *repo, const ObjectId *commit, const char *path, Strings *out, Error *err) {
    SCOPED(strings_release) Strings names = {0};

    FOR_EACH_ITEM (kind, lockfile_kinds())
        if (lockfile_kind_reads(kind, path))
            strings_split(&names, json_get_label(kind, "files"), strlen(json_get_label(kind, "files")), ' ');
    for (size_t size = strlen(path) + 1, known = out->count; size-- > 0 && out->count == known;) {
        if (size > 0 && path[size - 1] != '/')
            continue;
        FOR_EACH_STRING (name, &names) {
            SCOPED(memory_release) char *lockfile = xformat("%.*s%s", (int) size, path, name);
            SCOPED(entry_release) Entry entry = {0};
            Error cause = {0};

            int r = repo_read(repo, commit, lockfile, 0, &entry, &cause);
            if (r < 0 && r != -EFBIG)
                return error_set(err, r, "%s", cause.message);
            if ((r == -EFBIG || S_ISREG(entry.mode)) && lockfile_covers(lockfile, path))
                strings_add(out, lockfile);
        }
    }
    return 0;
}
