/* What a stage that writes to a checkout tells the watcher of its files, and the daemon behind it. */
#pragma once

#include "base/json.h"
#include "config/project.h"
#include "git/repo.h"

/* In the project's mirror: the state of the watched checkout that a change is measured from. */
#define WATCHED_SEEN_REF "refs/darn/watch/seen"

/* Says that a file event for 'tree' will be darn's own echo, and one for 'former' no longer. Either may be NULL. */
void watched_expect(const char *tree, const char *former);

/* If the project watches the checkout at 'top', makes 'written' the state that was seen. A save that takes the files
 * back is then a change, even if the watcher never saw them at rest with the fix. */
int watched_move(Repo *mirror, const Project *project, const char *top, const ObjectId *written, Error *err);
