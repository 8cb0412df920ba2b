/* For tests on real repositories: each runs in a fresh current folder, with a home of its own and no git identity. */
#pragma once

#include <stdio.h>

#include "base/fs.h"
#include "base/process.h"
#include "base/quantity.h"
#include "base/text.h"
#include "git/patch.h"
#include "unit.h"

#define SHELL_PRELUDE                                                                                                  \
    "set -e; git() { command git -c user.name=Test -c user.email=test@example.invalid -c init.defaultBranch=main "     \
    "-c protocol.file.allow=always -c gc.auto=0 -c 'safe.directory=*' \"$@\"; }; "                                     \
    "save() { git add -A; git commit -q --allow-empty -m \"${1:-Change}\"; }; "

#define FIXTURE_TEST(test) cmocka_unit_test_setup_teardown(test, fixture_enter, fixture_leave)

#define assert_ok(call)                                                                                                \
    do {                                                                                                               \
        err = (Error){0};                                                                                              \
        if ((call) < 0)                                                                                                \
            fail_msg("%s: %s", #call, err.message);                                                                    \
    } while (0)

#define assert_fails(call, expected, words)                                                                            \
    do {                                                                                                               \
        err = (Error){0};                                                                                              \
        int result_ = (call);                                                                                          \
        if (result_ != (expected) || !strstr(err.message, words))                                                      \
            fail_msg("%s gave %d: %s", #call, result_, err.message);                                                   \
    } while (0)

static Error err;
static Repo *repo; /* At ./repo.git */
static char *fixture_folder;
static const char *fixture_parent = "/tmp";
static Strings fixture_texts;
static uint64_t random_state;

/* The text then lives until the test ends. */
static inline const char *kept(char *text) {
    strings_adopt(&fixture_texts, text);
    return text;
}

/* Runs a script that must succeed, and gives its output without the last line end. */
PRINTF_LIKE(1, 2) static inline const char *sh(const char *format, ...) {
    SCOPED(process_result_release) ProcessResult result = {0};
    SCOPED(memory_release) char *script = NULL;
    Error cause = {0};
    va_list args;

    va_start(args, format);
    assert_true(vasprintf(&script, format, args) >= 0);
    va_end(args);
    const char *argv[] = {"sh", "-c", kept(xformat("%s%s", SHELL_PRELUDE, script)), NULL};
    ProcessRun run = {.process.argv = argv, .timeout_usec = USEC_PER_MINUTE, .output_limit = 64 * MIB};
    if (process_run(&run, &result, &cause) < 0 || result.status != 0)
        fail_msg("%s\n%s%s%s", script, buffer_text(&result.output), buffer_text(&result.log), cause.message);
    const char *output = buffer_text(&result.output);
    return kept(xstrndup(output, result.output.size - text_ends_with(output, "\n")));
}

static inline ObjectId id_of(const char *git_dir, const char *name) {
    return object_id_of(sh("git -C '%s' rev-parse '%s'", git_dir, name));
}

static inline const char *joined(Strings *strings) {
    const char *text = kept(strings_join(strings, " "));
    strings_release(strings);
    return text;
}

static inline Entry entry_of(EntryMode mode, const char *text) {
    Entry entry = {.mode = text ? mode : ENTRY_ABSENT};
    buffer_puts(&entry.content, text ?: "");
    return entry;
}

/* NULL is an absent file. */
static inline void patch_put(Patch *patch, const char *path, const char *before, const char *after) {
    Entry old = entry_of(ENTRY_FILE, before), new = entry_of(ENTRY_FILE, after);
    patch_add(patch, path, &old, &new);
}

static inline unsigned random_below(size_t limit) {
    random_state = random_state * 6364136223846793005U + 1442695040888963407U;
    return (unsigned) ((random_state >> 33) % limit);
}

#define RANDOM_OF(array) ((array)[random_below(COUNT_OF(array))])

static inline const char *random_path(void) {
    static const char *const names[] = {"a",     "a.b",       "a-b", "two words", "caf\xc3\xa9", "raw\xff",
                                        "q\"\\", "tab\tnl\n", "-n",  ":(x)*",     "end "};
    const char *path = RANDOM_OF(names);
    while (random_below(3) == 0)
        path = kept(xformat("%s/%s", names[random_below(4)], path));
    return path;
}

static inline Entry random_entry(void) {
    static const EntryMode modes[] = {ENTRY_FILE, ENTRY_FILE, ENTRY_FILE, ENTRY_EXECUTABLE, ENTRY_LINK};
    static const char *const lines[] = {"one\n",  "two\n",  "\n",     "dos\r\n", "-- a\n",
                                        "++ b\n", "@@ c\n", "\\ d\n", "\xfe\n",  "open"};
    Entry entry = {.mode = RANDOM_OF(modes)};

    if (entry.mode == ENTRY_LINK)
        buffer_puts(&entry.content, random_path());
    for (unsigned left = entry.mode == ENTRY_LINK ? 0 : random_below(4) * random_below(8); left > 0; left--)
        buffer_puts(&entry.content, RANDOM_OF(lines));
    return entry;
}

/* Some files from a small set of awkward names, as a patch that adds them. */
static inline Patch random_files(void) {
    Patch files = {0};

    for (int i = 0; i < 10; i++) {
        const char *path = random_path();
        bool taken = patch_find(&files, path) || patch_reaches_into(&files, path);
        for (const char *slash = path; (slash = strchr(slash, '/')); slash++)
            taken |= patch_find(&files, kept(xstrndup(path, (size_t) (slash - path)))) != NULL;
        if (!taken) {
            Entry entry = random_entry();
            patch_add(&files, path, &(Entry){0}, &entry);
        }
    }
    return files;
}

/* A commit without files, in 'repo'. */
static inline ObjectId empty_commit(void) {
    return id_of("repo.git", sh("cd repo.git; git commit-tree -m Empty $(git mktree </dev/null)"));
}

static inline ObjectId random_commit(const ObjectId *empty) {
    SCOPED(patch_release) Patch files = random_files();
    ObjectId commit;
    assert_ok(patch_commit(repo, empty, &files, "Random", &commit, &err));
    return commit;
}

static inline void skip_unless(bool condition, const char *reason) {
    if (!condition) {
        print_message("skipped: %s\n", reason);
        skip();
    }
}

static inline int fixture_enter(void **state) {
    (void) state;
    fixture_folder = xformat("%s/darn-unit-XXXXXX", fixture_parent);
    if (!mkdtemp(fixture_folder) || chdir(fixture_folder) < 0)
        return -1;
    umask(022);
    setenv("HOME", fixture_folder, true);
    setenv("GIT_CONFIG_NOSYSTEM", "1", true);
    unsetenv("XDG_CONFIG_HOME");
    unsetenv("GIT_DIR");
    unsetenv("GIT_INDEX_FILE");
    return repo_open("repo.git", &repo, &err);
}

static inline int fixture_leave(void **state) {
    (void) state;
    repo_release(&repo);
    strings_release(&fixture_texts);
    int r = chdir("/") < 0 ? -1 : tree_remove(AT_FDCWD, fixture_folder, &err);
    free(fixture_folder);
    return r;
}

static inline void assert_patches_equal(const Patch *a, const Patch *b) {
    assert_int_equal(a->count, b->count);
    for (size_t i = 0; i < a->count; i++) {
        assert_string_equal(a->files[i].path, b->files[i].path);
        assert_true(entry_equal(&a->files[i].before, &b->files[i].before));
        assert_true(entry_equal(&a->files[i].after, &b->files[i].after));
    }
}
