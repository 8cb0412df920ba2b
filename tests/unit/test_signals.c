/* The HTTP listener and the timers, against a sink that records what it is given and can be made to fail. */
#include <openssl/hmac.h>
#include <sys/socket.h>
#include <time.h>

#include "base/quantity.h"
#include "base/text.h"
#include "config/listen.h"
#include "hooks/schedule.h"
#include "scratch_fixture.h"
#include "web/server.h"

#define SHA "0123456789ABCDEF0123456789abcdef01234567"
#define FAILURE_FIELDS "\"ref\": \"main\", \"sha\": \"" SHA "\", \"status\": \"failure\""
#define PATIENCE_USEC (20 * USEC_PER_SEC)

typedef struct World {
    sd_event *event;
    json_t *signals;
    int sink_result;
    size_t batches;
    Engine engine;
    WebServer *server;
    ListenAddress address;
    Schedule *schedule;
    Project *project;
    Buffer reply;
} World;

static void world_release(World *world) {
    web_server_free(world->server);
    schedule_free(world->schedule);
    project_release(&world->project);
    sd_event_unref(world->event);
    json_decref(world->signals);
    buffer_release(&world->reply);
}

static World world_new(void) {
    World world = {.signals = json_array()};
    assert_true(sd_event_new(&world.event) >= 0);
    return world;
}

static int record(void *userdata, const Signal *signal, Error *err) {
    World *world = userdata;

    json_array_append_new(world->signals, json_pack("{s:i, s:s, s:s, s:s, s:s*, s:s*}", "kind", signal->kind, "project",
                                                    signal->project, "source", signal->source, "ref", signal->ref,
                                                    "sha", signal->sha, "log", signal->log));
    return world->sink_result < 0 ? error_add(err, world->sink_result, "sink") : 0;
}

static void record_batch(void *userdata, Delivery *deliveries, size_t count) {
    ((World *) userdata)->batches++;
    for (size_t i = 0; i < count; i++) {
        deliveries[i].receipt = signal_receipt(INTAKE_STORED, 7, "");
        (void) record(userdata, &deliveries[i].signal, &deliveries[i].failure);
    }
}

static void server_start(World *world) {
    SCOPED(json_release)
    json_t *config = json_of("{'projects': {'shop': {'name': 'shop', 'hooks': {'generic': "
                             "{'secret_file': 'secret'}}}}}");

    scratch_write("secret", "key\n", 4);
    world->engine = (Engine){.event = world->event, .config = config};
    for (int port = 10000 + getpid() % 20000; !world->server && port < 32000; port++) {
        json_object_set_new(config, "listen", json_sprintf("127.0.0.1:%d", port));
        (void) web_server_start(&world->engine, (DeliverySink){record_batch, world}, &world->server, &(Error){0});
    }
    assert_non_null(world->server);
    assert_int_equal(listen_parse(json_get_label(config, "listen"), &world->address, &(Error){0}), 0);
}

/* Sends and receives between turns of the server's loop, until the server closes. */
static const char *exchange(World *world, const char *request) {
    SCOPED(fd_release) int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    uint64_t deadline = monotonic_usec() + PATIENCE_USEC;
    char chunk[4096];

    assert_int_equal(connect(fd, &world->address.any, sizeof world->address.ipv4), 0);
    buffer_release(&world->reply);
    for (ssize_t size = -1; size != 0;) {
        ssize_t sent = send(fd, request, strlen(request), MSG_DONTWAIT | MSG_NOSIGNAL);
        request += sent > 0 ? sent : 0;
        assert_true(sd_event_run(world->event, 10 * USEC_PER_MSEC) >= 0 && monotonic_usec() < deadline);
        size = recv(fd, chunk, sizeof chunk, MSG_DONTWAIT);
        buffer_append(&world->reply, chunk, size > 0 ? (size_t) size : 0);
    }
    return buffer_text(&world->reply);
}

static char *request_sign(const char *body) {
    unsigned char digest[32];

    assert_non_null(HMAC(EVP_sha256(), "key", 3, (const unsigned char *) body, strlen(body), digest, NULL));
    SCOPED(memory_release) char *hex = text_hex(digest, sizeof digest);
    return xformat("POST /hooks/shop/generic HTTP/1.0\r\nx-darn-signature: sha256=%s\r\n"
                   "Content-Length: %zu\r\n\r\n%s",
                   hex, strlen(body), body);
}

static const char *post(World *world, const char *body) {
    SCOPED(memory_release) char *request = request_sign(body);
    return exchange(world, request);
}

static void signals_that_arrive_together_share_one_commit(void **state) {
    SCOPED(world_release) World world = world_new();
    SCOPED(memory_release) char *request = request_sign("{" FAILURE_FIELDS "}");
    int fds[7];

    (void) state;
    server_start(&world);
    for (size_t i = 0; i < COUNT_OF(fds); i++) {
        fds[i] = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
        assert_int_equal(connect(fds[i], &world.address.any, sizeof world.address.ipv4), 0);
        assert_int_equal(send(fds[i], request, strlen(request), 0), strlen(request));
    }
    assert_contains(exchange(&world, request), " 202 ");
    assert_int_equal(json_array_size(world.signals), COUNT_OF(fds) + 1);
    assert_int_equal(world.batches, 1);
    for (size_t i = 0; i < COUNT_OF(fds); i++)
        fd_release(&fds[i]);
}

