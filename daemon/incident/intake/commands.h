/* `/darn fix`, `approve`, `reject` and `retry`, from comments on a forge. */
#pragma once

#include "hooks/source.h"
#include "incident/core/engine.h"

/* Carries out a command or refuses it, and records which, inside the caller's transaction. 'command' is a comment's
 * EVENT with "can_write" (as the API says), "pull_state"? (the PULL now), "incident" (the newest of that pull or issue,
 * or 0), and for `fix` "opened"? (it opened that incident) or "refusal"? (why it opened none).
 * The receipt's reason lasts until the next call. */
void commands_apply(Engine *engine, const Project *project, const json_t *command, SignalReceipt *ret_receipt);
