/* `darnd --worker`: one attempt at one assignment (store/workers/assignments.h), on a node with sandboxes. */
#pragma once

#define WORKER_KEYS "/etc/darn/keys"

/* Returns the exit status. It is 0 once no other attempt is of use: the report was delivered, or darnd has dismissed
 * this worker. It is EXIT_HOST if another node or a later try may do better, and EXIT_USAGE for a wrong payload. */
int worker_main(const char *payload_path, const char *state, const char *keys);
