/* Every top-level command. main.c lists them in the order of --help. */
#pragma once

#include "cli/command.h"

extern const Command command_queue;
extern const Command command_report;
extern const Command command_notify;
extern const Command command_incidents;
extern const Command command_signals;
extern const Command command_show;
extern const Command command_diff;
extern const Command command_logs;
extern const Command command_shell;
extern const Command command_apply;
extern const Command command_approve;
extern const Command command_reject;
extern const Command command_retry;
extern const Command command_rollback;
extern const Command command_trigger;
extern const Command command_pause;
extern const Command command_resume;
extern const Command command_undo;
extern const Command command_targets;
extern const Command command_profiles;
extern const Command command_audit;
extern const Command command_login;
extern const Command command_token;
extern const Command command_check_config;
extern const Command command_fix;
extern const Command command_try;
extern const Command command_sandbox;
extern const Command command_mcp;
extern const Command command_backup;
extern const Command command_restore;
extern const Command command_doctor;
extern const Command command_init;
extern const Command command_completion;
extern const Command command_manual;
extern const Command command_schema;

/* The root, which holds them all. */
extern const Command command_darn;
