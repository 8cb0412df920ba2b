#include "stages/prepare/transfer/orphans.h"

#include "base/fs.h"
#include "base/text.h"
#include "git/checkout/checkout_git.h"
#include "git/survey.h"
#include "stages/common/glob.h"
#include "stages/common/paths.h"

#define SOURCES                                                                                                        \
    "*.c *.cc *.cpp *.cxx *.m *.s *.y *.l *.f90 *.pyx *.py *.proto *.thrift *.fbs *.graphql *.java *.kt *.scala "      \
    "*.groovy *.clj *.cs *.ts *.tsx *.mts *.cts *.js *.jsx *.mjs *.cjs *.vue *.svelte *.coffee *.scss *.sass *.less "  \
    "*.rs *.go *.zig *.swift *.hs *.ml *.erl *.ex *.el *.po *.in *.templ *.tmpl *.j2"
#define OUTPUTS                                                                                                        \
    "*.class *.so *.a *.dll *.wasm *.js *.mjs *.cjs *.d.ts *.d.mts *.d.cts *.map *.css *.beam *.hi *.cm[iox] *.elc "   \
    "*.mo *.mod *.c *.cc *.cpp *.h *.hpp *.pb.* *_pb2*.py* *_pb.* *_templ.go"
/* Builds copy files of every kind into these. */
#define BUILD_FOLDERS "build _build dist out target classes obj lib .next .nuxt .output"

static char *key_of(const char *path) {
    const char *name = path_name(path), *generated = strstr(name, "_pb") ?: strstr(name, "_templ.");
    return xformat("%.*s/%s", (int) (generated ? (size_t) (generated - name) : strcspn(name, ".$")), name, path);
}

void orphans_set(Orphans *orphans, const Strings *gone, const Strings *living) {
    FOR_EACH_STRING (path, gone)
        strings_adopt(&orphans->gone, key_of(path));
    for (size_t i = 0; i < living->count && gone->count > 0; i++)
        strings_adopt(&orphans->living, key_of(living->items[i]));
    strings_sort(&orphans->gone);
    strings_sort(&orphans->living);
}

int orphans_find(Repo *repo, const ObjectId *commit, const Checkout *checkout, Orphans *ret_orphans, Error *err) {
    SCOPED(strings_release) Strings former = {0}, gone = {0}, living = {0};

    int r = repo_removals(repo, commit, &former, err);
    if (r < 0 || (r = repo_changes(repo, NULL, commit, &living, err)) < 0)
        return r;
    (void) checkout_former_files(checkout, &former, IGNORE_ERROR("a partial clone gives what it can"));
    strings_sort(&former);
    strings_subtract(&former, &living);
    FOR_EACH_STRING (path, &former) {
        /* One that is still there has only become ignored. */
        SCOPED(memory_release) char *place = path_within(checkout->top, path);
        if (access(place, F_OK) < 0)
            strings_add(&gone, path);
    }
    orphans_set(ret_orphans, &gone, &living);
    return 0;
}

void orphans_release(Orphans *orphans) {
    strings_release(&orphans->gone);
    strings_release(&orphans->living);
}

/* More than 0. It grows with the folders that the two have in common, counted from the file up, and shrinks with the
 * source's others. */
static int likeness(const char *source, const char *output) {
    SCOPED(strings_release) Strings ours = {0}, theirs = {0};
    size_t shared = 1;

    strings_split(&ours, source, strlen(source), '/');
    strings_split(&theirs, output, strlen(output), '/');
    while (shared < ours.count && shared < theirs.count &&
           text_equal(ours.items[ours.count - 1 - shared], theirs.items[theirs.count - 1 - shared]))
        shared++;
    return (int) (shared * PATH_MAX - ours.count);
}

/* The likeness of the source that fits the output best, or 0 if it could come from none. */
static int source_match(const Strings *keys, const char *output, mode_t mode) {
    SCOPED(memory_release) char *key = key_of(output);
    const char *name = path_name(output);
    size_t stem = strcspn(key, "/") + 1, low = 0;
    int best = 0;

    for (size_t high = keys->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (strncmp(keys->items[middle], key, stem) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    for (; stem > 1 && low < keys->count && strncmp(keys->items[low], key, stem) == 0; low++) {
        const char *source = keys->items[low] + stem;
        int alike = likeness(source, output);
        if (alike <= best)
            continue;
        bool is_made = (!strchr(name, '.') && (mode & S_IXUSR)) || glob_match_words(OUTPUTS, name);
        if ((is_made && glob_match_words(SOURCES, path_name(source))) ||
            (text_equal(name, path_name(source)) && glob_match_words(BUILD_FOLDERS, output)))
            best = alike;
    }
    return best;
}

bool orphans_cover(const Orphans *orphans, const char *path, mode_t mode) {
    if (!S_ISREG(mode))
        return false;
    int gone = source_match(&orphans->gone, path, mode);
    bool is_orphan = gone > 0 && gone > source_match(&orphans->living, path, mode);
    return (is_orphan || glob_match_words("*.o *.lo", path_name(path))) && !path_is_vendored(path);
}
