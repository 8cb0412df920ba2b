/* One outline, in three dialects. Whatever darn did not write itself goes through quote(). */
#include <inttypes.h>
#include <time.h>

#include "base/quantity.h"
#include "base/ref.h"
#include "base/text.h"
#include "base/utf8.h"
#include "forge/markdown.h"
#include "job/notify.h"

#define QUOTE_LIMIT 300
#define SLACK_LIST_LIMIT 5
#define ZERO_WIDTH_SPACE "\u200b"

typedef struct Page {
    Buffer out;
    MessageFormat dialect;
} Page;

static const struct {
    const char *heading, *heading_end, *item, *detail;
} marks[] = {
    [DIALECT_PLAIN] = {"\n", "\n", "  ", "    "},
    [DIALECT_MARKDOWN] = {"\n## ", "\n\n", "- ", "  - "},
    [DIALECT_SLACK] = {"\n*", "*\n", "\u2022 ", "      "},
};

static const struct {
    const char *key, *title, *summary;
} sections[] = {
    {"needs_human", "Needs a person", "for a person to sort out"},
    {"waiting", "Waiting", "waiting"},
    {"fixed", "Fixed", "fixed"},
    {"promoted", "Promoted", "promoted"},
    {"rolled_back", "Rolled back", "rolled back"},
    {"unfixed", "Not fixed", "not fixed"},
    {"working", "Under way", "under way"},
};

#define say(page, ...) buffer_printf(&(page)->out, __VA_ARGS__)

/* Slack needs three characters escaped, and has no escape for a backtick. Its imitators find mentions and links in
 * plain text, so those are broken up. */
static void slack_escape(Page *page, const char *text, bool disarm) {
    for (const char *at = text; *at; at++) {
        const char *entity = *at == '&' ? "&amp;" : *at == '<' ? "&lt;" : *at == '>' ? "&gt;" : *at == '`' ? "'" : NULL;
        buffer_append(&page->out, entity ?: at, entity ? strlen(entity) : 1);
        if (disarm && (*at == '@' || text_after(at, "://") || text_after(at, "](")))
            say(page, ZERO_WIDTH_SPACE);
    }
}

static void quote(Page *page, const char *before, const char *text) {
    say(page, "%s", before);
    if (page->dialect == DIALECT_MARKDOWN) {
        markdown_span(&page->out, text, QUOTE_LIMIT);
        return;
    }
    SCOPED(memory_release) char *clean = text_printable(text, strlen(text), false);
    size_t size = utf8_head_size(clean, QUOTE_LIMIT);
    SCOPED(memory_release) char *cut = xformat("%.*s%s", (int) size, clean, clean[size] ? "\u2026" : "");
    if (page->dialect == DIALECT_PLAIN) {
        say(page, "%s", cut);
        return;
    }
    say(page, "`");
    slack_escape(page, *cut ? cut : " ", true);
    say(page, "`");
}

static void heading(Page *page, const char *title) {
    say(page, "%s%s%s", marks[page->dialect].heading, title, marks[page->dialect].heading_end);
}

static void label(Page *page, const char *name) {
    say(page, page->dialect == DIALECT_PLAIN ? "%s%-9s " : "%s%s ", marks[page->dialect].detail, name);
}

static void detail(Page *page, const char *name, const char *text) {
    if (!*text)
        return;
    label(page, name);
    quote(page, "", text);
    say(page, "\n");
}

static void title_write(Page *page, const json_t *entry) {
    const char *url = json_get_text(entry, "url"), *ref = json_get_label(entry, "ref");
    int64_t id = json_get_int(entry, "id");

    if (url && page->dialect == DIALECT_MARKDOWN)
        say(page, "[Incident %" PRId64 "](<%s>)", id, url);
    else if (url && page->dialect == DIALECT_SLACK) {
        say(page, "<");
        slack_escape(page, url, false);
        say(page, "|Incident %" PRId64 ">", id);
    } else
        say(page, "Incident %" PRId64, id);
    quote(page, " in ", json_get_label(entry, "project"));
    quote(page, " on ", text_after(ref, REF_BRANCH_PREFIX) ?: ref);
}

