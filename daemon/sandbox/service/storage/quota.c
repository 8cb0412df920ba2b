#include "sandbox/service/storage/pool.h"

#include <btrfsutil.h>
#include <inttypes.h>
#include <linux/btrfs.h>
#include <sys/ioctl.h>

#include "base/fs.h"
#include "base/quantity.h"
#include "base/text.h"
#include "sandbox/service/storage/backend.h"

#define ENABLE_SIMPLE_QUOTA 4 /* Linux 6.7; an older kernel refuses it. */
/* A write that is refused gives back what it had reserved. */
#define FULL_MARGIN (2 * MIB)

static int groups_open(int pool_fd) {
    SCOPED(fd_release) int fd = btrfs_counters_open(pool_fd, "qgroups");
    SCOPED(buffer_release) Buffer mode = {0};
    bool simple = fd >= 0 &&
                  file_read(fd, "mode", 4 * KIB, &mode, IGNORE_ERROR("there are no simple quotas then")) >= 0 &&
                  text_after(buffer_text(&mode), "squota");
    return simple ? fd_move(&fd) : -1;
}

void quotas_open(Quotas *quotas, int pool_fd, bool ours) {
    struct btrfs_ioctl_quota_ctl_args enable = {.cmd = ENABLE_SIMPLE_QUOTA};
    *quotas = (Quotas){.groups_fd = groups_open(pool_fd)};
    if (quotas->groups_fd >= 0)
        return;
    if (!ours)
        quotas->unenforced =
            "the state directory's btrfs has no simple quotas: run 'btrfs quota enable --simple' on it";
    else if (ioctl(pool_fd, BTRFS_IOC_QUOTA_CTL, &enable) < 0)
        quotas->unenforced = "btrfs simple quotas need Linux 6.7 or later; Debian 12 has it in bookworm-backports";
    else if ((quotas->groups_fd = groups_open(pool_fd)) < 0)
        quotas->unenforced = "/sys/fs/btrfs is not visible to the service";
}

static uint64_t counter_read(const Quotas *quotas, uint64_t id, const char *counter) {
    char path[64];
    snprintf(path, sizeof path, "0_%" PRIu64 "/%s", id, counter);
    return btrfs_counter_read(quotas->groups_fd, path);
}

void quotas_sweep(const Quotas *quotas, int pool_fd) {
    SCOPED(strings_release) Strings groups = {0};
    if (quotas->groups_fd >= 0)
        (void) directory_list(quotas->groups_fd, ".", &groups, IGNORE_ERROR("the next sweep tries again"));
    FOR_EACH_STRING (group, &groups) {
        uint64_t id = strtoull(text_after(group, "0_") ?: "0", NULL, 10);
        if (id > 0 && counter_read(quotas, id, "exclusive") == 0 &&
            btrfs_util_subvolume_info_fd(pool_fd, id, NULL) == BTRFS_UTIL_ERROR_SUBVOLUME_NOT_FOUND)
            (void) ioctl(pool_fd, BTRFS_IOC_QGROUP_CREATE, &(struct btrfs_ioctl_qgroup_create_args){.qgroupid = id});
    }
}

int quota_set(const Quotas *quotas, int volume_fd, uint64_t bytes, Error *err) {
    struct btrfs_ioctl_qgroup_limit_args limit = {
        .lim = {.flags = BTRFS_QGROUP_LIMIT_MAX_EXCL, .max_excl = bytes > 0 ? bytes : UINT64_MAX}};
    if (quotas->groups_fd >= 0 && ioctl(volume_fd, BTRFS_IOC_QGROUP_LIMIT, &limit) < 0)
        return error_add(err, -errno, "cannot limit the sandbox's disk space");
    return 0;
}

QuotaUsage quota_usage(const Quotas *quotas, int volume_fd) {
    uint64_t id;
    if (quotas->groups_fd < 0 || btrfs_util_subvolume_id_fd(volume_fd, &id) != BTRFS_UTIL_OK)
        return (QuotaUsage){0};

    /* Bytes move from reserved to written, so this order counts none twice. Room reserved for metadata is left out:
     * it is many times what gets used, and the kernel takes it back before it refuses a write. */
    uint64_t bytes = counter_read(quotas, id, "exclusive"), limit = counter_read(quotas, id, "max_exclusive");
    bytes += counter_read(quotas, id, "rsv_data");
    uint64_t margin = limit / 4 < FULL_MARGIN ? limit / 4 : FULL_MARGIN;
    return (QuotaUsage){bytes, limit, limit > 0 && bytes + margin >= limit};
}
