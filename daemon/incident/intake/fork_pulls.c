#include "incident/intake/fork_pulls.h"

#include <inttypes.h>
#include <stdio.h>
#include <strings.h>
#include <sys/param.h>

#include "base/quantity.h"
#include "base/text.h"
#include "store/intake/pulls.h"

/* A commit can be made to share its first few digits with another. */
enum { SHORTEST_COMMIT = 7, EXACT_COMMIT = 12 };

/* Brings 'fork' up to date, and gives the earliest time of a request that is for this head. A pull does not tell when
 * its head was pushed, but that was before the pull's last change, after its other heads were seen, and before its CI
 * unless the head has come back. Some clocks count only seconds, so a request that brings the first news of a push must
 * be from a later one. */
static int64_t head_update(ForkHead *fork, const EventFinding *finding) {
    const Pull *pull = &finding->pull;
    const int64_t second = (int64_t) USEC_PER_SEC;
    bool is_news = fork->exists && !text_equal(fork->head, pull->head_sha);
    int64_t since = pull->updated ?: INT64_MAX - second;

    if (is_news)
        fork->other_seen = fork->seen;
    if (finding->ci.first > fork->other_seen)
        since = MIN(since, finding->ci.first);
    fork->since = fork->exists && !is_news ? MIN(since, fork->since) : since;
    fork->seen = MAX(fork->seen, pull->updated);
    snprintf(fork->head, sizeof fork->head, "%s", pull->head_sha);
    return MAX((fork->since / second + is_news) * second, fork->other_seen + 1);
}

char *fork_pull_note(Db *db, const Project *project, const EventFinding *finding, const char *named) {
    const Pull *pull = &finding->pull;

    if (pull->origin != HEAD_FORK || !pull->head_sha)
        return NULL;
    ForkHead fork = fork_head_load(db, project->name, pull->number);
    int64_t since = head_update(&fork, finding);
    size_t digits = strspn(named, "0123456789abcdefABCDEF");
    if (named[digits] || digits < SHORTEST_COMMIT)
        digits = 0;
    bool is_request = finding->can_write && finding->has_ci;
    bool is_for_head =
        strncasecmp(pull->head_sha, named, digits) == 0 && (digits >= EXACT_COMMIT || finding->asked >= since);
    if (is_request && is_for_head)
        memcpy(fork.allowed, fork.head, sizeof fork.allowed);
    fork_head_save(db, project->name, pull->number, &fork);
    if (!is_request || is_for_head)
        return NULL;
    return xformat("the request may be for an earlier commit than the fork's head; `/darn fix %.12s` asks for that one",
                   pull->head_sha);
}

char *fork_pull_refusal(Db *db, const Project *project, const EventFinding *finding) {
    if (finding->pull.origin != HEAD_FORK)
        return NULL;
    ForkHead fork = fork_head_load(db, project->name, finding->pull.number);
    if (*fork.allowed && text_equal(fork.allowed, finding->sha))
        return NULL;
    if (!project->forge.type)
        return xstrdup("the commit is from a fork, and without `forge:` no writer can ask for it");
    return xformat("pull %" PRId64 " is from a fork: a writer can ask with `/darn fix` or the label '%s'",
                   finding->pull.number, project->forge.label);
}
