#include "stages/prepare/detect.h"

#include "base/fs.h"
#include "base/json.h"
#include "base/quantity.h"
#include "base/text.h"
#include "base/utf8.h"
#include "stages/common/glob.h"
#include "stages/common/paths.h"

#define CMAKE_CHECK                                                                                                    \
    "cmake -S . -B /tmp/darn-build && cmake --build /tmp/darn-build && cd /tmp/darn-build && ctest "                   \
    "--output-on-failure"
#define PYTEST_CHECK "python3 -m pytest"

bool detect_read(Repo *repo, const ObjectId *commit, const char *prefix, const char *name, Buffer *out) {
    SCOPED(memory_release) char *path = path_within(prefix, name);
    SCOPED(entry_release) Entry entry = {0};

    if (repo_read(repo, commit, path, MIB, &entry, &(Error){0}) < 0 || !S_ISREG(entry.mode))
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

static bool has_text(const Buffer *file, const char *text) {
    return strstr(buffer_text(file), text);
}

static bool has_python_tests(Repo *repo, const ObjectId *commit, const char *prefix) {
    SCOPED(strings_release) Strings paths = {0};

    (void) repo_changes(repo, NULL, commit, &paths, &(Error){0});
    FOR_EACH_STRING (path, &paths) {
        const char *inside = path_below(path, prefix);
        if (inside && text_ends_with(path, ".py") && glob_match_words("test_*.py *_test.py", path_name(path)) &&
            !path_is_vendored(inside))
            return true;
    }
    return false;
}

typedef struct Clue {
    Detection detection;
    bool (*holds)(const Buffer *file, const char *argument);
    const char *argument;
} Clue;

/* A project's own test target knows more than its language's default does, so those come first. A Makefile
 * beside CMake's tests is usually a leftover that runs none of them. */
static const Clue clues[] = {
    {{"CMake", "CMakeLists.txt", CMAKE_CHECK}, has_text, "enable_testing("},
    {{"CMake", "CMakeLists.txt", CMAKE_CHECK}, has_text, "include(CTest)"},
    {{"make", "GNUmakefile", "make check"}, has_target, "check"},
    {{"make", "GNUmakefile", "make test"}, has_target, "test"},
    {{"make", "makefile", "make check"}, has_target, "check"},
    {{"make", "makefile", "make test"}, has_target, "test"},
    {{"make", "Makefile", "make check"}, has_target, "check"},
    {{"make", "Makefile", "make test"}, has_target, "test"},
    {{"npm", "package.json", "npm test"}, has_script, "test"},
    {{"cargo", "Cargo.toml", "cargo test"}, has_text, ""},
    {{"go", "go.mod", "go test ./..."}, has_text, ""},
    {{"CMake", "CMakeLists.txt", CMAKE_CHECK}, has_text, ""},
    {{"pytest", "pytest.ini", PYTEST_CHECK}, has_text, ""},
    {{"pytest", "conftest.py", PYTEST_CHECK}, has_text, ""},
    {{"pytest", "pyproject.toml", PYTEST_CHECK}, has_text, "[tool.pytest"},
};

const Detection *detect_check(Repo *repo, const ObjectId *commit, const char *prefix) {
    static const Detection python_tests = {"pytest", "the test files", PYTEST_CHECK},
                           build = {"make", "Makefile", "make"};
    SCOPED(buffer_release) Buffer file = {0};

    for (const Clue *clue = clues; clue < clues + COUNT_OF(clues); clue++) {
        buffer_release(&file);
        if (detect_read(repo, commit, prefix, clue->detection.file, &file) && clue->holds(&file, clue->argument))
            return &clue->detection;
    }
    if (has_python_tests(repo, commit, prefix))
        return &python_tests;
    return detect_read(repo, commit, prefix, build.file, &file) ? &build : NULL;
}
