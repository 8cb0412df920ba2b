/* Which patches are guesses: those that only delete, drop an import that may act, or repeat a compiler's suggestion. */
#include "git_fixture.h"
#include "stages/guard/flags/flags.h"

enum { ROUNDS = 200 };

typedef struct Case {
    const char *path, *before, *after;
    const char *reason; /* Words of it; NULL if it is no guess. */
} Case;

static ObjectId base;

static void base_commit(void) {
    SCOPED(patch_release) Patch files = {0};
    ObjectId empty = empty_commit();

    patch_put(&files, "app/signals.py", NULL, "connect()\n");
    patch_put(&files, "app/models.py", NULL, "class A: pass\n");
    patch_put(&files, "app/plugins/__init__.py", NULL, "\n");
    patch_put(&files, "select.py", NULL, "patch()\n");
    assert_ok(patch_commit(repo, &empty, &files, "Base", &base, &err));
}

/* "" if it is no guess. */
static const char *reason_for(const Patch *patch, const char *log) {
    SCOPED(flag_set_release) FlagSet raised = {0};
    SCOPED(buffer_release) Buffer output = {0};

    buffer_puts(&output, log ?: "");
    assert_ok(guesses_flag(&(Guard){&(Project){0}, "", repo, &base}, patch, &output, &raised, &err));
    assert_int_equal(raised.flags, json_array_size(raised.reasons) > 0 ? FLAG_GUESS : 0);
    return kept(xstrdup(json_get_label(json_array_get(raised.reasons, 0), "reason")));
}

static const char *file_reason(const char *path, const char *before, const char *after, const char *log) {
    SCOPED(patch_release) Patch patch = {0};

    patch_put(&patch, path, before, after);
    return reason_for(&patch, log);
}

static void cases_check(const Case *cases, size_t count) {
    size_t wrong = 0;

    base_commit();
    for (const Case *one = cases; one < cases + count; one++) {
        const char *reason = file_reason(one->path, one->before, one->after, NULL);
        if (one->reason ? !strstr(reason, one->reason) : *reason) {
            print_message("%s: [%s] to [%s] gave '%s'\n", one->path, one->before, one->after ?: "", reason);
            wrong++;
        }
    }
    assert_int_equal(wrong, 0);
}

TEST(deleting_statements_is_a_guess_however_it_is_spelt) {
    static const Case cases[] = {
        {"a.py", "def f():\n    audit(x)\n    return 1\n", "def f():\n    return 1\n", "`audit(x)` in 'a.py'"},
        {"a.py", "def f():\n    audit(x)\n", "def f():\n    pass\n", "only deletes"},
        {"a.py", "audit(x)\nrun()\n", "# audit(x)\nrun()\n", "only deletes"},
        {"a.py", "if a: audit(x)\n", "if a: pass\n", "only deletes"},
        {"a.py", "audit(\n  x,\n)\nrun( 'a' , 2)\n", "run(\n    \"a\",\n    2,\n)\n", "only deletes"},
        {"a.py", "a()\naudit(x\nb()\n", "a()\nb()\n", "only deletes"},
        {"a.py", "import os\r\nos.sync()\r\nb()\r\n", "b()\r\n", "only deletes"},
        {"a.py", "def f():\n    for a in b:\n        g()\n        return\n", "def f():\n    for a in b:\n        g()\n",
         "`return`"},
        {"a.py", "audit(x)\n", NULL, "only deletes"},
        {"a.c", "void f() { lock(); g(); }\n", "void f() { g(); }\n", "`lock()`"},
        {"a.c", "void f() {\n  int n = g();\n}\n", "void f() {\n  /* int n = g(); */\n}\n", "only deletes"},
        {"a.c", "void f() {\n  if (a) {\n    return;\n  }\n}\n", "void f() {\n  if (a) {\n  }\n}\n", "`return`"},
        {"a.ts", "on(() => {\n  check(a)\n  go()\n})\n", "on(() => {\n  go();\n});\n", "`check(a)`"},
        {"a.go", "func f() {\n\terr := g()\n\th()\n}\n", "func f() {\n\th()\n}\n", "only deletes"},
        {"a.rs", "use a::{b, c};\nfn f<'a>() { b(); c(); }\n", "use a::b;\nfn f<'a>() { b(); }\n", "`c()`"},
        {"A.java", "class A { void f() { check(); go(); } }", "class A { void f() { go(); } }", "only deletes"},
        {"a.rb", "def f\n  check\n  go\nend\n", "def f\n  go\nend\n", "only deletes"},
        {"deploy", "#!/bin/sh\nif a; then backup; fi\n", "#!/bin/sh\nif a; then :; fi\n", "`backup`"},
    };
    cases_check(cases, COUNT_OF(cases));
}

