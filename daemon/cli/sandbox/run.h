/* One command in a sandbox, with a gateway for as long as it runs: what `darn sandbox exec` and `darn mcp` share. */
#pragma once

#include "gateway/gateway.h"

/* Starts zeroed. */
typedef struct SandboxRun {
    json_t *sandbox; /* As sandbox_describe() gave it beforehand. */
    Gateway *gateway;
    uint64_t timeout_usec;
    SandboxResult result;
    json_t *traffic; /* As gateway_report() gives it. */
} SandboxRun;

/* Starts the gateway, with the sandbox's allow-list in place of the spec's. Release the run also after a failure. */
int sandbox_run_open(SandboxClient *client, const char *name, GatewaySpec network, SandboxRun *run, Error *err);

/* Runs the command with 'env', which may be NULL, on top of the sandbox's variables, and counts its traffic, also if
 * it was broken off. */
int sandbox_run_command(SandboxClient *client, SandboxRun *run, SandboxCommand command, const json_t *env, Error *err);

int64_t sandbox_run_bytes(const SandboxRun *run);

/* {"status", "verdict", "reason": "" unless it hit a limit, "duration_msec", "denials"}. The caller owns it. */
json_t *sandbox_run_document(const SandboxRun *run);

void sandbox_run_release(SandboxRun *run);
