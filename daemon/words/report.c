#include "words/report.h"

#include <time.h>

#include "base/quantity.h"
#include "base/text.h"
#include "words/phrases.h"

#define SLACK_LIST_LIMIT 5

static const struct {
    const char *title, *title_end, *heading, *heading_end, *item, *detail;
    int label_width;
} marks[] = {
    [FORMAT_PLAIN] = {"", "\n  ", "\n", "\n", "  ", "    ", 9},
    [FORMAT_MARKDOWN] = {"# ", "\n\n", "\n## ", "\n\n", "- ", "  - ", 0},
    [FORMAT_SLACK] = {"", "\n", "\n*", "*\n", "\u2022 ", "      ", 0},
};

typedef struct Section {
    const char *key, *title, *summary; /* Without a title, it is only counted. */
    bool mixed;                        /* Its incidents are in several states. */
} Section;

static const Section sections[] = {
    {"needs_human", "Needs a person", "for a person to sort out", false},
    {"waiting", "Waiting", "waiting", false},
    {"fixed", "Fixed", "fixed", false},
    {"promoted", "Promoted", "promoted", false},
    {"rolled_back", "Rolled back", "rolled back", false},
    {"unfixed", "Not fixed", "not fixed", true},
    {"working", "Under way", "under way", true},
    {"other", NULL, "superseded, rejected or not reproduced", true},
};

static void heading_put(Renderer *out, const char *title) {
    render_put(out, "%s%s%s", marks[out->format].heading, title, marks[out->format].heading_end);
}

static void item_put(Renderer *out, const char *piece) {
    render_put(out, "%s%s\n", marks[out->format].item, piece);
}

static void detail_put(Renderer *out, const char *label, const char *piece) {
    if (*piece)
        render_put(out, "%s%-*s %s\n", marks[out->format].detail, marks[out->format].label_width, label, piece);
}

static const char *title_of(Renderer *out, const IncidentView *incident) {
    const char *link = render_link(out, incident->url, render_piece(out, "Incident %" PRId64, incident->id));
    return render_piece(out, "%s in %s on %s", link, render_name(out, incident->project),
                        render_name(out, words_branch(incident->ref)));
}

static const char *fix_of(Renderer *out, const IncidentView *incident) {
    int64_t behind = staleness_view_read(incident->staleness).commits_behind;
    int64_t files = (int64_t) json_array_size(incident->files);
    const char *text = render_piece(out, "by %s, in %s", render_name(out, incident->fixer),
                                    files == 1 ? render_list(out, incident->files) : render_count(out, files, "file"));

    FOR_EACH_ITEM (flag, incident->flags)
        text = render_piece(out, "%s, flagged %s", text, render_name(out, json_string_value(flag) ?: ""));
    if (behind > 0 && text_equal(incident->state, "waiting"))
        text = render_piece(out, "%s, %s behind", text, render_count(out, behind, "commit"));
    return text;
}

static void details_put(Renderer *out, const json_t *entry) {
    IncidentView incident = incident_view_read(entry);
    FailureView failure = failure_view_read(entry);
    CulpritView culprit = culprit_view_read(failure.culprit);
    const StateWords *state = words_for_state(incident.state);

    bool is_diagnosis = words_is_diagnosis(incident.flags);
    detail_put(out, "Note:", is_diagnosis && !strstr(incident.reason, WORDS_DIAGNOSIS) ? WORDS_DIAGNOSIS : "");
    detail_put(out, state->fixed ? "Result:" : "Why:", render_reason(out, incident.reason));
    if (*incident.fixer) {
        detail_put(out, is_diagnosis ? "Revert:" : "Fix:", fix_of(out, &incident));
    } else {
        detail_put(out, "Check:", render_reason(out, failure.failed_check));
        detail_put(out, "Culprit:", *culprit.commit ? words_culprit(out, &culprit, CULPRIT_AUTHOR) : "");
    }
    if (*incident.next) {
        detail_put(out, "Approve:", render_name(out, words_approve_command(out, &incident)));
        detail_put(out, "It will:", render_reason(out, incident.next));
    } else if (state->command) {
        detail_put(out, "See:", render_name(out, render_piece(out, "darn %s %" PRId64, state->command, incident.id)));
    }
    if (out->format == FORMAT_PLAIN && incident.url)
        detail_put(out, "Link:", render_name(out, incident.url));
}

