/* Keeping results small enough for a model to read: long text loses its middle, and says so there. */
#pragma once

#include "base/json.h"

/* Starts zeroed but for 'limit'. Its memory stays within twice that, whatever is added. */
typedef struct Clip {
    size_t limit;
    Buffer head, tail;
    uint64_t size;
} Clip;

void clip_add(Clip *clip, const char *data, size_t size);
/* The text, with invalid UTF-8 replaced. The caller owns it. Adds the bytes left out to *cut, which may be NULL. */
json_t *clip_text(const Clip *clip, uint64_t *cut);
void clip_release(Clip *clip);

/* A copy, which the caller owns, with every string clipped, long arrays cut in the middle likewise, and none of the
 * strings whose key ends in "_bytes". */
json_t *clip_document(const json_t *value, size_t limit);

/* The start of the UTF-8 character that 'offset' lies in. data[offset] must be readable. */
size_t clip_boundary(const char *data, size_t offset);
