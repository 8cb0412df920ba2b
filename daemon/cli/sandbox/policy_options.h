/* The options that say what a sandbox may use and see, for every command that makes one. */
#pragma once

#include "cli/command.h"

/* clang-format off */
#define LIMIT_OPTIONS \
    {.name = "memory", .value = "SIZE", .help = "the most memory, as in 1G"}, \
    {.name = "disk", .value = "SIZE", .help = "the most that a sandbox may write to disk"}, \
    {.name = "pids", .value = "N", .help = "the most processes and threads"}, \
    {.name = "cpus", .value = "N", .help = "the most CPU time, in cores, as in 0.5"}, \
    {.name = "output", .value = "SIZE", .help = "the most output of one command"}, \
    {.name = "runtime", .value = "NAME", .help = "crun, or runsc (gVisor) for code that you trust less"}, \
    {.name = "allow", .value = "HOST[:PORT]", .help = "a host to reach, or a preset such as npm", .repeats = true}, \
    ENV_OPTION

#define ENV_OPTION \
    {.name = "env", .letter = 'e', .value = "NAME[=VALUE]", .help = "a variable; NAME alone passes yours", \
     .repeats = true}

#define TIME_OPTIONS \
    {.name = "ttl", .value = "TIME", .help = "remove it after this long, as in 1h"}, \
    {.name = "hibernate", .value = "TIME", .help = "move its processes to disk once they are idle this long"}

#define SYSTEM_OPTIONS \
    {.name = "expose", .value = "PATH", .help = "a host file or folder to show, read-only", .repeats = true}, \
    {.name = "include", .value = "PATH", .help = "copy this ignored file or folder although darn would leave it out", \
     .repeats = true}, \
    {.name = "rootfs", .value = "NAME", .help = "a root file system from the service's configuration, or an image"}
/* clang-format on */

/* Checks those that were given, and sets each in 'out' under the option's name: sizes in
 * bytes, "cpus" in thousandths, times in microseconds, "allow", "include" and "expose" (absolute) as arrays, and "env"
 * as an object. */
int policy_options_read(const Invocation *call, json_t *out, Error *err);

/* Leaves *ret_usec alone if the option was not given. Zero is refused. */
int option_duration(const Invocation *call, const char *name, uint64_t *ret_usec, Error *err);

/* Sets "directory" in a job's spec to the absolute path of a folder. -EINVAL if it cannot be opened. */
int option_directory(const char *given, json_t *spec, Error *err);

/* Checks a shell command. 'what' names it, as in "--check". */
int option_command_check(const char *what, const char *command, Error *err);

/* Sets "checks", "setup" and "timeout" in a project from --check, --setup and --timeout. */
int recipe_options_read(const Invocation *call, json_t *project, Error *err);
