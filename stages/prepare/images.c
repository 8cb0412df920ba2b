#include "stages/prepare/images.h"

#include "base/text.h"
#include "stages/prepare/image_cache.h"
#include "stages/prepare/job/services.h"

static bool rootfs_is_image(const Project *project) {
    return project->rootfs && strpbrk(project->rootfs, ":/");
}

void images_allow_rootfs(Project **project) {
    SCOPED(image_name_release) ImageName name = {0};

    if (!rootfs_is_image(*project) || image_name_parse((*project)->rootfs, &name, IGNORE_ERROR("its use fails")) < 0)
        return;
    json_t *images = json_deep_copy((*project)->images) ?: json_array();
    json_array_append_new(images, json_string(name.repository));
    project_update(project, json_pack("{s:o}", "images", images));
}

static int root_provide(const Project *project, Policy *policy, Error *err) {
    SCOPED(image_release) OciImage image = {0};

    int r = image_get(project, project->rootfs, &image, err);
    if (r < 0)
        return r;
    json_object_del(policy->json, "rootfs");
    json_object_update_missing(json_object_get(policy->json, "env"), image.env);
    toolchains_lend(&policy->toolchains, image.folder, SANDBOX_ROOT_IMAGE);
    return 0;
}

int images_provide(const WorkspaceSpec *spec, Policy *policy, Error *err) {
    const Project *project = spec->project;

    int r = rootfs_is_image(project) ? root_provide(project, policy, err) : 0;
    return r < 0 ? r : job_services_add(project, policy, err);
}
