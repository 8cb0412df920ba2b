/* From a webhook to its EVENT. Payloads that the fixtures lack are derived from them, or written here. */
#include "base/quantity.h"
#include "base/text.h"
#include "fixture_files.h"
#include "hooks/reduce.h"
#include "hooks/signature.h"
#include "scratch_fixture.h"

#define SHA "c0ffee11c0ffee11c0ffee11c0ffee11c0ffee11"
#define FORM "application/x-www-form-urlencoded"
#define TEXT(text) (&(Buffer){.data = (char *) (text), .size = strlen(text)})
#define REQUEST(body, ...) (&(HookRequest){body, header_find, (const char *[]){__VA_ARGS__, NULL}})

static const char *header_find(void *userdata, const char *name) {
    for (const char **pair = userdata; *pair; pair += 2)
        if (text_ends_with(name, pair[0]))
            return pair[1];
    return NULL;
}

/* The EVENT, or {"error"}. */
static json_t *event_of(const char *source, const char *name, const char *type, const Buffer *body) {
    SCOPED(hook_event_release) HookEvent event = {0};
    Error err = {0};

    int r = hook_source_find(source)->parse(REQUEST(body, "-Event", name, "Content-Type", type), &event, &err);
    return r < 0 ? json_pack("{s:o}", "error", json_text(err.message)) : json_incref(event.event);
}

/* The table has a row for every webhook below 'root'. Files named rest.* are replies of an API. */
static void events_expect(const char *root, const char *table) {
    static const char *const folders[] = {"github", "gitlab", "gitea", "alertmanager"};
    SCOPED(json_release) json_t *rows = fixture_load(table);
    size_t files = 0;

    FOR_EACH_ITEM (row, rows) {
        SCOPED(buffer_release) Buffer body = fixture_read(root, path_text(row, "file")), form = {0};
        buffer_puts(&form, "other=1&payload=");
        for (const char *at = body.data; *at; at++)
            buffer_printf(&form, *at == ' ' ? "+" : "%%%02X", (unsigned char) *at);

        SCOPED(json_release) json_t *event = event_of(path_text(row, "source"), path_text(row, "name"), NULL, &body);
        SCOPED(json_release) json_t *twin = event_of(path_text(row, "source"), path_text(row, "name"), FORM, &form);
        assert_true(json_equal(event, twin));
        assert_int_equal(json_object_del(event, "key") == 0, !path_is(event, "kind", "ignored"));
        if (!json_equal(event, path_value(row, "event")))
            fail_msg("%s gave %s", path_text(row, "file"), json_dumps(event, 0));
    }
    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        SCOPED(memory_release) char *folder = xformat("%s/%s", root, folders[i]);
        SCOPED(strings_release) Strings names = {0};
        assert_int_equal(directory_list(AT_FDCWD, folder, &names, &(Error){0}), 0);
        FOR_EACH_STRING (name, &names)
            files += text_ends_with(name, ".json") && !text_after(name, "rest.");
    }
    assert_int_equal(files, json_array_size(rows));
}

static void every_fixture_gives_its_event_as_json_and_as_a_form(void **state) {
    (void) state;
    events_expect(FIXTURES, "events.json");
}

static void every_outside_sample_gives_its_event_as_json_and_as_a_form(void **state) {
    (void) state;
    events_expect(outside_samples(), "outside-events.json");
}

/* 'changes' are merged into the fixture, if there is one. 'expected' is part of the result; null means absent. */
typedef struct Case {
    const char *source, *name, *file, *changes, *expected;
} Case;

static json_t *case_run(const Case *c) {
    SCOPED(json_release) json_t *payload = c->file ? fixture_load(c->file) : json_object();
    SCOPED(json_release) json_t *changes = json_of(c->changes);

    json_object_update_recursive(payload, changes);
    SCOPED(memory_release) char *body = json_dumps(payload, 0);
    return event_of(c->source, c->name, "application/json", TEXT(body));
}

