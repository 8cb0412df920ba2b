/* A sandbox as people and scripts see it. Both take what sandbox_describe() gives. */
#pragma once

#include "base/json.h"

/* The bytes that passed its gateway. The service cannot see them, so they are kept in the labels. */
int64_t sandbox_traffic(const json_t *sandbox);
/* As --json shows it. The caller owns it. */
json_t *sandbox_document(const json_t *sandbox);
