#include "config/models.h"

#include "base/fields.h"
#include "base/quantity.h"
#include "base/text.h"
#include "config/loader.h"

enum { MODEL_LIMIT = 32, MONEY_LIMIT = 1000000 };
#define COUNT_LIMIT INT64_C(1000000000000)

static int api_check(const json_t *value, Error *err) {
    return choice_check(value, "openai", "anthropic", err);
}

static int money_check(const json_t *value, Error *err) {
    const char *text = json_string_value(value);
    char *end = NULL;

    if (text[strspn(text, "0123456789.")] || strtod(text, &end) > MONEY_LIMIT || *end)
        return error_set(err, -EINVAL, "must be a number from 0 to %d with no currency sign, such as 3 or 0.25",
                         MONEY_LIMIT);
    return 0;
}

static const Option model_options[] = {
    {.key = "api", .type = OPTION_TEXT, .required = true, .check = api_check},
    {.key = "url", .type = OPTION_TEXT, .required = true, .check = base_url_check},
    {.key = "model", .type = OPTION_TEXT, .required = true},
    {.key = "key_file", .type = OPTION_SECRET_FILE},
    {.key = "ca_file", .type = OPTION_PATH},
    {.key = "max_tokens", .type = OPTION_INTEGER, .fallback = "8192", .least = 1, .most = 1000000},
    {.key = "timeout", .type = OPTION_DURATION, .fallback = "5m", .least = 10 * USEC_PER_MSEC},
    {.key = "retries", .type = OPTION_INTEGER, .fallback = "6", .most = 20},
    {.key = "price", .type = OPTION_SECTION},
    {.key = "budget", .type = OPTION_SECTION},
    {0},
};

static const Option price_options[] = {
    {.key = "input", .type = OPTION_TEXT, .required = true, .check = money_check},
    {.key = "output", .type = OPTION_TEXT, .required = true, .check = money_check},
    {.key = "cache_read", .type = OPTION_TEXT, .check = money_check},
    {.key = "cache_write", .type = OPTION_TEXT, .check = money_check},
    {0},
};

static const Option budget_options[] = {
    {.key = "incident", .type = OPTION_SECTION},
    {.key = "day", .type = OPTION_SECTION},
    {0},
};

typedef struct Period {
    const char *key, *tokens, *money, *turns;
} Period;

static const Period periods[] = {{"incident", "1000000", "2", "60"}, {"day", "5000000", "10", "300"}};

static int64_t micros_of(const json_t *object, const char *key) {
    return (int64_t) (strtod(json_get_label(object, key), NULL) * 1e6 + 0.5);
}

/* Turns the amounts that were written into micros. */
static void price_complete(json_t *model) {
    json_t *written = json_object_get(model, "price"), *price = json_object();

    for (const Option *option = price_options; option->key; option++)
        json_set_int(price, option->key,
                     micros_of(written, json_object_get(written, option->key) ? option->key : "input"));
    if (!json_object_get(written, "cache_write"))
        json_set_int(price, "cache_write", json_get_int(price, "input") * 5 / 4);
    json_object_set_new(model, "price", price);
}

static int period_load(const Loader *loader, const Node *budget, const Period *period, json_t *model) {
    SCOPED(json_release) json_t *limits = json_object();
    const Member member = node_find_or_empty(budget, period->key);
    const Option options[] = {
        {.key = "tokens", .type = OPTION_INTEGER, .fallback = period->tokens, .most = COUNT_LIMIT},
        {.key = "money", .type = OPTION_TEXT, .fallback = period->money, .check = money_check},
        {.key = "turns", .type = OPTION_INTEGER, .fallback = period->turns, .most = COUNT_LIMIT},
        {0},
    };

    int r = loader_section(loader, &member, &(Section){.what = "a budget", .options = {options}}, limits);
    if (r < 0)
        return r;
    const Member *money = node_find(member.value, "money");
    if (json_object_get(model, "price"))
        json_set_int(limits, "micros", micros_of(limits, "money"));
    else if (money)
        return loader_fail(loader, money->line, "money: cannot be counted without the model's 'price'");
    json_object_del(limits, "money");
    json_object_set(json_object_get(model, "budget"), period->key, limits);
    return 0;
}

/* People paste the address with and without its last parts. */
static void url_trim(json_t *model) {
    static const char *const anthropic[] = {"/", "/messages", "/v1"}, *const openai[] = {"/", "/chat/completions", ""};
    const char *const *ends = text_equal(json_get_text(model, "api"), "anthropic") ? anthropic : openai;
    SCOPED(memory_release) char *url = xstrdup(json_get_label(model, "url"));

    for (size_t i = 0; i < COUNT_OF(anthropic); i++)
        if (text_ends_with(strstr(url, "://") + strlen("://"), ends[i]))
            url[strlen(url) - strlen(ends[i])] = '\0';
    json_set_text(model, "url", url);
}