#define RUN(changes) "github", "workflow_run", "github/workflow_run.pull.json", "{'workflow_run': {" changes "}}"
#define STATUS(changes) "gitea", "status", "gitea/status.json", "{" changes "}"
#define PIPELINE(attributes, rest)                                                                                     \
    "gitlab", "", "gitlab/pipeline.json", "{'object_attributes': {'status': 'failed'" attributes "}" rest "}"
#define BUILD(id, reason)                                                                                              \
    ", 'builds': [{'id': " id ", 'name': 't', 'status': 'failed', 'failure_reason': '" reason "'}]"
#define GITLAB(file, changes) "gitlab", "", "gitlab/" file ".json", "{" changes "}"
#define GITEA_RUN(run, rest)                                                                                           \
    "gitea", "workflow_run", NULL,                                                                                     \
        "{'action': 'completed', 'workflow_run': {'id': 4, 'conclusion': 'failure', 'head_sha': '" SHA "', " run       \
        "}" rest "}"
#define FORGEJO_RUN(run)                                                                                               \
    "forgejo", "action_run_failure", NULL,                                                                             \
        "{'run': {'id': 4, 'status': 'failure', 'commit_sha': '" SHA "', 'repository': {'full_name': 'a/b'}, " run     \
        "}}"
#define IGNORED "{'kind': 'ignored'}"

