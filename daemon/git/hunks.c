#include "git/hunks.h"

#include <sys/stat.h>

#include "git/objects.h"

/* Walks a text forwards by lines. */
typedef struct Cursor {
    const Buffer *text;
    size_t line, offset;
} Cursor;

static size_t cursor_seek(Cursor *cursor, size_t line) {
    const char *text = buffer_text(cursor->text);

    for (; cursor->line < line && cursor->offset < cursor->text->size; cursor->line++) {
        const char *newline = memchr(text + cursor->offset, '\n', cursor->text->size - cursor->offset);
        cursor->offset = newline ? (size_t) (newline - text) + 1 : cursor->text->size;
    }
    return cursor->offset;
}

/* A diff counts lines from 1, and names an empty range by the line before it. */
static Span cursor_span(Cursor *cursor, int first, int count) {
    size_t line = (size_t) (count > 0 ? first - 1 : first), start = cursor_seek(cursor, line);
    return (Span){start, cursor_seek(cursor, line + (size_t) count) - start};
}

typedef struct Splitter {
    Hunks *hunks;
    const PatchFile *file;
    Cursor before, after;
} Splitter;

static int hunk_collect(const git_diff_delta *delta, const git_diff_hunk *hunk, void *userdata) {
    Splitter *splitter = userdata;

    (void) delta;
    *ARRAY_PUSH(splitter->hunks->items, splitter->hunks->count) = (Hunk){
        .file = splitter->file,
        .kind = HUNK_LINES,
        .before = cursor_span(&splitter->before, hunk->old_start, hunk->old_lines),
        .after = cursor_span(&splitter->after, hunk->new_start, hunk->new_lines),
    };
    return 0;
}

static int file_split(const PatchFile *file, Hunks *hunks, Error *err) {
    const Buffer *before = &file->before.content, *after = &file->after.content;

    Splitter splitter = {hunks, file, {.text = before}, {.text = after}};

    if (!S_ISREG(file->before.mode) || !S_ISREG(file->after.mode) || entry_is_binary(&file->before) ||
        entry_is_binary(&file->after)) {
        *ARRAY_PUSH(hunks->items, hunks->count) = (Hunk){file, HUNK_FILE, {0, before->size}, {0, after->size}};
        return 0;
    }
    if (file->before.mode != file->after.mode)
        *ARRAY_PUSH(hunks->items, hunks->count) = (Hunk){.file = file, .kind = HUNK_MODE};
    return lines_compare(&file->before, &file->after, 0, hunk_collect, NULL, &splitter, err);
}

int hunks_split(const Patch *patch, Hunks *ret_hunks, Error *err) {
    SCOPED(hunks_release) Hunks hunks = {.patch = patch};

    for (size_t i = 0; i < patch->count; i++) {
        int r = file_split(&patch->files[i], &hunks, err);
        if (r < 0)
            return r;
    }
    *ret_hunks = MOVE(hunks);
    return 0;
}

void hunks_release(Hunks *hunks) {
    free(hunks->items);
    *hunks = (Hunks){0};
}

/* The hunks are all those of one file. */
static Entry file_build(const Hunk *hunks, const bool *keep, size_t count) {
    const PatchFile *file = hunks->file;
    const char *before = buffer_text(&file->before.content), *after = buffer_text(&file->after.content);
    Entry result = {.mode = file->before.mode};
    size_t copied = 0;

    for (size_t i = 0; i < count; i++) {
        if (!keep[i])
            continue;
        if (hunks[i].kind != HUNK_LINES)
            result.mode = file->after.mode;
        buffer_append(&result.content, before + copied, hunks[i].before.start - copied);
        buffer_append(&result.content, after + hunks[i].after.start, hunks[i].after.size);
        copied = hunks[i].before.start + hunks[i].before.size;
    }
    buffer_append(&result.content, before + copied, file->before.content.size - copied);
    return result;
}

static bool removal_makes_way(const Patch *chosen, const char *path) {
    for (const char *slash = path; (slash = strchr(slash, '/')); slash++) {
        SCOPED(memory_release) char *folder = xstrndup(path, (size_t) (slash - path));
        if (patch_find(chosen, folder))
            return true;
    }
    return patch_reaches_into(chosen, path);
}

void hunks_select(const Hunks *hunks, const bool *keep, Patch *out) {
    for (size_t first = 0, end = 0; first < hunks->count; first = end) {
        const PatchFile *file = hunks->items[first].file;
        bool wanted = false;

        for (; end < hunks->count && hunks->items[end].file == file; end++)
            wanted = wanted || keep[end];
        if (!wanted)
            continue;
        Entry before = entry_copy(&file->before), after = file_build(hunks->items + first, keep + first, end - first);
        patch_add(out, file->path, &before, &after);
    }
    for (size_t i = 0; i < hunks->count; i++) {
        const PatchFile *file = hunks->items[i].file;
        if (keep[i] || file->after.mode != ENTRY_ABSENT || !removal_makes_way(out, file->path))
            continue;
        Entry before = entry_copy(&file->before), after = {0};
        patch_add(out, file->path, &before, &after);
    }
}

void patch_reverse(const Patch *patch, Patch *out) {
    for (size_t i = 0; i < patch->count; i++) {
        Entry before = entry_copy(&patch->files[i].after), after = entry_copy(&patch->files[i].before);
        patch_add(out, patch->files[i].path, &before, &after);
    }
}
