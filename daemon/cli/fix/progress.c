#include "cli/fix/progress.h"

#include <sys/ioctl.h>

#include "base/quantity.h"
#include "base/text.h"
#include "cli/job.h"
#include "cli/output.h"

#define SETUP_LOG_LIMIT (8 * KIB)

typedef struct ProgressRow {
    char *name, *state, *detail;
    uint64_t start_usec, end_usec;
} ProgressRow;

typedef struct Progress {
    bool live, verbose;
    ProgressRow step;  /* Before the race. */
    ProgressRow *rows; /* One per candidate. */
    size_t count;
    size_t drawn; /* Lines on the screen that the next drawing replaces. */
    unsigned ticks;
    Buffer setup_log;
    json_t *proved; /* The last candidate that passed, of the unflagged ones if there are any. */
    json_t *cost;   /* {"tokens", "micros", "turns"} that models have used. */
} Progress;

static void text_replace(char **text, const char *value) {
    free(*text);
    *text = text_printable(value, strlen(value), false);
}

static void row_set(ProgressRow *row, const char *name, const char *state, const char *detail) {
    text_replace(&row->name, name);
    text_replace(&row->state, state);
    text_replace(&row->detail, detail);
}

static void row_release(ProgressRow *row) {
    free(row->name);
    free(row->state);
    free(row->detail);
    *row = (ProgressRow){0};
}

static ProgressRow *row_find(Progress *progress, const char *name) {
    for (size_t i = 0; name && i < progress->count; i++)
        if (text_equal(progress->rows[i].name, name))
            return &progress->rows[i];
    return NULL;
}

static void row_draw(const Progress *progress, const ProgressRow *row, int name_width) {
    bool running = row->start_usec && !row->end_usec;
    uint64_t usec = running ? monotonic_usec() - row->start_usec : row->end_usec - row->start_usec;

    print_styled(stderr, STYLE_CYAN, "%c ", running ? "|/-\\"[progress->ticks % 4] : ' ');
    print_styled(stderr, STYLE_BOLD, "%-*s  ", name_width, row->name);
    print_styled(stderr, running ? STYLE_CYAN : style_of_status(row->state), "%-9s ", row->state);
    if (row->start_usec)
        print_styled(stderr, STYLE_DIM, "%5.1fs  %s", (double) usec / USEC_PER_SEC, row->detail);
    fputs("\033[K\n", stderr);
}

static void progress_erase(Progress *progress) {
    if (progress->drawn > 0)
        fprintf(stderr, "\r\033[%zuA\033[J", progress->drawn);
    progress->drawn = 0;
    fflush(stderr);
}

/* Wrapping is off while it draws, and it keeps within the screen's height, so each row is one line to go back over. */
static void progress_draw(void *userdata) {
    Progress *progress = userdata;
    const ProgressRow *rows = progress->count > 0 ? progress->rows : &progress->step;
    size_t count = progress->count > 0 ? progress->count : progress->step.name != NULL, width = 0;
    struct winsize screen = {0};

    if (ioctl(STDERR_FILENO, TIOCGWINSZ, &screen) == 0 && screen.ws_row > 1 && count >= screen.ws_row)
        count = screen.ws_row - 1U;
    for (size_t i = 0; i < count; i++)
        width = strlen(rows[i].name) > width ? strlen(rows[i].name) : width;
    if (progress->drawn > 0)
        fprintf(stderr, "\r\033[%zuA", progress->drawn);
    fputs("\033[?7l", stderr);
    for (size_t i = 0; i < count; i++)
        row_draw(progress, &rows[i], (int) width);
    fputs("\033[?7h\033[J", stderr);
    fflush(stderr);
    progress->drawn = count;
    progress->ticks++;
}

static void on_plan(Progress *progress, const json_t *event) {
    const json_t *detected = json_object_get(event, "detected");

    progress_erase(progress);
    FOR_EACH_ITEM (check, json_object_get(event, "checks")) {
        print_styled(stderr, STYLE_PLAIN, "Check: ");
        print_styled(stderr, STYLE_BOLD, "%s", json_get_label(check, "run"));
        if (detected)
            print_styled(stderr, STYLE_DIM, "  (%s, detected from %s)", json_get_label(detected, "tool"),
                         json_get_label(detected, "file"));
        fputc('\n', stderr);
    }
}

static void on_job(Progress *progress, const json_t *event) {
    progress_erase(progress);
    print_styled(stderr, STYLE_PLAIN, "Job: ");
    print_styled(stderr, STYLE_BOLD, "%s", json_get_label(event, "name"));
    print_styled(stderr, STYLE_DIM, "  (%s)\n", json_get_label(event, "file"));
}

