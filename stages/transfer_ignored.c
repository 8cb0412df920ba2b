#include "stages/transfer_ignored.h"

#include "base/text.h"
#include "stages/orphans.h"
#include "stages/paths.h"
#include "stages/report.h"
#include "stages/transfer_files.h"
#include "stages/workspace.h"

static bool ignored_skips(const Survey *survey, const char *path, const struct stat *status) {
    if (status->st_dev == survey->state.st_dev && status->st_ino == survey->state.st_ino)
        return true;
    /* A nested repository's configuration may hold credentials. */
    if (text_equal(path_name(path), ".git") || path_is_secret(path))
        return true;
    if (path_is_installed(path))
        return false;
    if (orphans_cover(&survey->orphans, path, status->st_mode))
        return true;
    /* Python's caches compare whole seconds, and output dated in the future would pass for newer than its source. */
    return path_is_cache(path) ||
           (S_ISREG(status->st_mode) && status->st_mtime > (time_t) (survey->now_usec / USEC_PER_SEC));
}

static int upload_ignored(Survey *survey, const Strings *ignored, SandboxUpload *upload, Error *err) {
    FOR_EACH_STRING (entry, ignored) {
        SCOPED(memory_release) char *path = xstrndup(entry, strlen(entry) - text_ends_with(entry, "/"));
        uint64_t size = survey->size;
        size_t count = survey->count;

        strings_release(&survey->paths);
        survey_add(survey, path);
        if (survey_is_full(survey)) {
            report_note("The ignored '%s' stays out of the sandbox: the limit is %s and %d files.", entry,
                        size_text(IGNORED_SIZE_LIMIT).text, IGNORED_COUNT_LIMIT);
            survey->size = size;
            survey->count = count;
            continue;
        }
        int r = survey_upload(survey, upload, err);
        if (r < 0)
            return r;
    }
    return sandbox_upload_finish(upload, err);
}

int transfer_ignored(Fork *fork, const Checkout *checkout, Error *err) {
    SCOPED(strings_release) Strings ignored = {0};
    SCOPED(sandbox_upload_release) SandboxUpload *upload = NULL;
    SCOPED(survey_release) Survey survey = {.skips = ignored_skips, .now_usec = realtime_usec()};

    survey.dir_fd = open(checkout->top, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (survey.dir_fd < 0)
        return error_add(err, -errno, "cannot open '%s'", checkout->top);
    (void) stat(fork->workspace->spec.state, &survey.state);

    int r = checkout_ignored(checkout, &ignored, err);
    if (r >= 0 && ignored.count > 0)
        r = orphans_find(fork->repo, &fork->workspace->spec.commit, &survey.orphans, err);
    if (r >= 0)
        r = sandbox_upload_begin(fork->client, fork->name.text, &upload, err);
    if (r >= 0)
        r = upload_ignored(&survey, &ignored, upload, err);
    return r < 0 ? error_add(err, r, "cannot copy the ignored files into a sandbox") : 0;
}
