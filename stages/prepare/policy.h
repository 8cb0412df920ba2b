/* From a project's keys to what its sandboxes may use, see and reach. */
#pragma once

#include "sandbox/toolchain.h"
#include "stages/prepare/prepare.h"

/* Starts zeroed. */
typedef struct Policy {
    json_t *json; /* A SandboxSpec's policy. */
    Toolchains toolchains;
} Policy;

/* 'root' is the repository's place in a sandbox, and 'prefix' the project's folder below it; 'root' and the spec's
 * 'state' are borrowed. Untrusted work gets its own runtime, and of the caller's files only what `expose` names.
 * -EINVAL for a path that cannot be exposed. Release also after that. */
int policy_build(const WorkspaceSpec *spec, const char *root, const char *prefix, bool untrusted, Policy *ret_policy,
                 Error *err);
void policy_release(Policy *policy);

/* The project's own secret files, which its sandboxes are not shown. The caller owns the list. */
json_t *policy_secret_files(const Project *project);

/* Fails if the service lacks the policy's runtime. Once per process, it notes what the service cannot enforce. */
int policy_check_service(const Policy *policy, SandboxClient *client, bool *ret_has_root, Error *err);

/* Sets a project's keys from those of a job's spec: "allow", "memory", "disk", "pids", "cpus" (thousandths), "output",
 * "runtime", "expose", "env", "rootfs", "images" and "as-of". */
void policy_options_apply(const json_t *spec, Project **project);
