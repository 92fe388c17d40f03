/* Linked into the programs of the thread build alone. */

const char *__tsan_default_suppressions(void);

/* These two are jansson's, compiled from its header. They change a count atomically, but first read
 * it plainly, only to see whether it is a constant's, which never changes. */
const char *__tsan_default_suppressions(void)
{
    return "race_top:^json_incref$\n"
           "race_top:^json_decref$\n";
}
