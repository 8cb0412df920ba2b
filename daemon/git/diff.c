/* A patch's changed lines: as text for people and `git apply`, and as a digest. */

#include "base/sha256.h"
#include "base/text.h"
#include "git/objects.h"

int lines_compare(const Entry *before, const Entry *after, unsigned context, git_diff_hunk_cb on_hunk,
                  git_diff_line_cb on_line, void *userdata, Error *err) {
    git_diff_options options = {
        .version = GIT_DIFF_OPTIONS_VERSION,
        .flags = GIT_DIFF_FORCE_TEXT | GIT_DIFF_INDENT_HEURISTIC,
        .context_lines = context,
    };

    library_start();
    if (git_diff_buffers(buffer_text(&before->content), before->content.size, NULL, buffer_text(&after->content),
                         after->content.size, NULL, &options, NULL, NULL, on_hunk, on_line, userdata) < 0)
        return library_error(err, "cannot compare two versions of a file");
    return 0;
}

typedef struct Tally {
    Buffer record; /* Every piece carries its length, so no two patches give the same record. */
    size_t added, removed;
} Tally;

static void tally_release(Tally *tally) {
    buffer_release(&tally->record);
}

static void tally_put(Tally *tally, char kind, const char *data, size_t size) {
    buffer_printf(&tally->record, "%c%zu:", kind, size);
    buffer_append(&tally->record, data, size);
}

static int line_tally(const git_diff_delta *delta, const git_diff_hunk *hunk, const git_diff_line *line,
                      void *userdata) {
    Tally *tally = userdata;

    (void) delta, (void) hunk;
    tally->added += line->origin == GIT_DIFF_LINE_ADDITION;
    tally->removed += line->origin == GIT_DIFF_LINE_DELETION;
    if (line->origin == GIT_DIFF_LINE_ADDITION || line->origin == GIT_DIFF_LINE_DELETION)
        tally_put(tally, line->origin, line->content, line->content_len);
    return 0;
}

int patch_summarize(const Patch *patch, PatchSummary *ret_summary, Error *err) {
    SCOPED(tally_release) Tally tally = {0};

    for (size_t i = 0; i < patch->count; i++) {
        const PatchFile *file = &patch->files[i];
        tally_put(&tally, 'f', file->path, strlen(file->path));
        buffer_printf(&tally.record, "%o %o;", file->before.mode, file->after.mode);
        if (entry_is_binary(&file->before) || entry_is_binary(&file->after)) {
            tally_put(&tally, '<', file->before.content.data, file->before.content.size);
            tally_put(&tally, '>', file->after.content.data, file->after.content.size);
            continue;
        }
        int r = lines_compare(&file->before, &file->after, 0, NULL, line_tally, &tally, err);
        if (r < 0)
            return r;
    }
    SCOPED(memory_release)
    char *hex = sha256_hex(buffer_text(&tally.record), tally.record.size, sizeof ret_summary->digest - 1);
    *ret_summary = (PatchSummary){.added = tally.added, .removed = tally.removed};
    memcpy(ret_summary->digest, hex, sizeof ret_summary->digest);
    return 0;
}

/* Quoted as in C, unless the name is plain text in any language. The caller frees it. */
static char *name_quote(const char *side, const char *path) {
    SCOPED(memory_release) char *printable = text_printable(path, strlen(path), false);
    if (text_equal(printable, path) && !strpbrk(path, "\"\\") && !text_ends_with(path, " "))
        return xformat("%s/%s", side, path);

    Buffer quoted = {0};
    buffer_printf(&quoted, "\"%s/", side);
    for (const unsigned char *at = (const unsigned char *) path; *at; at++) {
        if (*at < ' ' || *at > '~')
            buffer_printf(&quoted, "\\%03o", *at);
        else
            buffer_printf(&quoted, "%s%c", *at == '"' || *at == '\\' ? "\\" : "", *at);
    }
    buffer_puts(&quoted, "\"");
    return buffer_take(&quoted);
}

static int hunk_print(const git_diff_delta *delta, const git_diff_hunk *hunk, void *out) {
    (void) delta;
    buffer_append(out, hunk->header, hunk->header_len);
    return 0;
}

static int line_print(const git_diff_delta *delta, const git_diff_hunk *hunk, const git_diff_line *line, void *out) {
    (void) delta, (void) hunk;
    if (line->origin == GIT_DIFF_LINE_CONTEXT || line->origin == GIT_DIFF_LINE_ADDITION ||
        line->origin == GIT_DIFF_LINE_DELETION)
        buffer_append(out, &line->origin, 1);
    buffer_append(out, line->content, line->content_len);
    return 0;
}

static ObjectId blob_id(const Entry *entry) {
    return entry->mode == ENTRY_ABSENT ? id_from_oid(&(git_oid){0})
                                       : id_of_blob(buffer_text(&entry->content), entry->content.size);
}

static int file_print(const char *path, const Entry *before, const Entry *after, Buffer *out, Error *err) {
    SCOPED(memory_release) char *a = name_quote("a", path), *b = name_quote("b", path);
    const char *old = before->mode == ENTRY_ABSENT ? "/dev/null" : a,
               *new = after->mode == ENTRY_ABSENT ? "/dev/null" : b;

    buffer_printf(out, "diff --git %s %s\n", a, b);
    if (before->mode == ENTRY_ABSENT)
        buffer_printf(out, "new file mode %o\n", after->mode);
    else if (after->mode == ENTRY_ABSENT)
        buffer_printf(out, "deleted file mode %o\n", before->mode);
    else if (before->mode != after->mode)
        buffer_printf(out, "old mode %o\nnew mode %o\n", before->mode, after->mode);
    if (buffer_equal(&before->content, &after->content))
        return 0;

    buffer_printf(out, "index %.12s..%.12s", blob_id(before).hex, blob_id(after).hex);
    if (before->mode == after->mode)
        buffer_printf(out, " %o", after->mode);
    if (entry_is_binary(before) || entry_is_binary(after)) {
        buffer_printf(out, "\nBinary files %s and %s differ\n", old, new);
        return 0;
    }
    /* The tab tells patch(1) where a name with spaces ends. */
    buffer_printf(out, "\n--- %s%s\n+++ %s%s\n", old, strchr(old, ' ') ? "\t" : "", new, strchr(new, ' ') ? "\t" : "");
    return lines_compare(before, after, 3, hunk_print, line_print, out, err);
}

int patch_format(const Patch *patch, Buffer *out, Error *err) {
    static const Entry absent;
    int r = 0;

    for (size_t i = 0; r >= 0 && i < patch->count; i++) {
        const PatchFile *file = &patch->files[i];
        bool other_kind = file->before.mode != ENTRY_ABSENT && file->after.mode != ENTRY_ABSENT &&
                          (file->before.mode == ENTRY_LINK) != (file->after.mode == ENTRY_LINK);
        if (other_kind)
            r = file_print(file->path, &file->before, &absent, out, err);
        if (r >= 0)
            r = file_print(file->path, other_kind ? &absent : &file->before, &file->after, out, err);
    }
    return r;
}
