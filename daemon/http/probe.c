#include "http/probe.h"

#include "http/client.h"

int http_probe(const char *url, uint64_t timeout_usec, Error *err) {
    SCOPED(http_reply_release) HttpReply reply = {0};

    int r = http_send(&(HttpRequest){.url = url, .timeout_usec = timeout_usec, .direct = true}, &reply, err);
    if (r < 0)
        return r;
    return reply.status / 100 == 2 ? 0 : error_set(err, -EPROTO, "the reply was HTTP %d", reply.status);
}
