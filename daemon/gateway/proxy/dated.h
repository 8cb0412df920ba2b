/* A registry's index as it was at some moment: without the releases that were published later. */
#pragma once

#include "base/json.h"

#define INDEX_LIMIT ((size_t) 128 << 20)

typedef struct IndexFormat IndexFormat;

/* The format of this name ("pypi", "npm" or "cargo"), if 'path' below such a registry lists a package's releases. */
const IndexFormat *index_format_find(const char *name, const char *path);
/* The media type in which a registry gives the dates. */
const char *index_format_type(const IndexFormat *format);

/* Rewrites the document, in a type that the client 'accepts'. 'moment' is YYYY-MM-DDTHH:MM:SSZ. A release without a
 * date stays. Returns the type, or NULL if the document is unreadable or none of its releases has a date. */
const char *index_rewind(const IndexFormat *format, const char *moment, const char *accepts, Buffer *document);
