#include "incident/intake/delivery.h"

#include "incident/intake/inbox.h"
#include "incident/intake/triage.h"
#include "incident/lifecycle/signals.h"

/* A refusal changes nothing, so the rest of the batch can go on. */
static int delivery_store(Engine *engine, Delivery *delivery) {
    const Signal *signal = &delivery->signal;

    if (!project_is_configured(engine_project(engine, signal->project)))
        return error_set(&delivery->failure, -ENOENT, "there is no project '%s'", signal->project);
    if (signal->kind != SIGNAL_EVENT)
        return signal_take(engine, signal, 0, &delivery->receipt, &delivery->failure);
    int r = inbox_take(engine, signal, &delivery->receipt, &delivery->failure);
    if (r > 0)
        triage_wake(engine, signal->project);
    return r;
}

static void deliver(void *userdata, Delivery *deliveries, size_t count) {
    Engine *engine = userdata;
    Error err = {0};

    db_begin(engine->db);
    for (size_t i = 0; i < count; i++)
        (void) delivery_store(engine, &deliveries[i]);
    /* Duplicates fail too: what they repeat may be in this very batch. */
    if (db_commit(engine->db, &err) < 0)
        for (size_t i = 0; i < count; i++)
            deliveries[i].failure = err;
}

DeliverySink delivery_sink(Engine *engine) {
    return (DeliverySink){deliver, engine};
}
