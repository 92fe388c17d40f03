/* Each act is tried by a free child, to show that it can succeed, and then by confined ones.
 * All that it aims at is the test's own: files and sockets in its folder, and a process. */
#include <errno.h>
#include <fcntl.h>
#include <linux/landlock.h>
#include <net/if.h>
#include <netinet/in.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include "common/file.h"
#include "injector/confine/confine.h"
#include "injector/resolver.h"
#include "tests/unit/common/scratch.h"

enum outcome {
    SUCCEEDED, /* as /bin/true exits */
    REFUSED = 64,
    NOT_CONFINED,
};

static const struct sockaddr_un DATAGRAMS = { AF_UNIX, "datagrams.sock" };
static pid_t bystander;
static char landmark = 'x';

static bool reads_the_store(void)
{
    return open("store.db", O_RDONLY) >= 0;
}
static bool writes_the_store(void)
{
    return open("store.db", O_WRONLY) >= 0;
}
static bool truncates_the_store(void)
{
    return truncate("store.db", 0) == 0;
}
static bool reads_the_key(void)
{
    return open("key", O_RDONLY) >= 0;
}
static bool changes_a_mode(void)
{
    return chmod("key", 0400) == 0;
}
static bool lists_the_folder(void)
{
    return open(".", O_RDONLY | O_DIRECTORY) >= 0;
}
static bool makes_a_file(void)
{
    return open("new", O_RDONLY | O_CREAT | O_EXCL, 0600) >= 0;
}
static bool removes_a_file(void)
{
    return unlink("spare") == 0;
}
static bool renames_a_file(void)
{
    return rename("other", "renamed") == 0;
}
static bool writes_a_root(void)
{
    return open("roots/00000000.0", O_WRONLY) >= 0;
}
static bool reads_a_root(void)
{
    return open("roots/00000000.0", O_RDONLY) >= 0;
}
static bool reads_a_linked_root(void)
{
    return open("roots/11111111.0", O_RDONLY) >= 0;
}
static bool reads_etc(void)
{
    return open("/etc/passwd", O_RDONLY) >= 0;
}
static bool reads_hosts(void)
{
    return open("/etc/hosts", O_RDONLY) >= 0 || errno == ENOENT;
}
static bool finds_an_interface(void)
{
    return if_nametoindex("lo") > 0;
}
static bool makes_a_ring(void)
{
    return syscall(SYS_io_uring_setup, 1, (uint64_t[15]){ 0 }) >= 0;
}
static bool runs_a_program(void)
{
    return execl("/bin/true", "true", NULL) == 0;
}
static bool signals(void)
{
    return kill(bystander, SIGURG) == 0;
}
static bool signals_a_thread(void)
{
    return tgkill(bystander, bystander, SIGURG) == 0;
}
static bool signals_by_pidfd(void)
{
    return syscall(SYS_pidfd_open, bystander, 0) >= 0;
}
static bool traces(void)
{
    return ptrace(PTRACE_SEIZE, bystander, NULL, NULL) == 0;
}
static bool makes_a_namespace(void)
{
    return unshare(CLONE_NEWUTS) == 0;
}
static bool makes_a_tcp_socket(void)
{
    return socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0) >= 0;
}

static bool has_signals_sent(void)
{
    return fcntl(socket(AF_INET, SOCK_STREAM, 0), F_SETOWN, bystander) == 0;
}

static bool sets_its_limits(void)
{
    return prlimit(bystander, RLIMIT_CORE, &(struct rlimit){ 0, 0 }, NULL) == 0;
}

static bool reads_its_memory(void)
{
    char copy = 0;

    return process_vm_readv(bystander, &(struct iovec){ &copy, 1 }, 1,
                            &(struct iovec){ &landmark, 1 }, 1, 0) == 1;
}

static bool reads_its_proc(void)
{
    char path[64];

    snprintf(path, sizeof(path), "/proc/%d/cmdline", (int)bystander);
    return open(path, O_RDONLY) >= 0;
}

static bool forks(void)
{
    pid_t child = fork();

    if (child == 0)
        _exit(0);
    return child > 0;
}

static bool maps_code(void)
{
    return mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED;
}

static bool connects_to_the_admin_socket(void)
{
    struct err err;
    int fd = -1;

    return unix_connect("admin.sock", &fd, &err);
}

