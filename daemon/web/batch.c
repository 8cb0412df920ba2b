#include "web/routes.h"

#include <microhttpd.h>

struct BatchEntry {
    char *project;
    const char *source;
    HookEvent event;
    Responder responder;
};

void batch_add(Batch *batch, const char *project, const char *source, HookEvent *event, Responder responder) {
    *ARRAY_PUSH(batch->entries, batch->count) = (BatchEntry){xstrdup(project), source, *event, responder};
    *event = (HookEvent){0};
}

static void delivery_answer(const Delivery *delivery, Responder responder) {
    const SignalReceipt *receipt = &delivery->receipt;
    Reply reply = {.status = MHD_HTTP_ACCEPTED};

    if (delivery->failure.code != 0)
        reply_error(&reply, MHD_HTTP_SERVICE_UNAVAILABLE, "the signal was not stored, so send it again: %s",
                    delivery->failure.message);
    else
        reply.body = json_pack("{s:o, s:o, s:o}", "result", json_text(intake_result_name(receipt->result)), "reason",
                               json_text(receipt->reason), "incident",
                               receipt->incident > 0 ? json_integer(receipt->incident) : json_null());
    responder.send(responder.userdata, &reply);
}

void batch_commit(Batch *batch) {
    if (batch->count == 0)
        return;

    SCOPED(memory_release) Delivery *deliveries = xalloc(batch->count * sizeof *deliveries);
    for (size_t i = 0; i < batch->count; i++) {
        const HookEvent *event = &batch->entries[i].event;
        deliveries[i].signal =
            (Signal){event->kind,       batch->entries[i].project, batch->entries[i].source, .ref = event->ref,
                     .sha = event->sha, .log = event->log,         .event = event->event};
    }
    batch->sink.deliver(batch->sink.userdata, deliveries, batch->count);
    for (size_t i = 0; i < batch->count; i++) {
        delivery_answer(&deliveries[i], batch->entries[i].responder);
        free(batch->entries[i].project);
        hook_event_release(&batch->entries[i].event);
    }
    free(batch->entries);
    *batch = (Batch){.sink = batch->sink};
}
