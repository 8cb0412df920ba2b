#include "stages/common/capture.h"

#include <sys/param.h>

#include "base/quantity.h"
#include "base/redact.h"
#include "stages/common/job_events.h"

/* Reports the head up to 'end'. */
static void head_report(Capture *capture, size_t end) {
    if (capture->part && end > capture->reported)
        job_log(capture->part, capture->head.data + capture->reported, end - capture->reported);
    capture->reported = MAX(capture->reported, end);
}

/* Both ends are kept with a margin, which shows whether a cut would split a secret. */
void capture_write(void *userdata, int fd, const char *data, size_t size) {
    Capture *capture = userdata;
    Buffer *head = &capture->head;
    bool streams = capture->part && head->size < CAPTURE_HEAD;

    (void) fd;
    capture->total += size;
    buffer_append(head, data, MIN(size, CAPTURE_HEAD + REDACT_REACH - head->size));
    if (streams && size > 0)
        head_report(capture, capture->reported + redact_whole_lines(head->data + capture->reported,
                                                                    MIN(head->size, CAPTURE_HEAD) - capture->reported));
    buffer_append(&capture->tail, data, size);
    if (capture->tail.size > CAPTURE_HEAD + 2 * CAPTURE_TAIL)
        buffer_keep_tail(&capture->tail, CAPTURE_TAIL + REDACT_REACH);
}

void capture_finish(Capture *capture, Buffer *out) {
    Buffer *kept = &capture->head;

    if (capture->total <= CAPTURE_HEAD + CAPTURE_TAIL) {
        buffer_consume(&capture->tail, kept->size);
    } else {
        size_t size = redact_head_size(kept->data, kept->size, CAPTURE_HEAD);
        kept->size = MAX(size, capture->reported);
        redact_keep_tail(&capture->tail, CAPTURE_TAIL);
        uint64_t left_out = capture->total - kept->size - capture->tail.size;
        buffer_printf(kept, "\n[darn left out %s of output]\n", size_text(left_out).text);
    }
    buffer_append(kept, capture->tail.data, capture->tail.size);
    if (kept->size > 0 && kept->data[kept->size - 1] != '\n')
        buffer_puts(kept, "\n");
    head_report(capture, kept->size);
    buffer_append(out, kept->data, kept->size);
    buffer_release(&capture->head);
    buffer_release(&capture->tail);
}
