#include "stages/prepare/transfer/transfer.h"

#include <inttypes.h>

#include "base/redact.h"
#include "base/text.h"
#include "git/checkout/checkout_git.h"
#include "git/survey.h"
#include "stages/common/glob.h"
#include "stages/common/job_events.h"
#include "stages/common/paths.h"
#include "stages/prepare/left_out.h"
#include "stages/prepare/transfer/files.h"
#include "stages/prepare/transfer/orphans.h"
#include "stages/prepare/workspace.h"

typedef struct Selection {
    const Workspace *workspace;
    struct stat state;
    time_t now;
    Orphans orphans;
    Strings ignored, included; /* Sorted, relative to the top, and with no final slash. */
    const char *entry;         /* The one of those that is being read. */
} Selection;

static void selection_release(Selection *selection) {
    orphans_release(&selection->orphans);
    strings_release(&selection->ignored);
    strings_release(&selection->included);
}

static bool is_state(const Selection *selection, const struct stat *status) {
    return status->st_dev == selection->state.st_dev && status->st_ino == selection->state.st_ino;
}

/* A nested repository's configuration may hold credentials. */
static bool is_private(const char *path) {
    return glob_match_words(".git", path) || path_is_secret(path);
}

static bool leave_out(const Selection *selection, const char *path, const char *why, const char *to_include) {
    const Workspace *workspace = selection->workspace;
    SCOPED(memory_release) char *absolute = path_within(workspace->root, to_include);

    left_out_add(workspace, path, why, "--include", path_below(to_include, workspace->prefix) ?: absolute);
    return true;
}

/* No option brings these. */
static bool withhold(const Selection *selection, const char *path) {
    if (!withheld_has(selection->workspace->root, path))
        return false;
    job_note("'%s' stays out of the sandbox: it is one of darn's secret files.", path);
    return true;
}

/* To include a folder does not bring the secrets in it, unless it is one itself. */
static bool included_skips(const Survey *survey, const char *path, const struct stat *status) {
    const Selection *selection = survey->userdata;

    if (is_state(selection, status) || withhold(selection, path) ||
        (!text_equal(path, selection->entry) && strings_search(&selection->included, path)))
        return true;
    if (is_private(path) && !is_private(selection->entry))
        return leave_out(selection, path, "it may hold a secret", path);
    if (S_ISLNK(status->st_mode))
        left_out_add_link(selection->workspace, path);
    return false;
}

static bool ignored_skips(const Survey *survey, const char *path, const struct stat *status) {
    const Selection *selection = survey->userdata;

    if (is_state(selection, status) || strings_search(&selection->included, path) || withhold(selection, path))
        return true;
    if (is_private(path))
        return leave_out(selection, path, "it may hold a secret", path);
    if (S_ISLNK(status->st_mode))
        left_out_add_link(selection->workspace, path);
    if (path_is_installed(path))
        return false;
    /* Python's caches compare whole seconds, and output dated in the future would pass for newer than its source. */
    if (path_is_cache(path))
        return true;
    if (S_ISREG(status->st_mode) && status->st_mtime > selection->now)
        return leave_out(selection, path, "it is dated in the future", selection->entry);
    return orphans_cover(&selection->orphans, path, status->st_mode) &&
           leave_out(selection, path, "build output whose source may be gone", selection->entry);
}

/* The snapshot has the files of untracked folders, but not those folders that are empty. */
static bool untracked_skips(const Survey *survey, const char *path, const struct stat *status) {
    const Selection *selection = survey->userdata;

    return !S_ISDIR(status->st_mode) || is_state(selection, status) || text_equal(path_name(path), ".git") ||
           strings_search(&selection->ignored, path);
}

static void entries_survey(Survey *survey, const Strings *entries, Strings *out) {
    Selection *selection = survey->userdata;

    FOR_EACH_STRING (entry, entries) {
        uint64_t size = survey->size;
        size_t count = survey->count;

        selection->entry = entry;
        strings_release(&survey->paths);
        survey_add(survey, entry);
        if (survey_is_full(survey)) {
            SCOPED(memory_release)
            char *why =
                xformat("the limit is %s and %d files", size_text(IGNORED_SIZE_LIMIT).text, IGNORED_COUNT_LIMIT);
            job_note("The ignored '%s' stays out of the sandbox: %s.", entry, why);
            leave_out(selection, entry, why, entry);
            survey->size = size;
            survey->count = count;
            continue;
        }
        strings_extend(out, &survey->paths);
    }
}

static void paths_take(const Strings *stamped, Strings *out) {
    FOR_EACH_STRING (record, stamped)
        strings_adopt(out, xstrndup(record, (size_t) ((strrchr(record, '\n') ?: record) - record)));
    strings_sort(out);
}

/* Narrows the survey's paths to those that the sandbox lacks, and lists those that it must lose. The young ones would
 * pass for newer than its sources. A file that has just been written may change again under the same stamp. */
static void holdings_compare(Holdings *holdings, Survey *survey, Strings *out_gone, Strings *out_young) {
    SCOPED(strings_release) Strings all = MOVE(survey->paths), before = MOVE(holdings->ignored);
    uint64_t now = realtime_usec();

    strings_sort(&all);
    paths_take(&before, out_gone);
    strings_subtract(out_gone, &all);
    FOR_EACH_STRING (path, &all) {
        struct stat status = {0};
        (void) fstatat(survey->dir_fd, path, &status, AT_SYMLINK_NOFOLLOW);
        bool settled = (uint64_t) (status.st_ctime + 1) * USEC_PER_SEC < now;
        char *record =
            xformat("%s\n%jx %jx %jx.%lx %" PRIx64, path, (uintmax_t) status.st_ino, (uintmax_t) status.st_size,
                    (uintmax_t) status.st_ctime, status.st_ctim.tv_nsec, settled ? 0 : now);
        bool is_new = !strings_search(&before, record);
        if (is_new)
            strings_add(&survey->paths, path);
        if (is_new && *holdings->head.hex && (uint64_t) (status.st_mtime + 1) * USEC_PER_SEC > holdings->born_usec)
            strings_add(out_young, path);
        strings_adopt(&holdings->ignored, record);
    }
    strings_sort(&holdings->ignored);
    holdings->sent += survey->paths.count + out_gone->count;
}

