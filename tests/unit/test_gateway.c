/* Allow-lists, address classes, the request parser and the proxy. Nothing here resolves a name. */

#include <netinet/in.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "base/fs.h"
#include "base/quantity.h"
#include "base/text.h"
#include "gateway/gateway.h"
#include "gateway/proxy/dial.h"
#include "gateway/proxy/proxy.h"
#include "gateway/proxy/request.h"
#include "unit.h"

static unsigned seed = 1;

static size_t below(size_t limit) {
    return (size_t) rand_r(&seed) % limit;
}

/* The result holds until the next call. */
static const Strings *words_of(const char *text) {
    static Strings words;
    strings_release(&words);
    strings_split(&words, text, strlen(text), ' ');
    return &words;
}

static json_t *entries_of(const char *words) {
    json_t *entries = json_array();
    SCOPED(strings_release) Strings list = {0};
    strings_split(&list, words, strlen(words), ' ');
    FOR_EACH_STRING (word, &list)
        json_array_append_new(entries, json_string(word));
    return entries;
}

static void allow_load(const char *words, AllowList *list) {
    SCOPED(json_release) json_t *entries = entries_of(words);
    assert_int_equal(allow_parse(entries, list, &(Error){0}), 0);
}

TEST(entries_cover_what_they_name_and_no_more) {
    SCOPED(allow_release) AllowList list = {0};
    Endpoint target;

    allow_load("A.Test. b.test:8080 *.c.test:443 [0:0::1]:81 10.0.0.1 npm", &list);
    FOR_EACH_STRING (
        yes, words_of("a.test:1 A.TEST.:80 b.test:8080 x.y.c.test:443 [::1]:81 10.0.0.1:5 registry.npmjs.org:443"))
        assert_true(endpoint_parse(yes, &target) && allow_covers(&list, &target));
    FOR_EACH_STRING (
        no, words_of("x.a.test:1 a.test.x:1 b.test:80 c.test:443 xc.test:443 x.c.test:80 [::ffff:10.0.0.1]:5 npm:443 "
                     "registry.npmjs.org:22 pypi.org:443"))
        assert_true(endpoint_parse(no, &target) && !allow_covers(&list, &target));
}

TEST(bad_entries_are_refused_with_advice) {
    Error err = {0};

    FOR_EACH_STRING (
        entry,
        words_of("* *. *.*.test a.*.test .a.test a..test a.test: a.test:0 a.test:65536 a.test:8o u@a.test -a.test "
                 "127.1 0x7f.0.0.1 010.0.0.1 1.0x1 2130706433:80 *.10.0.0.1 [::1 [a.test] [fe80::1%lo] é.test"))
        assert_int_equal(allow_check(entry, &err), -EINVAL);
    assert_int_equal(allow_check("", &err), -EINVAL);
    assert_int_equal(allow_check("https://a.test/", &err), -EINVAL);
    assert_non_null(strstr(err.message, "no scheme or path"));
    assert_int_equal(allow_check("pipy", &err), -EINVAL);
    assert_non_null(strstr(err.message, "did you mean 'pypi'"));
}

TEST(every_host_of_a_preset_is_valid_and_suggests_it) {
    SCOPED(json_release) json_t *presets = json_load_file("config/network/presets.json", JSON_REJECT_DUPLICATES, NULL);

    FOR_EACH_STRING (name, words_of("npm pypi cargo go apt maven rubygems")) {
        SCOPED(allow_release) AllowList list = {0};
        allow_load(name, &list);
        assert_true(list.count > 0 && list.count == json_array_size(json_object_get(presets, name)));
        SCOPED(memory_release) char *suggested = allow_preset_for(&list.rules[0]);
        assert_string_equal(suggested, name);
    }
}

