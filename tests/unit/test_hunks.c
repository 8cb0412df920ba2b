#include <stdatomic.h>

#include "git/hunks.h"
#include "git_fixture.h"
#include "stages/common/shrink.h"
#include "stages/guard/flags/undo.h"

enum { ITEM_LIMIT = 64 };

/* Text with CRLF or without its last line end, links, executables, binary files and absent ones. */
static Entry random_side(void) {
    Entry entry = random_entry();

    if (random_below(8) == 0)
        entry_release(&entry);
    else if (entry.mode != ENTRY_LINK && random_below(8) == 0)
        buffer_append(&entry.content, "\0\n", 2);
    return entry;
}

TEST(all_hunks_give_the_patch_and_any_subset_is_the_reverse_of_the_rest) {
    for (uint64_t seed = 0; seed < 2000; seed++) {
        SCOPED(patch_release) Patch patch = {0}, whole = {0}, part = {0}, opposite = {0}, again = {0};
        SCOPED(hunks_release) Hunks hunks = {0};
        SCOPED(buffer_release) Buffer undone = {0};
        bool all[ITEM_LIMIT], keep[ITEM_LIMIT];

        random_state = seed;
        Entry before = random_side(), after = random_side();
        patch_add(&patch, "f", &before, &after);
        assert_ok(hunks_split(&patch, &hunks, &err));
        for (size_t i = 0; i < hunks.count; i++)
            all[i] = true, keep[i] = random_below(2);
        hunks_select(&hunks, all, &whole);
        assert_patches_equal(&whole, &patch);
        patch_reverse(&patch, &opposite);
        patch_reverse(&opposite, &again);
        assert_patches_equal(&again, &patch);
        if (patch.count == 0)
            continue;

        /* The same file, built from the other end. */
        const PatchFile *file = patch.files;
        EntryMode mode = file->after.mode;
        size_t at = 0;
        for (const Hunk *hunk = hunks.items; hunk < hunks.items + hunks.count; hunk++) {
            if (keep[hunk - hunks.items])
                continue;
            mode = hunk->kind == HUNK_LINES ? mode : file->before.mode;
            buffer_append(&undone, buffer_text(&file->after.content) + at, hunk->after.start - at);
            buffer_append(&undone, buffer_text(&file->before.content) + hunk->before.start, hunk->before.size);
            at = hunk->after.start + hunk->after.size;
        }
        buffer_append(&undone, buffer_text(&file->after.content) + at, file->after.content.size - at);
        hunks_select(&hunks, keep, &part);
        assert_true(entry_equal(part.count > 0 ? &part.files->after : &file->before, &(Entry){mode, undone}));
    }
}

TEST(any_subset_of_the_hunks_between_two_trees_can_be_committed) {
    ObjectId empty = empty_commit(), result;

    for (uint64_t seed = 0; seed < 25; seed++) {
        SCOPED(patch_release) Patch patch = {0}, part = {0};
        SCOPED(hunks_release) Hunks hunks = {0};

        random_state = seed;
        ObjectId from = random_commit(&empty), to = random_commit(&empty);
        assert_ok(patch_between(repo, &from, &to, &patch, &err));
        assert_ok(hunks_split(&patch, &hunks, &err));
        SCOPED(memory_release) bool *keep = xalloc(hunks.count + 1);
        for (size_t i = 0; i < hunks.count; i++)
            keep[i] = random_below(2);
        hunks_select(&hunks, keep, &part);
        assert_ok(patch_commit(repo, &from, &part, "Part", &result, &err));
    }
}

TEST(changes_one_line_apart_are_two_hunks) {
    SCOPED(patch_release) Patch patch = {0}, part = {0};
    SCOPED(hunks_release) Hunks hunks = {0};

    patch_put(&patch, "f", "a\r\nb\r\nc", "A\r\nb\r\nc\r\nd");
    assert_ok(hunks_split(&patch, &hunks, &err));
    assert_int_equal(hunks.count, 2);
    hunks_select(&hunks, (bool[]){false, true}, &part);
    assert_string_equal(part.files->after.content.data, "a\r\nb\r\nc\r\nd");
}

typedef struct Needs {
    size_t count;
    bool items[ITEM_LIMIT];
    atomic_size_t calls;
    size_t breaks_at;
} Needs;

static int has_needed(void *userdata, const bool *keep, Error *cause) {
    Needs *needs = userdata;

    if (++needs->calls == needs->breaks_at)
        return error_set(cause, -EIO, "the test broke");
    for (size_t i = 0; i < needs->count; i++)
        if (needs->items[i] && !keep[i])
            return 0;
    return 1;
}

