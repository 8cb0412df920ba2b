/* A `release` stage's `shared` paths: each lives in PATH/shared/, and every release has a link to it. Nothing there is
 * ever removed or replaced. */
#pragma once

#include "stages/promote/stage.h"

/* Checks the option. */
int shared_check(const json_t *paths, Error *err);

/* Fails the stage if the patch changes a shared path, where the release would not be what was verified. */
int shared_refuse_patch(const StageRun *run, StageResult *result, Error *err);

/* Makes the links in the new export 'folder'. What PATH/shared/ lacks is moved there from the live release, which gets
 * a link in the same step; or else from the export; or else it starts empty. */
int shared_link(const char *path, const json_t *paths, const char *folder, Error *err);
