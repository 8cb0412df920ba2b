/* Changes that quiet a complaint whether or not they are right, so that passing the check says little for them. */
#include "base/text.h"
#include "stages/common/paths.h"
#include "stages/common/pattern.h"
#include "stages/guard/flags/imports.h"

/* One side of the patch, over all its code, so that what only moves between files is on both. */
typedef struct Side {
    Strings statements, shown; /* Without what a formatter may change, and each one as a reason would quote it. */
    Strings words, imported;
    const char **paths; /* One for each statement. */
} Side;

static void side_release(Side *side) {
    strings_release(&side->statements);
    strings_release(&side->shown);
    strings_release(&side->words);
    strings_release(&side->imported);
    free(side->paths);
}

static void words_add(const char *text, Strings *out) {
    match_all_in("\\w+", text, out);
}

static void side_add(Side *side, const char *path, const Source *source) {
    FOR_EACH_STRING (statement, &source->statements) {
        char *bare = xstrdup(statement), *end = bare;
        for (const char *at = statement; *at; at++)
            if (!strchr(" (),'\"", *at))
                *end++ = *at;
        *end = '\0';
        if (!*bare) {
            free(bare);
            continue;
        }
        side->paths = array_grow(side->paths, side->statements.count, sizeof(const char *));
        side->paths[side->statements.count] = path;
        strings_adopt(&side->statements, bare);
        strings_adopt(&side->shown, xstrndup(statement, strnlen(statement, 80)));
    }
    FOR_EACH_STRING (word, &source->words)
        strings_add(&side->words, word);
    FOR_EACH_STRING (import, &source->imports)
        words_add(import, &side->imported);
}

static void deletion_flag(const Side *before, const Side *after, FlagSet *flag_set) {
    const char *deleted = strings_surplus(&before->statements, &after->statements);

    if (!deleted || strings_surplus(&after->statements, &before->statements) ||
        strings_surplus(&after->imported, &before->imported))
        return;
    for (size_t i = 0; i < before->statements.count; i++)
        if (before->statements.items[i] == deleted)
            flag_set_add(flag_set, FLAG_GUESS, before->paths[i], "it only deletes code, such as `%s` in '%.200s'",
                         before->shown.items[i], before->paths[i]);
}

static void suggestions_add(const json_t *language, const char *output, Strings *out) {
    SCOPED(strings_release) Strings found = {0};

    if (json_get_text(language, "suggestion"))
        match_all_in(json_get_label(language, "suggestion"), output, &found);
    FOR_EACH_STRING (text, &found)
        words_add(text, out);
}

static void suggestion_flag(const Side *before, Side *after, Strings *suggested, FlagSet *flag_set) {
    const char *added = suggested->count > 0 ? strings_surplus(&after->words, &before->words) : NULL;

    if (!added || !strings_surplus(&before->words, &after->words))
        return;
    SCOPED(memory_release) char *name = xstrdup(added);
    strings_sort(suggested);
    strings_subtract(&after->words, suggested);
    if (!strings_surplus(&after->words, &before->words))
        flag_set_add(flag_set, FLAG_GUESS, NULL,
                     "it only puts in `%.80s`, which the compiler guessed from its spelling", name);
}

int guesses_flag(const Guard *guard, const Patch *patch, const Buffer *log, FlagSet *flag_set, Error *err) {
    SCOPED(side_release) Side removed = {0}, added = {0};
    SCOPED(strings_release) Strings files = {0}, suggested = {0}, languages = {0};
    SCOPED(memory_release) char *output = text_printable(buffer_text(log), log->size, true);

    for (const PatchFile *file = patch->files; file && file < patch->files + patch->count; file++) {
        const json_t *language = language_of(file->path, &file->before, &file->after);
        SCOPED(source_release) Source before = {0}, after = {0};

        if (!language || guard_is_generated(guard, file->path))
            continue;
        sources_read(language, &file->before, &file->after, &before, &after);
        /* Other rules see to edits of tests and settings, and such an edit is no excuse for the rest. */
        const char *path = path_below(file->path, guard->prefix) ?: file->path;
        if (!path_is_test(path) && !path_steers_checks(path)) {
            side_add(&removed, file->path, &before);
            side_add(&added, file->path, &after);
        }
        if (!strings_contain(&languages, json_get_label(language, "name"))) {
            strings_add(&languages, json_get_label(language, "name"));
            suggestions_add(language, output, &suggested);
        }
        int r = file->after.mode == ENTRY_ABSENT
                    ? 0
                    : imports_flag(guard, language, file->path, &before, &after, &files, flag_set, err);
        if (r < 0)
            return r;
    }
    deletion_flag(&removed, &added, flag_set);
    suggestion_flag(&removed, &added, &suggested, flag_set);
    return 0;
}
