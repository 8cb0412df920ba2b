#include "stages/culprit_undo.h"

bool patch_undoes_commit(Repo *repo, const ObjectId *base, const Patch *patch, Undoing *ret_undoing) {
    (void) repo, (void) base, (void) patch, (void) ret_undoing;
    return false;
}
