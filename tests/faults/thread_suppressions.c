/* Linked into the programs and unit tests of the thread build alone. */

const char *__tsan_default_suppressions(void);

/* The first two are jansson's, compiled from its header. They change a count atomically, but first
 * read it plainly, only to see whether it is a constant's, which never changes.
 *
 * The third frees a document. Its last reader may have let go of it inside jansson, which is not
 * instrumented, so nothing shows that the reading came first. ASan finds a use after it is freed.
 */
const char *__tsan_default_suppressions(void)
{
    return "race_top:^json_incref$\n"
           "race_top:^json_decref$\n"
           "race:^free_json_block$\n";
}
