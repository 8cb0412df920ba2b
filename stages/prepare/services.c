#include "stages/prepare/services.h"

#include "stages/common/glob.h"
#include "stages/common/paths.h"

json_t *services_policy(const Project *project, const char *prefix) {
    const json_t *configured = project->services;
    json_t *services = json_array_size(configured) > 0 ? json_deep_copy(configured) : NULL;

    FOR_EACH_ITEM (service, services) {
        json_object_del(service, "inputs");
        if (*prefix)
            json_object_set_new(service, "directory", json_bytes(prefix, strlen(prefix)));
    }
    return services;
}

static bool service_initialises(const json_t *service) {
    return json_object_get(service, "init") || json_object_get(service, "seed");
}

bool services_initialise(const Project *project) {
    FOR_EACH_ITEM (service, project->services)
        if (service_initialises(service))
            return true;
    return false;
}

bool services_read(const Project *project, const char *prefix, const Strings *paths) {
    FOR_EACH_ITEM (service, project->services) {
        const json_t *inputs = json_object_get(service, "inputs");
        for (size_t i = 0; service_initialises(service) && i < paths->count; i++) {
            const char *inside = *prefix ? path_below(paths->items[i], prefix) : paths->items[i];
            if (!inputs || (inside && glob_match_array(inputs, inside, GLOB_EXACT_CASE)))
                return true;
        }
    }
    return false;
}
