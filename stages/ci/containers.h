/* A workflow job's `container` and `services`. */
#pragma once

#include "stages/ci/reader.h"

/* Sets the job's "image" and "services", and adds to the program the container's variables and the context "job". */
int containers_read(const CiReader *reader, const json_t *definition, const json_t *contexts, json_t *job,
                    json_t *program, Error *err);
