/* The `services:` of a CI job, as services of its sandboxes. Each runs from its image if that can be had, and else from
 * the host's packages, by a recipe in config/services.json:
 *
 *     "name", "package"   what people call the server, and what they install
 *     "like"              the name of a recipe that gives the keys which this one lacks
 *     "images"            a regular expression for the repositories that it stands in for
 *     "programs"          a glob for the server, which must know --version; "needs" is another that must match
 *     "commands"          the words with which the image's command may start; the options after them become "$@"
 *     "port"              the image's usual one
 *     "init", "run", "ready"   lines for `sh -e`, which get "env", the service's variables, DARN_PROGRAM, and
 *                         DARN_ADDRESS and DARN_PORT to listen on */
#pragma once

#include "stages/prepare/policy.h"

/* Puts them before the policy's own services, which replace those of the same name. Each answers on localhost at its
 * host ports, and by its names at its container ports. An error starts with the service's file and line. */
int job_services_add(const Project *project, Policy *policy, Error *err);