TEST(a_list_is_narrower_only_if_its_parent_covers_it) {
    SCOPED(json_release) json_t *parent = entries_of("npm *.a.test b.test:443 c.test");
    Error err = {0};

    FOR_EACH_STRING (narrow,
                     words_of("npm registry.npmjs.org:443 *.a.test *.x.a.test:1 x.a.test b.test:443 c.test:5")) {
        SCOPED(json_release) json_t *child = entries_of(narrow);
        assert_int_equal(allow_check_narrower(parent, child, &err), 0);
        assert_int_equal(allow_check_narrower(NULL, child, &err), -EPERM);
    }
    FOR_EACH_STRING (wide, words_of("pypi registry.npmjs.org *.test a.test b.test *.c.test")) {
        SCOPED(json_release) json_t *child = entries_of(wide);
        assert_int_equal(allow_check_narrower(parent, child, &err), -EPERM);
        assert_non_null(strstr(err.message, wide));
    }
}

TEST(only_addresses_of_the_internet_are_public) {
    FOR_EACH_STRING (
        closed,
        words_of("0.0.0.0 10.255.255.255 100.64.0.0 100.127.255.255 127.0.0.2 169.254.169.254 168.63.129.16 "
                 "172.16.0.0 172.31.255.255 192.0.0.192 192.168.0.1 198.19.0.1 224.0.0.1 255.255.255.255 :: ::1 "
                 "::ffff:127.0.0.1 ::ffff:203.0.113.1 ::10.0.0.1 64:ff9b::a00:1 64:ff9b:1::1 2002:a00:1:: "
                 "2001::1 fd00:ec2::254 fe80::1 fec0::1 ff02::1 name.test"))
        assert_false(address_is_public(closed));
    FOR_EACH_STRING (
        open, words_of("9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 169.253.255.255 172.15.255.255 172.32.0.0 "
                       "203.0.113.1 223.255.255.255 2001:200:: 2001:db8::1"))
        assert_true(address_is_public(open));
}

TEST(the_environment_keeps_options_and_the_sandboxes_own_loopback) {
    SCOPED(allow_release) AllowList list = {0};
    SCOPED(strings_release) Strings env = {0};

    allow_load("127.0.0.1:81", &list);
    strings_add(&env, "NODE_OPTIONS=--no-warnings");
    strings_add(&env, "https_proxy=http://other.test");
    environment_extend(&list, true, &env);
    assert_true(strings_contain(&env, "NODE_OPTIONS=--no-warnings --require=/tmp/.darn-gateway.cjs"));
    assert_true(strings_contain(&env, "no_proxy=localhost,::1,0.0.0.0"));
    assert_true(strings_contain(&env, "https_proxy=" GATEWAY_URL));
    assert_false(strings_contain(&env, "https_proxy=http://other.test"));
}

TEST(ambiguous_requests_are_refused) {
    static const char *const heads[] = {
        "GET / HTTP/1.1\r\nContent-Length: 1\r\nContent-Length: 1",
        "GET / HTTP/1.1\r\nTransfer-Encoding: chunked\r\nContent-Length: 1",
        "GET / HTTP/1.1\r\nTransfer-Encoding: gzip, chunked",
        "GET / HTTP/1.0\r\nTransfer-Encoding: chunked",
        "GET / HTTP/1.1\r\nContent-Length: +1",
        "GET / HTTP/1.1\r\nContent-Length: 99999999999999999999",
        "GET / HTTP/1.1\r\nContent-Length : 1",
        "GET / HTTP/1.1\r\nA: b\r\n folded",
        "GET / HTTP/1.1\r\nA: b\rC: d",
        "GET http://a.test@b.test/ HTTP/1.1",
        "GET http://a.test#.b.test/ HTTP/1.1",
        "GET https://a.test/ HTTP/1.1",
        "GET  / HTTP/1.1",
        "CONNECT a.test HTTP/1.1",
        "GET",
        "",
    };

    for (size_t i = 0; i < COUNT_OF(heads); i++) {
        SCOPED(request_release) ProxyRequest request = {0};
        SCOPED(memory_release) char *head = xformat("%s\r\n\r\n", heads[i]);
        assert_int_equal(request_parse(head, strlen(head), &request, &(Error){0}), -EBADMSG);
    }
}