static void fix_write(Page *page, const json_t *entry) {
    const json_t *files = json_object_get(entry, "files");
    int64_t behind = json_get_int(json_object_get(entry, "staleness"), "commits_behind");

    if (!json_get_text(entry, "fixer"))
        return;
    label(page, "Fix:");
    quote(page, "by ", json_get_label(entry, "fixer"));
    if (json_array_size(files) == 1)
        quote(page, ", in ", json_string_value(json_array_get(files, 0)) ?: "");
    else
        say(page, ", in %zu files", json_array_size(files));
    FOR_EACH_ITEM (flag, json_object_get(entry, "flags"))
        quote(page, ", flagged ", json_string_value(flag) ?: "");
    if (behind > 0 && text_equal(json_get_text(entry, "state"), "waiting"))
        say(page, ", %" PRId64 " commit%s behind", behind, behind == 1 ? "" : "s");
    say(page, "\n");
}

static void culprit_write(Page *page, const json_t *culprit) {
    if (!json_get_text(culprit, "commit"))
        return;
    SCOPED(memory_release)
    char *text = xformat("%.10s %s", json_get_label(culprit, "commit"), json_get_label(culprit, "subject"));
    label(page, "Culprit:");
    quote(page, "", text);
    quote(page, " by ", json_get_label(culprit, "author"));
    say(page, "\n");
}

/* The digest ties the approval to the patch that was described. */
static void next_write(Page *page, const json_t *entry) {
    const char *state = json_get_label(entry, "state"), *digest = json_get_label(entry, "digest");
    SCOPED(memory_release) char *command = NULL;
    int64_t id = json_get_int(entry, "id");

    if (*json_get_label(entry, "next")) {
        command = xformat("darn approve %" PRId64 " --stage %s%s%.12s", id, json_get_label(entry, "stage"),
                          *digest ? " --patch " : "", digest);
        detail(page, "Approve:", command);
        detail(page, "It will:", json_get_label(entry, "next"));
    } else if (text_equal(state, "needs-human") || text_equal(state, "verified")) {
        command = xformat("darn %s %" PRId64, text_equal(state, "verified") ? "diff" : "show", id);
        detail(page, "See:", command);
    }
}

static void details_write(Page *page, const json_t *entry) {
    const char *state = json_get_label(entry, "state");
    bool is_fixed = text_equal(state, "promoted") || text_equal(state, "verified");

    detail(page, is_fixed ? "Result:" : "Why:", json_get_label(entry, "reason"));
    fix_write(page, entry);
    if (!json_get_text(entry, "fixer")) {
        detail(page, "Check:", json_get_label(entry, "failed_check"));
        culprit_write(page, json_object_get(entry, "culprit"));
    }
    next_write(page, entry);
    if (page->dialect == DIALECT_PLAIN)
        detail(page, "Link:", json_get_label(entry, "url"));
}

static void section_write(Page *page, const json_t *report, const char *key, const char *title) {
    const json_t *entries = json_object_get(report, key);
    int64_t count = json_get_int(json_object_get(report, "counts"), key);
    size_t size = json_array_size(entries);
    size_t first = page->dialect == DIALECT_SLACK && size > SLACK_LIST_LIMIT ? size - SLACK_LIST_LIMIT : 0;
    bool is_mixed = text_equal(key, "unfixed") || text_equal(key, "working");

    if (count == 0)
        return;
    SCOPED(memory_release) char *words = xformat("%s (%" PRId64 ")", title, count);
    heading(page, words);
    for (size_t i = first; i < size; i++) {
        const json_t *entry = json_array_get(entries, i);
        say(page, "%s", marks[page->dialect].item);
        title_write(page, entry);
        say(page, "%s%s\n", is_mixed ? ": " : "", is_mixed ? json_get_label(entry, "state") : "");
        details_write(page, entry);
    }
    if (count > (int64_t) (size - first))
        say(page, "%sand %" PRId64 " older\n", marks[page->dialect].item, count - (int64_t) (size - first));
}

static void alert_write(Page *page, const json_t *alert) {
    bool is_breaker = text_equal(json_get_text(alert, "kind"), "breaker");

    quote(page, is_breaker ? "The breaker is open for the model " : "Notifications fail for the channel ",
          json_get_label(alert, "subject"));
    quote(page, ": ", json_get_label(alert, "text"));
    say(page, "\n");
}

static void troubles_write(Page *page, const json_t *holds, const json_t *alerts) {
    if (json_array_size(holds) > 0)
        heading(page, "On hold, until someone approves a fix there");
    FOR_EACH_ITEM (hold, holds) {
        say(page, "%sSince incident %" PRId64, marks[page->dialect].item, json_get_int(hold, "incident"));
        quote(page, ": ", json_get_label(hold, "target"));
        say(page, "\n");
    }
    if (json_array_size(alerts) > 0)
        heading(page, "Alerts");
    FOR_EACH_ITEM (alert, alerts) {
        say(page, "%s", marks[page->dialect].item);
        alert_write(page, alert);
    }
}

