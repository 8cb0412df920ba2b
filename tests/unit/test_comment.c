/* The comment, rendered from seeded hostile facts and read back by a small Markdown scanner. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "base/text.h"
#include "hooks/event.h"
#include "words/comment.h"
#include "words/render.h"

/* In every hostile text, and in none of darn's own. */
#define TAINT "Zq"

static uint64_t seed = 1;

static size_t below(size_t bound) {
    seed = seed * 6364136223846793005U + 1442695040888963407U;
    return (size_t) (seed >> 33) % bound;
}

static void hostile_put(Buffer *out, size_t most) {
    static const char *const pieces[] = {
        "`",
        "```",
        "````\n",
        "\n```\n",
        "~~~",
        "\n",
        "\r",
        "\r\n",
        "\n\n",
        "<!--",
        "-->",
        "<pre>",
        "</pre>",
        "</details>",
        "@all",
        "\n/merge",
        "\n/darn approve\n",
        "\n /darn fix\n",
        "\n>>>\n",
        "\\",
        "|",
        " ",
        "\t",
        "\x1b[0m",
        "\xff",
        "\xe2\x80\xae",
        "\U0001F9F6",
        "é",
        "[a](http://b)",
        "````````````````````````````````````````",
        TAINT,
    };

    for (size_t count = below(most + 1); count > 0; count--) {
        buffer_puts(out, pieces[below(COUNT_OF(pieces))]);
        buffer_puts(out, below(3) == 0 ? TAINT : "");
    }
}

static json_t *hostile(size_t most) {
    SCOPED(buffer_release) Buffer text = {0};

    hostile_put(&text, most);
    return json_textn(buffer_text(&text), text.size);
}

static json_t *hostile_list(void) {
    json_t *list = json_array();

    for (size_t count = below(14); count > 0; count--)
        json_array_append_new(list, hostile(30));
    return list;
}

static json_t *hostile_object(const char *keys) {
    SCOPED(strings_release) Strings names = {0};
    json_t *object = json_object();

    strings_split(&names, keys, strlen(keys), ' ');
    FOR_EACH_STRING (name, &names)
        json_object_set_new(object, name + (*name == '*'), *name == '*' ? hostile_list() : hostile(60));
    return object;
}

static json_t *hostile_objects(const char *keys) {
    json_t *list = json_array();

    for (size_t count = below(12); count > 0; count--)
        json_array_append_new(list, hostile_object(keys));
    return list;
}

static json_t *hostile_facts(void) {
    static const char *const states[] = {"waiting", "verified", "unfixed", "promoted", "needs-human", "superseded"};
    static const char *const approvals[] = {"comment", "terminal", NULL};
    json_t *facts = hostile_object("sha merged stage reason action *checks");
    json_t *fix = hostile_object("fixer reason digest base *flags");
    json_t *failure = hostile_object("failed_check *failed_tests *known_failures");
    SCOPED(buffer_release) Buffer patch = {0};

    hostile_put(&patch, below(2) ? 100 : 12000);
    json_object_set_new(fix, "patch", json_bytes(buffer_text(&patch), patch.size));
    json_set_text(fix, "verdict", below(3) ? "passed" : "refused");
    json_object_set_new(failure, "excerpt", hostile(1500));
    json_object_set_new(failure, "culprit", hostile_object("commit subject *files"));
    json_object_set_new(failure, "drifted", hostile_objects("name from to"));
    json_object_update_new(
        facts,
        json_pack("{s:s, s:i, s:s, s:s?, s:b, s:o, s:o, s:o, s:o, s:o, s:o?, s:o?, s:{s:i, s:o}}", "project", "a--b",
                  "id", 7, "state", states[below(COUNT_OF(states))], "approval", approvals[below(3)], "outdated",
                  below(2) == 0, "fix", fix, "failure", failure, "jobs", hostile_objects("name step skip"), "pushes",
                  hostile_objects("sha branch detail"), "candidates", hostile_objects("fixer verdict reason *flags"),
                  "notice", below(2) ? hostile_object("login command text") : NULL, "group",
                  below(4) ? NULL : hostile_object("ref state"), "staleness", "commits_behind", 2, "overlap",
                  hostile_list()));
    return facts;
}

/* By CommonMark's rule: a span ends at the next run of the same length. It must end on its own line. */
static void spans_skip(const char *at, const char *end, Buffer *prose) {
    while (at < end) {
        size_t opener = strspn(at, "`");
        if (opener == 0) {
            buffer_append(prose, at++, 1);
            continue;
        }
        size_t run = 0;
        for (at += opener; run != opener; at += run ?: 1) {
            assert_true(at < end);
            run = strspn(at, "`");
        }
    }
    buffer_puts(prose, "\n");
}

