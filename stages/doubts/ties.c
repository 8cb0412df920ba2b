#include "stages/doubts/ties.h"

#include "base/fs.h"
#include "base/text.h"
#include "stages/doubts/match.h"
#include "stages/paths.h"

enum { NEAR_LINES = 3 };

/* Each is sorted. */
typedef struct Words {
    Strings used;     /* In the changed lines. */
    Strings changed;  /* On only one side of them. */
    Strings declared; /* Defined in them, or gone from the file: these matter to every file. */
    Strings fresh;    /* New to the file, as an import is. */
} Words;

static const char word_pattern[] = "[A-Za-z_]\\w+";
static const char definition[] =
    "(?|\\b(?:def|class|fn|func|function|struct|enum|type|define)[ \\t]+(\\w+)|"
    "^(?:(?:export|pub|const|let|var|static) )*(\\w+)[ \\t]*[:=]|^\\w[\\w *]*[ *](\\w+)\\()";

static Buffer side_of(const Entry *entry, Span span) {
    return (Buffer){.data = (char *) buffer_text(&entry->content) + span.start, .size = span.size};
}

static void words_read(const Buffer *text, Strings *out) {
    (void) match_all(word_pattern, text, out);
    strings_sort(out);
}

static void words_add_missing(const Strings *words, const Strings *sorted, Strings *out) {
    FOR_EACH_STRING (word, words)
        if (!strings_search(sorted, word))
            strings_add(out, word);
}

static void hunk_read(const Hunk *hunk, const Strings *file_before, const Strings *file_after, Words *out) {
    Buffer before = side_of(&hunk->file->before, hunk->before), after = side_of(&hunk->file->after, hunk->after);
    SCOPED(strings_release) Strings removed = {0}, added = {0};
    const char *name = path_name(hunk->file->path);

    words_read(&before, &removed);
    words_read(&after, &added);
    words_add_missing(&removed, &added, &out->changed);
    words_add_missing(&added, &removed, &out->changed);
    words_add_missing(&removed, &(Strings){0}, &out->used);
    words_add_missing(&added, &(Strings){0}, &out->used);
    (void) match_all(definition, &before, &out->declared);
    (void) match_all(definition, &after, &out->declared);
    if (hunk->kind == HUNK_FILE) {
        strings_adopt(&out->declared, xstrndup(name, strcspn(name, ".")));
    } else {
        words_add_missing(&removed, file_after, &out->declared);
        words_add_missing(&added, file_before, &out->fresh);
    }
    strings_sort(&out->used);
    strings_sort(&out->changed);
}

static bool words_meet(const Strings *some, const Strings *sorted) {
    FOR_EACH_STRING (word, some)
        if (strings_search(sorted, word))
            return true;
    return false;
}

/* A few lines apart, or with nothing at the left margin between them, as within one function. */
static bool hunks_are_near(const Hunk *first, const Hunk *second) {
    const char *text = buffer_text(&first->file->before.content);
    size_t lines = 0;
    bool indented = true;

    if (first->kind != HUNK_LINES || second->kind != HUNK_LINES)
        return true;
    for (size_t at = first->before.start + first->before.size; at < second->before.start; at++) {
        if (at > 0 && text[at - 1] != '\n')
            continue;
        lines++;
        indented = indented && strchr(" \t\r\n", text[at]);
    }
    return lines < NEAR_LINES || indented;
}

static bool are_tied(const Hunks *hunks, const Words *words, size_t i, size_t j) {
    const Hunk *first = &hunks->items[i], *second = &hunks->items[j];
    const Words *a = &words[i], *b = &words[j];

    if (first->file == second->file &&
        ((j == i + 1 && hunks_are_near(first, second)) || words_meet(&a->fresh, &b->used)))
        return true;
    /* The same edit in another place mends the same mistake. */
    if (first->kind == HUNK_LINES && second->kind == HUNK_LINES && a->changed.count > 0 &&
        a->changed.count == b->changed.count && !strings_surplus(&a->changed, &b->changed))
        return true;
    return words_meet(&a->declared, &b->used) || words_meet(&b->declared, &a->used);
}

static void words_gather(const Hunks *hunks, Words *out) {
    SCOPED(strings_release) Strings before = {0}, after = {0};

    for (size_t i = 0; i < hunks->count; i++) {
        const PatchFile *file = hunks->items[i].file;
        if (i == 0 || file != hunks->items[i - 1].file) {
            strings_release(&before);
            strings_release(&after);
            words_read(&file->before.content, &before);
            words_read(&file->after.content, &after);
        }
        hunk_read(&hunks->items[i], &before, &after, &out[i]);
    }
}

size_t ties_group(const Hunks *hunks, size_t *ret_groups) {
    SCOPED(memory_release) Words *words = xalloc((hunks->count + 1) * sizeof *words);
    size_t *groups = ret_groups, count = 0;

    words_gather(hunks, words);
    /* At first a group goes by the index of its first hunk. */
    for (size_t j = 0; j < hunks->count; j++) {
        groups[j] = j;
        for (size_t i = 0; i < j; i++) {
            if (groups[i] == groups[j] || !are_tied(hunks, words, i, j))
                continue;
            size_t low = groups[i] < groups[j] ? groups[i] : groups[j], high = groups[i] + groups[j] - low;
            for (size_t k = 0; k <= j; k++)
                groups[k] = groups[k] == high ? low : groups[k];
        }
    }
    for (size_t i = 0; i < hunks->count; i++) {
        groups[i] = groups[i] == i ? count++ : groups[groups[i]];
        strings_release(&words[i].used);
        strings_release(&words[i].changed);
        strings_release(&words[i].declared);
        strings_release(&words[i].fresh);
    }
    return count;
}

/* Appends the names that a file's kept hunks take away, and the file's own if it is new. */
static void names_note(const Hunks *hunks, const bool *keep, const PatchFile *file, Strings *out_gone,
                       Strings *out_new) {
    const char *name = path_name(file->path);
    SCOPED(strings_release) Strings defined = {0}, left = {0};

    for (size_t i = 0; i < hunks->count; i++) {
        if (!keep[i] || hunks->items[i].file != file)
            continue;
        Buffer before = side_of(&file->before, hunks->items[i].before);
        (void) match_all(definition, &before, &defined);
        if (file->before.mode == ENTRY_ABSENT || file->after.mode == ENTRY_ABSENT)
            strings_adopt(file->after.mode == ENTRY_ABSENT ? out_gone : out_new, xstrndup(name, strcspn(name, ".")));
    }
    if (defined.count > 0)
        words_read(&file->after.content, &left);
    words_add_missing(&defined, &left, out_gone);
}

/* Whether one of the names is in the first text and not in the second. */
static bool names_differ(const Strings *names, Buffer first, Buffer second) {
    SCOPED(strings_release) Strings some = {0}, others = {0};

    words_read(&first, &some);
    words_read(&second, &others);
    strings_subtract(&some, &others);
    return words_meet(names, &some);
}

bool ties_strand(const Hunks *hunks, const bool *keep) {
    SCOPED(strings_release) Strings gone = {0}, added = {0};

    for (size_t i = 0; i < hunks->patch->count; i++)
        names_note(hunks, keep, &hunks->patch->files[i], &gone, &added);
    for (size_t i = 0; i < hunks->count; i++) {
        const Hunk *hunk = &hunks->items[i];
        Buffer before = side_of(&hunk->file->before, hunk->before), after = side_of(&hunk->file->after, hunk->after);
        if (!keep[i] && (names_differ(&gone, before, after) ||
                         (path_steers_checks(hunk->file->path) && names_differ(&added, after, before))))
            return true;
    }
    return false;
}