static void section_put(Renderer *out, const json_t *report, const Section *section) {
    const json_t *entries = json_object_get(report, section->key);
    int64_t count = json_get_int(json_object_get(report, "counts"), section->key);
    size_t size = json_array_size(entries);
    size_t first = out->format == FORMAT_SLACK && size > SLACK_LIST_LIMIT ? size - SLACK_LIST_LIMIT : 0;

    if (count == 0 || !section->title)
        return;
    heading_put(out, render_piece(out, "%s (%" PRId64 ")", section->title, count));
    for (size_t i = first; i < size; i++) {
        IncidentView incident = incident_view_read(json_array_get(entries, i));
        const char *title = title_of(out, &incident);
        item_put(out, section->mixed ? render_piece(out, "%s: %s", title, incident.state) : title);
        details_put(out, json_array_get(entries, i));
    }
    if (count > (int64_t) (size - first))
        item_put(out, render_piece(out, "and %" PRId64 " older", count - (int64_t) (size - first)));
}

static void cost_put(Renderer *out, const json_t *models, const json_t *usage) {
    if (json_array_size(models) == 0 && usage_view_read(usage).cpu_seconds <= 0)
        return;
    heading_put(out, "Cost and usage");
    FOR_EACH_ITEM (model, models)
        item_put(out, render_piece(out, "Model %s: %" PRId64 " tokens, %s at the configured prices",
                                   render_name(out, json_get_label(model, "model")), json_get_int(model, "tokens"),
                                   words_price(out, model)));
    item_put(out, render_piece(out, "Sandboxes: %s", words_usage(out, usage)));
}

static ShortText local_text(const char *timestamp) {
    struct tm parts = {0};
    ShortText local = {0};

    strptime(timestamp, "%Y-%m-%dT%H:%M:%S", &parts);
    time_t time = timegm(&parts);
    strftime(local.text, sizeof local.text, "%a %Y-%m-%d %H:%M %Z", localtime_r(&time, &parts));
    return local;
}

static void summary_put(Renderer *out, const json_t *report) {
    const char *separator = "";

    render_put(out, "%sdarn, from %s to %s", marks[out->format].title, local_text(json_get_label(report, "since")).text,
               local_text(json_get_label(report, "until")).text);
    render_clause(out, ", for ", render_whole_list(out, json_object_get(report, "projects")), "");
    render_put(out, "%s", marks[out->format].title_end);
    for (size_t i = 0; i < COUNT_OF(sections); i++) {
        int64_t count = json_get_int(json_object_get(report, "counts"), sections[i].key);
        if (count == 0)
            continue;
        render_put(out, "%s%" PRId64 " %s", separator, count, sections[i].summary);
        separator = ", ";
    }
    render_put(out, "%s.\n", *separator ? "" : "No incident ended, and none is open");
}

char *words_report(const json_t *report, TextFormat format) {
    SCOPED(renderer_release) Renderer out = {.format = format};
    const json_t *holds = json_object_get(report, "holds"), *alerts = json_object_get(report, "alerts");

    summary_put(&out, report);
    for (size_t i = 0; i < COUNT_OF(sections); i++)
        section_put(&out, report, &sections[i]);
    if (json_array_size(holds) > 0)
        heading_put(&out, "On hold, until someone approves a fix there");
    FOR_EACH_ITEM (hold, holds)
        item_put(&out, render_piece(&out, "Since incident %" PRId64 ": %s", json_get_int(hold, "incident"),
                                    render_name(&out, json_get_label(hold, "target"))));
    if (json_array_size(alerts) > 0)
        heading_put(&out, "Alerts");
    FOR_EACH_ITEM (alert, alerts)
        item_put(&out, words_alert(&out, alert));
    cost_put(&out, json_object_get(report, "models"), json_object_get(report, "usage"));
    return buffer_take(&out.text);
}

char *words_notification(const json_t *message, TextFormat format) {
    const json_t *entry = json_object_get(message, "incident"), *alert = json_object_get(message, "alert");
    const char *event = json_get_label(message, "event");
    SCOPED(renderer_release) Renderer out = {.format = format};

    if (json_object_get(message, "report"))
        return words_report(json_object_get(message, "report"), format);
    if (entry) {
        IncidentView incident = incident_view_read(entry);
        render_put(&out, "%s %s\n", title_of(&out, &incident), 
                   words_is_diagnosis(incident.flags) && TEXT_IS_ANY(event, "waiting", "verified") ? "has a known cause, but no fix" : words_for_state(event)->news ?: event);
        details_put(&out, entry);
    } else {
        render_put(&out, "%s\n", alert ? words_alert(&out, alert) : "This is a test of darn's notifications.");
    }
    return buffer_take(&out.text);
}
