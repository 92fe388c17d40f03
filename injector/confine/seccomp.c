/* The system calls that can still be made. Any other fails with ENOSYS, rather than kills: a newer
 * library that tries a newer call then falls back, as it does on an old kernel. */
#include "injector/confine/confine.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/netlink.h>
#include <linux/sockios.h>
#include <netinet/in.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#ifdef __s390__
#define CLONE_FLAGS_AT 1
#else
#define CLONE_FLAGS_AT 0
#endif

#define NEW_NAMESPACES                                                                             \
    (CLONE_NEWCGROUP | CLONE_NEWIPC | CLONE_NEWNET | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWUSER |  \
     CLONE_NEWUTS)
#define SOCKET_TYPE_MASK (UINT32_MAX & ~(unsigned)(SOCK_CLOEXEC | SOCK_NONBLOCK))

/* The kernel reads half of the register for an int, and the other half may hold anything. */
#define INT_IS(at, value) SCMP_CMP(at, SCMP_CMP_MASKED_EQ, UINT32_MAX, (uint32_t)(value))
#define BITS_ARE(at, mask, value) SCMP_CMP(at, SCMP_CMP_MASKED_EQ, mask, value)

#define ALLOW_IF(filter, name, ...)                                                                \
    allow(filter, name, (const struct scmp_arg_cmp[]){ __VA_ARGS__ },                              \
          COUNT(((const struct scmp_arg_cmp[]){ __VA_ARGS__ })))

/* With each call are the names that it has on 32-bit machines, and on Arm. */
/* clang-format off */
static const char *const ALLOWED[] = {
    /* Memory. */
    "brk", "madvise", "mlock", "mlock2", "mremap", "munlock", "munmap",
    /* Threads, and their own signals. */
    "exit", "exit_group", "futex", "futex_time64", "restart_syscall", "rseq", "rt_sigaction",
    "rt_sigprocmask", "rt_sigreturn", "sched_getaffinity", "sched_yield", "set_robust_list",
    "sigaltstack", "sigreturn",
    /* Time, chance, and facts about itself. */
    "clock_getres", "clock_getres_time64", "clock_gettime", "clock_gettime64", "clock_nanosleep",
    "clock_nanosleep_time64", "getcpu", "getegid", "getegid32", "geteuid", "geteuid32", "getgid",
    "getgid32", "getpid", "getrandom", "getrlimit", "getrusage", "gettid", "gettimeofday", "getuid",
    "getuid32", "nanosleep", "sysinfo", "time", "ugetrlimit", "uname",
    /* Waiting. */
    "epoll_create1", "epoll_ctl", "epoll_pwait", "epoll_pwait2", "epoll_wait", "eventfd2", "pipe",
    "pipe2", "poll", "ppoll", "ppoll_time64", "pselect6", "pselect6_time64", "select",
    "timerfd_create", "timerfd_settime", "timerfd_settime64",
    /* Descriptors that it has. */
    "_llseek", "close", "dup", "dup2", "dup3", "getdents64", "lseek", "pread64", "read", "readv",
    "write", "writev",
    /* Sockets that it has. */
    "bind", "connect", "getpeername", "getsockname", "getsockopt", "recv", "recvfrom", "recvmmsg",
    "recvmmsg_time64", "recvmsg", "send", "sendmmsg", "sendmsg", "sendto", "setsockopt", "shutdown",
    /* Whether a file is there, or has changed. */
    "access", "faccessat", "faccessat2", "fstat", "fstat64", "fstatat64", "newfstatat", "stat",
    "stat64", "statx",
};

/* Its ports, and the spool. Where a file system cannot allocate, glibc asks for the size of its
 * blocks, and writes to each. */
static const char *const ALLOWED_TO_INJECTOR[] = {
    "accept", "accept4", "fallocate", "fdatasync", "fstatfs", "fstatfs64", "fsync", "ftruncate",
    "ftruncate64", "pwrite64",
};

/* For its child to confine itself further. */
static const char *const ALLOWED_TO_RESOLVER[] = {
    "close_range", "landlock_add_rule", "landlock_create_ruleset", "landlock_restrict_self",
    "seccomp",
};
/* clang-format on */

/* Not F_SETOWN or FIOSETOWN, which would have the kernel signal another process. */
static const int FCNTL_COMMANDS[] = {
    F_DUPFD, F_DUPFD_CLOEXEC, F_GETFD, F_SETFD, F_GETFL, F_SETFL
};
static const unsigned IOCTL_REQUESTS[] = { FIOCLEX, FIONBIO, FIONREAD, SIOCOUTQ, SIOCOUTQNSD };

struct filter {
    scmp_filter_ctx rules;
    int error; /* the first, negated */
};

static void allow(struct filter *filter, const char *name, const struct scmp_arg_cmp *conditions,
                  unsigned count)
{
    int call = seccomp_syscall_resolve_name(name);

    /* A call that this libseccomp has not heard of stays refused. */
    if (!filter->error && call != __NR_SCMP_ERROR)
        filter->error =
            seccomp_rule_add_array(filter->rules, SCMP_ACT_ALLOW, call, count, conditions);
}

static void allow_socket(struct filter *filter, int family, unsigned type, int protocol)
{
    ALLOW_IF(filter, "socket", INT_IS(0, family), BITS_ARE(1, SOCKET_TYPE_MASK, type),
             INT_IS(2, protocol));
}

