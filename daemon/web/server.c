/* libmicrohttpd keeps its sockets in an epoll set of its own, which is one source in the daemon's loop. */
#include "web/server.h"

#include <gnutls/gnutls.h>
#include <malloc.h>
#include <microhttpd.h>
#include <systemd/sd-daemon.h>

#include "base/activation.h"
#include "base/fs.h"
#include "base/json.h"
#include "base/log.h"
#include "base/quantity.h"
#include "base/text.h"
#include "config/config.h"
#include "config/listen.h"
#include "web/api.h"
#include "web/connection.h"

/* Further clients wait in the kernel's backlog. */
#define CONNECTION_LIMIT 256U
/* For one request's head, and the piece of its body in hand. */
#define CONNECTION_MEMORY ((size_t) 64 * KIB)
/* A round reads or writes once on each connection that is ready. After so many, the rest of the daemon runs. */
#define MOST_ROUNDS 8
#define DRAIN_USEC (10 * USEC_PER_SEC)

/* The listener's certificate and key, which can be renewed while it runs. */

typedef struct TlsIdentity TlsIdentity;

#define PRIORITIES "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2"

struct TlsIdentity {
    Buffer chain, key; /* Both are PEM. */
    gnutls_certificate_credentials_t credentials;
    struct MHD_OptionItem options[4];
    TlsIdentity *replaced; /* Open connections may still use it. */
};

/* Only once no connection is left. */
static void tls_identity_free(TlsIdentity *identity) {
    while (identity) {
        SCOPED(memory_release) TlsIdentity *done = identity;
        identity = done->replaced;
        if (done->credentials)
            gnutls_certificate_free_credentials(done->credentials);
        buffer_release(&done->chain);
        secret_release(&done->key);
    }
}
DEFINE_RELEASE(identity_release, TlsIdentity, tls_identity_free)

static gnutls_datum_t datum_of(const Buffer *pem) {
    return (gnutls_datum_t){(unsigned char *) pem->data, (unsigned) pem->size};
}

static int identity_read(const char *cert_file, const char *key_file, TlsIdentity *identity, Error *err) {
    int r = file_read(AT_FDCWD, cert_file, MIB, &identity->chain, err);
    if (r < 0 || (r = secret_read(key_file, &identity->key, err)) < 0)
        return r;
    if (!strstr(buffer_text(&identity->chain), "CERTIFICATE-----"))
        return error_set(err, -EINVAL, "'%s' holds no PEM certificate", cert_file);

    gnutls_datum_t chain = datum_of(&identity->chain), key = datum_of(&identity->key);
    r = gnutls_certificate_allocate_credentials(&identity->credentials);
    if (r >= 0)
        r = gnutls_certificate_set_x509_key_mem(identity->credentials, &chain, &key, GNUTLS_X509_FMT_PEM);
    if (r == GNUTLS_E_CERTIFICATE_KEY_MISMATCH)
        return error_set(err, -EINVAL, "'%s' is not the key of the first certificate in '%s'", key_file, cert_file);
    if (r < 0)
        return error_set(err, -EINVAL, "'%s' and '%s' must be a PEM certificate and its key without a passphrase: %s",
                         cert_file, key_file, gnutls_strerror(r));
    return 0;
}

/* Reads the files of the configuration's "tls", and replaces *identity, which may be NULL, if they have changed. A
 * failure leaves it as it was. */
static int tls_identity_renew(const json_t *tls, TlsIdentity **identity, Error *err) {
    static char priorities[] = PRIORITIES;
    SCOPED(identity_release) TlsIdentity *fresh = xalloc(sizeof *fresh);

    int r = identity_read(json_get_label(tls, "cert_file"), json_get_label(tls, "key_file"), fresh, err);
    if (r < 0)
        return error_add(err, r, "cannot use `tls`");
    if (*identity && text_equal((*identity)->chain.data, fresh->chain.data))
        return 0;
    fresh->options[0] = (struct MHD_OptionItem){MHD_OPTION_HTTPS_MEM_KEY, 0, fresh->key.data};
    fresh->options[1] = (struct MHD_OptionItem){MHD_OPTION_HTTPS_MEM_CERT, 0, fresh->chain.data};
    fresh->options[2] = (struct MHD_OptionItem){MHD_OPTION_HTTPS_PRIORITIES, 0, priorities};
    fresh->replaced = *identity;
    *identity = MOVE(fresh);
    return 0;
}

struct WebServer {
    Connections connections;
    Api api;
    struct MHD_Daemon *http;
    TlsIdentity *identity; /* NULL for plain HTTP. */
    sd_event_source *sockets;
    bool closed_any;
    bool activated; /* The listening socket is systemd's. */
    int quiet_fd;   /* That socket, once libmicrohttpd has given it back. */
    sd_event_source *drain_deadline;
    void (*on_drained)(void *userdata);
    void *drain_userdata;
};