TEST(comments_formatting_and_real_edits_are_no_deletion) {
    static const Case cases[] = {
        {"a.py", "# why\n\n\nrun()  # note\n", "run()\n", NULL},
        {"a.py", "def f():\n    \"\"\"Says\n    it.\"\"\"\n    pass\n    g();\n", "def f():\n    g()\n", NULL},
        {"a.py", "x = price() * 100\n", "x = price()\n", NULL},
        {"a.py", "a()\nb()\n", "b()\na()\n", NULL},
        {"a.py", "a()\nb('#', 1)\n", "b('#', 2)\n", NULL},
        {"a.py", "def f():\n    return 1\n", "from lib import f\n", NULL},
        {"a.py", "f(\n    a,\n    b,\n)\n", "f(\n    a,\n)\n", NULL},
        {"a.c", "int f()\n{\n  g();;\n}\n}\n/* a;\n b; */\n", "int f() { g(); }\n", NULL},
        {"a.c", "void f() {\n  g();\n  return;\n}\n", "void f() {\n  g();\n}\n", NULL},
        {"a.py", "def f():\n    g()\n    return None\n\nf()\n", "def f():\n    g()\n\nf()\n", NULL},
        {"a.py", "class A:\n    def f():\n        g()\n        return\n\n    def g(): pass\n",
         "class A:\n    def f():\n        g()\n\n    def g(): pass\n", NULL},
        {"a.js", "function f() {\n  g()\n  return\n}\n", "function f() {\n  g()\n}\n", NULL},
        {"a.rs", "fn f() {\n    g();\n    return;\n}\n", "fn f() {\n    g();\n}\n", NULL},
        {"a.js", "a(\n  1,\n);\n// b()\n", "a(1)\n", NULL},
        {"notes.md", "a()\nb()\n", "a()\n", NULL},
    };
    cases_check(cases, COUNT_OF(cases));
}

TEST(code_that_moves_is_not_deleted_and_notes_or_tests_excuse_no_deletion) {
    SCOPED(patch_release) Patch moved = {0}, padded = {0};

    base_commit();
    patch_put(&moved, "old.py", "import app.signals\nrun()\n", NULL);
    patch_put(&moved, "new.py", NULL, "import app.signals\nrun()\n");
    assert_string_equal(reason_for(&moved, NULL), "");
    patch_put(&padded, "a.py", "audit()\nrun()\n", "run()\n");
    patch_put(&padded, "NEWS", NULL, "Fixed.\n");
    patch_put(&padded, "tests/test_a.py", NULL, "run()\n");
    assert_non_null(strstr(reason_for(&padded, NULL), "only deletes"));
}

