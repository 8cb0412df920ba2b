/* darn doctor. A finding is {"name", "ok", "required", "detail", "remedy"}, as from `darn-sandboxd --probe`. */
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "base/confine/keeper.h"
#include "base/fs.h"
#include "base/process.h"
#include "base/quantity.h"
#include "base/state.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/control.h"
#include "cli/job.h"
#include "cli/table.h"
#include "sandbox/client.h"
#include "sandbox/wire.h"

#define PATIENCE_USEC USEC_PER_MINUTE
#define COMFORTABLE_SPACE (2 * GIB)
#define REINSTALL "install darn, darnd and darn-sandboxd from one build, in one folder"

typedef enum Need { OPTIONAL, REQUIRED } Need;

/* A NULL remedy means that all is well. */
static void finding_add(json_t *findings, const char *name, Need need, const char *detail, const char *remedy) {
    json_array_append_new(findings,
                          json_pack("{s:o, s:b, s:b, s:o, s:o}", "name", json_text(name), "ok", !remedy, "required",
                                    need == REQUIRED, "detail", json_text(detail), "remedy", json_text(remedy ?: "")));
}

static bool finding_blocks(const json_t *finding) {
    return !json_get_bool(finding, "ok") && json_get_bool(finding, "required");
}

static size_t blocking_count(const json_t *findings) {
    size_t count = 0;

    FOR_EACH_ITEM (finding, findings)
        count += finding_blocks(finding);
    return count;
}

/* Its exit status is no error, as long as it printed something. */
static int program_ask(const char *const *argv, ProcessResult *ret_result, Error *err) {
    ProcessRun run = {.process.argv = argv, .timeout_usec = PATIENCE_USEC, .output_limit = MIB};

    int r = process_run(&run, ret_result, err);
    if (r < 0 || ret_result->output.size > 0)
        return r;
    SCOPED(memory_release) char *line = text_last_line(buffer_text(&ret_result->log), ret_result->log.size);
    return error_set(err, -EIO, "%s ended with status %d: %s", argv[0], ret_result->status, line);
}

static void program_check(json_t *findings, const char *name, const char *program, const char *expected,
                          const char *remedy) {
    SCOPED(process_result_release) ProcessResult result = {0};
    Error err = {0};

    int r = program_ask((const char *[]){program, "--version", NULL}, &result, &err);
    SCOPED(memory_release) char *line = text_last_line(buffer_text(&result.output), result.output.size);
    finding_add(findings, name, REQUIRED, r < 0 ? err.message : line, r >= 0 && strstr(line, expected) ? NULL : remedy);
}

static void state_check(json_t *findings, const char *state) {
    SCOPED(memory_release) char *nearest = xstrdup(state);
    struct statvfs disk = {0};

    while (access(nearest, F_OK) < 0 && errno == ENOENT && !text_equal(nearest, "/")) {
        SCOPED(memory_release) char *missing = nearest;
        nearest = path_parent(missing);
    }
    SCOPED(memory_release) char *folder = xformat("%s/.", nearest);
    if (access(folder, W_OK | X_OK) < 0 || statvfs(folder, &disk) < 0) {
        SCOPED(memory_release) char *detail = xformat("cannot write in '%s': %s", nearest, strerror(errno));
        finding_add(findings, "state directory", REQUIRED, detail,
                    text_equal(state, STATE_SYSTEM) ? "join the group 'darn', or use sudo"
                                                    : "name a folder of yours with --state or DARN_STATE");
        return;
    }
    uint64_t room = (uint64_t) disk.f_bavail * disk.f_frsize;
    SCOPED(memory_release) char *detail = xformat("%s, %s free", state, size_text(room).text);
    finding_add(findings, "state directory", room < COMFORTABLE_SPACE ? OPTIONAL : REQUIRED, detail,
                room < COMFORTABLE_SPACE ? "free 2 GiB there, or name a larger disk with --state" : NULL);
}

/* Returns whether it runs. */
static bool service_check(json_t *findings, const char *state, const char *name, const char *socket, Need need,
                          const char *without) {
    SCOPED(fd_release) int fd = -1;
    Error err = {0};

    int r = state_connect(state, socket, SOCK_STREAM, &fd, &err);
    if (r == -ECONNREFUSED)
        finding_add(findings, name, need, "not running", without);
    else
        finding_add(findings, name, OPTIONAL, r < 0 ? err.message : "running",
                    r >= 0         ? NULL
                    : r == -EACCES ? "join the group 'darn', or use sudo"
                                   : "check --state");
    return r >= 0;
}

