/* The thread that grows the image for running commands, and gives its spare room back to the host.
 *
 * It shrinks the file system and then the file, and never punches a hole: every block that btrfs may write stays
 * allocated, so a full host cannot turn the pool read-only. A crash between the two leaves a file that is too long,
 * which the next start takes in again. Shrinking may move data, so it waits for a quiet moment and is broken off by any
 * use. */
#pragma once

#include "sandbox/service/storage/pool.h"

typedef struct Reclaimer Reclaimer;

/* *ret_reclaimer stays NULL for a pool without an image. */
int reclaimer_start(Pool *pool, Reclaimer **ret_reclaimer, Error *err);
/* With 'finish' it first gives back what it can in a few seconds. Accepts NULL. */
void reclaimer_stop(Reclaimer *reclaimer, bool finish);
