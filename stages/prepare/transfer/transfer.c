#include "stages/prepare/transfer/transfer.h"

#include "base/quantity.h"
#include "base/text.h"
#include "stages/common/interrupt.h"
#include "stages/common/job_events.h"
#include "stages/prepare/left_out.h"
#include "stages/prepare/supply.h"
#include "stages/prepare/transfer/content_git.h"
#include "stages/prepare/transfer/git.h"
#include "stages/prepare/workspace.h"

#define CHANGED_LIST_LIMIT MIB
enum { LEFT_OUT_NOTE_LIMIT = 10 };

typedef struct Sending {
    Move *move;
    ContentGit git;
    size_t left_out;
} Sending;

static void sending_release(Sending *sending) {
    content_git_release(&sending->git);
}

static void move_release(Move *move) {
    buffer_release(&move->changed);
}

static int upload_visited(void *userdata, const char *path, const Entry *entry, Error *err) {
    const Sending *sending = userdata;
    Move *move = sending->move;

    move->listed = move->listed && entry->mode != ENTRY_OTHER && move->changed.size < CHANGED_LIST_LIMIT;
    if (move->listed)
        buffer_append(&move->changed, path, strlen(path) + 1);
    int r = interrupt_check(err);
    return r < 0 ? r
                 : sandbox_upload_entry(sending->git.upload, path, entry->mode, buffer_text(&entry->content),
                                        entry->content.size, err);
}

static int filtered_visited(void *userdata, const FilteredFile *file, const Entry *content, Error *err) {
    (void) content;
    return content_git_add_filtered(&((Sending *) userdata)->git, file, err);
}

static int module_visited(void *userdata, const char *path, Repo *module, const ObjectId *from, const ObjectId *commit,
                          Error *err) {
    Sending *sending = userdata;

    sending->move->listed = false;
    return content_git_add_module(&sending->git, path, module, from, commit, err);
}

static void left_out_visited(void *userdata, const char *path) {
    Sending *sending = userdata;
    const Fork *fork = sending->git.fork;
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
    ContentVisitor visitor = {upload_visited, filtered_visited, module_visited, left_out_visited, sending, NULL};

    int r = content_visit(fork->repo, &source, move->from, move->to, &visitor, err);
    if (r >= 0 && checkout && checkout->managed && content_is_raw(fork->repo, move->to) &&
        !(move->from && content_is_raw(fork->repo, move->from)))
        r = content_visit_checkout(fork->repo, checkout->top, move->to, &visitor, err);
    return r;
}

static int move_run(Fork *fork, Move *move, Error *err) {
    const Workspace *workspace = fork->workspace;
    SCOPED(sandbox_upload_release) SandboxUpload *upload = NULL;

    move->listed = move->from;
    int r = sandbox_upload_begin(fork->client, fork->name.text, &upload, err);
    SCOPED(sending_release) Sending sending = {.move = move, .git = {.fork = fork, .upload = upload}};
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
    r = content_git_finish(&sending.git, err);
    return r < 0 ? r : transfer_git_index(fork, move, err);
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
