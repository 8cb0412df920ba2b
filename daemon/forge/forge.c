/* Opening a forge, and who may do what there. */
#include "forge/forge.h"

#include <sys/param.h>

#include "base/quantity.h"
#include "base/text.h"
#include "forge/api.h"
#include "forge/shape.h"

static const ForgeType *const types[] = {&forge_github, &forge_gitlab, &forge_gitea, &forge_forgejo};

const ForgeKind *forge_kind_at(size_t index) {
    return index < COUNT_OF(types) ? &types[index]->kind : NULL;
}

int forge_open(const Project *project, int (*interrupted)(Error *err), Forge **ret_forge, Error *err) {
    const ForgeOptions *options = &project->forge;
    SCOPED(forge_release) Forge *forge = xalloc(sizeof *forge);

    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (text_equal(options->type, types[i]->kind.name))
            forge->type = types[i];
    if (!forge->type)
        return error_set(err, -ENOENT, "the project '%s' has no 'forge'", project->name);

    SCOPED(memory_release) char *name = forge->type->flat_names ? api_escape(options->repo) : xstrdup(options->repo);
    forge->root = xformat("%s/%s", forge->type->root, name);
    forge->options = *options;
    forge->project = json_incref(project->json);
    forge->interrupted = interrupted;
    int r = options->app_key_file ? secret_read(options->app_key_file, &forge->app.key, err)
                                  : secret_read_word(options->token_file, "token", &forge->token, err);
    if (r < 0)
        return error_add(err, -EACCES, "reading the forge's credentials");
    *ret_forge = MOVE(forge);
    return 0;
}

void forge_free(Forge *forge) {
    if (!forge)
        return;
    secret_release(&forge->token);
    secret_release(&forge->app.key);
    json_decref(forge->project);
    json_decref(forge->self);
    free(forge->root);
    free(forge);
}

uint64_t forge_wait_usec(const Forge *forge) {
    uint64_t now = monotonic_usec();
    return MAX(forge->resume_usec, now + USEC_PER_SEC) - now;
}

static int self_ask(Forge *forge, json_t **ret_user, Error *err) {
    SCOPED(json_release) json_t *user = NULL;

    if (forge_is_app(forge))
        return app_self(forge, ret_user, err);
    int r = api_get(forge, &user, err, "/user");
    if (r >= 0)
        *ret_user = shape_user(user);
    return r;
}

int forge_self(Forge *forge, json_t **ret_user, Error *err) {
    int r = forge->self ? 0 : self_ask(forge, &forge->self, err);
    if (r < 0)
        return r;
    if (json_get_int(forge->self, "id") == 0)
        return error_set(err, -EPROTO, "the forge does not say whose token this is; check 'url' and 'type'");
    *ret_user = json_deep_copy(forge->self);
    return 0;
}

int forge_repository(Forge *forge, json_t **ret_repository, Error *err) {
    return forge->type->repository(forge, ret_repository, err);
}

int forge_can_write(Forge *forge, const json_t *user, bool *ret_can, Error *err) {
    const char *login = json_get_label(user, "login");

    *ret_can = false;
    /* A login can pass to someone else, so it counts only together with the id. */
    if (json_get_int(user, "id") <= 0 || (!forge->type->flat_names && !login[strspn(login, ".")]))
        return 0;
    int r = forge->type->can_write(forge, user, ret_can, err);
    if (r == -ENOENT)
        *err = (Error){0};
    return r == -ENOENT ? 0 : r;
}

int forge_git_credentials(Forge *forge, const char **ret_user, Buffer *ret_password, Error *err) {
    int r = app_token_ensure(forge, err);
    if (r < 0)
        return r;
    *ret_user = forge->type->git_user;
    buffer_append(ret_password, forge->token.data, forge->token.size);
    return 0;
}
