/* Linked, with ld's --wrap, into the executables of the coverage build alone. */
#include <string.h>

void __gcov_dump(void);
_Noreturn void __real__exit(int status);
_Noreturn void __wrap__exit(int status);
char *__real_getenv(const char *name);
char *__wrap_getenv(const char *name);

/* gcov saves its counts at exit and exec, but not at _exit. */
void __wrap__exit(int status)
{
    __gcov_dump();
    __real__exit(status);
}

/* A process that cannot save them, as in a sandbox, must not say so in what a test reads. The
 * variable itself would not reach it. */
char *__wrap_getenv(const char *name)
{
    static char nowhere[] = "/dev/null";

    return strcmp(name, "GCOV_ERROR_FILE") == 0 ? nowhere : __real_getenv(name);
}
