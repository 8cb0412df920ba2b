#include "stages/prepare/detect.h"

#include "base/fs.h"
#include "base/quantity.h"
#include "base/text.h"
#include "base/utf8.h"
#include "stages/common/glob.h"
#include "stages/common/paths.h"

bool detect_read(Repo *repo, const ObjectId *commit, const char *prefix, const char *name, Buffer *out) {
    SCOPED(memory_release) char *path = path_within(prefix, name);
    SCOPED(entry_release) Entry entry = {0};

    if (repo_read(repo, commit, path, MIB, &entry, IGNORE_ERROR("it counts as missing")) < 0 || !S_ISREG(entry.mode))
        return false;
    buffer_consume(&entry.content, utf8_bom_size(buffer_text(&entry.content)));
    buffer_append(out, entry.content.data, entry.content.size);
    return true;
}

static bool has_target(const Buffer *makefile, const char *target) {
    SCOPED(strings_release) Strings lines = {0};

    strings_split(&lines, makefile->data, makefile->size, '\n');
    FOR_EACH_STRING (line, &lines) {
        SCOPED(strings_release) Strings targets = {0};
        size_t end = strcspn(line, ":=#\t");
        if (line[end] != ':' || line[end + strspn(line + end, ":")] == '=')
            continue;
        strings_split(&targets, line, end, ' ');
        if (strings_contain(&targets, target))
            return true;
    }
    return false;
}

static bool has_script(const Buffer *manifest, const char *name) {
    SCOPED(json_release) json_t *package = json_loads(buffer_text(manifest), 0, NULL);
    const char *script = json_get_text(json_object_get(package, "scripts"), name);

    return script && !strstr(script, "no test specified");
}

static bool has_tests(Repo *repo, const ObjectId *commit, const char *prefix, const Detection *clue) {
    SCOPED(strings_release) Strings paths = {0};

    (void) repo_changes(repo, NULL, commit, &paths, IGNORE_ERROR("nothing is detected then"));
    FOR_EACH_STRING (path, &paths) {
        const char *inside = path_below(path, prefix);
        if (inside && text_ends_with(path, clue->suffix) && glob_match_words(clue->tests, path_name(path)) &&
            !path_is_vendored(inside))
            return true;
    }
    return false;
}

static bool clue_holds(Repo *repo, const ObjectId *commit, const char *prefix, const Detection *clue) {
    SCOPED(buffer_release) Buffer file = {0};

    if (clue->tests)
        return has_tests(repo, commit, prefix, clue);
    return detect_read(repo, commit, prefix, clue->file, &file) && strstr(buffer_text(&file), clue->text ?: "") &&
           (!clue->target || has_target(&file, clue->target)) && (!clue->script || has_script(&file, clue->script));
}

/* A project's own test target knows more than its language's default does, so those rank first. A Makefile beside
 * CMake's tests is usually a leftover that runs none of them. */
const Detection *detect_check(Repo *repo, const ObjectId *commit, const char *prefix) {
    for (int64_t rank = 1; rank <= DETECTION_RANK_LIMIT; rank++)
        for (const TestRunner *runner = test_runners(); runner->name; runner++)
            for (size_t i = 0; i < runner->clue_count; i++)
                if (runner->clues[i].rank == rank && clue_holds(repo, commit, prefix, &runner->clues[i]))
                    return &runner->clues[i];
    return NULL;
}
