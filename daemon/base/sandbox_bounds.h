/* What both the configuration and the sandbox service check a project's services against. */
#pragma once

#define SANDBOX_SERVICE_LIMIT 16
#define SANDBOX_PROXY_PORT 3128
