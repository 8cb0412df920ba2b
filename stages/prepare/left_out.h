/* What a checkout's check may need, and its sandboxes lack. A failure names each, with the option that brings it. */
#pragma once

#include "stages/prepare/fork.h"

/* Adds {"path", "why", "option"} to the workspace's list, while it is prepared. The option is 'flag' and 'value'. */
void left_out_add(const Workspace *workspace, const char *path, const char *why, const char *flag, const char *value);

/* Adds the link at 'path' in the checkout, if it leads to something that no sandbox shows. */
void left_out_add_link(const Workspace *workspace, const char *path);

/* The list for a failure with this output: at most 100, those that it mentions first. The caller owns it. */
json_t *left_out_list(const Workspace *workspace, const char *output);

/* That list as a clause to follow a reason, or "". The caller frees it. */
char *left_out_text(const json_t *list);

/* Adds that clause to an error which the lack may have caused, such as a failed `setup`. Returns 'code'. */
int left_out_explain(const Workspace *workspace, int code, Error *err);
