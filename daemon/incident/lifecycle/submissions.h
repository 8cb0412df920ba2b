/* Takes in a submitted patch. incident/lifecycle/submission_verify.h gives it its verdict. */
#pragma once

#include "incident/core/engine.h"
#include "store/intake/submissions.h"

/* Inside the caller's transaction. -EALREADY if the incident takes no more, -EBUSY if the queue is full. */
int submission_store(Engine *engine, const Submission *submission, int64_t *ret_id, Error *err);
