#include "stages/fixers/coder/allowance.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/param.h>

enum { WATCH_MSEC = 1000 };

int allowance_take(const Model *model, const RepairHistory *history, Allowance *ret_allowance, Error *err) {
    Spend least = spend_of(model, (Tokens){.output = model->max_tokens}, 1);

    /* Nothing is held while waiting, and another fixer may be quicker in between. */
    for (;;) {
        int r = budget_reserve(model, history, least, err);
        if (r < 0)
            return r;
        budget_settle(model, least, (Spend){0});
        Spend left = budget_left(model, history);
        if (left.micros > INT64_MAX / 2)
            left.micros = 0;
        if (left.turns > 0 && left.tokens >= least.tokens &&
            budget_reserve(model, history, left, IGNORE_ERROR("it tries again")) >= 0) {
            *ret_allowance = (Allowance){.model = model, .granted = left};
            return 0;
        }
    }
}

json_t *allowance_meter(const Allowance *allowance, const json_t *paths) {
    json_t *meter = json_pack("{s:O, s:O*}", "paths", paths, "price", allowance->model->price_json);

    json_set_int(meter, "turns", allowance->granted.turns);
    json_set_int(meter, "tokens", allowance->granted.tokens);
    if (allowance->granted.micros > 0)
        json_set_int(meter, "micros", allowance->granted.micros);
    return meter;
}

static Spend spend_above(Spend a, Spend b) {
    return (Spend){MAX(0, a.tokens - b.tokens), MAX(0, a.micros - b.micros), MAX(0, a.turns - b.turns)};
}

/* Raises what has been charged to 'total', and lowers the reservation by as much. */
static void charge(Allowance *allowance, Spend total) {
    Spend more = spend_above(total, allowance->charged), *charged = &allowance->charged;
    Spend held = spend_above(allowance->granted, *charged);

    *charged = spend_sum(*charged, more);
    budget_settle(allowance->model, spend_above(held, spend_above(allowance->granted, *charged)), more);
}

static void meter_charge(Allowance *allowance) {
    json_t *reading = NULL;

    if (gateway_meter(allowance->gateway, &reading, IGNORE_ERROR("the last reading stands")) < 0)
        return;
    json_decref(allowance->reading);
    allowance->reading = reading;
    Tokens tokens = {json_get_int(reading, "input"), json_get_int(reading, "output"),
                     json_get_int(reading, "cache_read"), json_get_int(reading, "cache_write")};
    charge(allowance, spend_of(allowance->model, tokens, json_get_int(reading, "turns")));
    if (json_get_text(reading, "refusal"))
        breaker_open(allowance->model, json_get_text(reading, "refusal"));
}

static void *watcher_run(void *userdata) {
    Allowance *allowance = userdata;

    while (TEMP_FAILURE_RETRY(poll(&(struct pollfd){allowance->stop, POLLIN, 0}, 1, WATCH_MSEC)) == 0)
        meter_charge(allowance);
    return NULL;
}

int allowance_watch(Allowance *allowance, Gateway *gateway, Error *err) {
    allowance->gateway = gateway;
    allowance->stop = eventfd(0, EFD_CLOEXEC);
    int r = allowance->stop < 0 ? -errno : -pthread_create(&allowance->watcher, NULL, watcher_run, allowance);
    if (r >= 0)
        return 0;
    allowance->gateway = NULL;
    fd_release(&allowance->stop);
    return error_add(err, r, "cannot watch the spending");
}

void allowance_end(Allowance *allowance, Tokens claimed) {
    if (!allowance->gateway)
        return;
    (void) eventfd_write(allowance->stop, 1);
    pthread_join(allowance->watcher, NULL);
    fd_release(&allowance->stop);
    meter_charge(allowance);
    allowance->gateway = NULL;

    Spend own = spend_of(allowance->model, claimed, 0);
    charge(allowance, spend_above(own, spend_above(own, allowance->granted)));
}

void allowance_release(Allowance *allowance) {
    allowance_end(allowance, (Tokens){0});
    if (allowance->model)
        budget_settle(allowance->model, spend_above(allowance->granted, allowance->charged), (Spend){0});
    json_release(&allowance->reading);
    allowance->model = NULL;
}
