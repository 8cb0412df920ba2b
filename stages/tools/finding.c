#include "stages/tools/finding.h"

#include "base/text.h"
#include "base/utf8.h"

/* Per file and call, since finding a place may take a walk through the file. */
enum { APPLIED_EDIT_LIMIT = 1000 };

Finding *findings_add(Findings *findings, const char *rule, bool fatal, Counting counting) {
    if (findings->count >= FINDING_LIMIT)
        return NULL;
    Finding *finding = ARRAY_PUSH(findings->items, findings->count);
    *finding = (Finding){.rule = xstrndup(rule, strnlen(rule, 100)), .fatal = fatal, .counting = counting};
    return finding;
}

void finding_spoil(Finding *finding) {
    for (size_t i = 0; i < finding->edit_count; i++)
        free(finding->edits[i].text);
    memory_release(&finding->edits);
    memory_release(&finding->path);
    *finding = (Finding){.rule = finding->rule, .fatal = finding->fatal, .spoilt = true};
}

void finding_edit(Finding *finding, const char *path, Position start, Position end, const char *text) {
    if (!finding || finding->spoilt)
        return;
    if (!path || !text || finding->edit_count >= FINDING_EDIT_LIMIT ||
        (finding->path && !text_equal(finding->path, path))) {
        finding_spoil(finding);
        return;
    }
    if (!finding->path)
        finding->path = xstrdup(path);
    *ARRAY_PUSH(finding->edits, finding->edit_count) = (Edit){start, end, xstrdup(text)};
}

void findings_release(Findings *findings) {
    for (size_t i = 0; i < findings->count; i++) {
        finding_spoil(&findings->items[i]);
        free(findings->items[i].rule);
    }
    free(findings->items);
    *findings = (Findings){0};
}

/* Where a line starts, or NULL. */
static const char *line_find(const char *at, const char *end, int64_t line) {
    for (; at && line > 1; line--)
        if ((at = memchr(at, '\n', (size_t) (end - at))))
            at++;
    return line < 1 ? NULL : at;
}

/* The byte at that position, or NULL. */
static const char *position_find(const Buffer *content, Counting counting, Position position) {
    const char *text = buffer_text(content), *end = text + content->size;
    const char *at = counting == COUNT_BYTES ? text : text + utf8_bom_size(text);

    if (position.at < 0)
        return NULL;
    if (counting == COUNT_LINE_BYTES) {
        /* gcc and clang disagree on whether a byte order mark has columns. */
        if (at != text && position.line == 1 && position.at > 1)
            return NULL;
        if (!(at = line_find(at, end, position.line)) || --position.at < 0)
            return NULL;
        end = memchr(at, '\n', (size_t) (end - at)) ?: end;
    }
    return position.at > end - at || utf8_continues(at[position.at]) ? NULL : at + position.at;
}

typedef struct Splice {
    const char *start, *end, *text;
    size_t order;
} Splice;

typedef struct Splices {
    Splice *items;
    size_t count;
} Splices;

/* A finding's own edits may touch. Two findings' may not: each is right only if the other is not made. */
static bool splice_collides(const Splices *splices, size_t others, const Splice *splice) {
    for (size_t i = 0; i < splices->count; i++) {
        const Splice *known = &splices->items[i];
        if (i < others ? known->start <= splice->end && splice->start <= known->end
                       : known->start < splice->end && splice->start < known->end)
            return true;
    }
    return false;
}

static bool splices_take(Splices *splices, const Finding *finding, const Buffer *content) {
    size_t others = splices->count;
    bool changes = false;

    for (size_t i = 0; i < finding->edit_count; i++) {
        const Edit *edit = &finding->edits[i];
        Splice splice = {position_find(content, finding->counting, edit->start),
                         position_find(content, finding->counting, edit->end), edit->text, splices->count};
        if (!splice.start || !splice.end || splice.end < splice.start || splice_collides(splices, others, &splice)) {
            changes = false;
            break;
        }
        size_t size = (size_t) (splice.end - splice.start);
        changes |= size != strlen(splice.text) || memcmp(splice.start, splice.text, size) != 0;
        *ARRAY_PUSH(splices->items, splices->count) = splice;
    }
    if (!changes)
        splices->count = others;
    return changes;
}

static int splice_compare(const void *left, const void *right) {
    const Splice *a = left, *b = right;

    if (a->start != b->start)
        return a->start < b->start ? -1 : 1;
    if (a->end != b->end)
        return a->end < b->end ? -1 : 1;
    return a->order < b->order ? -1 : 1;
}

static void splice_write(const Splice *splice, bool crlf, Buffer *out) {
    /* A rule about line ends has its way. */
    bool converts = crlf && !(text_equal(splice->text, "\n") && splice->end > splice->start && *splice->start == '\r');

    for (const char *at = splice->text; *at; at++) {
        if (converts && *at == '\n' && (out->size == 0 || out->data[out->size - 1] != '\r'))
            buffer_puts(out, "\r");
        buffer_append(out, at, 1);
    }
}

void findings_apply(Findings *findings, const char *path, const Buffer *content, Buffer *out) {
    const char *at = buffer_text(content), *end = at + content->size, *line_end = memchr(at, '\n', content->size);
    bool crlf = line_end && line_end > at && line_end[-1] == '\r';
    Splices splices = {0};
    size_t tried = 0;

    for (size_t i = 0; i < findings->count && tried < APPLIED_EDIT_LIMIT; i++) {
        Finding *finding = &findings->items[i];
        if (!text_equal(finding->path, path))
            continue;
        tried += finding->edit_count;
        finding->applied = splices_take(&splices, finding, content);
    }
    if (splices.count > 0)
        qsort(splices.items, splices.count, sizeof *splices.items, splice_compare);
    for (size_t i = 0; i < splices.count; i++) {
        buffer_append(out, at, (size_t) (splices.items[i].start - at));
        splice_write(&splices.items[i], crlf, out);
        at = splices.items[i].end;
    }
    buffer_append(out, at, (size_t) (end - at));
    free(splices.items);
}