static const Case cases[] = {
    {RUN("'conclusion': 'failure', 'id': 14030131450"), "{'kind': 'failure', 'run': 14030131450, 'pull': 46}"},
    {RUN("'conclusion': 'cancelled'"), "{'kind': 'failure', 'conclusion': 'cancelled'}"},
    {RUN("'conclusion': 'startup_failure'"), "{'conclusion': 'infrastructure'}"},
    {RUN("'conclusion': 'something_new'"), IGNORED},
    {RUN("'event': 'pull_request_target'"), IGNORED},
    {RUN("'event': 'push', 'head_branch': 'gh-readonly-queue/a/b/pr-1-f'"), IGNORED},
    {RUN("'event': 'push', 'head_branch': 'main'"), "{'ref': 'refs/heads/main', 'pull': null, 'tested': 'head'}"},
    {RUN("'head_repository': null, 'head_branch': 'main'"), "{'origin': 'fork', 'ref': null}"},
    {RUN("'head_repository': {'id': 5}"), "{'origin': 'fork', 'pull': null}"},
    {RUN("'head_branch': 'refs/heads/main'"), "{'ref': 'refs/heads/refs/heads/main'}"},
    {RUN("'head_branch': '--upload-pack=x', 'html_url': 'javascript:x'"), "{'ref': null, 'url': null}"},
    {RUN("'head_sha': '1" SHA "23456789012345678901234'"), IGNORED},
    {RUN("'head_sha': '00ffee11c0ffee11c0ffee11c0ffee11c0ffee11'"), "{'kind': 'success', 'pull': null}"},
    {RUN("'head_sha': 'HEAD'"), "{'error': 'the event has no valid commit id of 40 hex digits'}"},
    {"github", "", NULL, "{}", "{'error': 'the header X-GitHub-Event is missing'}"},
    {"github", "push", "github/push.json", "{'ref': 'refs/tags/v1'}", IGNORED},
    {"github", "pull_request", "github/pull_request.json", "{'pull_request': {'merged': true, 'head': {'repo': null}}}",
     "{'action': 'merged', 'origin': 'fork'}"},
    {"github", "issue_comment", "github/issue_comment.json",
     "{'comment': {'id': 9, 'body': 'Hi\\r\\n/darn Reject too big'}}",
     "{'pull': 46, 'issue': null, 'actor.login': 'writer', 'comment': {'id': 9, 'command': 'reject', 'argument': 'too "
     "big'}}"},
    {"github", "issue_comment", "github/issue_comment.json",
     "{'action': 'edited', 'comment': {'body': '/darn approve'}}", IGNORED},
    {"github", "issue_comment", "github/issue_comment.json", "{'comment': {'body': '/darn fix', 'user': null}}",
     "{'error': 'the event has no valid comment id and author'}"},
    {STATUS("'context': 'darn'"), IGNORED},
    {STATUS("'context': 'darned', 'state': 'error'"), "{'kind': 'failure'}"},
    {STATUS("'description': 'Has been cancelled'"), "{'conclusion': 'cancelled'}"},
    {STATUS("'target_url': 'https://u:password@ci/1', 'updated_at': '1970-01-01T02:00:01.5+02:00'"),
     "{'url': null, 'time': 1500000}"},
    {"gitea", "issue_comment", "gitea/issue_comment.json", "{'comment': {'body': '/darn fix'}}",
     "{'kind': 'comment', 'issue': null}"},
    {"gitea", "issues", "gitea/issues.json", "{'action': 'label_updated', 'issue': {'labels': [{'name': 'darn'}]}}",
     "{'issue': 3, 'labels': ['darn']}"},
    {"gitea", "pull_request", "gitea/pull_request.json", "{'pull_request': {'head': {'ref': 'refs/pull/1/head'}}}",
     "{'origin': 'fork'}"},
    {GITEA_RUN("'event': 'push', 'path': 'ci.yml@refs/heads/a@b'", ""),
     "{'origin': 'branch', 'ref': 'refs/heads/a@b'}"},
    {GITEA_RUN("'event': 'pull_request', 'path': 'ci.yml@refs/pull/7/head'", ""), "{'origin': 'unknown', 'pull': 7}"},
    {GITEA_RUN("'path': 'ci.yml@refs/pull/7/head'",
               ", 'pull_request': {'number': 7, 'head': {'sha': '" SHA "', 'repo_id': 2}, 'base': {'repo_id': 1}}"),
     "{'origin': 'fork', 'pull': 7}"},
    {GITEA_RUN("'path': 'ci.yml@refs/tags/v1'", ""), IGNORED},
    {FORGEJO_RUN("'event_payload': '{\\'ref\\': \\'refs/heads/main\\'}'"),
     "{'kind': 'failure', 'repo': 'a/b', 'ref': 'refs/heads/main'}"},
    {FORGEJO_RUN("'is_fork_pull_request': true, 'event_payload': '{\\'pull_request\\': {\\'number\\': 3}}'"),
     "{'origin': 'fork', 'pull': 3}"},
    {FORGEJO_RUN("'event_payload': '{', 'prettyref': 'main'"), "{'origin': 'unknown', 'ref': null}"},
    {FORGEJO_RUN("'event': 'pull_request', 'trigger_event': 'pull_request_target'"), IGNORED},
    {PIPELINE("", BUILD("8", "script_failure")), "{'conclusion': 'failure', 'jobs': [{'id': 8, 'name': 't', "
                                                 "'conclusion': 'failure', 'reason': 'script_failure'}]}"},
    {PIPELINE("", BUILD("8", "runner_system_failure")), "{'conclusion': 'infrastructure'}"},
    {PIPELINE("", ", 'builds': [{'status': 'failed', 'allow_failure': true}]"), "{'jobs': null}"},
    {PIPELINE("", ", 'merge_request': {'source_project_id': 2}"), "{'origin': 'fork', 'ref': null}"},
    {PIPELINE(", 'source': 'push'", ", 'merge_request': null"), "{'ref': 'refs/heads/totals', 'pull': null}"},
    {PIPELINE(", 'ref': 'refs/merge-requests/5/merge'", ", 'merge_request': null"),
     "{'pull': 5, 'tested': 'merged', 'origin': 'unknown'}"},
    {PIPELINE(", 'ref': 'refs/merge-requests/5/train'", ""), IGNORED},
    {PIPELINE(", 'tag': true", ""), IGNORED},
    {GITLAB("job", "'build_status': 'failed', 'build_allow_failure': false"),
     "{'kind': 'failure', 'run': 900, 'job': 901, 'origin': 'unknown'}"},
    {GITLAB("job", "'build_status': 'failed', 'build_allow_failure': true"), IGNORED},
    {GITLAB("note.merge_request", "'object_attributes': {'note': '/darn retry'}"),
     "{'pull': 46, 'actor.id': 7, 'comment.id': 80}"},
    {GITLAB("note.merge_request", "'object_attributes': {'note': '/darn retry', 'action': 'update'}"), IGNORED},
    {GITLAB("note.issue", "'object_attributes': {'note': '/darn fix'}, 'issue': {'confidential': true}"), IGNORED},
    {"gitlab", "", NULL,
     "{'object_kind': 'issue', 'object_attributes': {'iid': 3, 'action': 'update'}, 'changes': {'labels': "
     "{'previous': [{'title': 'a'}], 'current': [{'title': 'a'}, {'title': 'darn'}]}}}",
     "{'issue': 3, 'labels': ['darn']}"},
    {"alertmanager", "", NULL, "{'alerts': []}", "{'error': 'the event has no valid alerts'}"},
    {"alertmanager", "", "alertmanager/firing.json", "{'truncatedAlerts': 4}", "{'omitted': 4}"},
};

