/* The top of a comment: how things stand, and what to do next. FACTS are as in post_comment.h. */
#pragma once

#include "base/json.h"

void summary_put(Buffer *out, const json_t *facts);

/* One static sentence without anybody's text, for the heading and the commit status. */
const char *comment_headline(const json_t *facts);
/* The same, but NULL unless the fix is on a branch, and that is the news. */
const char *pushed_headline(const json_t *facts);
