#include "stages/prepare/job/services.h"

#include <glob.h>
#include <stdio.h>

#include "base/embed.h"
#include "base/fs.h"
#include "base/process.h"
#include "base/quantity.h"
#include "base/text.h"
#include "stages/common/job_events.h"
#include "stages/common/pattern.h"
#include "stages/common/presets.h"
#include "stages/prepare/image_cache.h"

#define START_TIMEOUT_USEC (3 * USEC_PER_MINUTE)
#define USUAL_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
enum { PORT_LIMIT = 16 };

EMBED_TEXT(recipes_text, "config/services.json");

typedef struct JobService {
    const json_t *asked;  /* The job's. */
    const json_t *recipe; /* NULL if there is none for its image. */
    ImageName image;
    Strings ports, host_ports; /* Those that it listens on, as far as is known, and those that lead to them. */
    char address[24];
    json_t *json; /* The policy's. */
} JobService;

typedef struct JobServices {
    JobService items[SANDBOX_SERVICE_LIMIT];
    size_t count;
} JobServices;

static void services_release(JobServices *all) {
    for (JobService *service = all->items; service < all->items + all->count; service++) {
        image_name_release(&service->image);
        strings_release(&service->ports);
        strings_release(&service->host_ports);
        json_decref(service->json);
    }
}

static json_t *recipes;

static void recipes_parse(void) {
    recipes = json_loads(recipes_text, JSON_REJECT_DUPLICATES, NULL);
    FOR_EACH_ITEM (recipe, recipes)
        if (json_get_text(recipe, "like"))
            json_object_update_missing(recipe, json_find(recipes, "name", json_get_text(recipe, "like")));
}

static const json_t *recipe_find(const char *repository) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, recipes_parse);
    FOR_EACH_ITEM (recipe, recipes)
        if (match_text(json_get_label(recipe, "images"), repository))
            return recipe;
    return NULL;
}

/* A repair builds its policy more than once. */
static void note_once(const char *text) {
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    static Strings said;

    HOLD(&mutex);
    if (strings_contain(&said, text))
        return;
    strings_add(&said, text);
    job_note("%s", text);
}

static void word_append(Buffer *line, const char *word) {
    SCOPED(memory_release) char *quoted = text_shell_quote(word);
    buffer_printf(line, " %s", quoted);
}

static void words_append(Buffer *line, const Strings *words, size_t first) {
    for (size_t i = first; i < words->count; i++)
        word_append(line, words->items[i]);
}

/* Sets "run". A server from an image listens on every address, so a port that keeps its number is served already. */
static void run_set(JobService *service, bool listens_everywhere, const char *command) {
    SCOPED(buffer_release) Buffer pairs = {0};

    for (size_t i = 0; i < service->host_ports.count; i++)
        if (!listens_everywhere || !text_equal(service->host_ports.items[i], service->ports.items[i]))
            buffer_printf(&pairs, " %s:%s", service->host_ports.items[i], service->ports.items[i]);
    SCOPED(memory_release)
    char *run = pairs.size > 0
                    ? xformat("exec " SANDBOX_HELPER " forward %s%s -- %s", service->address, pairs.data, command)
                    : xformat("exec %s", command);
    json_set_text(service->json, "run", run);
}

/* Appends the fields of the line in the image's account file that has this name or number. */
static void account_find(const OciImage *image, const char *file, const char *name, Strings *out) {
    SCOPED(fd_release) int top_fd = open(image->folder, O_PATH | O_CLOEXEC);
    SCOPED(entry_release) Entry entry = {0};
    SCOPED(strings_release) Strings lines = {0};

    if (entry_read(top_fd, file, MIB, &entry, IGNORE_ERROR("it has no accounts then")) >= 0)
        strings_split(&lines, buffer_text(&entry.content), entry.content.size, '\n');
    FOR_EACH_STRING (line, &lines) {
        for (char *rest = line, *field; (field = strsep(&rest, ":"));)
            strings_add(out, field);
        if (out->count > 2 && TEXT_IS_ANY(name, out->items[0], out->items[2]))
            return;
        strings_release(out);
    }
}

