#include "words/phrases.h"

#include "base/quantity.h"
#include "base/ref.h"
#include "base/text.h"

static const StateWords states[] = {
    {"queued", .headline = "Waiting to look at this failure"},
    {"repairing", "Looking for a fix", .at_stage = true},
    {"promoting", "A verified fix is on its way", .at_stage = true},
    {"waiting", "A verified fix is waiting", .news = "waits for approval", .at_stage = true,
     .next = "darn tries again by itself. To go ahead without it, apply the patch below."},
    {"verified", "A verified fix is ready to apply", .news = "has a verified fix", .command = "diff", .fixed = true,
     .next = "save the patch below as `fix.patch`, and run `git apply fix.patch` on this branch."},
    {"promoted", "The fix is in place", .news = "was fixed and promoted", .fixed = true},
    {"unfixed", "No fix was found", .news = "could not be fixed",
     .next = "fix it by hand, or comment `/darn retry` to race the fixers again."},
    {"flaky", "The failure comes and goes", .news = "comes and goes",
     .next = "run CI again, or comment `/darn retry`."},
    {"not-reproduced", "The failure did not reproduce", .news = "could not be reproduced",
     .next = "run CI again, or comment `/darn retry`."},
    {"infra", "This failure could not be worked on", .news = "could not be worked on",
     .next = "remove the cause, then run CI again or comment `/darn retry`."},
    {"superseded", "This repair is no longer needed", .news = "was superseded"},
    {"rejected", "The fix was rejected", .news = "was rejected",
     .next = "comment `/darn retry` to look for another fix."},
    {"rolled-back", "The fix was undone", .news = "was rolled back",
     .next = "fix it by hand, or comment `/darn retry` to look for another fix."},
    {"needs-human", "A person needs to look at this", .news = "needs a person", .command = "show",
     .next = "see the reason above. Afterwards, `/darn retry` starts again."},
    {.headline = "Nothing to repair"},
};

const StateWords *words_for_state(const char *name) {
    const StateWords *words = states;

    while (words->name && !text_equal(words->name, name))
        words++;
    return words;
}

bool words_is_diagnosis(const json_t *flags) {
    return json_has_string(flags, "revert");
}

const char *words_left(Renderer *out, const CandidateView *candidate) {
    SCOPED(json_release) json_t *names = json_array();

    FOR_EACH_ITEM (red, json_object_get(candidate->details, "left"))
        json_array_append(names, json_object_get(red, "name"));
    return render_list(out, names);
}

const char *words_branch(const char *ref) {
    return text_after(ref, REF_BRANCH_PREFIX) ?: ref;
}

const char *words_state(Renderer *out, const IncidentView *incident) {
    const char *state = render_name(out, incident->state);

    if (!*incident->stage || !words_for_state(incident->state)->at_stage)
        return state;
    return render_piece(out, "%s at %s", state, render_name(out, incident->stage));
}

const char *words_approve_command(Renderer *out, const IncidentView *incident) {
    return render_piece(out, "darn approve %" PRId64 " --stage %s%s%.12s", incident->id, incident->stage,
                        *incident->digest ? " --patch " : "", incident->digest);
}

const char *words_culprit(Renderer *out, const CulpritView *culprit, unsigned parts) {
    const char *mark = out->format == FORMAT_TERMINAL || out->format == FORMAT_PLAIN ? "\"" : "";
    const char *text = "an uncommitted change";

    if (*culprit->commit)
        text = render_piece(out, "%s %s%s%s", render_id(out, culprit->commit), mark, render_name(out, culprit->subject),
                            mark);
    if (*culprit->commit && (parts & CULPRIT_AUTHOR))
        text = render_piece(out, "%s by %s", text, render_name(out, culprit->author));
    if (json_array_size(culprit->files) > 0 && (parts & CULPRIT_FILES))
        text = render_piece(out, "%s, in %s", text, render_list(out, culprit->files));
    return text;
}

const char *words_drift(Renderer *out, const json_t *change) {
    return render_piece(out, "%s %s: %s -> %s", render_name(out, json_get_label(change, "ecosystem")),
                        render_name(out, json_get_label(change, "name")),
                        render_name(out, json_get_text(change, "from") ?: "none"),
                        render_name(out, json_get_text(change, "to") ?: "none"));
}