static void allow_ip_sockets(struct filter *filter, int family)
{
    allow_socket(filter, family, SOCK_STREAM, 0);
    allow_socket(filter, family, SOCK_STREAM, IPPROTO_TCP);
    allow_socket(filter, family, SOCK_DGRAM, 0);
    allow_socket(filter, family, SOCK_DGRAM, IPPROTO_UDP);
}

static void allow_common(struct filter *filter)
{
    const unsigned changing = O_ACCMODE | O_CREAT | O_TRUNC;

    for (size_t i = 0; i < COUNT(ALLOWED); i++)
        allow(filter, ALLOWED[i], NULL, 0);
    for (size_t i = 0; i < COUNT(FCNTL_COMMANDS); i++) {
        ALLOW_IF(filter, "fcntl", INT_IS(1, FCNTL_COMMANDS[i]));
        ALLOW_IF(filter, "fcntl64", INT_IS(1, FCNTL_COMMANDS[i]));
    }
    for (size_t i = 0; i < COUNT(IOCTL_REQUESTS); i++)
        ALLOW_IF(filter, "ioctl", INT_IS(1, IOCTL_REQUESTS[i]));
    allow_ip_sockets(filter, AF_INET);
    allow_ip_sockets(filter, AF_INET6);

    ALLOW_IF(filter, "open", BITS_ARE(1, changing, O_RDONLY));
    ALLOW_IF(filter, "openat", BITS_ARE(2, changing, O_RDONLY));
    ALLOW_IF(filter, "clone",
             BITS_ARE(CLONE_FLAGS_AT, CLONE_THREAD | NEW_NAMESPACES, CLONE_THREAD));
    ALLOW_IF(filter, "tgkill", INT_IS(0, getpid())); /* for abort() */
    ALLOW_IF(filter, "prctl", INT_IS(0, PR_SET_NAME));
    ALLOW_IF(filter, "prlimit64", INT_IS(0, 0), SCMP_A2(SCMP_CMP_EQ, 0, 0));
}

static void allow_injector(struct filter *filter)
{
    for (size_t i = 0; i < COUNT(ALLOWED_TO_INJECTOR); i++)
        allow(filter, ALLOWED_TO_INJECTOR[i], NULL, 0);
    ALLOW_IF(filter, "mmap", BITS_ARE(2, PROT_EXEC, 0));
    ALLOW_IF(filter, "mmap2", BITS_ARE(2, PROT_EXEC, 0));
    ALLOW_IF(filter, "mprotect", BITS_ARE(2, PROT_EXEC, 0));
    /* A pair of streams is connected for good. A datagram could be sent to any socket's path. */
    ALLOW_IF(filter, "socketpair", INT_IS(0, AF_UNIX), BITS_ARE(1, SOCKET_TYPE_MASK, SOCK_STREAM));
}

/* It loads the name service's modules, and asks netlink for this machine's addresses. A name server
 * may be given with its interface, as in fe80::1%eth0. */
static void allow_lookup(struct filter *filter)
{
    allow(filter, "mmap", NULL, 0);
    allow(filter, "mmap2", NULL, 0);
    allow(filter, "mprotect", NULL, 0);
    allow_socket(filter, AF_NETLINK, SOCK_RAW, NETLINK_ROUTE);
    ALLOW_IF(filter, "ioctl", INT_IS(1, SIOCGIFINDEX));
}

static void allow_resolver(struct filter *filter)
{
    allow_lookup(filter);
    for (size_t i = 0; i < COUNT(ALLOWED_TO_RESOLVER); i++)
        allow(filter, ALLOWED_TO_RESOLVER[i], NULL, 0);
    ALLOW_IF(filter, "clone", BITS_ARE(CLONE_FLAGS_AT, CLONE_THREAD | NEW_NAMESPACES, 0));
    ALLOW_IF(filter, "prctl", INT_IS(0, PR_SET_NO_NEW_PRIVS));
    ALLOW_IF(filter, "prctl", INT_IS(0, PR_SET_PDEATHSIG));
    ALLOW_IF(filter, "socketpair", INT_IS(0, AF_UNIX),
             BITS_ARE(1, SOCKET_TYPE_MASK, SOCK_SEQPACKET));
}

static void set(struct filter *filter, enum scmp_filter_attr attribute, uint32_t value)
{
    if (!filter->error)
        filter->error = seccomp_attr_set(filter->rules, attribute, value);
}

bool confine_calls(enum confined_role role, struct err *err)
{
    struct filter filter = { seccomp_init(SCMP_ACT_ERRNO(ENOSYS)), 0 };

    if (!filter.rules)
        return fail_memory(err);
    /* Asking for every thread also keeps libseccomp from falling back on prctl(), by which a
     * program under valgrind would filter valgrind's own calls. */
    set(&filter, SCMP_FLTATR_CTL_TSYNC, 1);
    set(&filter, SCMP_FLTATR_API_SYSRAWRC, 1);
    if (seccomp_api_get() >= 3)
        set(&filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS);
    allow_common(&filter);
    if (role == CONFINED_INJECTOR)
        allow_injector(&filter);
    else if (role == CONFINED_RESOLVER)
        allow_resolver(&filter);
    else
        allow_lookup(&filter);
    if (!filter.error)
        filter.error = seccomp_load(filter.rules);
    seccomp_release(filter.rules);
    errno = -filter.error;
    return !filter.error || fail_errno(err, "seccomp");
}
