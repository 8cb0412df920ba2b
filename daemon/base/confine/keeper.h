/* Runs a confined command so that every process that comes from it can be found and ended, by anyone and at any time.
 *
 * A keeper is forked for each command. It adopts the command's orphans, so no session or double fork gets away from it,
 * and it lives as long as any of them. Keepers that belong together share one lock file, through which
 * they are found after their caller is gone. Should a keeper itself be killed, its processes are known by that file's
 * tag in their mounts. */
#pragma once

#include "base/confine/confine.h"
#include "base/process.h"

/* As process_run(), with all output in the log. The confinement must hide a folder. What a command leaves running
 * stays if its status is 0. After any other end, and if the caller dies first, all of it is killed. 'lock_file' is a
 * path, and is created; with NULL nothing stays. */
int keeper_run(const ProcessRun *run, const Confinement *confinement, const char *lock_file, ProcessResult *ret_result,
               Error *err);

/* Returns once no process of the lock file's keepers is left. What had stayed gets SIGTERM, and SIGKILL 5 seconds
 * later. -EAGAIN if one will not die. */
int keeper_stop_all(const char *lock_file, Error *err);

bool keeper_is_running(const char *lock_file);

/* Whether a command can be confined here. */
int keeper_probe(Error *err);
#define KEEPER_REMEDY                                                                                                  \
    "allow user namespaces; under systemd, set RestrictNamespaces=user mnt and SystemCallFilter=@mount"