/* What a forge would read as Markdown, and the content of the block marked "diff". */
static void markdown_split(const char *body, Buffer *prose, Buffer *diff) {
    size_t fence = 0;
    bool in_diff = false;

    for (const char *line = body; *line;) {
        const char *end = strchrnul(line, '\n'), *start = line + strspn(line, " \t");
        size_t run = strspn(start, "`");
        assert_int_not_equal(*line, '/');
        if (fence && run >= fence) {
            assert_ptr_equal(line + fence, end);
            fence = 0;
        } else if (fence && in_diff) {
            buffer_append(diff, line, (size_t) (end + 1 - line));
        } else if (!fence && run >= 3) {
            fence = run;
            in_diff = text_after(start + run, "diff\n");
        } else if (!fence) {
            spans_skip(line, end, prose);
        }
        line = end + (*end == '\n');
    }
    assert_int_equal(fence, 0);
}

static void other_peoples_text_stays_in_code_and_within_the_limit(void **state) {
    (void) state;
    for (int round = 0; round < 150; round++) {
        SCOPED(json_release) json_t *facts = hostile_facts();
        SCOPED(buffer_release) Buffer prose = {0}, diff = {0};
        size_t limit = COMMENT_LEAST_LIMIT + below(60000);
        bool exact;
        SCOPED(memory_release) char *body = comment_render(facts, limit, &exact);
        SCOPED(memory_release) char *valid = text_to_utf8(body, strlen(body));

        assert_in_range(strlen(body), 1, limit);
        assert_string_equal(body, valid);
        assert_null(strpbrk(body, "\r\x1b"));
        assert_non_null(text_after(body, "<!-- darn:612d2d62 -->\n### darn: "));
        assert_null(event_command(body));
        markdown_split(body, &prose, &diff);
        assert_null(strstr(prose.data, TAINT));
        assert_null(strpbrk(prose.data, "@\\|~["));
    }
}

static char *patch_render(const Buffer *patch, size_t limit, bool *ret_exact) {
    SCOPED(json_release)
    json_t *facts = json_pack("{s:s, s:i, s:s, s:{s:s, s:o}}", "project", "shop", "id", 7, "state", "verified", "fix",
                              "verdict", "passed", "patch", json_bytes(patch->data, patch->size));
    return comment_render(facts, limit, ret_exact);
}

static void a_patch_is_exact_or_says_that_it_is_not(void **state) {
    static const char *const lines[] = {" ```\n", "+````\n", " /darn fix\n", "-é \t\n", " \n", "+<!--\n", "+@all\n"};
    int exact_ones = 0;

    (void) state;
    for (int round = 0; round < 200; round++) {
        SCOPED(buffer_release) Buffer patch = {0}, prose = {0}, diff = {0};
        bool exact;
        for (size_t count = 1 + below(2000); count > 0; count--)
            buffer_puts(&patch, lines[below(COUNT_OF(lines))]);
        SCOPED(memory_release) char *body = patch_render(&patch, COMMENT_LEAST_LIMIT, &exact);

        markdown_split(body, &prose, &diff);
        assert_int_equal(exact, buffer_equal(&diff, &patch));
        assert_int_equal(exact, !strstr(buffer_text(&prose), "not the whole patch"));
        assert_true(exact || patch.size > COMMENT_LEAST_LIMIT - 1024);
        exact_ones += exact;
    }
    assert_in_range(exact_ones, 50, 150);
}

static void a_patch_with_crlf_is_also_given_encoded(void **state) {
    SCOPED(buffer_release) Buffer patch = {0};
    bool exact;

    (void) state;
    buffer_puts(&patch, "-a\r\n+b\r\n");
    SCOPED(memory_release) char *body = patch_render(&patch, COMMENT_LEAST_LIMIT, &exact);
    assert_false(exact);
    assert_non_null(strstr(body, "```diff\n-a\n+b\n```"));
    assert_non_null(strstr(body, "```text\nLWENCitiDQo=\n```"));
}

static void a_span_is_cut_between_characters(void **state) {
    SCOPED(buffer_release) Buffer out = {0};

    (void) state;
    markdown_span(&out, "`é\U0001F9F6", 6);
    assert_string_equal(out.data, "`` `é… ``");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(other_peoples_text_stays_in_code_and_within_the_limit),
        cmocka_unit_test(a_patch_is_exact_or_says_that_it_is_not),
        cmocka_unit_test(a_patch_with_crlf_is_also_given_encoded),
        cmocka_unit_test(a_span_is_cut_between_characters),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
