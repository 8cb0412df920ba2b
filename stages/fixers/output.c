#include "stages/fixers/output.h"

#include <sys/param.h>

#include "base/quantity.h"

typedef struct Collector {
    Buffer *out;
    size_t room;
    bool cut;
} Collector;

static void collector_write(void *userdata, int fd, const char *data, size_t size) {
    Collector *collector = userdata;
    size_t taken = MIN(size, collector->room);

    if (fd != STDOUT_FILENO)
        return;
    buffer_append(collector->out, data, taken);
    collector->room -= taken;
    collector->cut |= taken < size;
}

int fork_output(Fork *fork, const char *script, size_t limit, Buffer *out, Error *err) {
    SCOPED(memory_release) char *bounded = xformat("{ %s\n} | head -c %zu", script, limit + 1);
    Collector collector = {.out = out, .room = limit};
    SandboxResult result;
    SandboxCommand command = {
        .argv = (const char *[]){"/bin/sh", "-c", bounded, NULL},
        .timeout_usec = USEC_PER_MINUTE,
        .on_output = collector_write,
        .userdata = &collector,
    };

    int r = sandbox_exec(fork->client, fork->name.text, &command, &result, err);
    return r < 0 ? error_add(err, r, "the sandbox failed") : collector.cut || result.end != SANDBOX_EXITED;
}
