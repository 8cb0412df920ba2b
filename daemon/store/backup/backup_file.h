/* A backup's file: a tar archive compressed with zstd, then a seal with the SHA-256 of all before it. The seal is a
 * frame that zstd skips, so `tar -xf` reads the file too. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

typedef struct BackupWriter BackupWriter;

/* Borrows 'fd', an empty file that is open for reading and writing, and 'out_unread'. That gains the names in
 * stages' exports that are left out because they may not be read. */
int backup_writer_open(int fd, Strings *out_unread, BackupWriter **ret_writer, Error *err);
/* Adds a file, or a folder with all in it, as 'name'. Only 'path' itself may be a link that is followed. What vanishes
 * meanwhile is left out, and a file that grows is taken as it was. */
int backup_writer_add(BackupWriter *writer, const char *path, const char *name, Error *err);
/* Seals and syncs the file. */
int backup_writer_finish(BackupWriter *writer, Error *err);
void backup_writer_free(BackupWriter *writer);
DEFINE_RELEASE(backup_writer_release, BackupWriter, backup_writer_free)

/* Whether the file ends with a seal. */
bool backup_file_is_sealed(int fd);
/* -EBADMSG unless it has one that fits. */
int backup_file_verify(int fd, Error *err);
/* Unpacks it into an empty folder, and writes nothing outside that. It changes the current folder. */
int backup_file_extract(int fd, const char *folder, Error *err);