static void request_generate(Buffer *wire, Buffer *body) {
    const char *end = below(4) ? "\r\n" : "\n";
    bool chunked = below(2);

    for (size_t size = below(3) ? below(3000) : 0; size > 0; size--)
        buffer_append(body, below(2) ? &"\r\n0"[below(3)] : &(char){(char) below(256)}, 1);
    buffer_printf(wire, "POST http://A.test:81/p?q HTTP/1.1%sHost: b.test%sKept:\t v %s", end, end, end);
    if (!chunked) {
        buffer_printf(wire, "content-length: %zu%s%s", body->size, end, end);
        buffer_append(wire, buffer_text(body), body->size);
        return;
    }
    buffer_printf(wire, "Transfer-Encoding: Chunked%s%s", end, end);
    for (size_t at = 0, size; at < body->size; at += size) {
        size = 1 + below(body->size - at);
        buffer_printf(wire, "%zX%s\r\n", size, below(4) ? "" : ";a=b");
        buffer_append(wire, body->data + at, size);
        buffer_puts(wire, "\r\n");
    }
    buffer_puts(wire, below(2) ? "0\r\n\r\n" : "0\r\nTrailer: t\r\n\r\n");
}

/* Reads a request and its body from bytes that arrive in two parts, and appends to 'rest' what it left unread. */
static int request_take(const Buffer *wire, ProxyRequest *request, Buffer *body, Buffer *rest) {
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    SCOPED(stream_close) Stream stream = {.fd = ends[0], .idle_usec = USEC_PER_MINUTE};
    size_t split = below(wire->size + 1);
    char chunk[512];

    buffer_append(&stream.pending, wire->data, split);
    assert_int_equal(fd_write_all(ends[1], wire->data + split, wire->size - split), 0);
    fd_release(&ends[1]);
    ssize_t r = request_read(&stream, USEC_PER_MINUTE, request, &(Error){0});
    while (r >= 0 && (r = request_read_body(request, &stream, chunk, 1 + below(sizeof chunk))) > 0)
        buffer_append(body, chunk, (size_t) r);
    for (ssize_t got; (got = stream_read(&stream, chunk, sizeof chunk)) > 0;)
        buffer_append(rest, chunk, (size_t) got);
    return (int) r;
}

TEST(a_request_is_read_to_its_end_and_no_further) {
    for (int round = 0; round < 1000; round++) {
        SCOPED(buffer_release) Buffer wire = {0}, sent = {0}, body = {0}, rest = {0};
        SCOPED(request_release) ProxyRequest request = {0};

        request_generate(&wire, &sent);
        buffer_puts(&wire, "GET /next");
        assert_int_equal(request_take(&wire, &request, &body, &rest), 0);
        assert_true(buffer_equal(&sent, &body));
        assert_string_equal(buffer_text(&rest), "GET /next");
        assert_string_equal(request.target.host, "a.test");
        assert_string_equal(request.path, "/p?q");
        assert_true(request.headers.count == 1 && strings_contain(&request.headers, "Kept: v"));
    }
}

TEST(a_damaged_request_is_refused_or_safe_to_pass_on) {
    static const char awkward[] = "\r\n\0 \t:@[]/.#0\x7f\xff";
    int accepted = 0;

    for (int round = 0; round < 10000; round++) {
        SCOPED(buffer_release) Buffer wire = {0}, sent = {0}, body = {0}, rest = {0};
        SCOPED(request_release) ProxyRequest request = {0};

        request_generate(&wire, &sent);
        for (size_t edits = 1 + below(3); edits > 0; edits--)
            wire.data[below(120) % wire.size] = awkward[below(sizeof awkward - 1)];
        if (below(8) == 0)
            wire.size = below(wire.size);
        if (request_take(&wire, &request, &body, &rest) < 0)
            continue;
        accepted++;
        assert_true(request.path[0] == '/' && !strpbrk(request.path, " \t\r\n"));
        assert_null(strpbrk(request.target.host, " \t\r\n@/#"));
        FOR_EACH_STRING (header, &request.headers)
            assert_true(text_after(header + token_length(header), ": ") && !strpbrk(header, "\r\n"));
    }
    assert_in_range(accepted, 200, 9000);
}

