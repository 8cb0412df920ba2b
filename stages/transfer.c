#include "stages/transfer.h"

#include "base/fs.h"
#include "base/quantity.h"
#include "base/text.h"
#include "stages/interrupt.h"
#include "stages/orphans.h"
#include "stages/paths.h"
#include "stages/report.h"
#include "stages/scratch.h"
#include "stages/workspace.h"

#define IGNORED_SIZE_LIMIT (4 * GIB)
#define IGNORED_COUNT_LIMIT 1000000
#define CHANGED_LIST_LIMIT MIB

/* Given the changed paths it reads only those files; the other way looks at every file. */
static const char index_script[] = "command -v git >/dev/null || exit 0\n"
                                   "test $1 = listed && git update-index -z --add --remove --replace --stdin && exit\n"
                                   "git read-tree --reset HEAD || exit\n"
                                   "git update-index -q --refresh >/dev/null; exit 0";

typedef struct Survey {
    int dir_fd;
    bool (*skips)(const struct Survey *survey, const char *path, const struct stat *status);
    struct stat state;
    uint64_t now_usec, size;
    size_t count;
    Strings paths, orphans;
} Survey;

static bool survey_is_full(const Survey *survey) {
    return survey->skips && (survey->size > IGNORED_SIZE_LIMIT || survey->count > IGNORED_COUNT_LIMIT);
}