static int model_load(const Loader *loader, const Member *member, const json_t *config, json_t *model) {
    SCOPED(memory_release) char *what = xformat("the model '%s'", member->key);
    SCOPED(secret_release) Buffer key = {0};

    (void) config;
    int r = loader_section(loader, member, &(Section){.what = what, .options = {model_options}}, model);
    if (r < 0)
        return r;
    const char *key_file = json_get_text(model, "key_file");
    if (key_file && secret_read_word(key_file, "key", &key, loader->err) < 0)
        return loader_blame(loader, node_find(member->value, "key_file"));
    url_trim(model);

    /* Set before "price", which keeps the order in which the keys are shown. */
    json_object_set_new(model, "budget", json_object());
    if (node_find(member->value, "price")) {
        if ((r = loader_part(loader, member->value, "price", price_options, model)) < 0)
            return r;
        price_complete(model);
    }
    r = loader_part(loader, member->value, "budget", budget_options, model);
    for (size_t i = 0; r >= 0 && i < COUNT_OF(periods); i++)
        r = period_load(loader, node_find_or_empty(member->value, "budget").value, &periods[i], model);
    return r;
}

int models_load(const Loader *loader, const Node *map, json_t *config) {
    int r = loader_named_items(loader, map, &(NamedItems){"models", "model", MODEL_LIMIT, model_load}, config);

    if (json_object_size(json_object_get(config, "models")) == 0)
        json_object_del(config, "models");
    return r;
}

static bool fixer_takes_model(const Loader *loader, const json_t *fixer) {
    const ConfigKind *kind = NULL;

    for (size_t i = 0; (kind = loader->kinds.fixer(i)); i++)
        for (const Option *option = kind->options; option && option->key; option++)
            if (text_equal(kind->name, json_get_text(fixer, "use")) && text_equal(option->key, "model"))
                return true;
    return false;
}

int models_check_fixers(const Loader *loader, const Node *map, const json_t *project) {
    const Member *fixers = json_object_get(project, "models") ? node_find(map, "fixers") : NULL;

    for (size_t i = 0; fixers && i < fixers->value->count; i++) {
        const json_t *fixer = json_array_get(json_object_get(project, "fixers"), i), *model = NULL;
        const Member *item = &fixers->value->members[i];
        if (fixer_takes_model(loader, fixer) &&
            model_find(json_object_get(project, "models"), fixer, &model, loader->err) < 0)
            return error_add(loader->err, -EINVAL, "%s:%zu", loader->origin,
                             (node_find(item->value, "model") ?: item)->line);
    }
    return 0;
}

int model_find(json_t *models, const json_t *fixer, const json_t **ret_model, Error *err) {
    json_t *model = NULL;
    const char *wanted = json_get_text(fixer, "model"), *name = NULL;
    SCOPED(strings_release) Strings known = {0};

    json_object_foreach (models, name, model)
        strings_add(&known, name);
    if (known.count == 0)
        return error_set(err, -EINVAL,
                         "this fixer needs a model, and there is none; add 'models:' to the configuration");
    model = json_object_get(models, wanted ?: known.count == 1 ? known.items[0] : "default");
    if (model) {
        *ret_model = model;
        return 0;
    }
    SCOPED(memory_release) char *all = strings_join(&known, ", ");
    if (!wanted)
        return error_set(err, -EINVAL, "no model is named 'default', so this fixer needs 'model:' (valid here: %.400s)",
                         all);
    return error_set(err, -EINVAL, "unknown model '%.64s'; the nearest is '%s' (valid here: %.400s)", wanted,
                     text_nearest(wanted, &known), all);
}

const char *const model_api_names[] = {[MODEL_OPENAI] = "openai", [MODEL_ANTHROPIC] = "anthropic", NULL};

Model model_read(const json_t *loaded) {
    /* clang-format off */
    static const Field fields[] = {
        FIELD_LABEL(Model, name), FIELD_ENUM(Model, api, model_api_names), FIELD_LABEL(Model, model),
        FIELD_LABEL(Model, url), FIELD(Model, key_file), FIELD(Model, ca_file), FIELD(Model, max_tokens),
        FIELD(Model, retries), FIELD_AS(Model, timeout_usec, "timeout"), FIELD_AS(Model, price_json, "price"),
        FIELD(Model, price.input), FIELD(Model, price.output), FIELD(Model, price.cache_read),
        FIELD(Model, price.cache_write), FIELD(Model, budget.incident.tokens), FIELD(Model, budget.incident.micros),
        FIELD(Model, budget.incident.turns), FIELD(Model, budget.day.tokens), FIELD(Model, budget.day.micros),
        FIELD(Model, budget.day.turns), {0},
    };
    /* clang-format on */
    Model model;

    fields_read(fields, loaded, &model);
    if (!model.price_json)
        model.budget.incident.micros = model.budget.day.micros = INT64_MAX;
    return model;
}
