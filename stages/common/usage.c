#include "stages/common/usage.h"

#include <pthread.h>

#include "base/quantity.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Usage total;
static _Thread_local Usage *own_account;

static void usage_add(Usage *sum, const Usage *part) {
    sum->cpu_usec += part->cpu_usec;
    sum->peak_memory = part->peak_memory > sum->peak_memory ? part->peak_memory : sum->peak_memory;
    sum->disk_bytes += part->disk_bytes;
    sum->network_bytes += part->network_bytes;
}

void usage_record(const Usage *usage) {
    HOLD(&lock);
    usage_add(&total, usage);
    if (own_account)
        usage_add(own_account, usage);
}

void usage_account(Usage *account) {
    own_account = account;
}

json_t *usage_to_json(const Usage *usage) {
    return json_pack("{s:f, s:I, s:I, s:I}", "cpu_seconds", (double) usage->cpu_usec / USEC_PER_SEC, "peak_memory",
                     (json_int_t) usage->peak_memory, "disk_bytes", (json_int_t) usage->disk_bytes, "network_bytes",
                     (json_int_t) usage->network_bytes);
}

json_t *usage_total_json(void) {
    HOLD(&lock);
    return usage_to_json(&total);
}

static Usage usage_from_json(const json_t *value) {
    return (Usage){
        (uint64_t) (json_number_value(json_object_get(value, "cpu_seconds")) * USEC_PER_SEC + 0.5),
        (uint64_t) json_get_int(value, "peak_memory"),
        (uint64_t) json_get_int(value, "disk_bytes"),
        (uint64_t) json_get_int(value, "network_bytes"),
    };
}

void usage_json_add(json_t *sum, const json_t *part) {
    Usage all = usage_from_json(sum), more = usage_from_json(part);

    usage_add(&all, &more);
    json_object_update_new(sum, usage_to_json(&all));
}
