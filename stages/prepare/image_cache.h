/* OCI images, pulled with skopeo and unpacked with umoci into a cache that all of the user's projects share. */
#pragma once

#include "config/project.h"

/* Starts zeroed. */
typedef struct ImageName {
    char *repository; /* With its registry, as in "docker.io/library/postgres". */
    char *tag;        /* "latest" if none was written. */
    char *digest;     /* "sha256:..." or NULL. */
} ImageName;

/* -EINVAL for what is not a reference. Release also after that. */
int image_name_parse(const char *reference, ImageName *ret_name, Error *err);
void image_name_release(ImageName *name);

/* Starts zeroed. */
typedef struct OciImage {
    char *folder;   /* Its files, all of them the caller's. They stay for as long as this process lives. */
    json_t *config; /* As the OCI has it: "Entrypoint", "Cmd", "User", "WorkingDir", "ExposedPorts". Untrusted. */
    json_t *env;    /* Its "Env", as an object. */
} OciImage;

/* Asks the registry what the reference stands for, once in a process, and pulls that unless it is cached. -EPERM if the
 * project's `images` does not allow it. An error names the image and the remedy. Blocks; safe from threads. */
int image_get(const Project *project, const char *reference, OciImage *ret_image, Error *err);
void image_release(OciImage *image);
