/* What the commands of `darn sandbox` share with each other, with `darn shell` and with `darn mcp`. */
#pragma once

#include "cli/command.h"
#include "sandbox/client.h"
#include "sandbox/document.h"

extern const Command command_sandbox_exec;
extern const Command command_sandbox_fork;
extern const Command command_sandbox_diff;
extern const Command command_sandbox_apply;
extern const Command command_sandbox_submit;
extern const Command command_sandbox_list;
extern const Command command_sandbox_services;

/* -EINVAL unless it can name a sandbox or a tag; 'what' says which. */
int sandbox_name_check(const char *what, const char *name, Error *err);
/* The same for a snapshot that is to be taken or deleted, which may not be the source's. */
int sandbox_new_tag_check(const char *tag, Error *err);

/* The service's refusal, as the error that gives its exit status. */
int sandbox_refusal(int r);

/* sandbox_describe(), with an error for people if there is none of that name. */
int sandbox_find(SandboxClient *client, const char *name, json_t **ret_sandbox, Error *err);
/* Connects, and describes the sandbox that the first operand names. The caller owns both, also after a failure. */
int sandbox_operand_open(const Invocation *call, SandboxClient **ret_client, json_t **ret_sandbox, Error *err);

/* Prints the sandbox for --json, and otherwise the line. */
int sandbox_conclude(const Invocation *call, SandboxClient *client, const char *name, const char *line, Error *err);

#define NO_SERVICES_OPTION                                                                                             \
    { .name = "no-services", .help = "do not start its services yet" }

/* Sets the spec's "services" from --service, if that is given. */
int service_options_read(const Invocation *call, json_t *spec, Error *err);
/* Starts the services of a sandbox that was just made, unless --no-services is given. */
int sandbox_services_bring_up(const Invocation *call, SandboxClient *client, const char *name, Error *err);
/* "db (running), web (failed)", from a sandbox_document(). The caller frees it. */
char *sandbox_services_text(const json_t *document);

/* The exit status of a command that otherwise passes on its program's. */
#define EXIT_OWN_FAILURE 125

typedef struct SandboxVisit {
    const char *name;
    const char *prefix; /* The folder to start in; "" for the top. */
    const json_t *env;  /* On top of the sandbox's own. May be NULL. */
    const char *remedy; /* As for a GatewaySpec. */
    SandboxServices services;
} SandboxVisit;

/* clang-format off */
#define VISIT_OPTIONS \
    {.name = "user", .value = "NAME", .help = "root, to install packages (default: sandbox)"}, \
    {.name = "timeout", .value = "TIME", .help = "kill it after this long"}, \
    ENV_OPTION, \
    {.name = "no-terminal", .letter = 'T', .help = "give it no terminal"}
/* clang-format on */

/* Runs the operands after the first, or else a shell, under VISIT_OPTIONS, and returns the exit
 * status. The gateway has no credential routes. */
int sandbox_visit(const Invocation *call, SandboxClient *client, const SandboxVisit *visit, Error *err);
/* Only checks those options. */
int sandbox_visit_check(const Invocation *call, Error *err);

/* Sets what sandbox_traffic() reads. */
int sandbox_traffic_store(SandboxClient *client, const json_t *sandbox, int64_t bytes, Error *err);
/* sandbox_rollback(), after which the count of its traffic still stands. */
int sandbox_return(SandboxClient *client, const json_t *sandbox, const char *tag, Error *err);

/* The variables under which the commit of an export by darnd failed its check. The caller owns the object. */
json_t *shell_environment(const json_t *export);

/* Hands a named sandbox's changes to darnd, and returns once they are stored. Only the state of 'call' is used.
 * 'fields' is {"profile"?, "title"?, and "id" or else "project", "ref"? and "base"?}; the base defaults to the commit
 * that the sandbox's source had checked out. The caller owns the result:
 * {"submission", "incident", "candidate", "duplicate", "state", "verdict", "reason", "message"}. */
int sandbox_submit(const Invocation *call, const char *sandbox, const json_t *fields, json_t **ret_result, Error *err);
