#include "sandbox/init/init.h"

struct pollfd flow_want(const Flow *flow) {
    if (flow->start < flow->end)
        return (struct pollfd){flow->to, POLLOUT, 0};
    return (struct pollfd){flow->ended ? -1 : flow->from, POLLIN, 0};
}

bool flow_copy(Flow *flow) {
    bool moved = false;
    if (flow->start == flow->end && !flow->ended) {
        ssize_t size = read(flow->from, flow->data, sizeof flow->data);
        moved = size > 0;
        flow->ended = size == 0 || (size < 0 && errno != EAGAIN);
        flow->start = 0;
        flow->end = moved ? (size_t) size : 0;
    }
    if (flow->start == flow->end)
        return false;

    ssize_t size = write(flow->to, flow->data + flow->start, flow->end - flow->start);
    if (size > 0)
        flow->start += (size_t) size;
    else if (errno != EAGAIN) {
        flow->start = flow->end;
        flow->ended = true;
    }
    return moved || size > 0;
}
