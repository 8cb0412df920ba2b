/* Writes a draft as commented YAML. Whatever a project's text holds, it stays one value or one comment. */
#include <ctype.h>

#include "base/text.h"
#include "job/init/init.h"

/* Reads one character of valid UTF-8. */
static uint32_t character_next(const char **text) {
    unsigned char first = (unsigned char) *(*text)++;
    unsigned more = first >= 0xf0 ? 3 : first >= 0xe0 ? 2 : first >= 0xc0 ? 1 : 0;
    uint32_t character = more ? first & (0x3fU >> more) : first;

    for (; more > 0 && **text; more--)
        character = character << 6 | ((unsigned char) *(*text)++ & 0x3fU);
    return character;
}

/* Those that YAML forbids or takes for line ends, and those that would mislead a reader. */
static bool needs_escape(uint32_t c) {
    return c < 0x20 || (c >= 0x7f && c <= 0xa0) || (c >= 0x2028 && c <= 0x202e) || (c >= 0x2066 && c <= 0x2069) ||
           c == 0xfeff || c == 0xfffe || c == 0xffff;
}

static void escaped_write(const char *text, bool quoted, Buffer *out) {
    while (*text) {
        const char *start = text;
        uint32_t character = character_next(&text);
        if (quoted && (character == '"' || character == '\\'))
            buffer_puts(out, "\\");
        if (character == '\n')
            buffer_puts(out, "\\n");
        else if (needs_escape(character))
            buffer_printf(out, "\\u%04x", character);
        else
            buffer_append(out, start, (size_t) (text - start));
    }
}

static bool is_plain(const char *text) {
    static const char words[] = " true false yes no on off null y n ";
    SCOPED(memory_release) char *word = xformat(" %s ", text);

    for (const char *at = text; *at; at++)
        if (!isascii(*at) || !(isalnum((unsigned char) *at) || strchr(" ./_-=@+&", *at) || text_after(at, ":/")))
            return false;
    return (isalpha((unsigned char) *text) || *text == '/' || text_after(text, "./")) && !text_ends_with(text, " ") &&
           !strcasestr(words, word);
}

static void scalar_write(const char *text, Buffer *out) {
    const char *quote = is_plain(text) ? "" : "\"";

    buffer_puts(out, quote);
    escaped_write(text, true, out);
    buffer_puts(out, quote);
}

static void pair_write(int indent, const char *key, const char *text, Buffer *out) {
    buffer_printf(out, "%*s", indent, "");
    scalar_write(key, out);
    buffer_puts(out, ": ");
    scalar_write(text, out);
    buffer_puts(out, "\n");
}

static void list_write(int indent, const char *key, const json_t *items, Buffer *out) {
    if (json_array_size(items) == 0)
        return;
    buffer_printf(out, "%*s%s: [", indent, "", key);
    FOR_EACH_ITEM (item, items) {
        buffer_puts(out, item_index > 0 ? ", " : "");
        scalar_write(json_string_value(item), out);
    }
    buffer_puts(out, "]\n");
}

PRINTF_LIKE(3, 4) static void comment_write(int indent, Buffer *out, const char *format, ...) {
    SCOPED(memory_release) char *text = FORMAT_ARGUMENTS(format);
    buffer_printf(out, "%*s# ", indent, "");
    escaped_write(text, false, out);
    buffer_puts(out, "\n");
}

static void check_write(int indent, const json_t *check, Buffer *out) {
    comment_write(indent, out, "From %s.", json_get_label(check, "from"));
    buffer_printf(out, "%*s- ", indent, "");
    pair_write(0, "name", json_get_label(check, "name"), out);
    pair_write(indent + 2, "run", json_get_label(check, "run"), out);
}

