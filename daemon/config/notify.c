#include "config/notify.h"

#include "base/quantity.h"
#include "base/text.h"

#define MOST_CHANNELS 32
#define DEFAULT_EVENTS "waiting promoted rolled-back needs-human unfixed alert"
#define ALL_EVENTS DEFAULT_EVENTS " verified flaky infra not-reproduced superseded rejected"

static int time_check(const json_t *value, Error *err) {
    unsigned minutes = 0;
    return time_of_day_parse(json_string_value(value), &minutes, err);
}

static const Option common_options[] = {
    {.key = "type", .type = OPTION_NAME, .required = true},
    {.key = "events", .type = OPTION_TEXT_LIST},
    {.key = "projects", .type = OPTION_TEXT_LIST},
    {.key = "report", .type = OPTION_TEXT, .check = time_check},
    {.key = "timeout",
     .type = OPTION_DURATION,
     .fallback = "30s",
     .least = USEC_PER_MSEC,
     .most = 10 * USEC_PER_MINUTE},
    {0},
};

static const Option slack_options[] = {
    {.key = "url_file", .type = OPTION_SECRET_FILE, .required = true},
    {.key = "ca_file", .type = OPTION_PATH},
    {0},
};

static const Option webhook_options[] = {
    {.key = "url", .type = OPTION_TEXT, .check = base_url_check},
    {.key = "url_file", .type = OPTION_SECRET_FILE},
    {.key = "secret_file", .type = OPTION_SECRET_FILE, .required = true},
    {.key = "ca_file", .type = OPTION_PATH},
    {0},
};

static const Option command_options[] = {{.key = "run", .type = OPTION_TEXT, .required = true}, {0}};

static const ConfigKind *type_at(size_t index) {
    static const ConfigKind types[] = {{.name = "slack", .options = slack_options},
                                       {.name = "webhook", .options = webhook_options},
                                       {.name = "command", .options = command_options}};
    return index < COUNT_OF(types) ? &types[index] : NULL;
}

int channel_url(const json_t *channel, Buffer *out, Error *err) {
    const char *path = json_get_text(channel, "url_file");

    if (!path) {
        buffer_puts(out, json_get_label(channel, "url"));
        return 0;
    }
    int r = secret_read_word(path, "address", out, err);
    if (r >= 0 && !text_after(buffer_text(out), "https://") && !text_after(buffer_text(out), "http://"))
        return error_set(err, -EINVAL, "'%s' must hold an http:// or https:// address", path);
    return r;
}

static int address_check(const Loader *loader, const Member *member, const json_t *channel) {
    SCOPED(secret_release) Buffer url = {0};
    const Member *file = node_find(member->value, "url_file");

    if (!json_object_get(channel, "run") && !file == !json_object_get(channel, "url"))
        return loader_fail(loader, member->line, "a webhook needs either 'url' or 'url_file'");
    return file && channel_url(channel, &url, loader->err) < 0 ? loader_blame(loader, file) : 0;
}

static int filters_load(const Loader *loader, const Node *map, const json_t *config, json_t *channel) {
    SCOPED(strings_release) Strings events = {0}, usual = {0};

    strings_split(&events, ALL_EVENTS, strlen(ALL_EVENTS), ' ');
    strings_split(&usual, DEFAULT_EVENTS, strlen(DEFAULT_EVENTS), ' ');
    int r = loader_expect_all_known(loader, map, channel, "events", "event", &events);
    if (!json_object_get(channel, "events"))
        json_object_set_new(channel, "events", json_from_strings(&usual));
    return r < 0 ? r : loader_expect_projects(loader, map, channel, config);
}

static int channel_load(const Loader *loader, const Member *member, const json_t *config, json_t *channel) {
    const ConfigKind *type = NULL;
    const char *name = NULL;

    if (json_object_size(json_object_get(config, "notify")) == MOST_CHANNELS)
        return loader_fail(loader, member->line, "'notify' takes at most %d channels", MOST_CHANNELS);
    int r = loader_expect_map(loader, member, "a channel");
    if (r < 0)
        return r;
    const Member *given = node_find(member->value, "type");
    if (!given)
        return loader_fail(loader, member->line, "a channel needs the key 'type': slack, webhook or command");
    r = loader_text(loader, given, &name);
    if (r >= 0)
        r = loader_find_kind(loader, given->line, &(Vocabulary){.noun = "type of channel"}, name, type_at, &type);
    if (r >= 0)
        r = loader_section(loader, member, &(Section){.what = "a channel", .options = {common_options, type->options}},
                           channel);
    if (r >= 0)
        r = address_check(loader, member, channel);
    return r < 0 ? r : filters_load(loader, member->value, config, channel);
}

int channels_load(const Loader *loader, const Node *map, json_t *config) {
    return loader_named_items(loader, map, &(NamedItems){"notify", "channel", 0, channel_load}, config);
}
