#include "base/redact.h"

#include <ctype.h>
#include <sys/param.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "base/buffer.h"
#include "base/embed.h"
#include "base/fs.h"
#include "base/quantity.h"
#include "base/text.h"
#include "base/utf8.h"

EMBED_TEXT(forms_text, "config/secret-forms.json");

#define MASK "***"
#define WORD_SEPARATORS " \t\r\n\"'=,"
enum { WORD_SIZE_MIN = 16, JIT_WORTHWHILE = 64 * 1024 };

static const char *const prose_keys[] = {"again",   "detail", "details", "error",   "excerpt", "log",
                                         "message", "reason", "text",    "warning", NULL};

static struct {
    pthread_mutex_t lock;
    pcre2_code **forms;
    size_t form_count;
    Strings secrets, short_secrets, files;
    uint64_t read_usec; /* When the files were; 0 for never. */
} known = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* The secret lies from 'start' to 'end'. What gives it away, such as a header's name, begins at 'lead'. */
typedef struct Span {
    size_t lead, start, end;
} Span;

typedef struct Spans {
    Span *items;
    size_t count;
} Spans;

static void spans_release(Spans *spans) {
    free(spans->items);
}

static void secret_add(const char *secret, size_t size) {
    SCOPED(memory_release) char *text = xstrndup(secret, size);
    Strings *list = size < MASKED_SIZE_MIN ? &known.short_secrets : &known.secrets;

    if (!strings_contain(list, text))
        strings_add(list, text);
}

static void secret_learn(const char *data, size_t size) {
    SCOPED(memory_release) char *whole = xstrndup(data, size);
    const char *secret = whole + utf8_bom_size(whole);

    secret += strspn(secret, " \t\r\n");
    for (size = strlen(secret); size > 0 && strchr(" \t\r\n", secret[size - 1]);)
        size--;
    if (size > 0)
        secret_add(secret, size);
    for (const char *word = secret; *word; word += size + (word[size] != '\0')) {
        size = strcspn(word, WORD_SEPARATORS);
        if (size >= WORD_SIZE_MIN)
            secret_add(word, size);
    }
}

void secret_mask(const Buffer *secret, Buffer *text) {
    if (secret->size < MASKED_SIZE_MIN || text->size == 0)
        return;
    const char *end = text->data + text->size;
    for (char *at = text->data; (at = memmem(at, (size_t) (end - at), secret->data, secret->size)); at += secret->size)
        memset(at, '*', secret->size);
}

void redact_learn(const char *secret, size_t size) {
    HOLD(&known.lock);
    secret_learn(secret, size);
}

void redact_watch(const json_t *paths) {
    HOLD(&known.lock);
    strings_release(&known.files);
    json_to_strings(paths, &known.files);
    known.read_usec = 0;
}

/* A file that cannot be read is reported by whoever needs its secret. */
static void files_read(void) {
    if (known.read_usec && monotonic_usec() < known.read_usec + USEC_PER_SEC)
        return;
    FOR_EACH_STRING (path, &known.files) {
        SCOPED(fd_release) int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
        char secret[REDACT_REACH];
        ssize_t size = fd < 0 ? 0 : pread(fd, secret, sizeof secret, 0);
        if (size > 0)
            secret_learn(secret, (size_t) size);
    }
    known.read_usec = monotonic_usec();
}

static void forms_compile(void) {
    SCOPED(json_release) json_t *forms = json_loads(forms_text, 0, NULL);

    FOR_EACH_PAIR (name, pattern, forms) {
        pcre2_code *form = pcre2_compile((PCRE2_SPTR) json_string_value(pattern), PCRE2_ZERO_TERMINATED, 0, &(int){0},
                                         &(size_t){0}, NULL);
        if (!form)
            abort();
        *ARRAY_PUSH(known.forms, known.form_count) = form;
    }
}

