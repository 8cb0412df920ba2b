#include "stages/guard/flags/undo.h"

#include <ctype.h>

#include "git/history.h"
#include "git/hunks.h"

enum { UNDO_DEPTH = 50 };

typedef struct Text {
    const char *at, *end;
} Text;

static Text text_before(const Hunk *hunk) {
    const char *start = buffer_text(&hunk->file->before.content) + hunk->before.start;
    return (Text){start, start + hunk->before.size};
}

static Text text_following(const Hunk *hunk) {
    const char *start = buffer_text(&hunk->file->after.content) + hunk->after.start;
    return (Text){start, start + hunk->after.size};
}

static bool texts_match(Text a, Text b) {
    for (;; a.at++, b.at++) {
        while (a.at < a.end && isspace((unsigned char) *a.at))
            a.at++;
        while (b.at < b.end && isspace((unsigned char) *b.at))
            b.at++;
        if (a.at == a.end || b.at == b.end)
            return a.at == a.end && b.at == b.end;
        if (*a.at != *b.at)
            return false;
    }
}

static bool text_is_one_line(Text text) {
    return text.at < text.end && !memchr(text.at, '\n', (size_t) (text.end - text.at) - 1);
}

static bool hunk_is_work(const Hunk *hunk) {
    bool adds_or_removes = hunk->file->before.mode == ENTRY_ABSENT || hunk->file->after.mode == ENTRY_ABSENT;
    return hunk->kind != HUNK_MODE &&
           (adds_or_removes || !text_is_one_line(text_before(hunk)) || !text_is_one_line(text_following(hunk)));
}

/* A file that is put back as it was may have lost several commits at once, whose hunks have run together. */
static bool hunk_is_undone(const Hunk *done, const Hunks *patch) {
    const PatchFile *file = patch_find(patch->patch, done->file->path);

    if (entry_equal(&file->after, &done->file->before))
        return true;
    for (const Hunk *hunk = patch->items; hunk < patch->items + patch->count; hunk++)
        if (hunk->file == file && hunk->kind == done->kind && texts_match(text_before(hunk), text_following(done)) &&
            texts_match(text_following(hunk), text_before(done)))
            return true;
    return false;
}

static bool commit_is_undone(Repo *repo, const HistoryCommit *commit, const Hunks *patch, Undoing *ret_undoing) {
    SCOPED(patch_release) Patch change = {0};
    SCOPED(hunks_release) Hunks done = {0};
    SCOPED(strings_release) Strings paths = {0};
    size_t undone = 0, left = 0;

    *ret_undoing = (Undoing){.commit = commit->info};
    for (size_t i = 0; i < patch->patch->count; i++)
        (void) history_file_change(repo, commit, patch->patch->files[i].path, &change,
                                   IGNORE_ERROR("unread history undoes nothing"));
    if (hunks_split(&change, &done, IGNORE_ERROR("unread history undoes nothing")) < 0)
        return false;
    for (const Hunk *hunk = done.items; hunk < done.items + done.count; hunk++) {
        if (hunk->kind == HUNK_LINES && texts_match(text_before(hunk), text_following(hunk)))
            continue; /* Only its layout changed. */
        bool gone = hunk_is_undone(hunk, patch);
        undone += gone;
        left += !gone;
        ret_undoing->loses_work |= gone && hunk_is_work(hunk);
    }
    ret_undoing->whole = undone > 0 && left == 0 &&
                         repo_changes(repo, &commit->info.parent, &commit->info.id, &paths,
                                      IGNORE_ERROR("unread history undoes nothing")) >= 0 &&
                         paths.count == change.count;
    /* Taking back several altered lines that are all of a commit is no correction of a slip. */
    ret_undoing->loses_work |= ret_undoing->whole && undone > 1;
    return undone > 0;
}

bool patch_undoes_commit(Repo *repo, const ObjectId *base, const Patch *patch, Undoing *ret_undoing) {
    SCOPED(history_release) History history = {0};
    SCOPED(hunks_release) Hunks hunks = {0};
    Undoing best = {0}, undoing;
    bool found = false;

    if (hunks_split(patch, &hunks, IGNORE_ERROR("unread history undoes nothing")) < 0 ||
        history_read(repo, base, NULL, HISTORY_NO_MERGES, UNDO_DEPTH, &history,
                     IGNORE_ERROR("unread history undoes nothing")) < 0)
        return false;
    for (size_t i = 0; i < history.count && !best.loses_work; i++) {
        if (history.items[i].uncommitted || !commit_is_undone(repo, &history.items[i], &hunks, &undoing))
            continue;
        if (!found || undoing.loses_work)
            best = undoing;
        found = true;
    }
    if (ret_undoing)
        *ret_undoing = best;
    return found;
}
