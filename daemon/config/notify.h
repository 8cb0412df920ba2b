/* Where notifications go. The operator's file gains "notify": {NAME: CHANNEL}.
 * CHANNEL: {"name", "type": "slack" | "webhook" | "command", "events": [names], "projects"?: [names],
 *   "report"?: a time of day, "timeout": usec, and by type "url_file" or "url", "secret_file", "ca_file"?, "run"} */
#pragma once

#include "config/loader.h"

/* The projects are loaded already. */
int channels_load(const Loader *loader, const Node *map, json_t *config);

/* A web channel's address. Clear it after use. No message repeats it. */
int channel_url(const json_t *channel, Buffer *out, Error *err);
