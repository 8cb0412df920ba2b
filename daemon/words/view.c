#include "words/view.h"

#include "base/text.h"

IncidentView incident_view_read(const json_t *document) {
    return VIEW_READ(
        IncidentView, document, FIELD(IncidentView, id), FIELD(IncidentView, parent), FIELD(IncidentView, group),
        FIELD_LABEL(IncidentView, project), FIELD_LABEL(IncidentView, ref), FIELD_LABEL(IncidentView, sha),
        FIELD_LABEL(IncidentView, merged), FIELD_LABEL(IncidentView, source), FIELD_LABEL(IncidentView, created),
        FIELD_LABEL(IncidentView, state), FIELD_LABEL(IncidentView, stage), FIELD_LABEL(IncidentView, reason),
        FIELD_LABEL(IncidentView, next), FIELD_LABEL(IncidentView, fixer), FIELD_LABEL(IncidentView, digest),
        FIELD(IncidentView, url), FIELD(IncidentView, files), FIELD(IncidentView, flags),
        FIELD(IncidentView, staleness), FIELD(IncidentView, candidates), FIELD(IncidentView, jobs),
        FIELD(IncidentView, pushes), FIELD(IncidentView, pull), FIELD(IncidentView, issue),
        FIELD(IncidentView, comment), FIELD(IncidentView, worker), FIELD(IncidentView, usage),
        FIELD(IncidentView, cost), FIELD(IncidentView, alerts), FIELD(IncidentView, advice));
}

FailureView failure_view_read(const json_t *document) {
    return VIEW_READ(FailureView, document, FIELD_LABEL(FailureView, failed_check),
                     FIELD_LABEL(FailureView, fingerprint), FIELD(FailureView, excerpt), FIELD(FailureView, drift),
                     FIELD(FailureView, failed_tests), FIELD(FailureView, known_failures), FIELD(FailureView, drifted),
                     FIELD(FailureView, culprit), FIELD(FailureView, time));
}

CulpritView culprit_view_read(const json_t *document) {
    return VIEW_READ(CulpritView, document, FIELD_LABEL(CulpritView, commit), FIELD_LABEL(CulpritView, subject),
                     FIELD_LABEL(CulpritView, author), FIELD_LABEL(CulpritView, last_green),
                     FIELD_LABEL(CulpritView, diff), FIELD_LABEL(CulpritView, reason), FIELD_LABEL(CulpritView, note),
                     FIELD(CulpritView, files));
}

CandidateView candidate_view_read(const json_t *document) {
    return VIEW_READ(CandidateView, document, FIELD_LABEL(CandidateView, fixer), FIELD_LABEL(CandidateView, command),
                     FIELD_LABEL(CandidateView, verdict), FIELD_LABEL(CandidateView, reason),
                     FIELD_LABEL(CandidateView, promotion), FIELD_LABEL(CandidateView, log),
                     FIELD(CandidateView, refused), FIELD_LABEL(CandidateView, patch),
                     FIELD_LABEL(CandidateView, digest), FIELD_LABEL(CandidateView, base),
                     FIELD_LABEL(CandidateView, commit), FIELD(CandidateView, added), FIELD(CandidateView, removed),
                     FIELD(CandidateView, duration_msec), FIELD(CandidateView, files), FIELD(CandidateView, dropped),
                     FIELD(CandidateView, flags), FIELD(CandidateView, flag_reasons), FIELD(CandidateView, details),
                     FIELD(CandidateView, chain), FIELD(CandidateView, usage));
}

StalenessView staleness_view_read(const json_t *document) {
    StalenessView view = VIEW_READ(StalenessView, document, FIELD(StalenessView, stale),
                                   FIELD(StalenessView, commits_behind), FIELD(StalenessView, overlap));
    view.measured = json_is_integer(json_object_get(document, "commits_behind"));
    return view;
}

PushView push_view_read(const json_t *document) {
    return VIEW_READ(PushView, document, FIELD_LABEL(PushView, kind), FIELD_LABEL(PushView, sha),
                     FIELD_LABEL(PushView, branch), FIELD_LABEL(PushView, ci), FIELD_LABEL(PushView, detail),
                     FIELD(PushView, undone), FIELD(PushView, earlier), FIELD(PushView, pull.number),
                     FIELD_LABEL(PushView, pull.url));
}

UsageView usage_view_read(const json_t *document) {
    UsageView view = VIEW_READ(UsageView, document, FIELD(UsageView, peak_memory), FIELD(UsageView, disk_bytes),
                               FIELD(UsageView, network_bytes));
    view.cpu_seconds = json_number_value(json_object_get(document, "cpu_seconds"));
    return view;
}

size_t verdict_count(const json_t *candidates, const char *verdict) {
    size_t count = 0;

    FOR_EACH_ITEM (candidate, candidates)
        count += text_equal(candidate_view_read(candidate).verdict, verdict);
    return count;
}
