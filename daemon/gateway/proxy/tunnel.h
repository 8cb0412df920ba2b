/* The two-way copy behind CONNECT. */
#pragma once

#include "gateway/proxy/ledger.h"
#include "gateway/proxy/stream.h"

/* Copies until both sides have ended, one has failed, or both were idle for the client's time limit. */
void tunnel_run(Stream *client, int server, Ledger *ledger);