/* Adds the files, links and empty folders at 'path'. A checkout is live: what vanishes or is unreadable is passed. */
static void survey_add(Survey *survey, const char *path) {
    SCOPED(strings_release) Strings names = {0};
    struct stat status;

    if (survey_is_full(survey) || !path_is_clean(path) ||
        fstatat(survey->dir_fd, path, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
        entry_mode_of(status.st_mode) == ENTRY_OTHER || (survey->skips && survey->skips(survey, path, &status)))
        return;
    if (S_ISDIR(status.st_mode) && directory_list(survey->dir_fd, path, &names, &(Error){0}) < 0)
        return;
    if (names.count == 0) {
        strings_add(&survey->paths, path);
        survey->size += (uint64_t) status.st_size;
        survey->count++;
    }
    FOR_EACH_STRING (name, &names) {
        SCOPED(memory_release) char *child = path_within(path, name);
        survey_add(survey, child);
    }
}

static int upload_path(SandboxUpload *upload, int dir_fd, const char *path, Error *err) {
    SCOPED(fd_release) int fd = open_beneath(dir_fd, path, O_RDONLY | O_NONBLOCK, 0);
    SCOPED(entry_release) Entry entry = {0};
    struct stat status;

    if (fd >= 0 && fstat(fd, &status) == 0 && S_ISREG(status.st_mode))
        return sandbox_upload_file(upload, path, fd, err);
    if (entry_read(dir_fd, path, PATH_MAX, &entry, &(Error){0}) < 0 ||
        (entry.mode != ENTRY_LINK && entry.mode != ENTRY_DIRECTORY))
        return 0;
    return sandbox_upload_entry(upload, path, entry.mode, buffer_text(&entry.content), entry.content.size, err);
}

static int survey_upload(const Survey *survey, SandboxUpload *upload, Error *err) {
    FOR_EACH_STRING (path, &survey->paths) {
        int r = interrupt_check(err);
        if (r >= 0)
            r = upload_path(upload, survey->dir_fd, path, err);
        if (r < 0)
            return r;
    }
    return 0;
}

static void survey_release(Survey *survey) {
    fd_release(&survey->dir_fd);
    strings_release(&survey->paths);
    strings_release(&survey->orphans);
}

static int upload_git(Fork *fork, SandboxUpload *upload, const ObjectId *from, const ObjectId *to, Error *err) {
    const WorkspaceSpec *spec = &fork->workspace->spec;
    SCOPED(scratch_release) Scratch scratch = {0};

    int r = scratch_create(spec->state, &scratch, err);
    if (r < 0)
        return r;
    SCOPED(memory_release) char *git_dir = path_within(scratch.path, ".git");
    SCOPED(survey_release) Survey survey = {.dir_fd = open(scratch.path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)};
    if (survey.dir_fd < 0 || mkdir(git_dir, 0755) < 0)
        return error_add(err, -errno, "cannot make '%s'", git_dir);
    r = repo_export_git(fork->repo, from, to, spec->ref, git_dir, err);
    if (r < 0)
        return r;
    survey_add(&survey, ".git");
    return survey_upload(&survey, upload, err);
}

typedef struct Move {
    const ObjectId *from, *to;
    bool was_default; /* The sandbox's git is on the default branch, whichever ours is. */
    bool retag;
    SandboxUpload *upload;
    Buffer changed; /* Each path ends in NUL. */
    bool listed;    /* Whether 'changed' is enough to mend the index. */
} Move;

static void move_release(Move *move) {
    sandbox_upload_release(&move->upload);
    buffer_release(&move->changed);
}

static int upload_visited(void *userdata, const char *path, const Entry *entry, Error *err) {
    Move *move = userdata;
    /* A submodule is an empty folder, as in a fresh clone. */
    EntryMode mode = entry->mode == ENTRY_OTHER ? ENTRY_DIRECTORY : entry->mode;

    move->listed = move->listed && entry->mode != ENTRY_OTHER && move->changed.size < CHANGED_LIST_LIMIT;
    if (move->listed)
        buffer_append(&move->changed, path, strlen(path) + 1);
    int r = interrupt_check(err);
    return r < 0
               ? r
               : sandbox_upload_entry(move->upload, path, mode, buffer_text(&entry->content), entry->content.size, err);
}

static int upload_commit(Fork *fork, Move *move, Error *err) {
    const Workspace *workspace = fork->workspace;
    SCOPED(memory_release) char *branch = xformat(".git/%s", json_get_label(workspace->spec.project, "ref"));

    int r = sandbox_upload_begin(fork->client, fork->name.text, &move->upload, err);
    if (r >= 0)
        r = repo_visit(fork->repo, move->from, move->to, upload_visited, move, err);
    if (r >= 0 && move->was_default)
        r = sandbox_upload_entry(move->upload, branch, ENTRY_ABSENT, "", 0, err);
    if (r >= 0)
        r = upload_git(fork, move->upload, move->from, move->to, err);
    /* An export from a commit to itself holds just the tags. */
    if (r >= 0 && move->retag)
        r = upload_git(fork, move->upload, move->to, move->to, err);
    if (r >= 0 && !move->from && *workspace->prefix)
        r = sandbox_upload_entry(move->upload, workspace->prefix, ENTRY_DIRECTORY, "", 0, err);
    if (r >= 0)
        r = sandbox_upload_finish(move->upload, err);
    sandbox_upload_release(&move->upload);
    return r;
}

static int move_run(Fork *fork, Move *move, Error *err) {
    SCOPED(fork_run_release) ForkRun run = {0};

    move->listed = move->from;
    int r = upload_commit(fork, move, err);
    if (r < 0)
        return error_add(err, r, "cannot copy the project into a sandbox");
    if (move->listed && move->changed.size == 0)
        return 0;
    ForkCommand command = {
        .script = index_script,
        .arguments = (const char *[]){move->listed ? "listed" : "all", NULL},
        .input = move->listed ? &move->changed : NULL,
        .at_top = true,
        .offline = true,
    };
    r = fork_run(fork, &command, &run, err);
    if (r < 0 || fork_run_passed(&run))
        return r;
    SCOPED(memory_release) char *how = fork_run_describe(fork, &run);
    return error_set(err, -EIO, "cannot build the sandbox's git index: git %s", how);
}

int transfer_commit(Fork *fork, const ObjectId *from, const ObjectId *to, Error *err) {
    SCOPED(move_release) Move move = {.from = from, .to = to};
    return move_run(fork, &move, err);
}

int transfer_from_warm(Fork *fork, const ObjectId *from, bool retag, Error *err) {
    SCOPED(move_release)
    Move move = {.from = from, .to = &fork->workspace->spec.commit, .was_default = true, .retag = retag};
    return move_run(fork, &move, err);
}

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
