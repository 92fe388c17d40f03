/* Whether another user could read or change Locum's files. */
#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#include "clients/daemon.h"
#include "clients/doctor/doctor.h"
#include "clients/private_files.h"
#include "clients/sandbox/sandbox.h"
#include "clients/text.h"
#include "common/file.h"

#define CHECK "files"

enum secrecy {
    MAY_BE_READ,
    PRIVATE
};

struct tally {
    struct report *report;
    size_t examined, faulted;
};

static void fault(struct tally *tally, enum verdict verdict, const char *path, const char *problem,
                  const char *remedy)
{
    OWNED(buf_free) struct buf hint = BUF(4 * PATH_MAX);
    const char *text;

    buf_printf(&hint, "Run: %s ", remedy);
    shell_quote(slice_of(path), &hint);
    text = buf_string(&hint);
    report_add(tally->report, verdict, CHECK, text ? text : "", "%s %s", path, problem);
    tally->faulted++;
}

static void examine(struct tally *tally, const char *path, enum secrecy secrecy)
{
    struct stat status;

    if (!path)
        return;
    if (stat(path, &status) != 0) {
        if (errno != ENOENT)
            fault(tally, VERDICT_FAILED, path, "cannot be examined", "namei -l");
        return;
    }
    tally->examined++;
    if (status.st_uid != geteuid() && status.st_uid != 0)
        fault(tally, secrecy == PRIVATE ? VERDICT_FAILED : VERDICT_WARNING, path,
              "belongs to another user", "sudo chown \"$(id -u)\"");
    else if (secrecy == PRIVATE && (status.st_mode & (S_IRWXG | S_IRWXO)))
        fault(tally, VERDICT_FAILED, path, "is open to other users", "chmod go=");
    else if (status.st_mode & S_IWOTH)
        fault(tally, VERDICT_FAILED, path, "can be changed by any user", "chmod go-w");
    else if (status.st_mode & S_IWGRP) /* on many systems the group has no other member */
        fault(tally, VERDICT_WARNING, path, "can be changed by its group", "chmod go-w");
}

static void examine_presets(struct tally *tally, const char *config_dir)
{
    OWNED(arena_free) struct arena arena = { 0 };
    const char *folder, *file;
    const struct dirent *entry;
    struct err ignored;
    DIR *listing;

    if (!path_absolute("presets", config_dir, &arena, &folder, &ignored))
        return;
    examine(tally, folder, MAY_BE_READ);
    listing = opendir(folder);
    if (!listing)
        return;
    while ((entry = readdir(listing))) {
        if (slice_ends(slice_of(entry->d_name), S(".json")) &&
            path_absolute(entry->d_name, folder, &arena, &file, &ignored))
            examine(tally, file, MAY_BE_READ);
    }
    closedir(listing);
}

static void examine_configured(struct tally *tally, const struct config *config)
{
    const struct private_files files = private_files_of(config);

    for (size_t i = 0; i < COUNT(files.items); i++)
        examine(tally, files.items[i], PRIVATE);
    /* Docker and Kubernetes mount theirs for all to read. */
    for (size_t i = 0; i < config->sources.count; i++)
        examine(tally, config->sources.items[i].file, MAY_BE_READ);
}

static void examine_executables(struct tally *tally)
{
    static const char *const programs[] = { "locum", BROKER_PROGRAM, "locum-injector",
                                            INIT_PROGRAM };

    for (size_t i = 0; i < COUNT(programs); i++) {
        OWNED(string_free) char *path = NULL;
        struct err err;

        if (sibling_executable(programs[i], &path, &err) &&
            (access(path, X_OK) == 0 || fail_errno(&err, "cannot run %s", path))) {
            examine(tally, path, MAY_BE_READ);
        } else {
            report_add(tally->report, VERDICT_FAILED, CHECK,
                       "Install all of Locum's executables in one folder.", "%s", err.message);
            tally->faulted++;
        }
    }
}

void check_file_modes(struct report *report, const struct paths *paths, const struct config *config)
{
    struct tally tally = { .report = report };

    examine(&tally, paths->config_dir, MAY_BE_READ);
    examine(&tally, paths->config_file, MAY_BE_READ);
    examine_presets(&tally, paths->config_dir);
    if (strcmp(paths->state_dir, paths->config_dir) != 0)
        examine(&tally, paths->state_dir, MAY_BE_READ);
    examine(&tally, paths->ca_file, MAY_BE_READ);
    if (config)
        examine_configured(&tally, config);
    else
        examine(&tally, paths->key_file, PRIVATE);
    examine(&tally, paths->data_dir, PRIVATE);
    examine(&tally, paths->store_file, PRIVATE);
    examine(&tally, paths->spool_dir, PRIVATE);
    examine(&tally, paths->log_file, PRIVATE);
    examine(&tally, paths->run_dir, PRIVATE);
    examine_executables(&tally);
    if (!tally.faulted)
        report_add(report, VERDICT_OK, CHECK, "",
                   "%zu files and folders have the right owner and mode", tally.examined);
}
