#include "job/forge/triage_jobs.h"

#include <ctype.h>
#include <fnmatch.h>

#include "base/text.h"

/* What forges add to a name: "test (3.12)", "test: [3.12]", "test 2/4", and "test / called job". */
static bool is_variant(const char *rest) {
    return !*rest || text_after(rest, " (") || text_after(rest, ": [") || text_after(rest, " / ") ||
           (rest[0] == ' ' && isdigit((unsigned char) rest[1]) && rest[1 + strspn(rest + 1, "0123456789")] == '/');
}

static bool name_matches(const char *pattern, const char *name) {
    const char *rest = text_after(name, pattern);
    return (rest && is_variant(rest)) || (strchr(pattern, '*') && fnmatch(pattern, name, 0) == 0);
}

static bool job_matches(const char *pattern, const json_t *job) {
    const char *name = json_get_label(job, "name"), *inner = strstr(name, " / ");
    SCOPED(memory_release) char *full = xformat("%s / %s", json_get_label(job, "workflow"), name);

    return name_matches(pattern, name) || (json_get_text(job, "workflow") && name_matches(pattern, full)) ||
           (inner && name_matches(pattern, inner + strlen(" / ")));
}

static const char *obstacle_of(const json_t *job) {
    const char *reason = json_get_text(job, "reason"), *conclusion = json_get_text(job, "conclusion");
    const char *os = json_get_text(job, "os");

    if (text_equal(reason, "billing"))
        return "did not start, because of billing";
    if (text_equal(reason, "runner"))
        return "lost its runner, or found none";
    if (text_equal(reason, "cancelled") || text_equal(conclusion, "cancelled"))
        return "was cancelled";
    if (text_equal(reason, "infrastructure") || text_equal(conclusion, "infrastructure"))
        return "failed in CI's own infrastructure";
    if (text_equal(os, "windows"))
        return "is unsupported: it ran on Windows";
    if (text_equal(os, "macos"))
        return "is unsupported: it ran on macOS";
    return text_equal(json_get_text(job, "tested"), "other") ? "did not test this commit" : NULL;
}

void ci_job_classify(json_t *job, const Project *project) {
    const char *obstacle = obstacle_of(job), *mapped = NULL;
    bool has_mappings = false;

    for (size_t i = 0; project && i < project->check_count; i++)
        FOR_EACH_ITEM (pattern, project->checks[i].ci_job) {
            has_mappings = true;
            if (!mapped && job_matches(json_string_value(pattern), job))
                mapped = project->checks[i].name;
        }
    if (!obstacle && has_mappings && !mapped)
        obstacle = "is unsupported: no check names it in `ci_job`";
    if (obstacle)
        json_object_set_new(job, "skip", json_sprintf("the job '%s' %s", json_get_label(job, "name"), obstacle));
    else if (mapped)
        json_set_text(job, "check", mapped);
}
