#include "scratch_fixture.h"
#include "stages/promote/release/releases.h"

enum { FILE_COUNT = 24 };

static char *file_name(unsigned *seed, int number) {
    static const char *const folders[] = {"", "a/", "a/b/", "a b/\n/", "\xff/"};
    return xformat("top/%s%d", folders[(size_t) rand_r(seed) % COUNT_OF(folders)], number);
}

static void file_put(const char *path, const char *content, bool as_link) {
    SCOPED(memory_release) char *folder = path_parent(path);

    assert_int_equal(directory_create(AT_FDCWD, folder, 0700, &(Error){0}), 0);
    (void) unlink(path);
    if (as_link)
        assert_int_equal(symlink(content, path), 0);
    else
        scratch_write(path, content, strlen(content));
}

static void exactly_what_was_added_or_changed_survives_a_removal(void **state) {
    (void) state;
    for (unsigned round = 1; round <= 20; round++) {
        SCOPED(strings_release) Strings names = {0}, taken = {0}, loaded = {0};
        bool existed[FILE_COUNT], link[FILE_COUNT], foreign[FILE_COUNT];
        unsigned seed = round;
        size_t count = 0;
        Error err = {0};

        file_put("top/first", "x", false);
        for (int i = 0; i < FILE_COUNT; i++) {
            strings_adopt(&names, file_name(&seed, i));
            existed[i] = rand_r(&seed) % 4 > 0;
            link[i] = rand_r(&seed) % 4 == 0;
            if (existed[i])
                file_put(names.items[i], "..", link[i]);
        }
        assert_int_equal(inventory_take("top", PERIOD_ANY, &taken, &err), 0);
        assert_int_equal(inventory_save("list", &taken, &err), 0);
        assert_int_equal(inventory_load("list", &loaded, &err), 0);
        assert_int_equal(inventory_compare("top", &loaded, false, &count, &err), 0);
        assert_int_equal(count, 0);

        /* The same again, other bytes of the same length, or the same bytes as the other kind. */
        for (int i = 0; i < FILE_COUNT; i++) {
            int change = rand_r(&seed) % 3;
            file_put(names.items[i], change == 1 ? "./" : "..", link[i] != (change == 2));
            foreign[i] = !existed[i] || change > 0;
        }
        assert_int_equal(inventory_compare("top", &loaded, true, &count, &err), 0);
        for (int i = 0; i < FILE_COUNT; i++)
            assert_int_equal(faccessat(AT_FDCWD, names.items[i], F_OK, AT_SYMLINK_NOFOLLOW) == 0, foreign[i]);
        assert_int_equal(access("list", F_OK), 0);
        assert_int_equal(tree_remove(AT_FDCWD, "top", &err), 0);
    }
}

static void only_bytecode_goes_unlisted(void **state) {
    size_t count = 0;

    (void) state;
    file_put("top/__pycache__/a.pyc", "x", false);
    file_put("top/__pycache__/notes", "x", false);
    file_put("top/b.pyc", "x", false);
    assert_int_equal(mkfifo("top/pipe", 0600), 0);
    assert_int_equal(inventory_compare("top", &(Strings){0}, true, &count, &(Error){0}), 0);
    assert_int_equal(count, 3);
    assert_int_equal(access("top/__pycache__/a.pyc", F_OK), -1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(exactly_what_was_added_or_changed_survives_a_removal),
        scratch_test(only_bytecode_goes_unlisted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
