/* The sweeps stop a real writer before each of its system calls in turn, and there kill it or save a file as a person
 * would. That covers a killed process, not a loss of power. */
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <sys/xattr.h>

#include "git_fixture.h"
#include "stages/promote/worktree/writer.h"

static void state_append(const char *path, Buffer *out) {
    SCOPED(entry_release) Entry entry = {0};
    SCOPED(strings_release) Strings names = {0};
    struct stat status;

    assert_int_equal(lstat(path, &status), 0);
    assert_ok(entry_read(AT_FDCWD, path, MIB, &entry, &err));
    buffer_printf(out, "%s %o %u:%u %s\n", path, status.st_mode, status.st_uid, status.st_gid,
                  buffer_text(&entry.content));
    if (S_ISDIR(status.st_mode))
        assert_ok(directory_list(AT_FDCWD, path, &names, &err));
    FOR_EACH_STRING (name, &names)
        state_append(kept(xformat("%s/%s", path, name)), out);
}

/* Every name, mode, owner and byte below ./work. */
static const char *work_state(void) {
    Buffer text = {0};
    state_append("work", &text);
    return kept(buffer_take(&text));
}

static void save(const char *path, const char *text) {
    SCOPED(fd_release) int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
    assert_int_equal(fd_write_all(fd, text, strlen(text)), 0);
}

/* An edit, a removal, an addition, and a file and a folder that each become the other. */
static Patch work_create(void) {
    Patch plan = {0};

    assert_ok(tree_remove(AT_FDCWD, "work", &err));
    assert_ok(tree_remove(AT_FDCWD, "journal", &err));
    assert_ok(directory_create(AT_FDCWD, "work/folder", 0750, &err));
    save("work/edited", "old");
    save("work/file", "file");
    save("work/folder/inner", "inner");
    save("work/removed", "removed");
    assert_int_equal(chmod("work/edited", 0640), 0);
    patch_put(&plan, "added", NULL, "added");
    patch_put(&plan, "edited", "old", "new");
    patch_put(&plan, "file", "file", NULL);
    patch_put(&plan, "file/inner", NULL, "moved");
    patch_put(&plan, "folder", NULL, "flat");
    patch_put(&plan, "folder/inner", "inner", NULL);
    patch_put(&plan, "removed", "removed", NULL);
    return plan;
}

/* Applies the plan, or undoes with NULL, in a child that is held at a system call. 0 if it ended before that one. */
static pid_t writer_held_at(const Patch *plan, int call) {
    int status = 0;
    pid_t child = fork();

    if (child == 0) {
        if (ptrace(PTRACE_TRACEME, 0, NULL, NULL) < 0 || raise(SIGSTOP) != 0)
            _exit(ENOSYS);
        _exit(-(plan ? writer_apply("work", plan, "journal", &err) : writer_undo("journal", &err)));
    }
    waitpid(child, &status, 0);
    skip_unless(WIFSTOPPED(status), "ptrace is not allowed here");
    for (int stop = 0; stop <= 2 * call && WIFSTOPPED(status); stop++) {
        ptrace(PTRACE_SYSCALL, child, NULL, NULL);
        waitpid(child, &status, 0);
    }
    if (!WIFSTOPPED(status))
        assert_int_equal(status, 0);
    return WIFSTOPPED(status) ? child : 0;
}

static void writer_kill(pid_t child) {
    kill(child, SIGKILL);
    process_wait(child);
}

static void kill_sweep(bool during_undo) {
    for (int call = 0;; call++) {
        SCOPED(patch_release) Patch plan = work_create();
        const char *old = work_state();

        if (during_undo)
            assert_ok(writer_apply("work", &plan, "journal", &err));
        pid_t child = writer_held_at(during_undo ? NULL : &plan, call);
        if (child)
            writer_kill(child);
        assert_ok(writer_undo("journal", &err));
        assert_string_equal(work_state(), old);
        if (!child) {
            assert_true(call > 100);
            return;
        }
    }
}

TEST(an_apply_killed_at_any_point_is_wholly_undone) {
    kill_sweep(false);
}

TEST(an_undo_killed_at_any_point_can_be_repeated) {
    kill_sweep(true);
}

/* Saves as an editor that renames does. That never waits for the lease which a held writer may have. */
static void save_by_rename(const char *path) {
    save("editor.tmp", "mine");
    assert_int_equal(rename("editor.tmp", path), 0);
}

