/* A commit's files, written out for deployment. */
#pragma once

#include "stages/promote/stage.h"

/* Creates the folder 'path', which must not exist, and fills it with the work tree of the run's 'head'. No link in the
 * commit is followed. A failure leaves the part that was written. */
int export_stage(const StageRun *run, const char *path, Error *err);

/* The same for a commit that the stage has exported before. */
int export_again(const StageRun *run, const ObjectId *commit, const char *path, Error *err);