static void recipe_write(int indent, const json_t *draft, Buffer *out) {
    const json_t *checks = json_object_get(draft, "checks"), *kept = json_object_get(draft, "kept");

    FOR_EACH_ITEM (key, kept)
        comment_write(indent, out, "`%s` comes from the repository's .darn.yaml.", json_string_value(key));
    if (json_get_text(draft, "setup")) {
        comment_write(indent, out, "Prepares the sandbox, once for all checks and fixers.");
        pair_write(indent, "setup", json_get_label(draft, "setup"), out);
    }
    if (json_array_size(checks) > 0) {
        comment_write(indent, out, "A fix must pass every check.");
        buffer_printf(out, "%*schecks:\n", indent, "");
    } else if (json_array_size(json_object_get(draft, "jobs")) > 0) {
        comment_write(indent, out,
                      "The checks are the jobs of CI, as each commit has them. `check:` would replace them.");
    } else if (!json_has_string(kept, "checks")) {
        comment_write(indent, out, "No check was found. Name the command that must pass:");
        comment_write(indent, out, "check: make test");
    }
    FOR_EACH_ITEM (check, checks)
        check_write(indent + 2, check, out);
}

/* These stay comments, because the files of secrets must exist before the configuration loads. */
static void forge_write(const json_t *draft, Buffer *out) {
    const json_t *forge = json_object_get(draft, "forge");
    const char *name = json_get_label(draft, "name"), *type = json_get_text(forge, "type") ?: "generic";
    SCOPED(buffer_release) Buffer place = {0};

    buffer_puts(out, "\n");
    comment_write(4, out, "To hear from CI, make the files named here and add a webhook to /hooks/%s/%s.", name, type);
    comment_write(4, out, "hooks: {%s: {secret_file: %s.secret}}", type, name);
    if (!forge)
        return;
    scalar_write(json_get_label(forge, "url"), &place);
    buffer_puts(&place, ", repo: ");
    scalar_write(json_get_label(forge, "repo"), &place);
    comment_write(4, out, "forge: {type: %s, url: %s, token_file: %s.token}", type, place.data, name);
    comment_write(4, out, "pipelines: {branch: [sandbox, verify, pr], pull_request: [sandbox, verify, push]}");
}

static void project_write(const json_t *draft, Buffer *out) {
    buffer_puts(out, "# Drafted by `darn init`. `man darn.yaml` describes every key.\nprojects:\n  ");
    scalar_write(json_get_label(draft, "name"), out);
    buffer_puts(out, ":\n");
    pair_write(4, "remote", json_get_label(draft, "remote"), out);
    pair_write(4, "branch", json_get_label(draft, "branch"), out);
    comment_write(4, out, "Fetch this often. Without hooks, each new commit is also checked.");
    buffer_puts(out, "    poll: 5m\n\n");
    if (json_array_size(json_object_get(draft, "network")) > 0)
        comment_write(4, out, "The registries that sandboxes may reach. All else is refused.");
    list_write(4, "network", json_object_get(draft, "network"), out);
    list_write(4, "images", json_object_get(draft, "images"), out);
    if (json_array_size(json_object_get(draft, "jobs")) > 0)
        buffer_puts(out, "    # The limit for a job's set-up, and for the rest of it.\n    timeout: 1h\n");
    recipe_write(4, draft, out);
    forge_write(draft, out);
}

char *draft_yaml(const json_t *draft, bool repository) {
    SCOPED(buffer_release) Buffer out = {0};

    if (repository) {
        buffer_puts(&out, "# .darn.yaml, drafted by `darn init`. `man darn.yaml` describes every key.\n");
        FOR_EACH_ITEM (preset, json_object_get(draft, "network"))
            comment_write(0, &out, "It needs `%1$s` in the operator's `network`, or `darn fix --allow %1$s`.",
                          json_string_value(preset));
        recipe_write(0, draft, &out);
    } else {
        project_write(draft, &out);
    }
    FOR_EACH_ITEM (note, json_object_get(draft, "untranslated")) {
        buffer_puts(&out, note_index == 0 ? "\n# What darn cannot run:\n" : "");
        comment_write(0, &out, "  %s:%d: %s", json_get_label(note, "file"), (int) json_get_int(note, "line"),
                      json_get_label(note, "reason"));
    }
    return buffer_take(&out);
}