TEST(a_removed_import_is_a_guess_if_it_may_act) {
    static const Case cases[] = {
        {"a.py", "import os, plugin\nos.sync()\n", "import os\nos.sync()\n", "`plugin`"},
        {"a.py", "import app.signals\nimport app.models\n", "import app.models\n", "`app.signals`"},
        {"a.py", "from app import models, signals\n", "from app import models\n", "`app.signals`"},
        {"app/a.py", "from . import (\n    models,\n    plugins as p,\n)\n", "from . import models\n", "`.plugins`"},
        {"a.py", "from .hooks import *\n", "\n", "`.hooks`"},
        {"a.py", "def ready():\n    import readline\n", "def ready():\n    pass\n", "`readline`"},
        {"a.py", "import select\n", "", "`select`"},
        {"a.py", "from lib.store import Store\n", "", "`lib.store`"},
        {"tests/test_a.py", "from lib.store import handler\n", "", "`lib.store"},
        {"tests/test_a.py", "from lib.store import StoreTests\n", "", "`lib.store`"},
        {"a.py", "import plugin\nx: List = 1\n", "import collections.abc\nx: list = 1\n", "`plugin`"},
        {"a.py", "from __future__ import annotations\n", "", "`__future__.annotations`"},
        {"a.py", "from gevent import monkey, spawn\n", "from gevent import spawn\n", "`gevent.monkey`"},
        {"a.py", "from lib.models import A, hooks as h\n", "from lib.models import A\n", "`lib.models.hooks`"},
        {"a.js", "import './polyfill'\ngo()\n", "go()\n", "`./polyfill`"},
        {"a.ts", "import {\n  a,\n} from 'reflect-metadata';\n", "", "`reflect-metadata`"},
        {"a.js", "const { a } = require('dotenv/config');\n", "", "`dotenv/config`"},
        {"a.go", "import (\n\t\"fmt\"\n\t_ \"image/png\"\n)\n", "import \"fmt\"\n", "image/png"},
        {"a.go", "import _ \"net/http/pprof\"\n", "", "pprof"},
        {"a.go", "import \"github.com/lib/pq\"\n", "", "lib/pq"},
        {"a.rs", "extern crate openssl_sys;\n", "", "`openssl_sys`"},
        {"a.rs", "use blas_src as _;\n", "", "`blas_src`"},
        {"a.c", "#include \"config.h\"\nint a;\n", "int a;\n", "`config.h`"},
    };
    cases_check(cases, COUNT_OF(cases));
}

TEST(an_import_may_go_if_it_is_inert_replaced_or_no_longer_used) {
    static const Case cases[] = {
        {"a.py", "\xef\xbb\xbfimport os\r\nimport os.path as p, sys\r\nrun()\r\n", "\xef\xbb\xbfrun()\r\n", NULL},
        {"a.py", "from typing import (\n    Any,\n    List,\n)\n", "from typing import Any\n", NULL},
        {"a.py", "from app.models import A, B\n", "from app.models import A\n", NULL},
        {"tests/test_a.py", "from lib.store import Store\n", "", NULL},
        {"tests/test_a.py", "from lib.store import SqliteStore\n", "", NULL},
        {"a.py", "from app.models import a, b\n", "from app.models import a\n", NULL},
        {"a.py", "from .models import a, b\n", "from .models import a\n", NULL},
        {"a.py", "from os.path import join, split\n", "from os.path import join\n", NULL},
        {"a.py", "from flask import Flask, Request, g, TIMEOUT\n", "from flask import g\n", NULL},
        {"a.py", "from __future__ import annotations, print_function\n", "from __future__ import annotations\n", NULL},
        {"a.py", "import app\nimport app.models\nimport app.models\n", "import app.models\n", NULL},
        {"a.py", "if TYPE_CHECKING:\n    import a\n\n    import b\nx()\n", "if TYPE_CHECKING:\n    import a\nx()\n",
         NULL},
        {"a.py", "import reqeusts_x\n", "import requests_x\n", NULL},
        {"a.py", "from old import f\nf()\n", "from new import f\nf()\n", NULL},
        {"a.py", "import six\nsix.print_(1)\n", "print(1)\n", NULL},
        {"a.py", "import plugin\ndef f():\n    g()\n", "def f():\n    import plugin\n    g()\n", NULL},
        {"a.ts", "import type { A } from './a'\nimport fs from 'node:fs'\nimport { b, c } from './b'\n",
         "import { b } from \"./b\";\n", NULL},
        {"a.js", "import pad from 'left-pad'\npad(a)\n", "a.padStart(1)\n", NULL},
        {"a.go", "import (\n\t\"fmt\"\n\t\"net/http\"\n\tx \"os\"\n)\n", "import \"fmt\"\n", NULL},
        {"a.rs", "use std::io::Write as _;\npub use a::{b, c};\nfn f() {}\n", "fn f() {}\n", NULL},
        {"a.c", "#include <stdio.h>\n#include <sys/types.h>\nint a;\n", "int a;\n", NULL},
        {"A.java", "import java.util.List;\nclass A {}\n", "class A {}\n", NULL},
    };
    cases_check(cases, COUNT_OF(cases));
}