static void form_find(pcre2_code *form, pcre2_match_data *match, const char *data, size_t size, Spans *out) {
    const size_t *place = pcre2_get_ovector_pointer(match);

    /* This does nothing the second time, and where it fails matching is only slower. */
    if (size >= JIT_WORTHWHILE)
        (void) pcre2_jit_compile(form, PCRE2_JIT_COMPLETE);
    for (size_t at = 0; at < size; at = place[1]) {
        int r = pcre2_match(form, (PCRE2_SPTR) data, size, at, 0, match, NULL);
        if (r == PCRE2_ERROR_JIT_STACKLIMIT)
            r = pcre2_match(form, (PCRE2_SPTR) data, size, at, PCRE2_NO_JIT, match, NULL);
        if (r == PCRE2_ERROR_NOMATCH)
            return;
        /* Text that is too much for the matcher is not known to be free of secrets. */
        *ARRAY_PUSH(out->items, out->count) =
            r < 0 ? (Span){at, at, size} : (Span){pcre2_get_startchar(match), place[0], place[1]};
        if (r < 0)
            return;
    }
}

static void secrets_find(const char *const *secrets, const char *data, size_t size, Spans *out) {
    for (; secrets && *secrets; secrets++) {
        size_t length = strlen(*secrets), at = 0;
        for (const char *found; length > 0 && (found = memmem(data + at, size - at, *secrets, length)); at += length) {
            at = (size_t) (found - data);
            *ARRAY_PUSH(out->items, out->count) = (Span){at, at, at + length};
        }
    }
}

static int span_compare(const void *a, const void *b) {
    size_t first = ((const Span *) a)->start, second = ((const Span *) b)->start;
    return (first > second) - (first < second);
}

/* In order, and apart from each other. */
static Spans spans_find(const char *data, size_t size, const char *const *further) {
    Spans spans = {0};

    if (size == 0)
        return spans;
    pcre2_match_data *match = pcre2_match_data_create(1, NULL);
    if (!match)
        abort();
    pthread_mutex_lock(&known.lock);
    if (!known.forms)
        forms_compile();
    files_read();
    for (size_t i = 0; i < known.form_count; i++)
        form_find(known.forms[i], match, data, size, &spans);
    secrets_find((const char *const *) known.secrets.items, data, size, &spans);
    pthread_mutex_unlock(&known.lock);
    pcre2_match_data_free(match);
    secrets_find(further, data, size, &spans);
    if (spans.count == 0)
        return spans;

    qsort(spans.items, spans.count, sizeof *spans.items, span_compare);
    Span *last = spans.items;
    for (const Span *span = last + 1; span < spans.items + spans.count; span++)
        if (span->start <= last->end)
            *last = (Span){MIN(last->lead, span->lead), last->start, MAX(last->end, span->end)};
        else
            *++last = *span;
    spans.count = (size_t) (last - spans.items) + 1;
    return spans;
}

static void masked_append(Buffer *out, const char *data, size_t size, const Spans *spans) {
    size_t at = 0;

    for (size_t i = 0; i < spans->count; i++) {
        buffer_append(out, data + at, spans->items[i].start - at);
        buffer_puts(out, MASK);
        at = spans->items[i].end;
    }
    buffer_append(out, data + at, size - at);
}

/* A colour code can lie inside a secret, as after `grep --color`, and is gone by the time that the text is shown. */
static void text_mask(Buffer *out, const char *data, size_t size, const char *const *secrets) {
    SCOPED(buffer_release) Buffer plain = {0};

    if (memchr(data, '\033', size))
        text_append_colourless(&plain, data, size);
    SCOPED(spans_release) Spans hidden = spans_find(plain.data, plain.size, secrets);
    if (hidden.count > 0) {
        masked_append(out, plain.data, plain.size, &hidden);
        return;
    }
    SCOPED(spans_release) Spans spans = spans_find(data, size, secrets);
    masked_append(out, data, size, &spans);
}

void redact_append(Buffer *out, const char *data, size_t size) {
    if (size > 0)
        text_mask(out, data, size, NULL);
}

char *redact(const char *text, const char *const *secrets) {
    Buffer out = {0};

    text_mask(&out, text, strlen(text), secrets);
    return buffer_take(&out);
}

