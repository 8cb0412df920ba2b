/* What the commands of `darn sandbox` share. */
#pragma once

#include "cli/command.h"
#include "sandbox/client.h"

extern const Command command_sandbox_exec;
extern const Command command_sandbox_diff;
extern const Command command_sandbox_apply;
extern const Command command_sandbox_list;

/* -EINVAL unless it can name a sandbox or a tag; 'what' says which. */
int sandbox_name_check(const char *what, const char *name, Error *err);

/* Connects, and describes the sandbox that the first operand names. The caller owns both, also after a failure. */
int sandbox_operand_open(const Invocation *call, SandboxClient **ret_client, json_t **ret_sandbox, Error *err);

/* The bytes that passed a sandbox's gateway. The service cannot see them, so they are kept in the labels. */
int64_t sandbox_traffic(const json_t *sandbox);
int sandbox_traffic_store(SandboxClient *client, const json_t *sandbox, int64_t bytes, Error *err);

/* A sandbox as --json shows it. The caller owns it. */
json_t *sandbox_document(const json_t *sandbox);