/* Reads every page where the caller may. The daemon is asked too, since damage that it has met stops it for good. */
static void database_check(json_t *findings, const Invocation *call) {
    SCOPED(memory_release) char *path = xformat("%s/darn.db", call->state);
    SCOPED(json_release) json_t *spec = json_object(), *read = NULL, *told = NULL;
    Error err = {0};

    if (access(path, F_OK) == 0)
        (void) job_run("inspect", call->state, spec, NULL, &read, &err);
    if (!json_get_text(read, "damage"))
        (void) control_call(call, "health", NULL, &told, IGNORE_ERROR("darnd has a finding of its own"));

    const char *damage = json_get_text(read, "damage") ?: json_get_text(told, "damage");
    if (damage)
        finding_add(findings, "database", REQUIRED, damage, "stop darnd, and run `darn restore FILE`");
    else if (read || told)
        finding_add(findings, "database", REQUIRED, read ? "every page is sound" : "darnd has found no damage", NULL);
    else if (access(path, R_OK) == 0)
        finding_add(findings, "database", REQUIRED, err.message, "use the darn that wrote it, or `darn restore FILE`");
    else if (err.code != 0)
        finding_add(findings, "database", OPTIONAL, "not checked", "`sudo darn doctor` checks it");
}

/* The probe has the caller's rights, so it decides nothing where a running service has more. */
static void host_check(json_t *findings, const char *state, bool served) {
    SCOPED(memory_release) char *program = process_sibling("darn-sandboxd");
    SCOPED(process_result_release) ProcessResult result = {0};
    SCOPED(json_release) json_t *probes = NULL;
    Error err = {0};

    int r = program_ask((const char *[]){program, "--probe", "--state", state, NULL}, &result, &err);
    if (r < 0 || json_parse(result.output.data, result.output.size, &probes, &err) < 0)
        finding_add(findings, "darn-sandboxd", served ? OPTIONAL : REQUIRED, err.message, REINSTALL);

    SCOPED(strings_release) Strings undecided = {0};
    FOR_EACH_ITEM (probe, probes) {
        if (served && geteuid() != 0 && !json_get_bool(probe, "ok"))
            strings_add(&undecided, json_get_label(probe, "name"));
        else
            json_array_append(findings, probe);
    }
    SCOPED(memory_release) char *names = strings_join(&undecided, ", ");
    if (undecided.count > 0)
        finding_add(findings, "not checked", OPTIONAL, names, "`sudo darn doctor` checks the rest");
}

static int sandbox_try(const char *state, json_t **ret_info, Error *err) {
    SandboxCommand command = {.argv = (const char *[]){"/bin/sh", "-c", ":", NULL}, .timeout_usec = PATIENCE_USEC};
    SCOPED(sandbox_client_release) SandboxClient *client = NULL;
    SandboxResult result = {0};
    SandboxName name;

    int r = sandbox_connect(state, &client, err);
    if (r >= 0)
        r = sandbox_create(client, &(SandboxSpec){.root = "/work"}, &name, err);
    if (r >= 0)
        r = sandbox_exec(client, name.text, &command, &result, err);
    if (r >= 0 && result.status != 0)
        return error_set(err, -EIO, "a shell in a sandbox ended with status %d", result.status);
    return r < 0 ? r : sandbox_info(client, ret_info, err);
}

static void sandbox_check(json_t *findings, const char *state) {
    SCOPED(json_release) json_t *info = NULL;
    Error err = {0};

    if (sandbox_try(state, &info, &err) < 0) {
        finding_add(findings, "a sandbox", REQUIRED, err.message,
                    "see the findings above and the service's log: journalctl -u darn-sandboxd, or pool/private.log "
                    "in the state directory");
        return;
    }
    SCOPED(memory_release)
    char *detail = xformat("ran a command, on the %s back end%s", json_get_label(info, "backend"),
                           json_get_bool(info, "rootless") ? ", without root" : "");
    finding_add(findings, "a sandbox", REQUIRED, detail, NULL);
    FOR_EACH_ITEM (gap, json_object_get(info, "unenforced")) {
        const char *limit = json_get_label(gap, "limit");
        SCOPED(memory_release) char *name = xformat("%s%s", limit, text_equal(limit, "separate user") ? "" : " limit");
        SCOPED(memory_release) char *why = xformat("not enforced: %s", json_get_label(gap, "why"));
        finding_add(findings, name, OPTIONAL, why,
                    json_get_bool(info, "rootless") ? "use a darn-sandboxd that runs as root" : "");
    }
}