static void on_connection(void *userdata, struct MHD_Connection *http, void **context,
                          enum MHD_ConnectionNotificationCode code) {
    WebServer *server = userdata;

    if (code == MHD_CONNECTION_NOTIFY_STARTED) {
        /* libmicrohttpd keeps the certificate that it was started with, but has not begun the handshake yet. */
        if (server->identity)
            (void) gnutls_credentials_set(
                MHD_get_connection_info(http, MHD_CONNECTION_INFO_GNUTLS_SESSION)->tls_session, GNUTLS_CRD_CERTIFICATE,
                server->identity->credentials);
        *context = connection_open(&server->connections, http);
    } else {
        connection_close(MOVE(*context));
        server->closed_any = true;
    }
}

static enum MHD_Result on_request(void *userdata, struct MHD_Connection *http, const char *path, const char *method,
                                  const char *version, const char *data, size_t *size, void **context) {
    (void) userdata;
    (void) version;
    *context = MHD_get_connection_info(http, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    return connection_serve(*context, method, path, data, size);
}

static void on_request_end(void *userdata, struct MHD_Connection *http, void **context,
                           enum MHD_RequestTerminationCode code) {
    (void) userdata;
    (void) http;
    (void) code;
    if (*context)
        connection_reset(*context);
}

/* Returns how long libmicrohttpd can be left alone if no socket becomes ready, or UINT64_MAX. */
static uint64_t server_pump(WebServer *server) {
    for (int round = 0; round < MOST_ROUNDS; round++) {
        MHD_UNSIGNED_LONG_LONG wait_msec = 0;

        server->closed_any = false;
        (void) MHD_run(server->http);
        /* A listener that was at its limit is watched again only by the run after the one that closed a connection. */
        if (server->closed_any)
            continue;
        if (MHD_get_timeout(server->http, &wait_msec) != MHD_YES)
            return UINT64_MAX;
        if (wait_msec > 0)
            return wait_msec * USEC_PER_MSEC;
    }
    return 0;
}

static void drain_end(WebServer *server) {
    void (*done)(void *userdata) = MOVE(server->on_drained);
    if (done)
        done(server->drain_userdata);
}

/* At most one commit, so that intake and the engine alternate however busy either is. */
static int server_run(WebServer *server) {
    Batch *batch = &server->connections.site.batch;
    sd_event_source *wake = server->connections.wake;
    uint64_t wait_usec = server_pump(server);

    if (batch->count > 0) {
        batch_commit(batch);
        wait_usec = server_pump(server);
    }
    if (batch->count > 0)
        wait_usec = 0;
    else if (server->connections.arriving == 0)
        drain_end(server);
    if (wait_usec == UINT64_MAX)
        return sd_event_source_set_enabled(wake, SD_EVENT_OFF);

    int r = sd_event_source_set_time(wake, wait_usec == 0 ? 0 : monotonic_usec() + wait_usec);
    return r < 0 ? r : sd_event_source_set_enabled(wake, SD_EVENT_ONESHOT);
}

static int on_sockets(sd_event_source *source, int fd, uint32_t events, void *userdata) {
    (void) source;
    (void) fd;
    (void) events;
    return server_run(userdata);
}

static int on_timer(sd_event_source *source, uint64_t usec, void *userdata) {
    (void) source;
    (void) usec;
    return server_run(userdata);
}

static int socket_listen(WebServer *server, const char *text, int *ret_fd, Error *err) {
    SCOPED(fd_release) int fd = -1;
    ListenAddress address;

    int r = listen_parse(text, &address, err);
    if (r >= 0)
        r = activation_take("http", &fd, err);
    if (r < 0)
        return r;

    socklen_t size = address.any.sa_family == AF_INET6 ? sizeof address.ipv6 : sizeof address.ipv4;
    server->activated = fd >= 0;
    if (server->activated) {
        if (sd_is_socket_sockaddr(fd, SOCK_STREAM, &address.any, size, 1) <= 0)
            return error_set(err, -EINVAL,
                             "`listen` is %s, but darnd.socket listens elsewhere; give it the same ListenStream= with "
                             "`systemctl edit darnd.socket`, and restart it",
                             text);
        *ret_fd = fd_move(&fd);
        return 0;
    }
    fd = socket(address.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        bind(fd, &address.any, size) < 0 || listen(fd, SOMAXCONN) < 0)
        return error_add(err, -errno, "cannot listen on %s", text);
    *ret_fd = fd_move(&fd);
    return 0;
}

/* Takes the socket. */
static int http_start(WebServer *server, int fd, Error *err) {
    unsigned flags = MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME | (server->identity ? MHD_USE_TLS : 0);
    const struct MHD_OptionItem *tls =
        server->identity ? server->identity->options : &(struct MHD_OptionItem){MHD_OPTION_END, 0, NULL};

    server->http = MHD_start_daemon(flags, 0, NULL, NULL, on_request, server,              //
                                    MHD_OPTION_ARRAY, tls,                                 //
                                    MHD_OPTION_LISTEN_SOCKET, fd,                          //
                                    MHD_OPTION_CONNECTION_LIMIT, CONNECTION_LIMIT,         //
                                    MHD_OPTION_CONNECTION_MEMORY_LIMIT, CONNECTION_MEMORY, //
                                    MHD_OPTION_NOTIFY_CONNECTION, on_connection, server,   //
                                    MHD_OPTION_NOTIFY_COMPLETED, on_request_end, server, MHD_OPTION_END);
    if (!server->http)
        return error_set(err, -EIO, "cannot start libmicrohttpd");

    sd_event *event = server->connections.event;
    int epoll_fd = MHD_get_daemon_info(server->http, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
    int r = sd_event_add_io(event, &server->sockets, epoll_fd, EPOLLIN, on_sockets, server);
    if (r >= 0)
        r = sd_event_add_time(event, &server->connections.wake, CLOCK_MONOTONIC, 0, 1, on_timer, server);
    return r < 0 ? error_add(err, r, "cannot watch the HTTP listener") : 0;
}

int web_server_start(Engine *engine, DeliverySink sink, WebServer **ret_server, Error *err) {
    SCOPED(web_server_release) WebServer *server = xalloc(sizeof *server);
    json_t *config = engine->config;
    int fd = -1;

    /* Left to itself, glibc raises this after the first large body, and then keeps the memory of later ones. */
    (void) mallopt(M_MMAP_THRESHOLD, 128 * KIB);
    (void) mallopt(M_TRIM_THRESHOLD, MIB);
    server->quiet_fd = -1;
    server->connections.event = sd_event_ref(engine->event);
    server->connections.site = (Site){.config = json_incref(config), .batch.sink = sink, .api = &server->api};
    server->api.engine = engine;
    if (json_object_get(config, "tls") &&
        tls_identity_renew(json_object_get(config, "tls"), &server->identity, err) < 0)
        return err->code;
    int r = exchanges_new(engine, &server->api.exchanges, err);
    if (r >= 0)
        r = socket_listen(server, json_get_label(config, "listen"), &fd, err);
    if (r >= 0)
        r = http_start(server, fd, err);
    if (r >= 0)
        *ret_server = MOVE(server);
    return r;
}

void web_server_reload(WebServer *server, json_t *config) {
    Error err = {0};

    if (server->identity && tls_identity_renew(json_object_get(config, "tls"), &server->identity, &err) < 0)
        log_error("keeping the old certificate: %s", err.message);
    json_decref(server->connections.site.config);
    server->connections.site.config = json_incref(config);
}

void web_server_ready(WebServer *server) {
    server->connections.site.ready = true;
}

static int on_drain_deadline(sd_event_source *source, uint64_t usec, void *server) {
    (void) source, (void) usec;
    drain_end(server);
    return 0;
}

void web_server_drain(WebServer *server, void (*done)(void *userdata), void *userdata) {
    server->on_drained = done;
    server->drain_userdata = userdata;
    if (server->activated)
        server->quiet_fd = MHD_quiesce_daemon(server->http);
    if (!server->activated ||
        sd_event_add_time_relative(server->connections.event, &server->drain_deadline, CLOCK_MONOTONIC, DRAIN_USEC, 0,
                                   on_drain_deadline, server) < 0 ||
        server_run(server) < 0)
        drain_end(server);
}

void web_server_free(WebServer *server) {
    if (!server)
        return;
    sd_event_source_disable_unref(server->sockets);
    exchanges_release(&server->api.exchanges);
    if (server->http) {
        /* GitHub never sends an event twice, so what has been read is still stored and answered. */
        server->connections.stopping = true;
        batch_commit(&server->connections.site.batch);
        connections_dismiss(&server->connections);
        (void) server_pump(server);
        MHD_stop_daemon(server->http);
    }
    tls_identity_free(server->identity);
    sd_event_source_disable_unref(server->connections.wake);
    sd_event_source_disable_unref(server->drain_deadline);
    fd_release(&server->quiet_fd);
    linger_release(&server->connections.linger);
    json_decref(server->connections.site.config);
    sd_event_unref(server->connections.event);
    free(server);
}