static int young_backdate(Fork *fork, const Holdings *holdings, const Strings *young, Error *err) {
    SCOPED(memory_release) char *time = xformat("@%" PRIu64, holdings->born_usec / USEC_PER_SEC - 1);
    SCOPED(buffer_release) Buffer input = {0};

    strings_pack(young, &input);
    ForkCommand command = {"xargs -0 touch -c -h -d \"$1\" --", (const char *[]){time, NULL}, .input = &input,
                           .at_top = true, .offline = true};
    return fork_require(fork, &command, -EIO, "touch", err);
}

/* The operator's list serves every checkout of a project, so there a path may be missing. */
static int included_read(const Workspace *workspace, Strings *out, Error *err) {
    SCOPED(memory_release) char *folder = path_within(workspace->root, workspace->prefix);

    FOR_EACH_ITEM (item, workspace->spec.project->include) {
        const char *given = json_string_value(item) ?: "";
        SCOPED(memory_release) char *joined = path_within(*given == '/' ? "" : folder, given);
        SCOPED(memory_release) char *whole = path_absolute(joined), *parent = path_parent(whole);
        SCOPED(memory_release)
        char *real = realpath(parent, NULL), *place = path_within(real ?: parent, path_name(whole));
        const char *path = path_below(place, workspace->root);
        struct stat status;

        if (!path || !path_is_clean(path) || glob_match_words("/.git", path))
            return error_set(err, -EINVAL, "cannot include '%s': it is not a file or folder below '%s'", given,
                             workspace->root);
        if (lstat(place, &status) == 0)
            strings_add(out, path);
        else if (!project_is_configured(workspace->spec.project))
            return error_set(err, -EINVAL, "cannot include '%s': %s", given, strerror(errno));
    }
    strings_sort(out);
    return 0;
}

static int selection_read(Fork *fork, const Checkout *checkout, Selection *selection, Error *err) {
    const WorkspaceSpec *spec = &fork->workspace->spec;
    SCOPED(strings_release) Strings ignored = {0}, links = {0};

    (void) stat(spec->state, &selection->state);
    int r = checkout_ignored(checkout, &ignored, err);
    FOR_EACH_STRING (entry, &ignored)
        strings_adopt(&selection->ignored, xstrndup(entry, strlen(entry) - text_ends_with(entry, "/")));
    strings_sort(&selection->ignored);
    if (r >= 0 && ignored.count > 0)
        r = orphans_find(fork->repo, &spec->commit, checkout, &selection->orphans, err);
    if (r >= 0)
        r = repo_links(fork->repo, &spec->commit, &links, err);
    FOR_EACH_STRING (link, &links)
        left_out_add_link(fork->workspace, link);
    return r;
}

int transfer_ignored(Fork *fork, const Checkout *checkout, Holdings *holdings, Error *err) {
    SCOPED(selection_release)
    Selection selection = {.workspace = fork->workspace, .now = (time_t) (realtime_usec() / USEC_PER_SEC)};
    SCOPED(survey_release)
    Survey survey = {.dir_fd = open(checkout->top, O_RDONLY | O_DIRECTORY | O_CLOEXEC), .userdata = &selection};
    SCOPED(sandbox_upload_release) SandboxUpload *upload = NULL;
    SCOPED(strings_release) Strings untracked = {0}, all = {0}, gone = {0}, young = {0};
    const struct {
        const Strings *entries;
        SurveyFilter skips;
    } passes[] = {
        {&selection.ignored, ignored_skips}, {&untracked, untracked_skips}, {&selection.included, included_skips}};

    if (survey.dir_fd < 0)
        return error_add(err, -errno, "cannot open '%s'", checkout->top);
    int r = included_read(fork->workspace, &selection.included, err);
    if (r < 0)
        return r;
    r = selection_read(fork, checkout, &selection, err);
    if (r >= 0)
        r = checkout_untracked_folders(checkout, &untracked, err);
    for (size_t i = 0; r >= 0 && i < COUNT_OF(passes); i++) {
        survey.skips = passes[i].skips;
        survey.bounded = passes[i].skips == ignored_skips;
        entries_survey(&survey, passes[i].entries, &all);
    }
    strings_release(&survey.paths);
    survey.paths = MOVE(all);
    if (holdings)
        holdings_compare(holdings, &survey, &gone, &young);
    if (r >= 0)
        r = sandbox_upload_begin(fork->client, fork->name.text, &upload, err);
    for (size_t i = 0; r >= 0 && i < gone.count; i++)
        r = sandbox_upload_entry(upload, gone.items[i], ENTRY_ABSENT, "", 0, err);
    if (r >= 0 && (r = survey_upload(&survey, upload, err)) >= 0)
        r = sandbox_upload_finish(upload, err);
    if (r >= 0 && holdings && young.count > 0)
        r = young_backdate(fork, holdings, &young, err);
    return r < 0 ? error_add(err, r, "cannot copy the ignored files into a sandbox") : 0;
}
