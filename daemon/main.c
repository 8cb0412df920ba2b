/* darnd: the daemon; with --job, one of its jobs; and with --worker, one repair for another host's daemon. */
#include <getopt.h>
#include <signal.h>
#include <stdio.h>
#include <systemd/sd-daemon.h>

#include "base/fs.h"
#include "base/log.h"
#include "base/redact.h"
#include "base/state.h"
#include "base/text.h"
#include "incident/intake/triage.h"
#include "incident/records/terms.h"
#include "incident/scheduler.h"
#include "job/check_config.h"
#include "job/job.h"
#include "sandbox/client.h"
#include "store/backup/claim.h"
#include "store/backup/swap.h"
#include "web/control.h"
#include "web/server.h"
#include "worker/worker.h"

#define DEFAULT_CONFIG "/etc/darn/darn.yaml"

static const char usage[] =
    "Usage: darnd [--config FILE] [--state DIR]\n"
    "       darnd --worker FILE [--state DIR] [--keys DIR]\n"
    "\n"
    "Takes signals, repairs the projects that fail, and promotes the fixes.\n"
    "It stays in the foreground; SIGHUP reloads the configuration and SIGTERM stops it.\n"
    "\n"
    "  --config FILE  the configuration (default " DEFAULT_CONFIG ")\n"
    "  --state DIR    the database, mirrors and sockets (default $DARN_STATE, else " STATE_SYSTEM ")\n"
    "  --worker FILE  run the one repair that this dispatch payload names, for the daemon that sent it\n"
    "  --keys DIR     a worker's own keys for models and routes (default " WORKER_KEYS ")\n"
    "  --version      print the version\n";

typedef struct Daemon {
    const char *config_path;
    json_t *config;
    char *state;
    int lock_fd;
    Db *db;
    SandboxClient *sandboxes; /* Keeps a private service running between jobs. */
    sd_event *event;
    Engine *engine;
    ControlSocket *control;
    WebServer *web;
    bool watching, stopping;
} Daemon;

static void daemon_release(Daemon *daemon) {
    web_server_release(&daemon->web);
    control_release(&daemon->control);
    scheduler_release(&daemon->engine);
    sd_event_unref(daemon->event);
    sandbox_client_release(&daemon->sandboxes);
    db_release(&daemon->db);
    fd_release(&daemon->lock_fd);
    json_release(&daemon->config);
    free(daemon->state);
}

static void announce_if_ready(Daemon *daemon) {
    if (!daemon->watching || !daemon->web)
        return;
    web_server_ready(daemon->web);
    log_info("ready: listening on %s, with state in %s", json_get_label(daemon->config, "listen"), daemon->state);
    (void) sd_notify(0, "READY=1");
}

static void on_watching(void *userdata) {
    Daemon *daemon = userdata;
    daemon->watching = true;
    announce_if_ready(daemon);
}

static void on_changed(void *userdata) {
    const Daemon *daemon = userdata;
    terms_renew(daemon->db, daemon->config, daemon->state);
    control_resume(daemon->control);
}

static void on_drained(void *userdata) {
    const Daemon *daemon = userdata;
    scheduler_stop(daemon->engine);
}

static int on_stop_signal(sd_event_source *source, const struct signalfd_siginfo *info, void *userdata) {
    Daemon *daemon = userdata;

    (void) source, (void) info;
    if (daemon->stopping)
        return sd_event_exit(daemon->event, EXIT_DONE);
    daemon->stopping = true;
    log_info("stopping");
    (void) sd_notify(0, "STOPPING=1");
    web_server_drain(daemon->web, on_drained, daemon);
    return 0;
}

static int config_reread(const Daemon *daemon, json_t **ret_config, Error *err) {
    int r = operator_config_load(daemon->config_path, ret_config, err);
    if (r >= 0 && !text_equal(json_get_text(*ret_config, "listen"), json_get_text(daemon->config, "listen")))
        return error_set(err, -EINVAL, "a new `listen` needs a restart");
    if (r >= 0 && !json_object_get(daemon->config, "tls") != !json_object_get(*ret_config, "tls"))
        return error_set(err, -EINVAL, "turning `tls` on or off needs a restart");
    return r;
}

static int on_reload_signal(sd_event_source *source, const struct signalfd_siginfo *info, void *userdata) {
    SCOPED(json_release) json_t *config = NULL;
    Daemon *daemon = userdata;
    Error err = {0};

    (void) source, (void) info;
    if (daemon->stopping)
        return 0;
    if (config_reread(daemon, &config, &err) < 0 || terms_publish(daemon->db, config, daemon->state, &err) < 0) {
        log_error("keeping the old configuration: %s", err.message);
        return 0;
    }
    json_decref(daemon->config);
    daemon->config = MOVE(config);
    redact_watch(json_object_get(daemon->config, "secret_files"));
    web_server_reload(daemon->web, daemon->config);
    log_info("reloaded %s", daemon->config_path);
    if (scheduler_reload(daemon->engine, daemon->config, &err) >= 0)
        return 0;
    log_error("%s", err.message);
    return sd_event_exit(daemon->event, -EIO);
}