static void *origin_run(void *userdata) {
    static const char reply[] = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n5\r\nhello\r\n0\r\n\r\n";

    for (int fd; (fd = accept(*(int *) userdata, NULL, NULL)) >= 0;) {
        SCOPED(stream_close) Stream stream = {.fd = fd, .idle_usec = USEC_PER_MINUTE};
        SCOPED(request_release) ProxyRequest request = {0};
        if (request_read(&stream, USEC_PER_MINUTE, &request, &(Error){0}) >= 0)
            (void) stream_write(&stream, reply, strlen(reply));
    }
    return NULL;
}

static void assert_answer(Proxy *proxy, const char *first_line, const char *expected) {
    SCOPED(memory_release) char *head = xformat("%s HTTP/1.1\r\nEmpty:\r\n\r\nGET / HTTP/1.1\r\n\r\n", first_line);
    SCOPED(buffer_release) Buffer reply = {0};
    int ends[2];

    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    assert_true(fd_write_all(ends[1], head, strlen(head)) == 0 && shutdown(ends[1], SHUT_WR) == 0);
    proxy_serve(proxy, ends[0]);
    assert_int_equal(fd_read_all(ends[1], MIB, &reply), 0);
    fd_release(&ends[1]);
    assert_non_null(strstr(buffer_text(&reply), expected));
}

/* In this process, as the leak detector cannot inspect a gateway that has given up its privileges. */
TEST(each_kind_of_request_is_answered) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    SCOPED(fd_release) int listener = socket(AF_INET, SOCK_STREAM, 0), secret = memfd_create("secret", 0);
    SCOPED(proxy_release) Proxy proxy = {0};
    pthread_t origin;

    assert_true(bind(listener, &address, sizeof address) == 0 && listen(listener, 1) == 0);
    assert_int_equal(getsockname(listener, &address, &(socklen_t){sizeof address}), 0);
    assert_int_equal(fd_write_all(secret, "made-up-secret", 14), 0);
    SCOPED(memory_release) char *host = xformat("127.0.0.1:%u", ntohs(address.sin_port));
    SCOPED(memory_release) char *plain = xformat("GET http://%s", host), *tunnel = xformat("CONNECT %s", host);
    SCOPED(memory_release) char *file = xformat("/proc/self/fd/%d", secret);
    SCOPED(json_release)
    json_t *spec = json_pack("{s:[s], s:[{s:s, s:s, s:s}]}", "allow", host, "routes", "name", "api", "url",
                             plain + strlen("GET "), "secret_file", file);
    assert_int_equal(proxy_load(spec, &proxy, &(Error){0}), 0);
    assert_int_equal(pthread_create(&origin, NULL, origin_run, &listener), 0);

    assert_answer(&proxy, plain, "hello");
    assert_answer(&proxy, tunnel, "hello");
    assert_answer(&proxy, "GET /api/a", "hello");
    assert_answer(&proxy, "GET /api/../a", " 403 ");
    assert_answer(&proxy, "CONNECT other.test:443", "use --allow other.test:443");
    assert_answer(&proxy, "nonsense", " 400 ");
    (void) shutdown(listener, SHUT_RDWR);
    pthread_join(origin, NULL);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(entries_cover_what_they_name_and_no_more),
        cmocka_unit_test(bad_entries_are_refused_with_advice),
        cmocka_unit_test(every_host_of_a_preset_is_valid_and_suggests_it),
        cmocka_unit_test(a_list_is_narrower_only_if_its_parent_covers_it),
        cmocka_unit_test(only_addresses_of_the_internet_are_public),
        cmocka_unit_test(the_environment_keeps_options_and_the_sandboxes_own_loopback),
        cmocka_unit_test(ambiguous_requests_are_refused),
        cmocka_unit_test(a_request_is_read_to_its_end_and_no_further),
        cmocka_unit_test(a_damaged_request_is_refused_or_safe_to_pass_on),
        cmocka_unit_test(each_kind_of_request_is_answered),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