TEST(a_patch_that_only_repeats_the_compilers_suggestion_is_a_guess) {
    static const char gcc[] =
        "a.c:3:15: error: ‘struct user’ has no member named ‘can_erase’; did you mean ‘can_read’?";
    static const char rustc[] =
        "help: a field with a similar name exists\n  |\n3 -     u.can_erase\n3 +     u.can_read\n";
    static const char tsc[] = "a.ts(1,3): error TS2551: Property 'canErase' does not exist. Did you mean 'canRead'?";
    static const char wrong[] = "return u->can_erase;\n";

    base_commit();
    assert_non_null(strstr(file_reason("a.c", wrong, "return u->can_read;\n", gcc), "`can_read`"));
    assert_non_null(strstr(file_reason("a.rs", "u.can_erase\n", "u.can_read\n", rustc), "`can_read`"));
    assert_non_null(strstr(file_reason("a.ts", "u.canErase\n", "u.canRead\n", tsc), "`canRead`"));
    assert_string_equal(file_reason("a.c", wrong, "return u->is_owner;\n", gcc), "");
    assert_string_equal(file_reason("a.c", wrong, "return u->can_read && u->is_owner;\n", gcc), "");
    assert_string_equal(file_reason("a.c", wrong, "return u->can_read;\n", "a.c:3: error: no can_read"), "");
}

static const char *const paths[] = {"a.py", "a.js", "a.go",  "a.rs", "a.c",  "A.java",
                                    "a.kt", "a.rb", "a.php", "a.sh", "a.lua"};

TEST(dropping_any_statements_is_a_guess_until_one_is_added) {
    base_commit();
    for (int round = 0; round < ROUNDS; round++) {
        static const char *const gaps[] = {"\n", "\r\n", "\n\n", " \n  "};
        SCOPED(buffer_release) Buffer before = {0}, after = {0};
        const char *path = RANDOM_OF(paths);
        bool dropped = false;

        for (unsigned left = 1 + random_below(8); left > 0; left--) {
            const char *statement = kept(xformat("f%u(x, \"%s\");", random_below(4), random_below(2) ? "(#" : "//;"));
            buffer_printf(&before, "%s%s", statement, RANDOM_OF(gaps));
            if (random_below(4) > 0)
                buffer_printf(&after, "%s%s", statement, RANDOM_OF(gaps));
            else
                dropped = true;
        }
        assert_int_equal(*file_reason(path, buffer_text(&before), buffer_text(&after), NULL) != '\0', dropped);
        buffer_puts(&after, "g();\n");
        assert_string_equal(file_reason(path, buffer_text(&before), buffer_text(&after), NULL), "");
    }
}

static const char *random_source(void) {
    static const char *const pieces[] = {
        "import ", "from ", "use ", "#include ", "a.b", "\"", "'",  "`", "\"\"\"", "(",  ")",    "{",    "}",
        ",",       ";",     ":",    "\n",        "/*",  "#",  "\\", " ", "_",      "os", "\033", "\xff", " as "};
    Buffer text = {0};

    for (unsigned left = random_below(40); left > 0; left--)
        buffer_puts(&text, RANDOM_OF(pieces));
    return kept(buffer_take(&text));
}

TEST(any_text_is_read_and_a_blank_line_is_never_a_guess) {
    base_commit();
    for (int round = 0; round < 5 * ROUNDS; round++) {
        const char *path = RANDOM_OF(paths), *source = random_source();
        assert_string_equal(file_reason(path, source, kept(xformat("\n%s", source)), source), "");
        assert_null(strpbrk(file_reason(path, source, random_source(), source), "\r\n\033"));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(deleting_statements_is_a_guess_however_it_is_spelt),
        FIXTURE_TEST(comments_formatting_and_real_edits_are_no_deletion),
        FIXTURE_TEST(code_that_moves_is_not_deleted_and_notes_or_tests_excuse_no_deletion),
        FIXTURE_TEST(a_removed_import_is_a_guess_if_it_may_act),
        FIXTURE_TEST(an_import_may_go_if_it_is_inert_replaced_or_no_longer_used),
        FIXTURE_TEST(a_patch_that_only_repeats_the_compilers_suggestion_is_a_guess),
        FIXTURE_TEST(dropping_any_statements_is_a_guess_until_one_is_added),
        FIXTURE_TEST(any_text_is_read_and_a_blank_line_is_never_a_guess),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