static int state_claim(Daemon *daemon, Error *err) {
    SCOPED(memory_release) char *database = xformat("%s/" DB_FILE, daemon->state);

    int r = directory_create(AT_FDCWD, daemon->state, 0700, err);
    if (r >= 0)
        r = claim_take(daemon->state, &daemon->lock_fd, err);
    if (r >= 0)
        r = swap_resume(daemon->state, err);
    return r < 0 ? r : db_open(database, &daemon->db, err);
}

static int loop_create(Daemon *daemon, Error *err) {
    sigset_t signals;

    (void) signal(SIGPIPE, SIG_IGN);
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGHUP);
    sigprocmask(SIG_BLOCK, &signals, NULL);

    int r = sd_event_default(&daemon->event);
    if (r >= 0)
        r = sd_event_add_signal(daemon->event, NULL, SIGTERM, on_stop_signal, daemon);
    if (r >= 0)
        r = sd_event_add_signal(daemon->event, NULL, SIGINT, on_stop_signal, daemon);
    if (r >= 0)
        r = sd_event_add_signal(daemon->event, NULL, SIGHUP, on_reload_signal, daemon);
    return r < 0 ? error_add(err, r, "cannot create the event loop") : 0;
}

static int daemon_run(Daemon *daemon, Error *err) {
    Error trouble = {0};

    redact_watch(json_object_get(daemon->config, "secret_files"));
    int r = loop_create(daemon, err);
    if (r >= 0)
        r = state_claim(daemon, err);
    if (r >= 0)
        r = terms_publish(daemon->db, daemon->config, daemon->state, err);
    if (r < 0)
        return r;
    if (sandbox_connect(daemon->state, &daemon->sandboxes, &trouble) < 0)
        log_warning("no sandboxes, so repairs will end as infra: %s", trouble.message);

    r = scheduler_start(daemon->event, daemon->db, daemon->config, daemon->state,
                        (EngineHandlers){on_watching, on_changed, daemon}, &daemon->engine, err);
    if (r >= 0)
        r = control_start(daemon->engine, &daemon->control, err);
    if (r >= 0)
        r = web_server_start(daemon->engine, delivery_sink(daemon->engine), &daemon->web, err);
    if (r < 0)
        return r;
    announce_if_ready(daemon);
    /* The first sign of life starts systemd's clock, and start-up may take longer than that allows. */
    r = sd_event_set_watchdog(daemon->event, true);
    if (r >= 0)
        r = sd_event_loop(daemon->event);
    return r < 0 ? error_add(err, r, "the event loop failed") : 0;
}

int main(int argc, char **argv) {
    static const struct option options[] = {
        {"config", required_argument, NULL, 'c'}, {"state", required_argument, NULL, 's'},
        {"job", no_argument, NULL, 'j'},          {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'v'},      {"worker", required_argument, NULL, 'w'},
        {"keys", required_argument, NULL, 'k'},   {0},
    };
    const char *config = DEFAULT_CONFIG, *state = NULL, *payload = NULL, *keys = WORKER_KEYS;

    for (int option; (option = getopt_long(argc, argv, "h", options, NULL)) != -1;) {
        if (option == 'c')
            config = optarg;
        else if (option == 's')
            state = optarg;
        else if (option == 'w')
            payload = optarg;
        else if (option == 'k')
            keys = optarg;
        else if (option == 'j')
            return job_main();
        else {
            fputs(option == 'v' ? "darnd " DARN_VERSION "\n" : usage, option == '?' ? stderr : stdout);
            return option == '?' ? EXIT_USAGE : EXIT_DONE;
        }
    }
    if (optind < argc) {
        log_error("unexpected argument '%s'; see darnd --help", argv[optind]);
        return EXIT_USAGE;
    }
    if (payload) {
        SCOPED(memory_release) char *folder = state_directory(state);
        return worker_main(payload, folder, keys);
    }

    SCOPED(daemon_release) Daemon daemon = {.config_path = config, .state = state_directory(state), .lock_fd = -1};
    Error err = {0};
    int status = operator_config_load(config, &daemon.config, &err) < 0 ? EXIT_USAGE
                 : daemon_run(&daemon, &err) < 0                        ? EXIT_HOST
                                                                        : EXIT_DONE;
    if (status != EXIT_DONE)
        log_error("%s", err.message);
    return status;
}