static void the_traps_of_each_forge_are_avoided(void **state) {
    const char *path = NULL;
    json_t *value = NULL;

    (void) state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        SCOPED(json_release) json_t *event = case_run(&cases[i]), *expected = json_of(cases[i].expected);
        json_object_foreach (expected, path, value)
            if (json_is_null(value) ? path_value(event, path) != NULL : !json_equal(path_value(event, path), value))
                fail_msg("%s should give %s, not %s", cases[i].changes, cases[i].expected, json_dumps(event, 0));
    }
}

static bool keys_equal(Case a, Case b) {
    SCOPED(json_release) json_t *first = case_run(&a), *second = case_run(&b);
    assert_non_null(json_get_text(first, "key"));
    return path_is(second, "key", json_get_text(first, "key"));
}

static void a_key_tells_a_rerun_from_a_redelivery(void **state) {
    (void) state;
    assert_true(
        keys_equal((Case){RUN("'run_attempt': 1"), NULL},
                   (Case){RUN("'run_attempt': 1, 'pull_requests': [], 'updated_at': '2030-01-01T00:00:00Z'"), NULL}));
    assert_false(keys_equal((Case){RUN("'run_attempt': 1"), NULL}, (Case){RUN("'run_attempt': 2"), NULL}));
    assert_false(keys_equal((Case){STATUS("'id': 1"), NULL}, (Case){STATUS("'id': 3"), NULL}));
    assert_false(keys_equal((Case){PIPELINE("", BUILD("8", "")), NULL}, (Case){PIPELINE("", BUILD("9", "")), NULL}));
    assert_false(keys_equal((Case){"alertmanager", "", "alertmanager/firing.json", "{}", NULL},
                            (Case){"alertmanager", "", "alertmanager/firing.json", "{'status': 'resolved'}", NULL}));
}

static void a_command_counts_only_as_the_writers_own_words(void **state) {
    static const char *const commands[] = {"/darn fix",
                                           "ok\r\n  /darn\tFIX  \r\nmore",
                                           "> /darn approve\n\n/darn fix",
                                           "```\n/darn approve\n```\n/darn fix",
                                           "```a```\n/darn fix",
                                           "<!-- -->\n/darn fix\n/darn approve"};
    static const char *const others[] = {"",
                                         "/darn",
                                         "/darnfix",
                                         "/darn fix?",
                                         "try /darn fix",
                                         "`/darn fix`",
                                         "> /darn fix",
                                         "> a\n/darn fix",
                                         "    /darn fix",
                                         "\t/darn fix",
                                         "```sh\n/darn fix",
                                         "````\n```\n/darn fix",
                                         "~~~\n```\n/darn fix",
                                         "a <!--\n/darn fix\n-->",
                                         "<PRE>\n\n/darn fix",
                                         ">>>\n\n/darn fix\n>>>",
                                         "```\n    ```\n/darn fix"};

    (void) state;
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        SCOPED(json_release) json_t *command = event_command(commands[i]);
        assert_json(command, "{'command': 'fix', 'argument': ''}");
    }
    for (size_t i = 0; i < COUNT_OF(others); i++)
        if (event_command(others[i]))
            fail_msg("a command was found in: %s", others[i]);
}

