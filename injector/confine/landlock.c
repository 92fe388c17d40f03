/* The files that can still be read. None can be written, made, removed or run. */
#include "injector/confine/confine.h"

#include <curl/curl.h>
#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <linux/landlock.h>
#include <openssl/x509.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/single_threaded.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The running kernel may know more than the headers do. It refuses what it does not know. */
struct restrictions {
    uint64_t files, network, scopes;
};

#define BITS(count) ((UINT64_C(1) << (count)) - 1)
#define SCOPE_ABSTRACT_SOCKETS_AND_SIGNALS BITS(2)

/* Where systems keep roots. An update replaces the files, so it takes their folders. */
static const char *const ROOT_FOLDERS[] = {
    "/etc/ssl/certs",           "/etc/ca-certificates",       "/etc/pki/ca-trust",
    "/etc/pki/tls/certs",       "/usr/share/ca-certificates", "/usr/local/share/ca-certificates",
    "/var/lib/ca-certificates",
};

/* Not all of /etc, which holds Locum's own configuration and TLS keys. */
static const char *const NAME_FILES[NAME_FILE_COUNT] = {
    "/etc/gai.conf",    "/etc/host.conf",     "/etc/hosts",
    "/etc/ld.so.cache", "/etc/nsswitch.conf", "/etc/resolv.conf",
};

/* The name service's modules, their data, and the settings that a system comes with. */
static const char *const NAME_FOLDERS[] = {
    "/gnu/store", "/lib",       "/lib64",         "/nix/store",       "/usr/etc",
    "/usr/lib",   "/usr/lib64", "/usr/local/lib", "/usr/local/lib64", "/var/lib/libvirt/dnsmasq",
};

static struct restrictions restrictions_of(long version)
{
    /* Later versions add moving, truncating, ioctl() on devices, and connecting to a path. */
    int file_rights = 13 + (version >= 2) + (version >= 3) + (version >= 5) + (version >= 9);

    return (struct restrictions){ .files = BITS(file_rights),
                                  .scopes = version >= 6 ? SCOPE_ABSTRACT_SOCKETS_AND_SIGNALS : 0 };
}

/* Follows links. What is missing or cannot be granted stays closed. */
static void allow_at(int ruleset, int folder, const char *path)
{
    OWNED(fd_close) int fd = path ? openat(folder, path, O_PATH | O_CLOEXEC) : -1;
    struct landlock_path_beneath_attr rule = { LANDLOCK_ACCESS_FS_READ_FILE, fd };
    struct stat status;

    if (fd < 0 || fstat(fd, &status) != 0)
        return;
    if (S_ISDIR(status.st_mode))
        rule.allowed_access |= LANDLOCK_ACCESS_FS_READ_DIR;
    syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0);
}

static void allow(int ruleset, const char *path)
{
    allow_at(ruleset, AT_FDCWD, path);
}

/* OpenSSL reads a root when it first needs it, by a link such as 002c0b4f.0 that may lead away. */
static void allow_hashed_roots(int ruleset, const char *path)
{
    DIR *folder = opendir(path);

    allow(ruleset, path);
    if (!folder)
        return;
    for (const struct dirent *entry = NULL; (entry = readdir(folder));) {
        if (fnmatch("????????.[0-9]", entry->d_name, 0) == 0)
            allow_at(ruleset, dirfd(folder), entry->d_name);
    }
    closedir(folder);
}

static void allow_roots(int ruleset)
{
    const curl_version_info_data *curl = curl_version_info(CURLVERSION_NOW);
    const char *file = getenv(X509_get_default_cert_file_env());
    const char *listed = getenv(X509_get_default_cert_dir_env());
    struct slice folders = slice_of(listed ? listed : X509_get_default_cert_dir());
    char path[PATH_MAX];

    for (size_t i = 0; i < COUNT(ROOT_FOLDERS); i++)
        allow(ruleset, ROOT_FOLDERS[i]);
    allow(ruleset, file ? file : X509_get_default_cert_file());
    allow(ruleset, curl->cainfo);
    allow(ruleset, curl->capath);
    while (folders.len > 0) {
        if (slice_to_string(slice_take_until(&folders, ':'), path, sizeof(path)))
            allow_hashed_roots(ruleset, path);
    }
}

static void allow_name_service(int ruleset)
{
    for (size_t i = 0; i < COUNT(NAME_FILES); i++)
        allow(ruleset, NAME_FILES[i]);
    for (size_t i = 0; i < COUNT(NAME_FOLDERS); i++)
        allow(ruleset, NAME_FOLDERS[i]);
}

void name_files_identify(struct name_files *out)
{
    for (size_t i = 0; i < COUNT(NAME_FILES); i++) {
        struct stat status;
        bool exists = stat(NAME_FILES[i], &status) == 0;

        out->devices[i] = exists ? status.st_dev : 0;
        out->inodes[i] = exists ? status.st_ino : 0;
    }
}

bool confine_files(enum confined_role role, struct err *err)
{
    long version = syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);

    if (version < 0)
        return fail_errno(err, "landlock_create_ruleset");

    const struct restrictions restrictions = restrictions_of(version);
    OWNED(fd_close)
    int ruleset = (int)syscall(SYS_landlock_create_ruleset, &restrictions, sizeof(restrictions), 0);
    if (ruleset < 0)
        return fail_errno(err, "landlock_create_ruleset");

    allow(ruleset, "/dev/null"); /* as a spare descriptor */
    if (role == CONFINED_INJECTOR)
        allow_roots(ruleset);
    else
        allow_name_service(ruleset);
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
        syscall(SYS_landlock_restrict_self, ruleset, 0) != 0)
        return fail_errno(err, "landlock_restrict_self");
    return __libc_single_threaded ||
           fail(err, &ERR_NOT_SUPPORTED, "a library had started a thread, which stays free");
}
