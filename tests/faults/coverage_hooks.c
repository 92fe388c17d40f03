/* Linked, with ld's --wrap, into the executables of the coverage build alone. */
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void __gcov_dump(void);
_Noreturn void __real__exit(int status);
_Noreturn void __wrap__exit(int status);
char *__real_getenv(const char *name);
char *__wrap_getenv(const char *name);
__attribute__((format(printf, 2, 3))) int __wrap_fprintf(FILE *stream, const char *format, ...);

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

/* Some of its complaints ignore that variable. */
int __wrap_fprintf(FILE *stream, const char *format, ...)
{
    va_list arguments;

    if (strncmp(format, "profiling:", strlen("profiling:")) == 0)
        return 0;
    va_start(arguments, format);
    int len = vfprintf(stream, format, arguments);
    va_end(arguments);
    return len;
}