static bool passes(const char *source, const HookRequest *request, const char *secret) {
    return hook_source_find(source)->authenticate(request, TEXT(secret), &(Error){0}) == 0;
}

#define GITHUB_FAMILY_SECRET "It's a Secret to Everybody"
#define GITHUB_FAMILY_DIGEST "757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"
#define TOKEN "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"

static void each_source_takes_its_own_proof_and_no_other(void **state) {
    const Buffer *hello = TEXT("Hello, World!"), *form = TEXT("payload=Hello%2c+World%21");

    (void) state;
    assert_true(
        passes("github", REQUEST(hello, "X-Hub-Signature-256", "sha256=" GITHUB_FAMILY_DIGEST), GITHUB_FAMILY_SECRET));
    assert_false(passes("github", REQUEST(hello, "X-Hub-Signature-256", "sha256=" GITHUB_FAMILY_DIGEST), "other"));
    assert_false(passes("github",
                        REQUEST(form, "X-Hub-Signature-256", "sha256=" GITHUB_FAMILY_DIGEST, "Content-Type", FORM),
                        GITHUB_FAMILY_SECRET));
    assert_true(passes("gitea", REQUEST(form, "X-Gitea-Signature", GITHUB_FAMILY_DIGEST, "Content-Type", FORM),
                       GITHUB_FAMILY_SECRET));
    assert_true(passes("forgejo", REQUEST(hello, "X-Forgejo-Signature", GITHUB_FAMILY_DIGEST), GITHUB_FAMILY_SECRET));
    assert_false(passes("gitea",
                        REQUEST(hello, "X-Gitea-Signature", "", "X-Hub-Signature-256", "sha256=" GITHUB_FAMILY_DIGEST),
                        GITHUB_FAMILY_SECRET));
    assert_true(passes("gitlab", REQUEST(hello, "X-Gitlab-Token", "s3"), "s3"));
    assert_false(passes("gitlab", REQUEST(hello, "X-Gitlab-Token", "s"), "s3"));
    assert_false(passes("gitlab", REQUEST(hello, "X-Gitlab-Token", TOKEN), TOKEN));
    assert_true(passes("alertmanager", REQUEST(hello, "Authorization", "bearer s3"), "s3"));
    assert_true(passes("alertmanager", REQUEST(hello, "Authorization", "Basic dTpzOjM="), "s:3"));
    assert_false(passes("alertmanager", REQUEST(hello, "Authorization", "Basic czM6"), "s3"));
    assert_false(passes("alertmanager", REQUEST(hello, "Authorization", "s3"), "s3"));
}

static void a_signing_token_holds_for_five_minutes(void **state) {
    const HookRequest *request =
        REQUEST(TEXT("{\"test\": 2432232314}"), "webhook-id", "msg_p5jXN8AQM9LWM0D4loKWxJek", "webhook-timestamp",
                "1614265330", "webhook-signature", "v1,AAAA v2,x v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=");

    (void) state;
    for (int64_t skew = -301; skew <= 301; skew++)
        assert_int_equal(
            signature_check_standard(request, TEXT(TOKEN), (uint64_t) (1614265330 + skew) * USEC_PER_SEC, &(Error){0}),
            llabs(skew) <= 300 ? 0 : -EACCES);
    assert_int_equal(signature_check_standard(request, TEXT(TOKEN "BBBB"), 1614265330 * USEC_PER_SEC, &(Error){0}),
                     -EACCES);
}

