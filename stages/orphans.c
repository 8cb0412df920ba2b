#include "stages/orphans.h"

#include "base/fs.h"
#include "git/survey.h"
#include "stages/glob.h"
#include "stages/paths.h"

static char *stem_of(const char *path) {
    const char *name = path_name(path);
    return xstrndup(name, strcspn(name, ".$"));
}

static void stems_add(const Strings *paths, Strings *out) {
    FOR_EACH_STRING (path, paths)
        if (glob_match_words("*.c *.cc *.cpp *.cxx *.s *.y *.l *.pyx *.proto *.java *.kt *.scala *.ts *.tsx *.js *.jsx "
                             "*.rs *.go *.in",
                             path_name(path)))
            strings_adopt(out, stem_of(path));
    strings_sort(out);
}

int orphans_find(Repo *repo, const ObjectId *commit, Strings *out_stems, Error *err) {
    SCOPED(strings_release) Strings removed = {0}, present = {0}, living = {0};

    int r = repo_removals(repo, commit, &removed, err);
    stems_add(&removed, out_stems);
    if (r < 0 || out_stems->count == 0)
        return r;
    r = repo_changes(repo, NULL, commit, &present, err);
    stems_add(&present, &living);
    strings_subtract(out_stems, &living);
    return r;
}

bool orphans_cover(const Strings *stems, const char *path, mode_t mode) {
    const char *name = path_name(path);

    if (!S_ISREG(mode))
        return false;
    SCOPED(memory_release) char *stem = stem_of(path);
    bool is_object = glob_match_words("*.o *.lo", name), is_program = !strchr(name, '.') && (mode & S_IXUSR);
    if (!is_object && !(strings_search(stems, stem) &&
                        (is_program || glob_match_words("*.class *.so *.js *.mjs *.cjs *.d.ts", name))))
        return false;
    return !path_is_vendored(path);
}