static void on_stage(Progress *progress, const json_t *event) {
    const char *name = json_get_label(event, "name");
    bool preparing = text_equal(name, "prepare");

    if (!preparing && !text_equal(name, "reproduce"))
        return;
    buffer_release(&progress->setup_log);
    row_set(&progress->step, preparing ? "Preparing a sandbox" : "Running the check", "", "");
    progress->step.start_usec = monotonic_usec();
    if (!progress->live)
        fprintf(stderr, "%s\n", progress->step.name);
}

static void on_candidate(Progress *progress, const json_t *event) {
    const char *name = json_get_label(event, "fixer"), *state = json_get_label(event, "state");
    ProgressRow *row = row_find(progress, name);

    if (!row)
        row = ARRAY_PUSH(progress->rows, progress->count);
    row_set(row, name, state, json_get_label(event, "reason"));
    if (TEXT_IS_ANY(state, "fixing", "running"))
        row->start_usec = monotonic_usec();
    if (json_object_get(event, "flags"))
        row->end_usec = monotonic_usec();
    if (!progress->live && !text_equal(state, "waiting"))
        print_styled(stderr, STYLE_PLAIN, "%s: %s\n", name, state);
}

static void on_log(Progress *progress, const json_t *event) {
    const char *part = json_get_label(event, "part"), *text = json_get_label(event, "text"), *space = strchr(part, ' ');
    ProgressRow *row = progress->count == 0 ? &progress->step : row_find(progress, space ? space + 1 : NULL);
    SCOPED(strings_release) Strings lines = {0};

    if (text_equal(part, "setup")) {
        buffer_puts(&progress->setup_log, text);
        buffer_keep_tail(&progress->setup_log, SETUP_LOG_LIMIT);
    }
    if (row && !row->end_usec) {
        free(row->detail);
        row->detail = text_last_line(text, strlen(text));
    }
    if (!progress->verbose)
        return;
    progress_erase(progress);
    strings_split(&lines, text, strlen(text), '\n');
    FOR_EACH_STRING (line, &lines) {
        print_styled(stderr, STYLE_DIM, "[%s] ", part);
        print_styled(stderr, STYLE_PLAIN, "%s\n", line);
    }
}

static void on_note(Progress *progress, const json_t *event) {
    progress_erase(progress);
    print_styled(stderr, STYLE_PLAIN, "%s\n", json_get_label(event, "text"));
}

static void on_spend(Progress *progress, const json_t *event) {
    FOR_EACH_PAIR (key, sum, progress->cost)
        json_integer_set(sum, json_integer_value(sum) + json_get_int(event, key));
}

static void on_proved(Progress *progress, const json_t *event) {
    if (progress->proved && json_array_size(json_object_get(progress->proved, "flags")) == 0 &&
        json_array_size(json_object_get(event, "flags")) > 0)
        return;
    json_decref(progress->proved);
    progress->proved = json_deep_copy(event);
}

static void on_event(void *userdata, const json_t *event) {
    static const struct {
        const char *name;
        void (*handle)(Progress *progress, const json_t *event);
    } handlers[] = {
        {"plan", on_plan},   {"stage", on_stage}, {"candidate", on_candidate}, {"log", on_log}, {"note", on_note},
        {"spend", on_spend}, {"job", on_job},     {"proved", on_proved},
    };

    for (size_t i = 0; i < COUNT_OF(handlers); i++)
        if (text_equal(handlers[i].name, json_get_text(event, "event")))
            handlers[i].handle(userdata, event);
    fflush(stderr);
}

static void progress_release(Progress *progress) {
    row_release(&progress->step);
    for (size_t i = 0; i < progress->count; i++)
        row_release(&progress->rows[i]);
    free(progress->rows);
    buffer_release(&progress->setup_log);
    json_release(&progress->cost);
    json_release(&progress->proved);
}

int progress_job_run(const Invocation *call, const char *name, json_t *spec, json_t *totals, json_t **ret_result,
                     Error *err) {
    static char pending[16 * KIB];
    SCOPED(progress_release)
    Progress progress = {.live = stream_is_terminal(stderr),
                         .verbose = invocation_has(call, "verbose"),
                         .cost = json_pack("{s:i, s:i, s:i}", "tokens", 0, "micros", 0, "turns", 0)};
    JobWatcher watcher = {.on_event = on_event, .on_tick = progress.live ? progress_draw : NULL, .userdata = &progress};

    /* A frame that is written at once does not flicker. */
    if (progress.live)
        (void) setvbuf(stderr, pending, _IOFBF, sizeof pending);
    int r = job_run(name, call->state, spec, &watcher, ret_result, err);
    progress_erase(&progress);
    json_object_set(totals, "cost", progress.cost);
    if (r == -EINTR)
        json_object_set(totals, "proved", progress.proved);
    if (progress.setup_log.size > 0)
        json_object_set_new(totals, "log", json_textn(progress.setup_log.data, progress.setup_log.size));
    return r;
}