static void race_sweep(const char *name, const char *before, const char *after, bool during_undo) {
    const char *path = kept(xformat("work/%s", name));

    for (int call = 0;; call++) {
        SCOPED(patch_release) Patch unused = work_create(), plan = {0};

        patch_put(&plan, name, before, after);
        if (during_undo)
            assert_ok(writer_apply("work", &plan, "journal", &err));
        pid_t child = writer_held_at(during_undo ? NULL : &plan, call);
        if (!child)
            return;
        save_by_rename(path);
        ptrace(PTRACE_DETACH, child, NULL, NULL);
        int status = process_wait(child);
        assert_true(status == 0 || status == -WRITER_MOVED);

        int r = writer_undo("journal", &err);
        assert_true(r == 0 || r == WRITER_MOVED);
        assert_non_null(strstr(work_state(), kept(xformat("%s 100644 %u:%u mine\n", path, geteuid(), getegid()))));
        assert_null(strstr(work_state(), ".darn"));
    }
}

TEST(a_save_at_any_point_is_never_lost) {
    for (int during_undo = 0; during_undo <= 1; during_undo++) {
        race_sweep("edited", "old", "new", during_undo);
        race_sweep("removed", "removed", NULL, during_undo);
        race_sweep("added", NULL, "added", during_undo);
    }
}

TEST(a_save_that_was_swapped_out_at_the_crash_comes_back) {
    int swapped_out = 0;

    for (int call = 0;; call++) {
        SCOPED(patch_release) Patch unused = work_create(), plan = {0};
        int status = 0;

        patch_put(&plan, "edited", "old", "new");
        pid_t child = writer_held_at(&plan, call);
        if (!child)
            break;
        save_by_rename("work/edited");
        for (int stop = 0; stop < 6 && ptrace(PTRACE_SYSCALL, child, NULL, NULL) == 0; stop++)
            waitpid(child, &status, 0);
        if (WIFSTOPPED(status))
            writer_kill(child);
        const char *mine = kept(xformat("work/edited 100644 %u:%u mine\n", geteuid(), getegid()));
        swapped_out += !strstr(work_state(), mine);
        (void) writer_undo("journal", &err);
        assert_non_null(strstr(work_state(), mine));
        assert_null(strstr(work_state(), ".darn"));
    }
    assert_true(swapped_out > 0);
}

TEST(a_file_that_is_open_for_writing_is_left_alone) {
    SCOPED(patch_release) Patch plan = work_create();
    SCOPED(fd_release) int fd = open("work/edited", O_WRONLY | O_CLOEXEC);
    const char *old = work_state();

    assert_fails(writer_apply("work", &plan, "journal", &err), WRITER_MOVED, "'edited' open for writing");
    assert_string_equal(work_state(), old);
}

TEST(random_patches_land_as_git_has_them_and_undo_byte_for_byte) {
    ObjectId empty = empty_commit();

    for (unsigned seed = 1; seed <= 30; seed++) {
        SCOPED(patch_release) Patch patch = {0}, plan = {0}, again = {0};
        random_state = seed;
        ObjectId base = random_commit(&empty), head = random_commit(&empty);

        sh("rm -rf work journal repo.git/index; mkdir work; cd work; git --git-dir=../repo.git --work-tree=. read-tree "
           "-u --reset %s; "
           "chmod -R o-rx .",
           base.hex);
        const char *old = work_state();
        assert_ok(patch_between(repo, &base, &head, &patch, &err));
        assert_ok(writer_plan("work", &patch, &plan, &err));
        assert_ok(writer_apply("work", &plan, "journal", &err));
        sh("cd work; export GIT_DIR=../repo.git GIT_WORK_TREE=.; git add -A; git diff --cached --exit-code %s; test -z "
           "\"$(find . -type d -empty)\"",
           head.hex);
        assert_ok(writer_plan("work", &patch, &again, &err));
        assert_int_equal(again.count, 0);
        assert_ok(writer_undo("journal", &err));
        assert_string_equal(work_state(), old);
    }
}

TEST(undo_changes_nothing_once_a_person_has_changed_a_written_file) {
    static const char *const changes[][2] = {{"echo mine >>edited", "edited"},
                                             {"rm added", "added"},
                                             {"echo mine >removed", "removed"},
                                             {"touch file/mine", "file"}};

    for (size_t i = 0; i < COUNT_OF(changes); i++) {
        SCOPED(patch_release) Patch plan = work_create();
        assert_ok(writer_apply("work", &plan, "journal", &err));
        sh("cd work; %s", changes[i][0]);
        const char *theirs = work_state();
        assert_fails(writer_undo("journal", &err), WRITER_MOVED, kept(xformat("them: %s", changes[i][1])));
        assert_string_equal(work_state(), theirs);
    }
}

