#include "hooks/event.h"

#include <ctype.h>
#include <strings.h>

#include "base/fields.h"
#include "base/text.h"
#include "base/utf8.h"

#define COMMAND_PREFIX "/darn"
#define COMMAND_LIMIT 32
#define SEARCH_LIMIT 65536
#define BLANKS " \t"

static const char *const kind_names[] = {"ignored", "failure", "success", "push", "pull",
                                         "comment", "issue",   "alert",   NULL};
static const char *const action_names[] = {"", "opened", "updated", "closed", "merged", "labeled", NULL};
static const char *const unit_names[] = {"", "run", "job", "check", "suite", "status", NULL};

static const Field fields[] = {
    FIELD_ENUM(InboxEvent, kind, kind_names),
    FIELD_ENUM(InboxEvent, origin, head_origin_names),
    FIELD_ENUM(InboxEvent, action, action_names),
    FIELD_ENUM(InboxEvent, unit, unit_names),
    FIELD(InboxEvent, key),
    FIELD(InboxEvent, reason),
    FIELD(InboxEvent, repo),
    FIELD(InboxEvent, time),
    FIELD(InboxEvent, sha),
    FIELD(InboxEvent, ref),
    FIELD(InboxEvent, head_ref),
    FIELD(InboxEvent, pull),
    FIELD(InboxEvent, issue),
    FIELD(InboxEvent, name),
    FIELD(InboxEvent, conclusion),
    FIELD(InboxEvent, tested),
    FIELD(InboxEvent, run),
    FIELD(InboxEvent, attempt),
    FIELD(InboxEvent, job),
    FIELD(InboxEvent, actor),
    FIELD(InboxEvent, labels),
    FIELD(InboxEvent, jobs),
    FIELD(InboxEvent, alerts),
    FIELD(InboxEvent, comment.id),
    FIELD_LABEL(InboxEvent, comment.command),
    FIELD_LABEL(InboxEvent, comment.argument),
    {0},
};

InboxEvent event_read(const json_t *json) {
    InboxEvent event = {.json = json};

    fields_read(fields, json, &event);
    return event;
}

json_t *event_ignored(const char *format, ...) {
    char reason[EVENT_TEXT_LIMIT + 1];

    FORMAT_ARGUMENTS_INTO(reason, format);
    return json_pack("{s:s, s:o}", "kind", "ignored", "reason", event_text(reason, EVENT_TEXT_LIMIT));
}

json_t *event_text(const char *text, size_t limit) {
    SCOPED(memory_release) char *clean = text_printable(text, strnlen(text, limit + 4), false);
    return json_stringn_nocheck(clean, utf8_head_size(clean, limit));
}

/* The Markdown block that a line is in. Where Markdown is subtle, this errs towards seeing no command. */
typedef struct Block {
    char fence;
    size_t fence_length;
    const char *closer; /* Of an HTML block. */
    bool quoted;        /* A quote runs on to the next blank line, with or without its '>'. */
} Block;

static const char *const html_blocks[][2] = {
    {"<!--", "-->"}, {"<pre", "</pre>"}, {"<code", "</code>"}, {"<blockquote", "</blockquote>"}};

static void html_follow(Block *block, const char *at, const char *end) {
    for (; at < end; at++)
        if (block->closer && *at == *block->closer && strncasecmp(at, block->closer, strlen(block->closer)) == 0)
            block->closer = NULL;
        else if (*at == '<')
            for (size_t i = 0; !block->closer && i < COUNT_OF(html_blocks); i++)
                if (strncasecmp(at, html_blocks[i][0], strlen(html_blocks[i][0])) == 0)
                    block->closer = html_blocks[i][1];
}

/* Moves past a line, and tells whether it starts as ordinary text. */
static bool line_is_plain(Block *block, const char *line, const char *end) {
    const char *start = line + strspn(line, BLANKS);
    size_t run = *start && strchr("`~>", *start) ? strspn(start, (char[]){*start, '\0'}) : 0;
    bool bare = start + run + strspn(start + run, BLANKS) == end;

    if (block->fence) {
        if (*start == block->fence && run >= block->fence_length && bare && strspn(line, " ") < 4 && *line != '\t')
            block->fence = '\0';
        return false;
    }
    /* ">>>" alone opens a quote of many lines on GitLab. */
    if (!block->closer && run >= 3 &&
        (*start == '>' ? bare : !memchr(start + run, '`', (size_t) (end - start) - run))) {
        *block = (Block){.fence = *start, .fence_length = run};
        return false;
    }
    block->quoted = *start == '>' || (block->quoted && start != end);
    bool plain = !block->quoted && !block->closer && start - line < 4 && !memchr(line, '\t', (size_t) (start - line));
    html_follow(block, start, end);
    return plain;
}

static json_t *command_read(const char *line, const char *end) {
    const char *word = text_after(line + strspn(line, " "), COMMAND_PREFIX);
    char command[COMMAND_LIMIT + 1] = "";
    size_t length = 0;

    if (!word || !isblank((unsigned char) *word))
        return NULL;
    for (word += strspn(word, BLANKS); length < COMMAND_LIMIT && isalpha((unsigned char) word[length]); length++)
        command[length] = (char) tolower((unsigned char) word[length]);
    const char *rest = word + length;
    if (length == 0 || (rest != end && !isblank((unsigned char) *rest)))
        return NULL;

    rest += strspn(rest, BLANKS);
    while (end > rest && isblank((unsigned char) end[-1]))
        end--;
    SCOPED(memory_release) char *argument = xstrndup(rest, (size_t) (end - rest));
    return json_pack("{s:s, s:o}", "command", command, "argument", event_text(argument, EVENT_TEXT_LIMIT));
}

json_t *event_command(const char *body) {
    Block block = {0};

    for (const char *line = body ? body + utf8_bom_size(body) : ""; *line;) {
        const char *end = line + strcspn(line, "\r\n");
        if (end - body > SEARCH_LIMIT)
            break;
        json_t *command = line_is_plain(&block, line, end) ? command_read(line, end) : NULL;
        if (command)
            return command;
        line = end + (*end == '\r');
        line += *line == '\n';
    }
    return NULL;
}
