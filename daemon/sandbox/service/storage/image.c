#include "sandbox/service/storage/pool.h"

#include <inttypes.h>
#include <linux/btrfs.h>
#include <linux/loop.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/statvfs.h>

#include "base/fs.h"
#include "base/log.h"
#include "base/process.h"
#include "base/quantity.h"
#include "base/text.h"

#define FIRST_SIZE GIB
#define LEAST_STEP (256 * MIB)
#define RELEASE_TIMEOUT_USEC USEC_PER_MINUTE
/* Discarding would give the image's blocks back to the host. Small files kept inside the tree would double its size,
 * and the time that it takes to fill. */
#define MOUNT_OPTIONS "nodiscard,max_inline=0"
/* On one device this stores what "single" does. But mkfs.btrfs gives it a tenth of the image, and "single" only 8 MiB,
 * which a few sandboxes that write at once overbook: the kernel may then refuse a write to an empty pool. */
#define METADATA_PROFILE "raid0"
#define DRAFT_FILE IMAGE_FILE ".new"

/* Lengthens the file by 'wanted', or by as little as 'needed' if the host is short. The space is allocated because
 * btrfs turns read-only for good when a write to its device fails. */
static int file_extend(const Image *image, int fd, uint64_t size, uint64_t needed, uint64_t wanted, Error *err) {
    struct statvfs host;
    if (fstatvfs(fd, &host) < 0)
        return error_add(err, -errno, "cannot measure the free disk space");

    uint64_t free_bytes = (uint64_t) host.f_bavail * host.f_frsize;
    uint64_t spare = free_bytes > image->floor_bytes ? free_bytes - image->floor_bytes : 0;
    if (spare < needed)
        return error_set(err, -ENOSPC, "the state directory's disk has %s free, and the sandbox pool needs %s",
                         size_text(free_bytes).text, size_text(needed + image->floor_bytes).text);
    int r = posix_fallocate(fd, (off_t) size, (off_t) ((wanted < spare ? wanted : spare) / MIB * MIB));
    if (r == 0)
        return 0;
    (void) !ftruncate(fd, (off_t) size);
    return error_add(err, -r, "cannot allocate space for the sandbox pool");
}

