/* A lockfile stays whole, and in step with its manifests, when a change is cut up or carried to another commit. */
#include "git_fixture.h"
#include "stages/culprit/locked.h"

enum { PACKAGES = 3 };

/* Each part has lines between it and the next, so that any two changes merge. */
static const char *manifest_of(unsigned script, unsigned version) {
    return kept(
        xformat("{\n\"scripts\": {\"test\": \"%u\"},\n\n\n\"dependencies\": {\"till\": \"%u\"}\n}\n", script, version));
}

static const char *lockfile_of(const unsigned *versions) {
    return kept(xformat("a %u\n\n\nb %u\n\n\nc %u\n", versions[0], versions[1], versions[2]));
}

static void workspace_change(Patch *patch, const unsigned *before, const unsigned *after, unsigned script) {
    for (size_t i = 0; i < PACKAGES; i++)
        patch_put(patch, kept(xformat("%zu/package.json", i)), before ? manifest_of(0, before[i]) : NULL,
                  manifest_of(script, after[i]));
    patch_put(patch, "yarn.lock", before ? lockfile_of(before) : NULL, lockfile_of(after));
}

/* Whether the lockfile is this one, and the manifests ask for its versions. */
static bool result_is(const ObjectId *base, const Patch *patch, const unsigned *versions) {
    SCOPED(entry_release) Entry lock = {0};
    ObjectId commit;

    assert_ok(patch_commit(repo, base, patch, "Result", &commit, &err));
    assert_ok(repo_read(repo, &commit, "yarn.lock", MIB, &lock, &err));
    bool same = text_equal(buffer_text(&lock.content), lockfile_of(versions));
    for (size_t i = 0; i < PACKAGES; i++) {
        SCOPED(entry_release) Entry manifest = {0};
        assert_ok(repo_read(repo, &commit, kept(xformat("%zu/package.json", i)), MIB, &manifest, &err));
        same = same && strstr(buffer_text(&manifest.content), kept(xformat("\"till\": \"%u\"", versions[i])));
    }
    return same;
}

TEST(no_cut_and_no_carry_gives_half_of_each_version) {
    const unsigned first[PACKAGES] = {0};
    SCOPED(patch_release) Patch start = {0};
    ObjectId empty = empty_commit(), base, other;

    workspace_change(&start, NULL, first, 0);
    assert_ok(patch_commit(repo, &empty, &start, "Start", &base, &err));
    for (int round = 0; round < 12; round++) {
        unsigned ours[PACKAGES] = {1, random_below(2), 0}, theirs[PACKAGES] = {0, 0, random_below(2)};
        SCOPED(patch_release) Patch bump = {0}, later = {0}, part = {0}, carried = {0};
        SCOPED(strings_release) Strings conflicts = {0};
        SCOPED(hunks_release) Hunks hunks = {0};
        size_t groups[16];
        bool kept_groups[16], keep[16];

        workspace_change(&bump, first, ours, 1);
        assert_ok(hunks_split(&bump, &hunks, &err));
        assert_int_equal(locked_group(&hunks, groups), PACKAGES + 1);
        for (size_t i = 0; i < hunks.count; i++) {
            kept_groups[i] = random_below(2);
            keep[i] = kept_groups[groups[i]];
        }
        hunks_select(&hunks, keep, &part);
        assert_true(result_is(&base, &part, first) || result_is(&base, &part, ours));

        workspace_change(&later, first, theirs, 0);
        assert_ok(patch_commit(repo, &base, &later, "Later", &other, &err));
        assert_ok(locked_carry(&(Carry){repo, &base, &other, NULL}, &bump, &carried, &conflicts, &err));
        assert_int_equal(strings_contain(&conflicts, "yarn.lock"), theirs[2]);
        assert_true(result_is(&other, &carried, theirs[2] ? theirs : ours));
    }
}

TEST(a_manifest_does_not_move_alone_beneath_a_lockfile_that_has) {
    SCOPED(patch_release) Patch start = {0}, lock = {0}, bump = {0}, script = {0}, carried = {0};
    SCOPED(strings_release) Strings conflicts = {0};
    ObjectId empty = empty_commit(), base;

    patch_put(&start, "a/package.json", NULL, manifest_of(0, 0));
    patch_put(&start, "pnpm-lock.yaml", NULL, "old\n");
    patch_put(&lock, "pnpm-lock.yaml", "old\n", "new\n");
    patch_put(&bump, "a/package.json", manifest_of(0, 0), manifest_of(0, 1));
    patch_put(&script, "a/package.json", manifest_of(0, 0), manifest_of(1, 0));
    assert_ok(patch_commit(repo, &empty, &start, "Start", &base, &err));
    assert_ok(locked_carry(&(Carry){repo, &base, &base, &lock}, &bump, &carried, &conflicts, &err));
    assert_string_equal(joined(&conflicts), "a/package.json");
    assert_ok(locked_carry(&(Carry){repo, &base, &base, &lock}, &script, &carried, &conflicts, &err));
    assert_true(carried.count == 1 && conflicts.count == 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(no_cut_and_no_carry_gives_half_of_each_version),
        FIXTURE_TEST(a_manifest_does_not_move_alone_beneath_a_lockfile_that_has),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