/* Appends the call that enters the image as its user, up to the command, and gives that user's id. */
static int entrance_build(const JobService *service, const OciImage *image, Buffer *line, uint16_t *ret_uid,
                          Error *err) {
    SCOPED(memory_release) char *user = xstrdup(json_get_label(image->config, "User"));
    SCOPED(strings_release) Strings account = {0}, members = {0};
    char *group = user;

    strsep(&group, ":");
    account_find(image, "etc/passwd", *user ? user : "0", &account);
    account_find(image, "etc/group", group ?: "", &members);
    const char *uid = account.count > 0 ? account.items[2] : TEXT_IS_ANY(user, "", "root") ? "0" : user;
    const char *gid = group               ? (members.count > 0 ? members.items[2] : group)
                      : account.count > 3 ? account.items[3]
                                          : "0";
    for (const char *const *id = (const char *[]){uid, gid, NULL}; *id; id++)
        if (!MATCHES("^\\d{1,5}\\z", *id, NULL) || atoi(*id) > UINT16_MAX)
            return error_set(err, -EINVAL, "its image's user or group '%.40s' is unknown, or above 65535", *id);
    *ret_uid = (uint16_t) atoi(uid);

    const char *directory = json_get_label(image->config, "WorkingDir");
    SCOPED(json_release)
    json_t *env =
        json_pack("{s:s, s:o}", "PATH", USUAL_PATH, "HOME", json_text(account.count > 5 ? account.items[5] : "/"));
    json_object_update(env, image->env);
    (void) json_object_update(env, json_object_get(service->asked, "env"));
    buffer_printf(line, SANDBOX_HELPER " enter " SANDBOX_IMAGES "%s %s %s", json_get_label(service->json, "name"), uid,
                  gid);
    word_append(line, *directory ? directory : "/");
    FOR_EACH_PAIR (name, value, env) {
        SCOPED(memory_release) char *variable = xformat("%s=%s", name, json_string_value(value) ?: "");
        word_append(line, variable);
    }
    buffer_puts(line, " --");
    return 0;
}

/* A sandbox has one network, and nothing can tell an image's server to keep to its own address. */
static int ports_check_free(const JobServices *all, const JobService *service, const Strings *ports, Error *err) {
    for (const JobService *other = all->items; other < all->items + all->count; other++)
        FOR_EACH_STRING (port, ports)
            if (other != service && (strings_contain(&other->ports, port) || strings_contain(&other->host_ports, port)))
                return error_set(err, -EADDRINUSE, "its image would share the port %s with the service '%s'", port,
                                 json_get_label(other->json, "name"));
    return 0;
}

/* A health check alone may pass early: databases' images first run a server that has only a Unix socket. */
static void image_ready_set(JobService *service, const char *entrance) {
    const char *health = json_get_label(service->asked, "health");
    SCOPED(buffer_release) Buffer line = {0};

    buffer_puts(&line, service->ports.count > 0 ? SANDBOX_HELPER " reach" : ":");
    words_append(&line, &service->ports, 0);
    if (*health) {
        buffer_printf(&line, " && %s /bin/sh -c", entrance);
        word_append(&line, health);
    }
    json_set_text(service->json, "ready", line.data);
}

/* Changes nothing if it fails. */
static int image_use(const Project *project, const JobServices *all, JobService *service, Policy *policy, Error *err) {
    const json_t *entrypoint = json_object_get(service->asked, "entrypoint"),
                 *command = json_object_get(service->asked, "command");
    SCOPED(strings_release) Strings words = {0}, exposed = {0};
    SCOPED(buffer_release) Buffer line = {0};
    SCOPED(image_release) OciImage image = {0};
    uint16_t uid = 0;
    Match port;

    int r = ports_check_free(all, service, &service->ports, err);
    if (r < 0 || (r = image_get(project, json_get_label(service->asked, "image"), &image, err)) < 0 ||
        (r = entrance_build(service, &image, &line, &uid, err)) < 0)
        return r;
    FOR_EACH_PAIR (name, value, service->host_ports.count > 0 ? NULL : json_object_get(image.config, "ExposedPorts"))
        if (exposed.count < PORT_LIMIT && MATCHES("^(\\d{1,5})(?:/tcp)?$", name, &port))
            strings_add(&exposed, port.group[1]);
    if ((r = ports_check_free(all, service, &exposed, err)) < 0)
        return r;

    /* As in Docker, another entrypoint also drops the image's command, and [""] is none. */
    json_to_strings(entrypoint ?: json_object_get(image.config, "Entrypoint"), &words);
    if (words.count == 1 && !*words.items[0])
        strings_release(&words);
    json_to_strings(json_array_size(command) > 0 || (entrypoint && words.count > 0)
                        ? command
                        : json_object_get(image.config, "Cmd"),
                    &words);
    if (words.count == 0)
        return error_set(err, -EINVAL, "its image has no command");

    strings_extend(&service->ports, &exposed);
    image_ready_set(service, line.data);
    words_append(&line, &words, 0);
    run_set(service, true, line.data);
    json_object_set_new(service->json, "privileged", json_true());
    SCOPED(memory_release) char *place = xformat(SANDBOX_IMAGES "%s", json_get_label(service->json, "name"));
    toolchains_lend(&policy->toolchains, image.folder, place)->owner = uid;
    return 0;
}

