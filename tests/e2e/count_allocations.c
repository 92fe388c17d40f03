/* Preloaded by test_proxy_allocations.py. It counts the allocations that the injector's own code
 * makes on the threads that serve requests, in the file that COUNT_FILE names. */
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>
#include <uv.h>

/* Given when it is compiled, since the injector inherits few variables. */
#ifndef COUNT_FILE
#define COUNT_FILE "count"
#endif

void *system_malloc(size_t size) __asm__("__libc_malloc");
void *system_calloc(size_t count, size_t size) __asm__("__libc_calloc");

static _Atomic uint64_t *total;
static uintptr_t program_start, program_end;
static __attribute__((tls_model("initial-exec"))) _Thread_local bool serves_requests;

/* The program itself is the first that is offered. */
static int find_program(struct dl_phdr_info *info, size_t size, void *unused)
{
    (void)size, (void)unused;
    program_start = info->dlpi_addr;
    for (size_t i = 0; i < info->dlpi_phnum; i++) {
        if (info->dlpi_phdr[i].p_type == PT_LOAD)
            program_end = program_start + info->dlpi_phdr[i].p_vaddr + info->dlpi_phdr[i].p_memsz;
    }
    return 1;
}

__attribute__((constructor)) static void start(void)
{
    int fd = open(COUNT_FILE, O_RDWR | O_CLOEXEC);

    if (fd < 0)
        return;
    void *mapped = mmap(NULL, sizeof(*total), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    close(fd);
    total = mapped == MAP_FAILED ? NULL : mapped;
    dl_iterate_phdr(find_program, NULL);
}

static void note(const void *caller)
{
    if (total && serves_requests && (uintptr_t)caller >= program_start &&
        (uintptr_t)caller < program_end)
        atomic_fetch_add(total, 1);
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the library's are reserved */

int uv_run(uv_loop_t *loop, uv_run_mode mode)
{
    int (*run)(uv_loop_t *, uv_run_mode) = dlsym(RTLD_NEXT, "uv_run");

    serves_requests = true;
    return run(loop, mode);
}

/* The injector's realloc() comes here too. */
void *malloc(size_t size)
{
    note(__builtin_return_address(0));
    return system_malloc(size);
}

void *calloc(size_t count, size_t size)
{
    note(__builtin_return_address(0));
    return system_calloc(count, size);
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