static json_t *value_mask(json_t *value, bool all, const char *const *secrets) {
    if (json_is_string(value) && all) {
        SCOPED(buffer_release) Buffer text = {0};
        text_mask(&text, json_string_value(value), json_string_length(value), secrets);
        return json_textn(buffer_text(&text), text.size);
    }
    if (!json_is_object(value) && !json_is_array(value))
        return json_incref(value);
    json_t *masked = json_is_object(value) ? json_object() : json_array();
    FOR_EACH_PAIR (key, member, value)
        json_object_set_new(masked, key, value_mask(member, all || text_is_listed(key, prose_keys), secrets));
    FOR_EACH_ITEM (item, value)
        json_array_append_new(masked, value_mask(item, all, secrets));
    return masked;
}

json_t *redact_json(const json_t *value) {
    return value_mask((json_t *) value, true, NULL);
}

json_t *redact_json_prose(const json_t *value) {
    return value_mask((json_t *) value, false, NULL);
}

json_t *redact_json_public(const json_t *value) {
    SCOPED(strings_release) Strings secrets = {0};

    pthread_mutex_lock(&known.lock);
    files_read();
    strings_extend(&secrets, &known.short_secrets);
    pthread_mutex_unlock(&known.lock);
    return value_mask((json_t *) value, true, (const char *const *) secrets.items);
}

void redact_append_json_lines(Buffer *out, const char *data, size_t size) {
    for (size_t at = 0, length = 0; at < size; at += length) {
        const char *newline = memchr(data + at, '\n', size - at);
        length = newline ? (size_t) (newline + 1 - (data + at)) : size - at;
        SCOPED(json_release) json_t *value = json_loadb(data + at, length, 0, NULL), *masked = redact_json(value);
        if (masked)
            json_append_line(out, masked);
        else
            redact_append(out, data + at, length);
    }
}

/* The secret that a cut at 'at' would split, or part from what gives it away. An empty span at 'at' if none. */
static Span span_around(const char *data, size_t size, size_t at) {
    size_t from = at - MIN(at, REDACT_REACH);
    SCOPED(spans_release) Spans spans = spans_find(data + from, MIN(size, at + REDACT_REACH) - from, NULL);

    for (size_t i = 0; i < spans.count; i++) {
        const Span *span = &spans.items[i];
        if (from + span->lead < at && at <= from + span->end)
            return (Span){from + span->lead, from + span->start, from + span->end};
    }
    return (Span){at, at, at};
}

size_t redact_head_size(const char *data, size_t size, size_t limit) {
    return size <= limit ? size : span_around(data, size, limit).lead;
}

size_t redact_tail_size(const char *data, size_t size, size_t limit) {
    return size <= limit ? size : size - span_around(data, size, size - limit).end;
}

void redact_keep_tail(Buffer *buffer, size_t limit) {
    buffer_keep_tail(buffer, redact_tail_size(buffer->data, buffer->size, limit));
}

/* Only a private key has several lines, and it may go on until its last line has been seen. */
size_t redact_whole_lines(const char *data, size_t size) {
    const char *newline = size > 0 ? memrchr(data, '\n', size) : NULL;

    size = newline ? (size_t) (newline + 1 - data) : 0;
    if (size == 0 || !memmem(data, size, "-----BEGIN ", strlen("-----BEGIN ")))
        return size;
    Span open = span_around(data, size, size - 1);
    if (memmem(data + open.start, open.end - open.start, "-----END ", strlen("-----END ")) || open.start == open.end)
        return size;
    newline = memrchr(data, '\n', open.lead);
    return newline ? (size_t) (newline + 1 - data) : 0;
}

static Strings withheld;

void withheld_set(Strings *paths) {
    strings_release(&withheld);
    withheld = MOVE(*paths);
}

bool withheld_has(const char *top, const char *path) {
    FOR_EACH_STRING (secret, &withheld) {
        const char *rest = text_after(secret, top);
        if (rest && *rest == '/' && text_equal(rest + 1, path))
            return true;
    }
    return false;
}

char *text_last_line(const char *data, size_t size) {
    while (size > 0 && isspace((unsigned char) data[size - 1]))
        size--;
    if (size == 0)
        return xstrdup("");
    const char *newline = memrchr(data, '\n', size);
    const char *line = newline ? newline + 1 : data;
    SCOPED(buffer_release) Buffer masked = {0};
    redact_append(&masked, line, size - (size_t) (line - data));
    return text_printable(masked.data, masked.size < 200 ? masked.size : 200, false);
}
