#include "stages/prepare/transfer/transfer.h"

#include "base/quantity.h"
#include "stages/common/interrupt.h"
#include "stages/common/job_events.h"
#include "stages/common/paths.h"
#include "stages/prepare/left_out.h"
#include "stages/prepare/supply.h"
#include "stages/prepare/transfer/git.h"
#include "stages/prepare/workspace.h"

#define CHANGED_LIST_LIMIT MIB
enum { LEFT_OUT_NOTE_LIMIT = 10 };

typedef struct Sending {
    Move *move;
    Fork *fork;
    SandboxUpload *upload;
    Strings filters; /* Each is a repository's folder, a slash, and a filter's name. */
    Strings modules;
    size_t left_out;
} Sending;

static void sending_release(Sending *sending) {
    buffer_release(&sending->move->changed);
    strings_release(&sending->filters);
    strings_release(&sending->modules);
}

static int change_note(Sending *sending, const char *path, EntryMode mode, Error *err) {
    Move *move = sending->move;

    move->listed = move->listed && mode != ENTRY_OTHER && move->changed.size < CHANGED_LIST_LIMIT;
    if (move->listed)
        buffer_append(&move->changed, path, strlen(path) + 1);
    if (move->holdings) {
        move->holdings->sent++;
        move->holdings->has_modules |= mode == ENTRY_OTHER;
    }
    return interrupt_check(err);
}

static int upload_visited(void *userdata, const char *path, const Entry *entry, Error *err) {
    Sending *sending = userdata;

    return change_note(sending, path, entry->mode, err)
               ?: sandbox_upload_entry(sending->upload, path, entry->mode, buffer_text(&entry->content),
                                       entry->content.size, err);
}

static int large_visited(void *userdata, const char *path, int fd, Error *err) {
    Sending *sending = userdata;
    return change_note(sending, path, ENTRY_FILE, err) ?: sandbox_upload_file(sending->upload, path, fd, err);
}

/* A sandbox's git is told about submodules and filtered files, so that it finds a fresh work tree clean. The sandbox
 * has no key and no remote: its filters only look up which blob stands for which content. */
#define TABLE ".git/darn-filtered"

/* Git runs a filter in the top of its work tree. The first clean stores the content, which a smudge gives back. */
#define LOOK_UP(way)                                                                                                   \
    "id=$(git hash-object -w --stdin) && git cat-file blob $(cat " TABLE "/" way "-$id 2>/dev/null || echo $id)"

/* Standard input has "F FOLDER/NAME" for each filter, and then "M FOLDER/" for each submodule, the innermost first. */
static const char finish_script[] =
    "command -v git >/dev/null || exit 0\n"
    "exec xargs -0 -n 1 sh -ec '\n"
    "    entry=${3#? }; cd \"./${entry%/*}\"; test -d .git || exit 0\n"
    "    git config submodule.active .\n"
    "    case $3 in\n"
    "    F*) git config \"filter.${entry##*/}.clean\" \"$1\"; git config \"filter.${entry##*/}.smudge\" \"$2\" ;;\n"
    "    M*) git read-tree --reset HEAD; git update-index -q --refresh >/dev/null || true ;;\n"
    "    esac' sh \"$1\" \"$2\"";

static int filtered_visited(void *userdata, const FilteredFile *file, const Entry *content, Error *err) {
    Sending *sending = userdata;
    SCOPED(memory_release) char *table = path_within(file->repository, TABLE);
    SCOPED(memory_release) char *clean = xformat("%s/clean-%s", table, file->content.hex);
    SCOPED(memory_release) char *smudge = xformat("%s/smudge-%s", table, file->stored.hex);
    SCOPED(memory_release) char *filter = xformat("%s/%s", file->repository, file->filter);

    (void) content;
    if (!strchr(file->filter, '/') && !strings_contain(&sending->filters, filter))
        strings_add(&sending->filters, filter);
    int r = sandbox_upload_entry(sending->upload, clean, ENTRY_FILE, file->stored.hex, strlen(file->stored.hex), err);
    return r < 0 ? r
                 : sandbox_upload_entry(sending->upload, smudge, ENTRY_FILE, file->content.hex,
                                        strlen(file->content.hex), err);
}

static int module_visited(void *userdata, const char *path, Repo *module, const ObjectId *have, const ObjectId *commit,
                          Error *err) {
    SCOPED(git_draft_release) GitDraft draft = {0};
    Sending *sending = userdata;

    sending->move->listed = false;
    int r = git_draft_open(sending->fork, path, &draft, err);
    if (r >= 0)
        r = repo_export_git(module, have, commit, NULL, draft.git_dir, err);
    if (r < 0)
        return error_add(err, r, "the submodule '%s'", path);
    strings_add(&sending->modules, path);
    return git_draft_upload(&draft, sending->upload, err);
}

