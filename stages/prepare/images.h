/* What a project's sandboxes take from OCI images: their root file system, and the services of a CI job. */
#pragma once

#include "stages/prepare/policy.h"

/* Completes a policy. If the project's `rootfs` is an image, it lends that and adds its variables. It also adds the
 * "services" of the project's job, as job/services.h says. It may pull images, and so block for long. */
int images_provide(const WorkspaceSpec *spec, Policy *policy, Error *err);

/* For a `rootfs` that the user has typed: allows the repository of the image that it names, if it names one. */
void images_allow_rootfs(Project **project);
