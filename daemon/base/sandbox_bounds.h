/* What a sandbox's inside, its service, its gateway and the configuration agree on. */
#pragma once

#define SANDBOX_SERVICE_LIMIT 16
#define SANDBOX_PROXY_PORT 3128

/* In an unnamed sandbox, process 1 answers DNS queries, and gives each host that the gateway leads to a loopback
 * address. It asks the gateway with "METHOD HOST:PORT HTTP/1.1". The first method gets status 200 if the host is
 * allowed on one of the ports. The second is a CONNECT that gets no reply unless it fails. */
#define SANDBOX_NAME_SERVER "127.77.0.53"
#define SANDBOX_NAME_LIMIT 128
#define SANDBOX_WEB_PORTS                                                                                              \
    { 80, 443 }
#define SANDBOX_METHOD_NAME "DARN-NAME"
#define SANDBOX_METHOD_CARRY "DARN-CARRY"