static void cost_write(Page *page, const json_t *models, const json_t *usage) {
    double seconds = json_number_value(json_object_get(usage, "cpu_seconds"));

    if (json_array_size(models) == 0 && seconds <= 0)
        return;
    heading(page, "Cost and usage");
    FOR_EACH_ITEM (model, models) {
        say(page, "%s", marks[page->dialect].item);
        quote(page, "Model ", json_get_label(model, "model"));
        say(page, ": %" PRId64 " tokens, %.4f at the configured prices\n", json_get_int(model, "tokens"),
            (double) json_get_int(model, "micros") / 1e6);
    }
    say(page, "%sSandboxes: %s of processor time, at most %s of memory, %s of disk, %s of network\n",
        marks[page->dialect].item, duration_text((uint64_t) (seconds * USEC_PER_SEC)).text,
        size_text((uint64_t) json_get_int(usage, "peak_memory")).text,
        size_text((uint64_t) json_get_int(usage, "disk_bytes")).text,
        size_text((uint64_t) json_get_int(usage, "network_bytes")).text);
}

static ShortText local_text(const char *timestamp) {
    struct tm parts = {0};
    ShortText local = {0};

    strptime(timestamp, "%Y-%m-%dT%H:%M:%S", &parts);
    time_t time = timegm(&parts);
    strftime(local.text, sizeof local.text, "%a %Y-%m-%d %H:%M %Z", localtime_r(&time, &parts));
    return local;
}

static void summary_write(Page *page, const json_t *report) {
    const json_t *counts = json_object_get(report, "counts");
    const char *separator = "";

    say(page, "%sdarn, from %s to %s", page->dialect == DIALECT_MARKDOWN ? "# " : "",
        local_text(json_get_label(report, "since")).text, local_text(json_get_label(report, "until")).text);
    FOR_EACH_ITEM (project, json_object_get(report, "projects"))
        quote(page, project_index == 0 ? ", for " : ", ", json_string_value(project));
    say(page, "\n%s", page->dialect == DIALECT_MARKDOWN ? "\n" : page->dialect == DIALECT_PLAIN ? "  " : "");
    for (size_t i = 0; i <= COUNT_OF(sections); i++) {
        bool listed = i < COUNT_OF(sections);
        int64_t count = json_get_int(counts, listed ? sections[i].key : "other");
        if (count == 0)
            continue;
        say(page, "%s%" PRId64 " %s", separator, count,
            listed ? sections[i].summary : "superseded, rejected or not reproduced");
        separator = ", ";
    }
    say(page, "%s.\n", *separator ? "" : "No incident ended, and none is open");
}

char *notify_report_text(const json_t *report, MessageFormat dialect) {
    Page page = {.dialect = dialect};

    summary_write(&page, report);
    for (size_t i = 0; i < COUNT_OF(sections); i++)
        section_write(&page, report, sections[i].key, sections[i].title);
    troubles_write(&page, json_object_get(report, "holds"), json_object_get(report, "alerts"));
    cost_write(&page, json_object_get(report, "models"), json_object_get(report, "usage"));
    return buffer_take(&page.out);
}

static const char *event_words(const char *event) {
    static const char *const words[][2] = {
        {"waiting", "waits for approval"},  {"promoted", "was fixed and promoted"},
        {"verified", "has a verified fix"}, {"rolled-back", "was rolled back"},
        {"needs-human", "needs a person"},  {"unfixed", "could not be fixed"},
        {"flaky", "comes and goes"},        {"infra", "could not be worked on"},
        {"superseded", "was superseded"},   {"not-reproduced", "could not be reproduced"},
        {"rejected", "was rejected"},
    };

    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (text_equal(words[i][0], event))
            return words[i][1];
    return event;
}

char *notify_message_text(const json_t *message, MessageFormat dialect) {
    const json_t *entry = json_object_get(message, "incident");
    Page page = {.dialect = dialect};

    if (json_object_get(message, "report"))
        return notify_report_text(json_object_get(message, "report"), dialect);
    if (entry) {
        title_write(&page, entry);
        say(&page, " %s\n", event_words(json_get_label(message, "event")));
        details_write(&page, entry);
    } else if (json_object_get(message, "alert"))
        alert_write(&page, json_object_get(message, "alert"));
    else
        say(&page, "This is a test of darn's notifications.\n");
    return buffer_take(&page.out);
}