TEST(shrinking_finds_exactly_the_needed_items_and_a_limit_leaves_a_set_that_passes) {
    for (uint64_t seed = 0; seed < 300; seed++) {
        bool keep[ITEM_LIMIT], hint[ITEM_LIMIT];
        Shrunk shrunk;

        random_state = seed;
        Needs needs = {.count = 1 + random_below(ITEM_LIMIT)};
        for (unsigned left = 1 + random_below(4); left > 0; left--)
            needs.items[random_below(needs.count)] = true;
        for (size_t i = 0; i < needs.count; i++)
            keep[i] = true, hint[i] = random_below(4);
        Shrink shrink = {
            needs.count, has_needed, &needs, seed % 2 ? hint : NULL, .width = seed % 4, .run_limit = seed % 3 ? 0 : 5};

        assert_ok(shrink_run(&shrink, keep, &shrunk, &err));
        assert_int_equal(shrunk.runs, needs.calls);
        assert_true(shrink.run_limit ? shrunk.runs <= shrink.run_limit : shrunk.minimal);
        assert_int_equal(has_needed(&needs, keep, &err), 1);
        if (shrunk.minimal)
            assert_memory_equal(keep, needs.items, needs.count);
    }
}

TEST(one_item_of_64_takes_at_most_12_runs_and_an_error_or_a_deadline_stops_the_search) {
    Needs needs = {.count = ITEM_LIMIT, .items[ITEM_LIMIT - 1] = true, .breaks_at = 1};
    Shrink shrink = {.count = ITEM_LIMIT, .passes = has_needed, .userdata = &needs, .deadline_usec = 1};
    bool keep[ITEM_LIMIT];
    Shrunk shrunk;

    memset(keep, true, sizeof keep);
    assert_ok(shrink_run(&shrink, keep, &shrunk, &err));
    assert_true(shrunk.runs == 0 && !shrunk.minimal && shrunk.kept == ITEM_LIMIT);
    shrink.deadline_usec = 0;
    assert_fails(shrink_run(&shrink, keep, &shrunk, &err), -EIO, "the test broke");
    assert_ok(shrink_run(&shrink, keep, &shrunk, &err));
    assert_true(shrunk.runs <= 12 && shrunk.kept == 1);
}

/* "" if the change to 'f' undoes no commit. */
static const char *undone_by(const char *after) {
    SCOPED(patch_release) Patch patch = {0};
    ObjectId head = id_of("repo.git", "main");
    Undoing undoing;

    patch_put(&patch, "f", kept(xformat("%s\n", sh("cat work/f"))), after);
    if (!patch_undoes_commit(repo, &head, &patch, &undoing))
        return "";
    return kept(xformat("%s%s", undoing.commit.subject, undoing.loses_work ? " lost" : ""));
}

TEST(a_patch_undoes_a_commit_only_if_it_reverses_one_of_its_hunks) {
    sh("git init -q work; cd work; put() { printf '%%s\\n' \"$@\" > f; }; put a b c d; save Start; "
       "put a new feature b c d; save Feature; put a new feature b c slip; save Slip; "
       "put a new feature b ' c' slip; save Indent; git push -q ../repo.git main");

    assert_string_equal(undone_by("a\nb\n c\nslip\n"), "Feature lost");
    assert_string_equal(undone_by("a\nnew\nfeature\nb\n c\nd\n"), "Slip");
    assert_string_equal(undone_by("a\nb\nc\nd\n"), "Feature lost");
    assert_string_equal(undone_by("a\nnew\nfeature\nb\n c\nmended\n"), "");
    assert_string_equal(undone_by("a\nnew\nfeature\nb\nc\nslip\n"), "");
    assert_string_equal(undone_by("new\nfeature\nb\n c\nslip\n"), "");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(all_hunks_give_the_patch_and_any_subset_is_the_reverse_of_the_rest),
        FIXTURE_TEST(any_subset_of_the_hunks_between_two_trees_can_be_committed),
        FIXTURE_TEST(changes_one_line_apart_are_two_hunks),
        FIXTURE_TEST(shrinking_finds_exactly_the_needed_items_and_a_limit_leaves_a_set_that_passes),
        FIXTURE_TEST(one_item_of_64_takes_at_most_12_runs_and_an_error_or_a_deadline_stops_the_search),
        FIXTURE_TEST(a_patch_undoes_a_commit_only_if_it_reverses_one_of_its_hunks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
