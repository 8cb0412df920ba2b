#include "stages/transfer.h"

#include "base/quantity.h"
#include "base/text.h"
#include "stages/interrupt.h"
#include "stages/transfer_git.h"
#include "stages/workspace.h"

#define CHANGED_LIST_LIMIT MIB

typedef struct Sending {
    Move *move;
    SandboxUpload *upload;
} Sending;

static void move_release(Move *move) {
    buffer_release(&move->changed);
}

static int upload_visited(void *userdata, const char *path, const Entry *entry, Error *err) {
    const Sending *sending = userdata;
    Move *move = sending->move;
    /* A submodule is an empty folder, as in a fresh clone. */
    EntryMode mode = entry->mode == ENTRY_OTHER ? ENTRY_DIRECTORY : entry->mode;

    move->listed = move->listed && entry->mode != ENTRY_OTHER && move->changed.size < CHANGED_LIST_LIMIT;
    if (move->listed)
        buffer_append(&move->changed, path, strlen(path) + 1);
    int r = interrupt_check(err);
    return r < 0 ? r
                 : sandbox_upload_entry(sending->upload, path, mode, buffer_text(&entry->content), entry->content.size,
                                        err);
}

static int move_run(Fork *fork, Move *move, Error *err) {
    const Workspace *workspace = fork->workspace;
    SCOPED(sandbox_upload_release) SandboxUpload *upload = NULL;

    move->listed = move->from;
    int r = sandbox_upload_begin(fork->client, fork->name.text, &upload, err);
    if (r >= 0)
        r = repo_visit(fork->repo, move->from, move->to, upload_visited, &(Sending){move, upload}, err);
    if (r >= 0)
        r = transfer_git_upload(fork, move, upload, err);
    if (r >= 0 && !move->from && *workspace->prefix)
        r = sandbox_upload_entry(upload, workspace->prefix, ENTRY_DIRECTORY, "", 0, err);
    if (r >= 0)
        r = sandbox_upload_finish(upload, err);
    sandbox_upload_release(&upload);
    if (r < 0)
        return error_add(err, r, "cannot copy the project into a sandbox");
    return transfer_git_index(fork, move, err);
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