static void assert_refused(const char *type, const char *start, const char *piece, size_t count, const char *cause) {
    SCOPED(buffer_release) Buffer body = {0};

    buffer_puts(&body, start);
    while (count-- > 0)
        buffer_puts(&body, piece);
    SCOPED(json_release) json_t *event = event_of("github", "push", type, &body);
    assert_contains(path_text(event, "error"), cause);
}

static void malformed_and_excessive_bodies_are_refused_with_the_cause(void **state) {
    (void) state;
    assert_refused(NULL, "{\"a\":", "[", 100000, "more than 64 levels");
    assert_refused(NULL, "{\"a\":[", "0,0,0,0,", SCAN_VALUE_LIMIT / 4, "more than 2,000,000 values");
    assert_refused(NULL, "{\"ref\":1,\"ref\":2}", "", 0, "a key occurs twice");
    assert_refused(NULL, "[]", "", 0, "must be a JSON object");
    assert_refused(FORM, "{}{}", "", 0, "something follows its end");
    assert_refused(FORM, "payload=%7", "", 0, "without two hex digits");
    assert_refused(FORM, "payload={}&payload={}", "", 0, "twice");
    assert_refused(FORM, "xpayload={}", "", 0, "no field 'payload'");
    assert_refused(FORM, "", "&", 100, "more than 64 fields");
}

static void the_scanner_agrees_with_jansson_on_damaged_text(void **state) {
    static const char original[] =
        "{\"a\": [\"long enough to skip \\ud83d\\ude00\\u00e9\\u20ac\\n\\\"\\/\", -120, true, null, []],"
        " \"b\": [-0.5e+1, {\"c\": false}]}";
    static const char damage[] = "\"\\{}[],:-+.eE0 1u\t\nd";
    static const Shape shape[] = {WANT("a"), {0}};
    unsigned seed = 1, accepted = 0;

    (void) state;
    for (int round = 0; round < 20000; round++) {
        SCOPED(json_release) json_t *ours = NULL;
        char text[sizeof original];
        json_error_t problem;

        memcpy(text, original, sizeof text);
        for (int i = round % 3; i > 0; i--)
            text[(size_t) rand_r(&seed) % (sizeof text - 1)] = damage[(size_t) rand_r(&seed) % (sizeof damage - 1)];
        int r = scan_object(text, sizeof text - 1, shape, &ours, &(Error){0});
        SCOPED(json_release) json_t *theirs = json_loads(text, JSON_REJECT_DUPLICATES, &problem);
        /* jansson also refuses half a surrogate pair, and numbers that it cannot hold. */
        if (!theirs && (strstr(problem.text, "Unicode") || strstr(problem.text, "overflow")))
            continue;
        if ((r == 0) != json_is_object(theirs))
            fail_msg("the two disagree on %s", text);
        FOR_EACH_ITEM (item, json_object_get(theirs, "a"))
            if (json_is_string(item) || json_is_integer(item))
                assert_true(json_equal(item, json_array_get(json_object_get(ours, "a"), item_index)));
        accepted += r == 0;
    }
    assert_in_range(accepted, 7000, 15000);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_fixture_gives_its_event_as_json_and_as_a_form),
        cmocka_unit_test(every_outside_sample_gives_its_event_as_json_and_as_a_form),
        cmocka_unit_test(the_traps_of_each_forge_are_avoided),
        cmocka_unit_test(a_key_tells_a_rerun_from_a_redelivery),
        cmocka_unit_test(a_command_counts_only_as_the_writers_own_words),
        cmocka_unit_test(each_source_takes_its_own_proof_and_no_other),
        cmocka_unit_test(a_signing_token_holds_for_five_minutes),
        cmocka_unit_test(malformed_and_excessive_bodies_are_refused_with_the_cause),
        cmocka_unit_test(the_scanner_agrees_with_jansson_on_damaged_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