TEST(undo_succeeds_once_a_person_has_put_everything_back) {
    SCOPED(patch_release) Patch plan = work_create();

    sh("cp -a work copy");
    const char *old = work_state();
    assert_ok(writer_apply("work", &plan, "journal", &err));
    sh("rm -r work; mv copy work");
    assert_ok(writer_undo("journal", &err));
    assert_string_equal(work_state(), old);
}

TEST(a_second_undo_leaves_the_same_change_by_a_person) {
    SCOPED(patch_release) Patch plan = work_create();

    assert_ok(writer_undo("journal", &err));
    assert_ok(writer_apply("work", &plan, "journal", &err));
    assert_ok(writer_undo("journal", &err));
    assert_fails(writer_apply("work", &plan, "journal", &err), -EEXIST, "journal");
    save("work/edited", "new");
    assert_ok(writer_undo("journal", &err));
    assert_string_equal(sh("cat work/edited"), "new");
}

TEST(a_stale_plan_or_a_link_in_the_way_writes_nothing) {
    SCOPED(patch_release) Patch plan = work_create(), through = {0}, result = {0};

    sh("touch work/folder/mine; mkdir outside; ln -s ../outside work/link");
    const char *old = work_state();
    assert_fails(writer_plan("work", &plan, &result, &err), PATCH_CONFLICT, "'folder'");
    assert_fails(writer_apply("work", &plan, "journal", &err), WRITER_MOVED, "folder");
    patch_put(&through, "link/x", NULL, "x");
    assert_fails(writer_plan("work", &through, &result, &err), PATCH_CONFLICT, "link/x");
    assert_fails(writer_apply("work", &through, "journal", &err), WRITER_MOVED, "link");
    assert_string_equal(work_state(), old);
    assert_string_equal(sh("ls outside"), "");
}

TEST(a_failed_write_puts_back_what_was_written) {
    SCOPED(patch_release) Patch plan = work_create();
    const char *old = work_state();
    Entry link = entry_of(ENTRY_LINK, "");

    patch_add(&plan, "zero-length link", &(Entry){0}, &link);
    assert_fails(writer_apply("work", &plan, "journal", &err), -ENOENT, "cannot write 'zero-length link'");
    assert_string_equal(work_state(), old);
}

TEST(root_keeps_owners_permissions_and_attributes) {
    skip_unless(geteuid() == 0, "giving files away needs root");
    SCOPED(patch_release) Patch plan = work_create();

    sh("chown -R 1234:5678 work; chown 4321 work/edited");
    bool has_attributes = setxattr("work/edited", "user.note", "x", 1, 0) == 0;
    const char *old = work_state();
    plan.files[1].after.mode = ENTRY_EXECUTABLE;
    umask(077);
    assert_ok(writer_apply("work", &plan, "journal", &err));
    assert_string_equal(sh("cd work; stat -c '%%a %%u:%%g' edited added file file/inner"),
                        "750 4321:5678\n644 1234:5678\n755 1234:5678\n644 1234:5678");
    assert_ok(writer_undo("journal", &err));
    assert_string_equal(work_state(), old);
    assert_int_equal(getxattr("work/edited", "user.note", NULL, 0) == 1, has_attributes);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(an_apply_killed_at_any_point_is_wholly_undone),
        FIXTURE_TEST(an_undo_killed_at_any_point_can_be_repeated),
        FIXTURE_TEST(a_save_at_any_point_is_never_lost),
        FIXTURE_TEST(a_save_that_was_swapped_out_at_the_crash_comes_back),
        FIXTURE_TEST(a_file_that_is_open_for_writing_is_left_alone),
        FIXTURE_TEST(random_patches_land_as_git_has_them_and_undo_byte_for_byte),
        FIXTURE_TEST(undo_changes_nothing_once_a_person_has_changed_a_written_file),
        FIXTURE_TEST(undo_succeeds_once_a_person_has_put_everything_back),
        FIXTURE_TEST(a_second_undo_leaves_the_same_change_by_a_person),
        FIXTURE_TEST(a_stale_plan_or_a_link_in_the_way_writes_nothing),
        FIXTURE_TEST(a_failed_write_puts_back_what_was_written),
        FIXTURE_TEST(root_keeps_owners_permissions_and_attributes),
    };
    /* The sweeps sync tens of thousands of times. */
    if (access("/dev/shm", W_OK) == 0)
        fixture_parent = "/dev/shm";
    return cmocka_run_group_tests(tests, NULL, NULL);
}
