/* From the jobs of a commit's CI to a project whose `setup` and check are one of them. */
#pragma once

#include "stages/ci/ci.h"
#include "stages/prepare/prepare.h"

/* The jobs of the spec's commit, as ci_jobs_read() gives them for that 'choice'. The caller owns the array. */
json_t *spec_jobs_read(const WorkspaceSpec *spec, const json_t *choice);

/* Derives the project for one of those jobs, which is a check. Jobs that rewrite files join its default fixers. It
 * installs toolchains, and fails only with -EINTR. The caller owns *ret_project. */
int job_project(const Project *project, const json_t *jobs, const json_t *job, Project **ret_project, Error *err);
