/* The text of reports and notifications, in FORMAT_PLAIN, FORMAT_MARKDOWN or FORMAT_SLACK. The caller frees it. */
#pragma once

#include "words/render.h"

/* 'report' is as `darn report --json` prints it. */
char *words_report(const json_t *report, TextFormat format);
/* 'message' is as in the spec of job/job.h. */
char *words_notification(const json_t *message, TextFormat format);
