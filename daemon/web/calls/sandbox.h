/* The calls on the named sandboxes of darnd's user. The service blocks, so each is a job. A sandbox belongs to the
 * project that it was made from; any other needs a role in every project. */
#pragma once

#include "web/calls/calls.h"

int call_sandbox_list(Call *call, Error *err);
/* {"name", "project", "ttl"?: as people write it} */
int call_sandbox_create(Call *call, Error *err);
/* "sandbox-fork" {"sandbox", "name"} and "sandbox-remove" {"sandbox"} */
int call_sandbox_change(Call *call, Error *err);