/* Of several versions, the one whose folder is named as the tag starts, or else the latest. The caller frees it. */
static char *program_find(const char *pattern, const char *tag) {
    SCOPED(memory_release) char *wanted = xformat("/%.*s/", (int) strspn(tag, "0123456789"), tag);
    const char *best = NULL;
    glob_t found = {0};

    (void) glob(pattern, GLOB_BRACE, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc && !(best && strstr(best, wanted)); i++)
        if (!best || strstr(found.gl_pathv[i], wanted) || strverscmp(found.gl_pathv[i], best) > 0)
            best = found.gl_pathv[i];
    char *program = best ? xstrdup(best) : NULL;
    globfree(&found);
    return program;
}

static void substitution_note(const JobService *service, const char *program, const char *why) {
    SCOPED(process_result_release) ProcessResult result = {0};
    ProcessRun run = {.process.argv = (const char *[]){program, "--version", NULL}, .timeout_usec = USEC_PER_MINUTE};
    Match version;

    (void) process_run(&run, &result, IGNORE_ERROR("its version is unknown then"));
    bool known = MATCHES("[ =](\\d+(?:\\.\\d+)+)", buffer_text(&result.log), &version);
    SCOPED(memory_release)
    char *text = xformat("The service '%s' is this host's %s %s, in place of %s (%s)",
                         json_get_label(service->json, "name"), json_get_label(service->recipe, "name"),
                         known ? version.group[1] : "of unknown version", json_get_label(service->asked, "image"), why);
    note_once(text);
}

/* The command that runs the recipe's lines under 'key'. The caller frees it. */
static char *recipe_call(const json_t *recipe, const char *key) {
    SCOPED(memory_release) char *script = preset_script(recipe, key), *quoted = text_shell_quote(script);
    return xformat("/bin/sh -ec %s sh", quoted);
}

/* 'why' says what keeps the image from being used. */
static int recipe_use(const Project *project, JobService *service, const char *why, Error *err) {
    const json_t *recipe = service->recipe;
    const char *name = json_get_label(recipe, "name");
    SCOPED(memory_release) char *program = program_find(json_get_label(recipe, "programs"), service->image.tag);
    SCOPED(memory_release) char *needed = program_find(json_get_text(recipe, "needs") ?: "/", "");
    SCOPED(strings_release) Strings words = {0};
    size_t first = 0;

    if (project->rootfs)
        return error_set(err, -ENOTSUP, "%s; and the job's own root file system lacks this host's %s", why, name);
    if (!program || !needed)
        return error_set(err, -ENOPKG, "%s; or install the package %s", why, json_get_label(recipe, "package"));
    json_to_strings(json_object_get(service->asked, "entrypoint"), &words);
    json_to_strings(json_object_get(service->asked, "command"), &words);
    while (first < words.count && json_has_string(json_object_get(recipe, "commands"), path_name(words.items[first])))
        first++;
    if (first < words.count && *words.items[first] != '-')
        return error_set(err, -ENOTSUP, "%s; and this host's %s cannot stand in for '%.40s'", why, name,
                         words.items[first]);

    SCOPED(memory_release) char *usual = xformat("%d", (int) json_get_int(recipe, "port"));
    json_t *env = json_deep_copy(json_object_get(service->asked, "env")) ?: json_object();
    (void) json_object_update(env, json_object_get(recipe, "env"));
    json_set_text(env, "PATH", USUAL_PATH);
    json_set_text(env, "DARN_PROGRAM", program);
    json_set_text(env, "DARN_ADDRESS", service->address);
    json_set_text(env, "DARN_PORT", strings_contain(&service->ports, usual) ? usual : service->ports.items[0]);
    json_object_set_new(service->json, "env", env);

    SCOPED(memory_release)
    char *init = recipe_call(recipe, "init"), *ready = recipe_call(recipe, "ready"), *run = recipe_call(recipe, "run");
    SCOPED(buffer_release) Buffer line = {0};
    buffer_puts(&line, run);
    words_append(&line, &words, first);
    run_set(service, false, line.data);
    json_set_text(service->json, "ready", ready);
    if (json_object_get(recipe, "init"))
        json_set_text(service->json, "init", init);
    substitution_note(service, program, why);
    return 0;
}

