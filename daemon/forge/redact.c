#include "forge/redact.h"

#include <ctype.h>
#include <strings.h>

#include "base/text.h"
#include "config/config.h"

#define MASK "***"

static const struct {
    const char *prefix;
    const char *marks; /* What it may hold besides letters and digits. */
    size_t least;      /* After the prefix. */
} tokens[] = {
    {"ghp_", "", 20},       {"gho_", "", 20},         {"ghu_", "", 20},      {"ghr_", "", 20},
    {"ghs_", "._-", 20},    {"github_pat_", "_", 20}, {"glpat-", "._-", 20}, {"glrt-", "._-", 20},
    {"glcbt-", "._-", 20},  {"gldt-", "._-", 20},     {"glptt-", "._-", 20}, {"npm_", "", 36},
    {"pypi-AgE", "_-", 20}, {"xoxb-", "-", 20},       {"xoxp-", "-", 20},    {"sk-", "_-", 32},
    {"AKIA", "", 16},       {"ASIA", "", 16},         {"eyJ", "._-", 60},
};

static size_t token_size(const char *at) {
    for (size_t i = 0; i < COUNT_OF(tokens); i++) {
        const char *rest = *at == tokens[i].prefix[0] ? text_after(at, tokens[i].prefix) : NULL, *end = rest;
        while (end && *end && (isalnum((unsigned char) *end) || strchr(tokens[i].marks, *end)))
            end++;
        if (end && (size_t) (end - rest) >= tokens[i].least)
            return (size_t) (end - at);
    }
    return 0;
}

static bool follows(const char *start, const char *at, const char *words) {
    size_t size = strlen(words);
    return (size_t) (at - start) >= size && strncasecmp(at - size, words, size) == 0;
}

/* How much of the text, from 'at' on, is a secret. */
static size_t secret_size(const char *start, const char *at) {
    if (at > start && isalnum((unsigned char) at[-1]))
        return 0;
    if (follows(start, at, "authorization: ") || follows(start, at, "private-token: ") ||
        follows(start, at, "job-token: "))
        return strcspn(at, "\"'\n");
    if (follows(start, at, "://")) {
        const char *end = memrchr(at, '@', strcspn(at, "/ \t\n\"'"));
        return end ? (size_t) (end - at) : 0;
    }
    return token_size(at);
}

static char *secret_replace(const char *text, const char *secret) {
    Buffer out = {0};

    for (const char *found; *secret && (found = strstr(text, secret)); text = found + strlen(secret)) {
        buffer_append(&out, text, (size_t) (found - text));
        buffer_puts(&out, MASK);
    }
    buffer_puts(&out, text);
    return buffer_take(&out);
}

char *redact(const char *text, const char *const *secrets) {
    SCOPED(memory_release) char *masked = xstrdup(text);
    Buffer out = {0};

    for (; secrets && *secrets; secrets++) {
        SCOPED(memory_release) char *before = masked;
        masked = secret_replace(before, *secrets);
    }
    const char *plain = masked;
    for (const char *at = masked; *at;) {
        size_t size = secret_size(masked, at);
        if (size > 0) {
            buffer_append(&out, plain, (size_t) (at - plain));
            buffer_puts(&out, MASK);
            plain = at + size;
        }
        at += size ?: 1;
    }
    buffer_puts(&out, plain);
    return buffer_take(&out);
}

void redact_collect(const json_t *options, Strings *secrets) {
    const char *key;
    json_t *value;

    json_object_foreach ((json_t *) options, key, value) {
        SCOPED(secret_release) Buffer secret = {0};
        if (json_is_string(value) &&
            (text_equal(key, "secret_file") || text_equal(key, "token_file") || text_ends_with(key, "key_file")) &&
            secret_read(json_string_value(value), &secret, &(Error){0}) >= 0)
            strings_add(secrets, secret.data);
        redact_collect(value, secrets);
    }
    FOR_EACH_ITEM (item, options)
        redact_collect(item, secrets);
}