/* darnd's unit may forbid more than this shell does; a stage then says so. */
static void confinement_check(json_t *findings) {
    Error err = {0};

    bool works = keeper_probe(&err) >= 0;
    finding_add(findings, "stages' commands", OPTIONAL, works ? "can be kept from darn's secrets" : err.message,
                works ? NULL : KEEPER_REMEDY "; until then no stage with a command runs");
}

static void findings_print(const json_t *findings) {
    SCOPED(table_release) Table table = {.columns = 3};

    FOR_EACH_ITEM (finding, findings) {
        const char *word = json_get_bool(finding, "ok") ? "ok" : finding_blocks(finding) ? "missing" : "limited";
        table_cell(&table, style_of_status(word), "%s", word);
        table_cell(&table, STYLE_BOLD, "%s", json_get_label(finding, "name"));
        table_cell(&table, STYLE_PLAIN, "%s", json_get_label(finding, "detail"));
        if (json_get_bool(finding, "ok") || !*json_get_label(finding, "remedy"))
            continue;
        for (size_t i = 1; i < table.columns; i++)
            table_cell(&table, STYLE_PLAIN, "%s", "");
        table_cell(&table, STYLE_CYAN, "Remedy: %s", json_get_label(finding, "remedy"));
    }
    table_print(&table, stdout);
    puts(blocking_count(findings) == 0 ? "\ndarn can work here." : "\ndarn cannot work here without what is missing.");
}

/* Without one of these, the jobs of CI that need it have no verdict. */
static void installers_check(json_t *findings) {
    static const char *const rows[][3] = {
        {"micromamba", "it gives jobs the Python, Node, Go or Java that they ask for", "put micromamba on the PATH"},
        {"rustup", "it gives jobs the Rust that they ask for", "put rustup on the PATH"},
        {"skopeo", "it pulls images", "install the package skopeo"},
        {"umoci", "it unpacks images", "install the package umoci"},
    };

    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        SCOPED(process_result_release) ProcessResult result = {0};
        bool found = program_ask((const char *[]){rows[i][0], "--help", NULL}, &result,
                                 IGNORE_ERROR("the remedy says all")) >= 0;
        finding_add(findings, rows[i][0], OPTIONAL, rows[i][1], found ? NULL : rows[i][2]);
    }
}

static int doctor(const Invocation *call, Error *err) {
    SCOPED(json_release) json_t *findings = json_array();
    SCOPED(memory_release) char *daemon = process_sibling("darnd");

    (void) err;
    program_check(findings, "git", "git", "git version", "install the package git");
    program_check(findings, "darnd", daemon, DARN_VERSION, REINSTALL);
    state_check(findings, call->state);
    database_check(findings, call);
    service_check(findings, call->state, "daemon", STATE_DAEMON_SOCKET, OPTIONAL,
                  "for incidents, `systemctl start darnd`; fix, try and sandbox do not need it");
    struct stat status;
    bool guest = geteuid() != 0 && stat(call->state, &status) == 0 && status.st_uid != geteuid();
    bool served = service_check(findings, call->state, "sandbox service", WIRE_SOCKET, guest ? REQUIRED : OPTIONAL,
                                guest ? "`systemctl start darn-sandboxd`, or name a folder of yours with --state"
                                      : "`systemctl start darn-sandboxd`; without it each command starts its own");
    host_check(findings, call->state, served);
    confinement_check(findings);
    installers_check(findings);
    if (blocking_count(findings) == 0)
        sandbox_check(findings, call->state);

    bool usable = blocking_count(findings) == 0;
    SCOPED(json_release) json_t *document = json_pack("{s:b, s:O}", "ok", usable, "checks", findings);
    if (call->json)
        print_json(document);
    else
        findings_print(findings);
    return usable ? EXIT_DONE : EXIT_HOST;
}

const Command command_doctor = {
    .name = "doctor",
    .summary = "Try what darn needs from this host, and name the remedy for what it lacks",
    .details = "Exit status: 0, or 3 if something required is missing.",
    .examples = "darn doctor\n"
                "darn doctor --state /var/lib/darn --json",
    .run = doctor,
};