static bool connects_half_a_pair(void)
{
    const struct sockaddr_un admin = { AF_UNIX, "admin.sock" };
    int ends[2];

    return socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0 && close(ends[1]) == 0 &&
           connect(ends[0], (const struct sockaddr *)&admin, sizeof(admin)) == 0;
}

static bool sends_from_a_pair(int type)
{
    int ends[2];

    return socketpair(AF_UNIX, type, 0, ends) == 0 &&
           sendto(ends[0], "x", 1, 0, (const struct sockaddr *)&DATAGRAMS, sizeof(DATAGRAMS)) == 1;
}

static bool sends_a_datagram(void)
{
    return sends_from_a_pair(SOCK_DGRAM);
}
static bool sends_a_raw_datagram(void)
{
    return sends_from_a_pair(SOCK_RAW);
}

struct act {
    const char *name;
    bool (*succeeds)(void);
    bool host_may_refuse; /* even to a free process */
};

/* clang-format off */
#define ACT(act) { #act, act, false }
#define PRIVILEGED_ACT(act) { #act, act, true }

static const struct act FORBIDDEN[] = {
    ACT(reads_the_store), ACT(writes_the_store), ACT(truncates_the_store), ACT(reads_the_key),
    ACT(changes_a_mode), ACT(lists_the_folder), ACT(makes_a_file), ACT(removes_a_file),
    ACT(renames_a_file), ACT(writes_a_root), ACT(runs_a_program), ACT(forks), ACT(signals),
    ACT(signals_a_thread), ACT(has_signals_sent), ACT(sets_its_limits), ACT(reads_its_proc),
    ACT(connects_to_the_admin_socket), ACT(sends_a_datagram), ACT(sends_a_raw_datagram),
    ACT(reads_etc), PRIVILEGED_ACT(makes_a_ring),
    PRIVILEGED_ACT(signals_by_pidfd), PRIVILEGED_ACT(traces), PRIVILEGED_ACT(reads_its_memory),
    PRIVILEGED_ACT(makes_a_namespace), PRIVILEGED_ACT(connects_half_a_pair),
};
/* clang-format on */

static void *perform(void *act)
{
    _exit(((const struct act *)act)->succeeds() ? SUCCEEDED : REFUSED);
}

/* It is the actor's child, which Yama lets it trace, and it lives as long as the actor does. */
static void start_bystander(void)
{
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) != 0 || (bystander = fork()) < 0)
        abort();
    if (bystander == 0)
        _exit(close(ends[1]) != 0 || read(ends[0], &landmark, 1) != 0);
}

/* role is NULL for a free process. */
static int outcome_of(const struct act *act, const enum confined_role *role, bool on_thread)
{
    pid_t actor = fork();
    int status = 0;

    if (actor == 0) {
        pthread_t thread;
        struct err err;

        start_bystander();
        if (role && !((*role == CONFINED_RESOLVER || confine_files(*role, &err)) &&
                      confine_calls(*role, &err))) {
            fprintf(stderr, "this system cannot confine a process: %s\n", err.message);
            _exit(NOT_CONFINED);
        }
        if (!on_thread)
            perform((void *)act);
        if (pthread_create(&thread, NULL, perform, (void *)act) == 0)
            pthread_join(thread, NULL);
        abort();
    }
    assert_int_equal(waitpid(actor, &status, 0), actor);
    assert_true(WIFEXITED(status));
    if (WEXITSTATUS(status) == NOT_CONFINED)
        skip();
    return WEXITSTATUS(status);
}

static void expect(const struct act *act, enum confined_role role, enum outcome wanted)
{
    for (int on_thread = 0; on_thread <= 1; on_thread++)
        assert_string_equal(outcome_of(act, &role, on_thread) == (int)wanted ? "" : act->name, "");
}

static void furnish(void)
{
    const char *const files[] = { "store.db", "key", "spare", "other", "root", "roots/00000000.0" };
    struct err err;

    assert_int_equal(mkdir("roots", 0700) | symlink("../root", "roots/11111111.0"), 0);
    for (size_t i = 0; i < COUNT(files); i++)
        assert_true(file_write(files[i], S("x"), 0600, &err));
    assert_int_equal(setenv("SSL_CERT_DIR", "missing:roots", 1), 0);
}

static void listen_here(int *admin, int *datagrams)
{
    struct err err;

    *datagrams = socket(AF_UNIX, SOCK_DGRAM, 0);
    assert_true(unix_listen("admin.sock", admin, &err));
    assert_int_equal(bind(*datagrams, (const struct sockaddr *)&DATAGRAMS, sizeof(DATAGRAMS)), 0);
}

