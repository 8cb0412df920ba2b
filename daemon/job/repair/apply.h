/* Writing a patch into a checkout on a person's request. */
#pragma once

#include "git/checkout/checkout.h"
#include "git/patch.h"
#include "job/job.h"

/* WRITER_MOVED while a rebase, a merge or the like is under way. */
int apply_check_idle(const Checkout *checkout, Error *err);

/* Merges the patch into the files below 'top', and appends the paths that it wrote: none if they had the change
 * already. The journal is a fresh folder below STATE/applied/, or below the caller's own state folder when 'state' is
 * someone else's. PATCH_CONFLICT and WRITER_MOVED leave the files as they were. */
int apply_to_checkout(const char *state, const char *top, const Patch *patch, Strings *out_files, Error *err);

/* Spec: {"directory": json_bytes}. Reverses the latest apply_to_checkout() there that is not undone.
 * Result: {"directory", "files"} */
int job_unapply(const Job *job, json_t *result, Error *err);
