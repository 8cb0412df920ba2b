/* Calls the forge client for test_forge_client.py. Arguments: a configuration file and a project. Each line of input is
 * [NAME, ARGUMENTS...], and gets a line {"value"} or {"error", "message", "wait"}. */
#include <stdio.h>

#include "base/text.h"
#include "config/config.h"
#include "forge/forge.h"
#include "job/check_config.h"

#define IS(word) text_equal(json_string_value(json_array_get(call, 0)), word)
#define ARGUMENT(index) json_array_get(call, index)
#define TEXT(index) json_string_value(ARGUMENT(index))
#define NUMBER(index) json_integer_value(ARGUMENT(index))
#define THREAD(index) (text_equal(TEXT(index), "issue") ? FORGE_ISSUE : FORGE_PULL)

static int account_call(Forge *forge, const json_t *call, json_t **value, Error *err) {
    SCOPED(secret_release) Buffer password = {0};
    const char *user = NULL;
    bool can = false;

    if (IS("self"))
        return forge_self(forge, value, err);
    if (IS("repository"))
        return forge_repository(forge, value, err);
    if (!IS("can_write") && !IS("git_credentials"))
        return error_set(err, -ENOSYS, "no such call");
    int r = IS("can_write") ? forge_can_write(forge, ARGUMENT(1), &can, err)
                            : forge_git_credentials(forge, &user, &password, err);
    *value = user ? json_pack("[s, s]", user, buffer_text(&password)) : json_boolean(can);
    return r;
}

static int thread_call(Forge *forge, const json_t *call, json_t **value, Error *err) {
    if (IS("comments"))
        return forge_comments(forge, THREAD(1), NUMBER(2), value, err);
    if (IS("comments_since"))
        return forge_comments_since(forge, (uint64_t) NUMBER(1), value, err);
    if (IS("comment_find"))
        return forge_comment_find(forge, THREAD(1), NUMBER(2), TEXT(3), value, err);
    if (IS("comment_write"))
        return forge_comment_write(forge, THREAD(1), NUMBER(2), NUMBER(3), TEXT(4), value, err);
    if (IS("issue"))
        return forge_issue(forge, NUMBER(1), value, err);
    if (IS("issues"))
        return forge_issues(forge, TEXT(1), value, err);
    if (IS("labelling"))
        return forge_labelling(forge, THREAD(1), NUMBER(2), TEXT(3), value, err);
    return account_call(forge, call, value, err);
}

static int any_call(Forge *forge, const json_t *call, json_t **value, Error *err) {
    if (IS("pull"))
        return forge_pull(forge, NUMBER(1), value, err);
    if (IS("pulls"))
        return forge_pulls(forge, value, err);
    if (IS("pulls_of_commit"))
        return forge_pulls_of_commit(forge, TEXT(1), value, err);
    if (IS("pull_of_branch"))
        return forge_pull_of_branch(forge, TEXT(1), value, err);
    if (IS("pull_open"))
        return forge_pull_open(forge, &(ForgeProposal){TEXT(1), TEXT(2), TEXT(3), TEXT(4), json_is_true(ARGUMENT(5))},
                               value, err);
    if (IS("pull_close"))
        return forge_pull_close(forge, NUMBER(1), err);
    if (IS("ci"))
        return forge_ci(forge, TEXT(1), ARGUMENT(2), value, err);
    if (IS("run_hint")) {
        forge_run_hint(forge, NUMBER(1));
        return 0;
    }
    if (IS("job_log"))
        return forge_job_log(forge, ARGUMENT(1), (size_t) NUMBER(2), value, err);
    if (IS("status_set"))
        return forge_status_set(forge, TEXT(1), &(ForgeStatus){TEXT(2), TEXT(3), TEXT(4)}, err);
    return thread_call(forge, call, value, err);
}

static void answer(Forge *forge, const char *line) {
    SCOPED(json_release) json_t *call = json_loads(line, 0, NULL), *value = NULL, *reply = NULL;
    Error err = {0};

    int r = any_call(forge, call, &value, &err);
    reply = r < 0 ? json_pack("{s:s, s:o, s:I}", "error", strerrorname_np(-r), "message", json_text(err.message),
                              "wait", (json_int_t) forge_wait_usec(forge))
                  : json_pack("{s:O?}", "value", value);
    json_dumpf(reply, stdout, JSON_COMPACT);
    puts("");
    fflush(stdout);
}

int main(int argc, char **argv) {
    SCOPED(project_release) Project *project = NULL;
    SCOPED(json_release) json_t *config = NULL;
    SCOPED(forge_release) Forge *forge = NULL;
    SCOPED(memory_release) char *line = NULL;
    size_t size = 0;
    Error err = {0};

    if (argc != 3 || operator_config_load(argv[1], &config, &err) < 0 ||
        forge_open(project = project_new(json_object_get(json_object_get(config, "projects"), argv[2])), NULL, &forge,
                   &err) < 0) {
        fprintf(stderr, "%s\n", err.message);
        return EXIT_USAGE;
    }
    while (getline(&line, &size, stdin) > 0)
        answer(forge, line);
    return EXIT_DONE;
}