const char *words_staleness(Renderer *out, const json_t *staleness) {
    StalenessView view = staleness_view_read(staleness);
    const char *overlap = render_list(out, view.overlap);

    if (!view.measured)
        return "not measured";
    if (view.commits_behind == 0 && !view.stale)
        return "up to date";
    return render_piece(out, "%s behind%s%s%s", render_count(out, view.commits_behind, "commit"),
                        view.stale ? ", stale" : "", *overlap ? ", overlaps " : "", overlap);
}

const char *words_change(Renderer *out, const CandidateView *candidate) {
    int64_t files = (int64_t) json_array_size(candidate->files);

    if (files == 0)
        return "";
    return render_piece(out, "%s, +%" PRId64 " -%" PRId64, render_count(out, files, "file"), candidate->added,
                        candidate->removed);
}

const char *words_flag_reason(Renderer *out, const json_t *why) {
    return render_piece(out, "%s: %s", render_name(out, json_get_label(why, "flag")),
                        render_reason(out, json_get_label(why, "reason")));
}

const char *words_usage(Renderer *out, const json_t *usage) {
    UsageView view = usage_view_read(usage);
    ShortText long_time = duration_text((uint64_t) (view.cpu_seconds * USEC_PER_SEC));

    return render_piece(out, "%s CPU, %s peak memory, %s disk, %s network",
                        view.cpu_seconds < 60 ? render_piece(out, "%.1fs", view.cpu_seconds) : long_time.text,
                        size_text(view.peak_memory).text, size_text(view.disk_bytes).text,
                        size_text(view.network_bytes).text);
}

const char *words_time(Renderer *out, const json_t *time) {
    SCOPED(buffer_release) Buffer parts = {0};

    FOR_EACH_ITEM (part, json_object_get(time, "parts")) {
        double seconds = json_number_value(json_object_get(part, "seconds"));
        if (seconds >= 0.05)
            buffer_printf(&parts, "%s%s %.1fs", parts.size > 0 ? ", " : ": ", json_get_label(part, "name"), seconds);
    }
    return time ? render_piece(out, "%.1fs%s", json_number_value(json_object_get(time, "seconds")), buffer_text(&parts))
                : "";
}

const char *words_tokens(Renderer *out, const json_t *cost) {
    return render_piece(out, "%" PRId64 " tokens in %s", json_get_int(cost, "tokens"),
                        render_count(out, json_get_int(cost, "turns"), "turn"));
}

const char *words_price(Renderer *out, const json_t *cost) {
    return render_piece(out, "%.4f", (double) json_get_int(cost, "micros") / 1e6);
}

static bool is_breaker(const json_t *alert) {
    return text_equal(json_get_text(alert, "kind"), "breaker");
}

/* Commands say since when. A report covers a period, and a notification is sent at that time. */
const char *words_alert(Renderer *out, const json_t *alert) {
    const char *subject = render_name(out, json_get_label(alert, "subject")), *time = json_get_label(alert, "time");
    const char *reason = render_name(out, json_get_label(alert, "text"));

    if (out->format == FORMAT_TERMINAL)
        return render_piece(out,
                            is_breaker(alert) ? "the breaker of the model '%s' opened at %s: %s"
                                              : "notifications to '%s' have failed since %s: %s",
                            subject, time, reason);
    return render_piece(out,
                        is_breaker(alert) ? "The breaker is open for the model %s: %s"
                                          : "Notifications fail for the channel %s: %s",
                        subject, reason);
}

const char *words_alert_advice(Renderer *out, const json_t *alert) {
    const char *until = json_get_text(alert, "until");

    if (!is_breaker(alert))
        return render_piece(out, "`darn notify test %s` tries again now.",
                            render_name(out, json_get_label(alert, "subject")));
    return until ? render_piece(out, "Free fixers go on. The model rests until %s, or `darn resume`.", until)
                 : "The next repair tries the model again. `darn resume` clears this.";
}