static int ports_read(JobService *service, Error *err) {
    const json_t *ports = json_object_get(service->asked, "ports");

    if (json_array_size(ports) > PORT_LIMIT)
        return error_set(err, -E2BIG, "it has more than %d ports", PORT_LIMIT);
    FOR_EACH_ITEM (pair, ports) {
        int64_t port = json_get_int(pair, "container"), host = json_get_int(pair, "host") ?: port;
        if (port < 1 || port > UINT16_MAX || host < 1 || host > UINT16_MAX || host == SANDBOX_PROXY_PORT)
            return error_set(err, -EINVAL, "a port must be from 1 to 65535, and not %d, which is the gateway's",
                             SANDBOX_PROXY_PORT);
        strings_adopt(&service->ports, xformat("%d", (int) port));
        strings_adopt(&service->host_ports, xformat("%d", (int) host));
    }
    if (service->ports.count == 0 && service->recipe)
        strings_adopt(&service->ports, xformat("%d", (int) json_get_int(service->recipe, "port")));
    return 0;
}

static bool name_is_taken(const JobServices *all, const char *name) {
    for (size_t i = 0; i < all->count; i++)
        if (text_equal(json_get_text(all->items[i].json, "name"), name))
            return true;
    return false;
}

static int service_read(JobServices *all, const json_t *asked, Error *err) {
    JobService *service = &all->items[all->count++];
    const char *name = json_get_label(asked, "name");
    SCOPED(memory_release) char *spare = xformat("service-%zu", all->count);
    SCOPED(strings_release) Strings names = {0};
    json_t *hosts = json_array();

    strings_add(&names, name);
    json_to_strings(json_object_get(asked, "aliases"), &names);
    FOR_EACH_STRING (host, &names)
        if (text_is_name(host) && !text_equal(host, "localhost") && !json_has_string(hosts, host))
            json_array_append_new(hosts, json_string(host));
    service->asked = asked;
    service->json = json_pack("{s:s, s:o, s:I}", "name", text_is_name(name) && !name_is_taken(all, name) ? name : spare,
                              "hosts", hosts, "timeout", (json_int_t) START_TIMEOUT_USEC);
    snprintf(service->address, sizeof service->address, SANDBOX_SERVICE_ADDRESS, all->count);

    int r = image_name_parse(json_get_label(asked, "image"), &service->image, err);
    if (r < 0)
        return error_add(err, r, "cannot use the image '%.140s'", json_get_label(asked, "image"));
    service->recipe = recipe_find(service->image.repository);
    return ports_read(service, err);
}

static int service_fail(const json_t *asked, int code, Error *err) {
    return error_add(err, code, "%s:%d: the service '%.64s'", json_get_label(asked, "file"),
                     (int) json_get_int(asked, "line"), json_get_label(asked, "name"));
}

static void names_exempt(json_t *env, const char *variable, const json_t *services) {
    SCOPED(strings_release) Strings names = {0};

    if (*json_get_label(env, variable))
        strings_add(&names, json_get_label(env, variable));
    FOR_EACH_ITEM (service, services)
        json_to_strings(json_object_get(service, "hosts"), &names);
    SCOPED(memory_release) char *list = strings_join(&names, ",");
    json_set_text(env, variable, list);
}

int job_services_add(const Project *project, Policy *policy, Error *err) {
    json_t *own = json_object_get(policy->json, "services");
    SCOPED(services_release) JobServices all = {0};
    SCOPED(json_release) json_t *services = json_array();

    FOR_EACH_ITEM (asked, json_object_get(project->job, "services")) {
        if (json_find(own, "name", json_get_label(asked, "name")))
            continue;
        int r = all.count + json_array_size(own) < SANDBOX_SERVICE_LIMIT
                    ? service_read(&all, asked, err)
                    : error_set(err, -E2BIG, "a sandbox has at most %d services", SANDBOX_SERVICE_LIMIT);
        if (r < 0)
            return service_fail(asked, r, err);
    }
    for (JobService *service = all.items; service < all.items + all.count; service++) {
        Error why = {0};
        int r = image_use(project, &all, service, policy, &why);
        if (r < 0)
            r = service->recipe && r != -EINTR ? recipe_use(project, service, why.message, err)
                                               : error_set(err, r, "%s", why.message);
        if (r < 0)
            return service_fail(service->asked, r, err);
        json_array_append(services, service->json);
    }
    if (all.count == 0)
        return 0;
    names_exempt(json_object_get(policy->json, "env"), "no_proxy", services);
    names_exempt(json_object_get(policy->json, "env"), "NO_PROXY", services);
    (void) json_array_extend(services, own);
    json_object_set(policy->json, "services", services);
    return 0;
}