static int image_format(const Image *image, Error *err) {
    SCOPED(fd_release) int fd = open(DRAFT_FILE, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return error_add(err, -errno, "cannot create the pool's image");
    int r = file_extend(image, fd, 0, LEAST_STEP, FIRST_SIZE, err);
    if (r < 0)
        return r;

    SCOPED(process_result_release) ProcessResult result = {0};
    ProcessRun run = {
        .process.argv = (const char *[]){"mkfs.btrfs", "-q", "--nodiscard", "-m", METADATA_PROFILE, "-d", "single",
                                         DRAFT_FILE, NULL},
        .timeout_usec = USEC_PER_MINUTE,
    };
    r = process_run(&run, &result, err);
    if (r < 0)
        return r == -ENOENT ? error_set(err, r, "mkfs.btrfs is missing: install btrfs-progs") : r;
    if (result.status != 0) {
        SCOPED(memory_release) char *cause = text_last_line(buffer_text(&result.log), result.log.size);
        return error_set(err, -EIO, "mkfs.btrfs failed: %s", cause);
    }
    return rename(DRAFT_FILE, IMAGE_FILE) < 0 ? error_add(err, -errno, "cannot create the pool's image") : 0;
}

static int loop_attach(Image *image, ShortText *ret_device, Error *err) {
    SCOPED(fd_release) int control = open("/dev/loop-control", O_RDWR | O_CLOEXEC);
    struct loop_config config = {.fd = (uint32_t) image->file_fd, .info.lo_flags = LO_FLAGS_AUTOCLEAR};

    for (int attempt = 0; control >= 0 && attempt < 100; attempt++) {
        int number = ioctl(control, LOOP_CTL_GET_FREE);
        if (number < 0)
            break;
        snprintf(ret_device->text, sizeof ret_device->text, "/dev/loop%d", number);
        SCOPED(fd_release) int fd = open(ret_device->text, O_RDWR | O_CLOEXEC);
        if (fd >= 0 && ioctl(fd, LOOP_CONFIGURE, &config) == 0) {
            image->loop_fd = fd_move(&fd);
            return 0;
        }
        /* Another program took the device first, or is just giving it up. */
        if (errno != EBUSY && errno != ENXIO)
            break;
    }
    return error_add(err, -errno, "cannot get a loop device for the sandbox pool");
}

static int resize(int mount_fd, const char *amount) {
    struct btrfs_ioctl_vol_args arguments = {0};
    snprintf(arguments.name, sizeof arguments.name, "%s", amount);
    return ioctl(mount_fd, BTRFS_IOC_RESIZE, &arguments);
}

int image_mount(Image *image, const char *target, Error *err) {
    (void) unlink(DRAFT_FILE);
    int r = access(IMAGE_FILE, F_OK) == 0 ? 0 : image_format(image, err);
    if (r < 0) {
        (void) unlink(DRAFT_FILE);
        return r;
    }

    SCOPED(fd_release) int fd = open(IMAGE_FILE, O_RDWR | O_CLOEXEC);
    r = fd < 0 ? -errno : fd_lock_wait(fd, RELEASE_TIMEOUT_USEC);
    if (r < 0)
        return error_add(err, r, "cannot lock the pool's image");
    image->file_fd = fd_move(&fd);

    ShortText device;
    r = loop_attach(image, &device, err);
    if (r >= 0 && mount(device.text, target, "btrfs", MS_NOATIME | MS_NOSUID | MS_NODEV, MOUNT_OPTIONS) < 0)
        return errno == ENODEV ? error_set(err, -ENODEV, "this kernel has no btrfs")
                               : error_add(err, -errno, "cannot mount the pool's image");

    /* A crash while it grew or shrank leaves the file longer than the file system. */
    SCOPED(fd_release) int mount_fd = r < 0 ? -1 : open(target, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (r >= 0 && resize(mount_fd, "max") < 0)
        log_warning("cannot fit the sandbox pool to its image: %s", strerror(errno));
    return r;
}

uint64_t image_size(const Image *image) {
    struct stat status;
    return fstat(image->file_fd, &status) == 0 ? (uint64_t) status.st_size : 0;
}

uint64_t image_spare(const Image *image) {
    uint64_t size = image_size(image);
    return size > FIRST_SIZE ? size - FIRST_SIZE : 0;
}

uint64_t image_room(const Image *image) {
    struct statvfs host = {0};
    (void) fstatvfs(image->file_fd, &host);
    uint64_t free_bytes = (uint64_t) host.f_bavail * host.f_frsize;
    return free_bytes >= image->floor_bytes + LEAST_STEP ? free_bytes - image->floor_bytes : 0;
}

int image_shrink(const Image *image, int mount_fd, uint64_t size, Error *err) {
    size = (size + MIB - 1) / MIB * MIB;
    SCOPED(memory_release) char *amount = xformat("%" PRIu64, size);

    /* The new size is on disk before the blocks past it go. */
    if (resize(mount_fd, amount) < 0 || ioctl(mount_fd, BTRFS_IOC_SYNC, NULL) < 0 ||
        ftruncate(image->file_fd, (off_t) size) < 0 || ioctl(image->loop_fd, LOOP_SET_CAPACITY, 0) < 0)
        return error_add(err, -errno, "cannot shrink the sandbox pool");
    return 0;
}

void image_shrink_cancel(int mount_fd) {
    (void) resize(mount_fd, "cancel");
}

int image_grow(Image *image, int mount_fd, uint64_t bytes, Error *err) {
    struct stat status;
    if (fstat(image->file_fd, &status) < 0)
        return error_add(err, -errno, "cannot measure the pool's image");

    uint64_t size = (uint64_t) status.st_size, step = size / 4 > FIRST_SIZE ? size / 4 : FIRST_SIZE;
    int r = file_extend(image, image->file_fd, size, LEAST_STEP, bytes > step ? bytes : step, err);
    if (r < 0)
        return r;
    if (ioctl(image->loop_fd, LOOP_SET_CAPACITY, 0) < 0 || resize(mount_fd, "max") < 0)
        return error_add(err, -errno, "cannot grow the sandbox pool");
    return 0;
}

void image_unmount(Image *image, const char *target, bool remove) {
    if (image->file_fd < 0)
        return;
    fd_release(&image->file_fd);
    (void) umount2(target, MNT_DETACH);
    fd_release(&image->loop_fd);

    SCOPED(fd_release) int fd = open(IMAGE_FILE, O_RDONLY | O_CLOEXEC);
    if (fd >= 0 && fd_lock_wait(fd, RELEASE_TIMEOUT_USEC) < 0)
        log_warning("another program keeps the pool's loop device open");
    if (remove)
        (void) unlink(IMAGE_FILE);
}