static void hooks_are_taken_before_health_says_ready(void **state) {
    SCOPED(world_release) World world = world_new();

    (void) state;
    server_start(&world);
    assert_contains(exchange(&world, "GET /healthz HTTP/1.0\r\n\r\n"), " 503 ");
    assert_contains(post(&world, "{" FAILURE_FIELDS "}"), "{\"result\":\"stored\",\"reason\":\"\",\"incident\":7}");
    assert_json(world.signals, "[{'kind': 0, 'project': 'shop', 'source': 'generic', 'ref': 'refs/heads/main',"
                               " 'sha': '0123456789abcdef0123456789abcdef01234567'}]");
    web_server_ready(world.server);
    assert_contains(exchange(&world, "GET /healthz HTTP/1.0\r\n\r\n"), " 200 ");
}

static void a_signal_that_was_not_stored_is_not_acknowledged(void **state) {
    static const int failures[] = {-EBUSY, -ENOSPC};
    SCOPED(world_release) World world = world_new();

    (void) state;
    server_start(&world);
    for (size_t i = 0; i < COUNT_OF(failures); i++) {
        world.sink_result = failures[i];
        const char *reply = post(&world, "{" FAILURE_FIELDS "}");
        assert_contains(reply, " 503 ");
        assert_contains(reply, "\r\nRetry-After: ");
        assert_contains(reply, strerror(-failures[i]));
    }
}

static void a_long_log_keeps_its_end_in_whole_characters(void **state) {
    SCOPED(world_release) World world = world_new();
    SCOPED(buffer_release) Buffer body = {0};

    (void) state;
    server_start(&world);
    buffer_puts(&body, "{" FAILURE_FIELDS ", \"log\": \"");
    for (int i = 0; i < 200000; i++)
        buffer_puts(&body, "é");
    buffer_puts(&body, "\\u0000end.\"}");
    assert_contains(post(&world, body.data), " 202 ");

    const char *log = json_get_label(json_array_get(world.signals, 0), "log");
    assert_int_equal(strlen(log), 256 * KIB - 1);
    assert_true(text_after(log, "é") && text_ends_with(log, "é\uFFFDend."));
}

/* Starts the schedule afresh, as a restart does, and gives what is due at once its turn. */
static void schedule_restart(World *world, const char *key, const char *value) {
    SCOPED(memory_release) char *text = xformat("{'name': 'shop', 'ref': 'refs/heads/main', '%s': %s}", key, value);
    SCOPED(json_release) json_t *keys = json_of(text);

    schedule_free(MOVE(world->schedule));
    project_release(&world->project);
    world->project = project_new(keys);
    assert_int_equal(
        schedule_start(world->event, ".", world->project, (SignalSink){record, world}, &world->schedule, &(Error){0}),
        0);
    assert_true(sd_event_run(world->event, PATIENCE_USEC) > 0);
}

static void await_signals(World *world, size_t count) {
    while (json_array_size(world->signals) < count)
        assert_true(sd_event_run(world->event, PATIENCE_USEC) > 0);
}

static void a_poll_fires_at_once_and_goes_on_after_a_failure(void **state) {
    SCOPED(world_release) World world = world_new();

    (void) state;
    schedule_restart(&world, "poll", "3600000000");
    assert_json(world.signals, "[{'kind': 2, 'project': 'shop', 'source': 'poll', 'ref': 'refs/heads/main'}]");

    uint64_t start = monotonic_usec();
    world.sink_result = -EBUSY;
    schedule_restart(&world, "poll", "20000");
    await_signals(&world, 5);
    assert_true(monotonic_usec() - start >= 3 * 20000);
}

/* Picks the time zone in which it is that many seconds past midnight. */
static void local_time_set(long seconds) {
    long west = time(NULL) % 86400 - seconds;
    SCOPED(memory_release)
    char *zone =
        xformat("TEST%c%ld:%ld:%ld", west < 0 ? '-' : '+', labs(west) / 3600, labs(west) / 60 % 60, labs(west) % 60);

    assert_int_equal(setenv("TZ", zone, 1), 0);
}

static void the_nightly_check_fires_at_its_local_time_and_only_once(void **state) {
    SCOPED(world_release) World world = world_new();

    (void) state;
    local_time_set(2 * 3600 + 30 * 60 - 3);
    schedule_restart(&world, "nightly", "'02:30'");
    assert_json(world.signals, "[]");
    await_signals(&world, 1);
    schedule_restart(&world, "nightly", "'02:30'");
    assert_json(world.signals, "[{'kind': 3, 'project': 'shop', 'source': 'nightly', 'ref': 'refs/heads/main'}]");
}

static void missed_nights_are_made_up_for_until_one_signal_is_stored(void **state) {
    static const char *const stamps[] = {"2001-02-03 02:30\n", "2999-02-03 02:30\n"};

    (void) state;
    local_time_set(12 * 3600);
    assert_int_equal(mkdir("nightly", 0700), 0);
    for (size_t i = 0; i < COUNT_OF(stamps); i++) {
        SCOPED(world_release) World world = world_new();
        scratch_write("nightly/shop", stamps[i], strlen(stamps[i]));
        world.sink_result = -ENOSPC;
        schedule_restart(&world, "nightly", "'02:30'");
        world.sink_result = 0;
        schedule_restart(&world, "nightly", "'02:30'");
        schedule_restart(&world, "nightly", "'02:30'");
        assert_int_equal(json_array_size(world.signals), 2);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(hooks_are_taken_before_health_says_ready),
        scratch_test(signals_that_arrive_together_share_one_commit),
        scratch_test(a_signal_that_was_not_stored_is_not_acknowledged),
        scratch_test(a_long_log_keeps_its_end_in_whole_characters),
        scratch_test(a_poll_fires_at_once_and_goes_on_after_a_failure),
        scratch_test(the_nightly_check_fires_at_its_local_time_and_only_once),
        scratch_test(missed_nights_are_made_up_for_until_one_signal_is_stored),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