/* Once the upload is finished, and before the top's index is built. */
static int filters_and_modules_finish(Sending *sending, Error *err) {
    SCOPED(buffer_release) Buffer input = {0};

    FOR_EACH_STRING (filter, &sending->filters)
        buffer_printf(&input, "F %s%c", filter, '\0');
    strings_sort(&sending->modules);
    for (size_t i = sending->modules.count; i-- > 0;)
        buffer_printf(&input, "M %s/%c", sending->modules.items[i], '\0');
    if (input.size == 0)
        return 0;
    /* The top only needs its setting. */
    buffer_printf(&input, "- /%c", '\0');

    ForkCommand command = {.script = finish_script,
                           .arguments = (const char *[]){LOOK_UP("clean"), LOOK_UP("smudge"), NULL},
                           .input = &input,
                           .at_top = true,
                           .offline = true};
    return fork_require(sending->fork, &command, -EIO, "cannot set up the sandbox's submodules and filters: git", err);
}

static void left_out_visited(void *userdata, const char *path) {
    Sending *sending = userdata;
    const Fork *fork = sending->fork;
    const Workspace *workspace = fork->workspace;

    if (sending->move->from || fork != &workspace->pristine)
        return;
    if (workspace->spec.checkout)
        left_out_add(workspace, path, "a submodule that is not checked out", "git submodule update --init", path);
    else if (sending->left_out++ < LEFT_OUT_NOTE_LIMIT)
        job_note("The content of '%s' stays out of the sandbox, as `leave_out` or `update = none` asks.", path);
}

static int content_upload(Fork *fork, Sending *sending, Error *err) {
    ContentSource source = supply_for_fork(fork);
    const Checkout *checkout = fork->workspace->spec.checkout;
    const Move *move = sending->move;
    ContentVisitor visitor = {upload_visited,   filtered_visited, module_visited,
                              left_out_visited, sending,          .large = large_visited};

    if (move->holdings && *move->holdings->head.hex)
        visitor.only = &move->holdings->stale;
    int r = visitor.only && visitor.only->count == 0
                ? 0
                : content_visit(fork->repo, &source, move->from, move->to, &visitor, err);
    if (r >= 0 && checkout && checkout->managed && content_is_raw(fork->repo, move->to) &&
        !(move->from && content_is_raw(fork->repo, move->from)))
        r = content_visit_checkout(fork->repo, checkout->top, move->to, &visitor, err);
    if (move->holdings)
        move->holdings->has_modules |= sending->modules.count > 0;
    return r;
}

static int move_run(Fork *fork, Move *move, Error *err) {
    const Workspace *workspace = fork->workspace;
    SCOPED(sandbox_upload_release) SandboxUpload *upload = NULL;

    move->listed = move->from;
    int r = sandbox_upload_begin(fork->client, fork->name.text, &upload, err);
    SCOPED(sending_release) Sending sending = {.move = move, .fork = fork, .upload = upload};
    if (r >= 0)
        r = content_upload(fork, &sending, err);
    if (r >= 0)
        r = transfer_git_upload(fork, move, upload, err);
    if (r >= 0 && !move->from && *workspace->prefix)
        r = sandbox_upload_entry(upload, workspace->prefix, ENTRY_DIRECTORY, "", 0, err);
    if (r >= 0)
        r = sandbox_upload_finish(upload, err);
    sandbox_upload_release(&upload);
    if (r < 0)
        return error_add(err, r, "cannot copy the project into a sandbox");
    r = filters_and_modules_finish(&sending, err);
    return r < 0 ? r : transfer_git_index(fork, move, err);
}

int transfer_commit(Fork *fork, const ObjectId *from, const ObjectId *to, Error *err) {
    return move_run(fork, &(Move){.from = from, .to = to}, err);
}

int transfer_from_warm(Fork *fork, const ObjectId *from, bool retag, Error *err) {
    Move move = {.from = from, .to = &fork->workspace->spec.commit, .was_default = true, .retag = retag};
    return move_run(fork, &move, err);
}

/* All of git's state comes anew but the objects. The old index knows which files need not be read again. */
static const char forget_script[] =
    "cd .git && { [ ! -f index ] || mv index " KEPT_INDEX_NAME "; } &&\n"
    "find . -mindepth 1 -maxdepth 1 ! -name objects ! -name " KEPT_INDEX_NAME " -exec rm -rf {} +";

static int stale_remove(Fork *fork, Holdings *holdings, Error *err) {
    SCOPED(sandbox_upload_release) SandboxUpload *upload = NULL;

    int r = git_script_run(fork, forget_script, NULL, NULL, err);
    if (r >= 0)
        r = sandbox_upload_begin(fork->client, fork->name.text, &upload, err);
    for (size_t i = 0; r >= 0 && i < holdings->stale.count; i++, holdings->sent++)
        r = sandbox_upload_entry(upload, holdings->stale.items[i], ENTRY_ABSENT, "", 0, err);
    return r < 0 ? r : sandbox_upload_finish(upload, err);
}

int transfer_checkout(Fork *fork, bool with_ignored, Holdings *holdings, Error *err) {
    const WorkspaceSpec *spec = &fork->workspace->spec;

    int r = *holdings->head.hex ? stale_remove(fork, holdings, err) : 0;
    if (r >= 0 && with_ignored)
        r = transfer_ignored(fork, spec->checkout, holdings, err);
    return r < 0 ? r : move_run(fork, &(Move){.to = &spec->commit, .holdings = holdings}, err);
}

void holdings_release(Holdings *holdings) {
    strings_release(&holdings->stale);
    strings_release(&holdings->ignored);
}