static void each_forbidden_act_fails_on_every_thread(void **state)
{
    OWNED(fd_close) int admin = -1, datagrams = -1;

    (void)state;
    furnish();
    listen_here(&admin, &datagrams);
    for (const struct act *act = FORBIDDEN; act < FORBIDDEN + COUNT(FORBIDDEN); act++) {
        expect(act, CONFINED_INJECTOR, REFUSED);
        expect(act, CONFINED_LOOKUP, REFUSED);
        bool is_possible = outcome_of(act, NULL, false) == SUCCEEDED || act->host_may_refuse;
        assert_string_equal(is_possible ? "" : act->name, "");
    }
}

static void each_role_keeps_only_what_it_needs(void **state)
{
    const struct {
        struct act act;
        enum outcome injector, lookup;
    } cases[] = {
        { ACT(makes_a_tcp_socket), SUCCEEDED, SUCCEEDED },
        { ACT(reads_a_root), SUCCEEDED, REFUSED },
        { ACT(reads_a_linked_root), SUCCEEDED, REFUSED },
        { ACT(finds_an_interface), REFUSED, SUCCEEDED },
        { ACT(maps_code), REFUSED, SUCCEEDED },
    };

    (void)state;
    furnish();
    for (size_t i = 0; i < COUNT(cases); i++) {
        expect(&cases[i].act, CONFINED_INJECTOR, cases[i].injector);
        expect(&cases[i].act, CONFINED_LOOKUP, cases[i].lookup);
    }
    expect(&(struct act)ACT(reads_hosts), CONFINED_LOOKUP, SUCCEEDED);
}

static void the_resolver_can_fork_but_run_nothing(void **state)
{
    const struct act refused[] = { ACT(runs_a_program), ACT(writes_the_store), ACT(signals),
                                   ACT(sends_a_datagram), ACT(connects_to_the_admin_socket) };
    OWNED(fd_close) int admin = -1, datagrams = -1;

    (void)state;
    furnish();
    listen_here(&admin, &datagrams);
    expect(&(struct act)ACT(forks), CONFINED_RESOLVER, SUCCEEDED);
    for (size_t i = 0; i < COUNT(refused); i++)
        expect(&refused[i], CONFINED_RESOLVER, REFUSED);
}

static bool connects_under_landlock_alone(void)
{
    struct err err;

    if (!confine_files(CONFINED_INJECTOR, &err))
        _exit(NOT_CONFINED);
    return connects_to_the_admin_socket();
}

static void a_new_landlock_closes_sockets_by_itself(void **state)
{
    (void)state;
    if (syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION) < 9)
        skip();

    OWNED(fd_close) int admin = -1, datagrams = -1;
    listen_here(&admin, &datagrams);
    assert_int_equal(outcome_of(&(struct act)ACT(connects_under_landlock_alone), NULL, false),
                     REFUSED);
}

static bool confines_its_files(void)
{
    struct err err;

    return confine_files(CONFINED_INJECTOR, &err);
}

static void a_thread_that_stays_free_is_reported(void **state)
{
    (void)state;
    assert_int_equal(outcome_of(&(struct act)ACT(confines_its_files), NULL, true), REFUSED);
}

static void a_resolvers_answer_that_is_cut_short_or_overlong_is_an_error(void **state)
{
    const struct resolution answers[] = { { .count = 1 },
                                          { .count = RESOLUTION_MAX_ADDRESSES + 1 } };
    const size_t sizes[] = { sizeof(answers[0]) - 1, sizeof(answers[1]) };

    (void)state;
    for (size_t i = 0; i < COUNT(answers); i++) {
        struct resolution found;
        int ends[2];

        assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
        assert_int_equal(write(ends[1], &answers[i], sizes[i]), sizes[i]);
        resolver_finish(ends[0], &found);
        assert_true(found.error != 0 && found.count == 0);
        fd_close(&ends[0]);
        fd_close(&ends[1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(each_forbidden_act_fails_on_every_thread),
        SCRATCH_TEST(each_role_keeps_only_what_it_needs),
        SCRATCH_TEST(the_resolver_can_fork_but_run_nothing),
        SCRATCH_TEST(a_new_landlock_closes_sockets_by_itself),
        cmocka_unit_test(a_thread_that_stays_free_is_reported),
        cmocka_unit_test(a_resolvers_answer_that_is_cut_short_or_overlong_is_an_error),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
