#include "stages/capture.h"

#include "base/quantity.h"
#include "stages/report.h"

static void report_whole_lines(Capture *capture) {
    const char *start = capture->head.data + capture->reported;
    const char *last = memrchr(start, '\n', capture->head.size - capture->reported);

    if (last) {
        report_log(capture->part, start, (size_t) (last + 1 - start));
        capture->reported += (size_t) (last + 1 - start);
    }
}

void capture_write(void *userdata, int fd, const char *data, size_t size) {
    Capture *capture = userdata;
    size_t room = CAPTURE_HEAD - capture->head.size, first = size < room ? size : room;

    (void) fd;
    capture->total += size;
    buffer_append(&capture->head, data, first);
    if (first > 0 && capture->part)
        report_whole_lines(capture);
    buffer_append(&capture->tail, data + first, size - first);
    if (capture->tail.size > 2 * CAPTURE_TAIL)
        buffer_keep_tail(&capture->tail, CAPTURE_TAIL);
}

void capture_finish(Capture *capture, Buffer *out) {
    Buffer *kept = &capture->head;

    buffer_keep_tail(&capture->tail, CAPTURE_TAIL);
    uint64_t left_out = capture->total - kept->size - capture->tail.size;
    if (left_out > 0)
        buffer_printf(kept, "\n[darn left out %s of output]\n", size_text(left_out).text);
    buffer_append(kept, capture->tail.data, capture->tail.size);
    if (kept->size > 0 && kept->data[kept->size - 1] != '\n')
        buffer_puts(kept, "\n");
    if (capture->part)
        report_whole_lines(capture);
    buffer_append(out, kept->data, kept->size);
    buffer_release(&capture->head);
    buffer_release(&capture->tail);
}
