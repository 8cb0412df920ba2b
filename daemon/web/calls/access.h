/* The calls on tokens, log-in links and the audit log.
 */
#pragma once

#include "web/calls/calls.h"

/* {"name", "grants": [as for roles_grant()], "lifetime"?: usec}. The result alone has the secret, as "token". */
int call_token_create(Call *call, Error *err);
int call_token_list(Call *call, Error *err);
/* {"name"}. Its sessions end with it. */
int call_token_revoke(Call *call, Error *err);
/* A link that logs the local caller in, once. */
int call_login_link(Call *call, Error *err);
/* {"project"?, "incident"?, "before"?, "limit"?} */
int call_audit(Call *call, Error *err);
