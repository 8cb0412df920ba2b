#include "stages/culprit/tool_drift.h"

#include "base/quantity.h"
#include "base/text.h"
#include "git/history.h"
#include "stages/common/paths.h"
#include "stages/common/pattern.h"
#include "stages/culprit/cut.h"
#include "stages/prepare/network.h"
#include "stages/tools/call_script.h"

#define UNTOUCHED_USEC (90 * USEC_PER_DAY)
enum { HISTORY_LIMIT = 256 };

/* When a file that the failure names was last changed, at the latest; 0 if it names none. */
static uint64_t last_touch(const Failure *failure, Repo *repo) {
    const Recording *recording = failure->recording;
    SCOPED(history_release) History history = {0};
    SCOPED(strings_release) Strings named = {0};

    FOR_EACH_STRING (path, &recording->files)
        if (failure_mentions(failure, path) == MENTION_NAME && !path_steers_checks(path))
            strings_add(&named, path);
    if (named.count == 0 || history_read(repo, &recording->workspace.spec.commit, NULL, HISTORY_FIRST_PARENTS,
                                         HISTORY_LIMIT, &history, IGNORE_ERROR("nothing is known then")) < 0)
        return 0;
    for (const HistoryCommit *commit = history.items; commit < history.items + history.count; commit++) {
        SCOPED(strings_release) Strings changed = {0};
        bool is_last =
            commit + 1 == history.items + history.count ||
            repo_changes(repo, &commit->info.parent, &commit->info.id, &changed, IGNORE_ERROR("it counts")) < 0;
        FOR_EACH_STRING (path, &changed)
            is_last |= strings_search(&named, path);
        if (is_last)
            return commit->uncommitted ? 0 : commit->info.time_usec;
    }
    return 0;
}

static void version_ask(const Recording *recording, const Tool *tool, const ProgramCall *call, Strings *out) {
    SCOPED(fork_release) Fork fork = {0};
    SCOPED(fork_run_release) ForkRun run = {0};
    SCOPED(buffer_release) Buffer script = {0};
    Error err = {0};

    call_script_add(&script, &(ToolCalls){recording, .tool = tool}, call, tool->version, NULL);
    if (fork_open(&recording->workspace, recording->fork.name.text, &fork, &err) >= 0 &&
        call_script_run(&fork, &script, NULL, &run, &err) >= 0 && fork_run_passed(&run))
        (void) match_all("\\d{1,9}(?:\\.\\d{1,9}){1,3}", &run.log, out);
}

void tool_drift_find(const Failure *failure, bool searched, json_t *out) {
    const Recording *recording = failure->recording;
    uint64_t touched = recording && failure->has_complaints ? last_touch(failure, recording->fork.repo) : 0;
    CommitInfo commit;

    if (touched == 0 ||
        repo_commit(recording->fork.repo, recording->workspace.spec.commit.hex, &commit,
                    IGNORE_ERROR("nothing is known then")) < 0 ||
        touched + UNTOUCHED_USEC > (searched ? as_of_usec(recording->workspace.spec.project) : commit.time_usec))
        return;
    for (size_t i = 0; i < recording->calls.count; i++)
        FOR_EACH_TOOL (tool) {
            const ProgramCall *call = &recording->calls.items[i];
            SCOPED(strings_release) Strings versions = {0};
            if (!call->decisive || !tool->version || tool_launcher_size(tool, &call->words) == 0)
                continue;
            version_ask(recording, tool, call, &versions);
            if (versions.count > 0)
                json_array_append_new(out, json_pack("{s:s, s:s, s:o, s:s}", "ecosystem", "tool", "name", tool->name,
                                                     "from", json_sprintf("as of %.10s", timestamp_text(touched).text),
                                                     "to", versions.items[0]));
            return;
        }
}
