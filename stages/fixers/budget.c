#include "stages/fixers/budget.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/param.h>

#include "base/text.h"
#include "stages/common/job_events.h"

#define TOKEN_LIMIT INT64_C(1000000000)

typedef struct Account {
    struct Account *next;
    char *name;
    Spend spent, reserved;
    char *breaker;
} Account;

static const struct {
    const char *key, *words;
} periods[] = {{"spent_incident", "for one incident"}, {"spent_today", "for a day"}};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static Account *accounts;

static int64_t token_clamp(int64_t count) {
    return MAX(0, MIN(count, TOKEN_LIMIT));
}

Spend spend_of(const Model *model, Tokens tokens, int64_t turns) {
    const int64_t prices[] = {model->price.input, model->price.output, model->price.cache_read,
                              model->price.cache_write};
    const int64_t counts[] = {tokens.input, tokens.output, tokens.cache_read, tokens.cache_write};
    Spend spend = {.turns = token_clamp(turns)};
    __int128 cost = 0;

    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        spend.tokens += token_clamp(counts[i]);
        cost += (__int128) token_clamp(counts[i]) * prices[i];
    }
    spend.micros = (int64_t) ((cost + 999999) / 1000000);
    return spend;
}

Spend spend_sum(Spend a, Spend b) {
    return (Spend){a.tokens + b.tokens, a.micros + b.micros, a.turns + b.turns};
}

void spend_describe(const Model *model, Spend spend, json_t *out) {
    json_set_text(out, "model", model->name);
    json_set_int(out, "tokens", spend.tokens);
    json_set_int(out, "micros", spend.micros);
    json_set_int(out, "turns", spend.turns);
}

static Spend spend_less(Spend a, Spend b) {
    return (Spend){a.tokens - b.tokens, a.micros - b.micros, a.turns - b.turns};
}

static bool spend_is_some(Spend spend) {
    return spend.tokens > 0 || spend.micros > 0 || spend.turns > 0;
}

static Spend spend_read(const json_t *object) {
    return (Spend){json_get_int(object, "tokens"), json_get_int(object, "micros"), json_get_int(object, "turns")};
}

/* Hold the lock. */
static Account *account_of(const Model *model) {
    for (Account *account = accounts; account; account = account->next)
        if (text_equal(account->name, model->name))
            return account;
    Account *account = xalloc(sizeof *account);
    *account = (Account){.next = accounts, .name = xstrdup(model->name)};
    return accounts = account;
}

static const json_t *remembered(const Model *model, const RepairHistory *history, const char *key) {
    return json_object_get(json_object_get(history->models, model->name), key);
}

static Spend period_limit(const Model *model, size_t period) {
    return period == 0 ? model->budget.incident : model->budget.day;
}

/* The daemon rewrites this file as any of its jobs spends. NULL if it has nothing. The caller owns the result. */
static json_t *latest_read(const Model *model, const RepairHistory *history, const char *key) {
    const char *path = history->costs_file;
    SCOPED(json_release) json_t *costs = path ? json_load_file(path, 0, NULL) : NULL;

    return json_incref(json_object_get(json_object_get(costs, model->name), key));
}

/* The file may or may not have this job's latest spending yet, so the larger count holds. */
static Spend period_left(const Model *model, const RepairHistory *history, size_t period, Spend spent, Spend reserved) {
    SCOPED(json_release) json_t *latest = latest_read(model, history, periods[period].key);
    Spend ours = spend_sum(spend_read(remembered(model, history, periods[period].key)), spent),
          all = spend_read(latest);
    Spend used = {MAX(ours.tokens, all.tokens), MAX(ours.micros, all.micros), MAX(ours.turns, all.turns)};

    return spend_less(period_limit(model, period), spend_sum(used, reserved));
}

static int room_check(const Model *model, const RepairHistory *history, Spend spent, Spend most, Error *err) {
    for (size_t i = 0; i < COUNT_OF(periods); i++) {
        Spend limit = period_limit(model, i), left = period_left(model, history, i, spent, (Spend){0});
        char amounts[128];

        if (most.turns > left.turns)
            snprintf(amounts, sizeof amounts, "%" PRId64 " of %" PRId64 " turns are used", limit.turns - left.turns,
                     limit.turns);
        else if (most.tokens > left.tokens)
            snprintf(amounts, sizeof amounts,
                     "%" PRId64 " of %" PRId64 " tokens are used, and a call may take %" PRId64,
                     limit.tokens - left.tokens, limit.tokens, most.tokens);
        else if (most.micros > left.micros)
            snprintf(amounts, sizeof amounts, "%.4f of %.4f in money is used, and a call may take %.4f",
                     (double) (limit.micros - left.micros) / 1e6, (double) limit.micros / 1e6,
                     (double) most.micros / 1e6);
        else
            continue;
        return error_set(err, -EDQUOT, "the model '%s' has reached its budget %s: %s", model->name, periods[i].words,
                         amounts);
    }
    return 0;
}

static int breaker_refuse(const Account *account, const Model *model, const RepairHistory *history, Error *err) {
    SCOPED(json_release) json_t *latest = latest_read(model, history, "breaker");
    const char *reason = account->breaker ?: json_string_value(latest ?: remembered(model, history, "breaker"));

    return reason ? error_set(err, -ECANCELED, "the breaker of the model '%s' is open: %s", account->name, reason) : 0;
}

int budget_reserve(const Model *model, const RepairHistory *history, Spend most, Error *err) {
    int r = 0;

    HOLD(&lock);
    Account *account = account_of(model);
    while ((r = breaker_refuse(account, model, history, err)) >= 0 &&
           (r = room_check(model, history, account->spent, most, err)) >= 0 && spend_is_some(account->reserved) &&
           room_check(model, history, account->spent, spend_sum(account->reserved, most),
                      IGNORE_ERROR("it only decides whether to wait")) < 0)
        pthread_cond_wait(&changed, &lock);
    if (r >= 0)
        account->reserved = spend_sum(account->reserved, most);
    return r;
}

void budget_settle(const Model *model, Spend reserved, Spend spent) {
    if (spend_is_some(spent)) {
        json_t *event = json_object();
        spend_describe(model, spent, event);
        job_event("spend", event);
    }
    HOLD(&lock);
    Account *account = account_of(model);
    account->reserved = spend_less(account->reserved, reserved);
    account->spent = spend_sum(account->spent, spent);
    pthread_cond_broadcast(&changed);
}

Spend budget_left(const Model *model, const RepairHistory *history) {
    Spend least = {INT64_MAX, INT64_MAX, INT64_MAX};

    pthread_mutex_lock(&lock);
    const Account *account = account_of(model);
    Spend spent = account->spent, reserved = account->reserved;
    pthread_mutex_unlock(&lock);
    for (size_t i = 0; i < COUNT_OF(periods); i++) {
        Spend left = period_left(model, history, i, spent, reserved);
        least.tokens = MAX(0, MIN(least.tokens, left.tokens));
        least.micros = MAX(0, MIN(least.micros, left.micros));
        least.turns = MAX(0, MIN(least.turns, left.turns));
    }
    return least;
}

void breaker_open(const Model *model, const char *reason) {
    pthread_mutex_lock(&lock);
    Account *account = account_of(model);
    bool first = !account->breaker;
    if (first)
        account->breaker = xstrdup(reason);
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&lock);
    if (first)
        job_event("breaker", json_pack("{s:s, s:o}", "model", model->name, "reason", json_text(reason)));
}

int breaker_check(const Model *model, const RepairHistory *history, Error *err) {
    HOLD(&lock);
    return breaker_refuse(account_of(model), model, history, err);
}
