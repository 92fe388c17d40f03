/* Where the files are, and what config.json gives. Its errors are tested end to end. */
#include <sys/stat.h>

#include "tests/unit/common/scratch.h"

#include "common/clock.h"
#include "common/config.h"
#include "common/config_value.h"
#include "common/file.h"

static struct err err;

static void the_xdg_folders_have_fallbacks(void **state)
{
    OWNED(paths_free) struct paths paths = { 0 };

    (void)state;
    clearenv();
    setenv("HOME", "/h", 1);
    setenv("XDG_DATA_HOME", "/d/", 1);
    setenv("XDG_CONFIG_HOME", "relative", 1);
    assert_succeeds(paths_find(&paths, &err));
    assert_string_equal(paths.key_file, "/h/.config/locum/key");
    assert_string_equal(paths.store_file, "/d/locum/store.db");
    assert_string_equal(paths.admin_socket, "/h/.local/state/locum/run/admin.sock");

    paths_free(&paths);
    setenv("XDG_RUNTIME_DIR", "/r", 1);
    assert_succeeds(paths_find(&paths, &err));
    assert_string_equal(paths.admin_socket, "/r/locum/admin.sock");
}

static void a_socket_folder_open_to_others_is_refused(void **state)
{
    OWNED(paths_free) struct paths paths = { 0 };

    (void)state;
    setenv("LOCUM_HOME", "home", 1);
    assert_succeeds(paths_find(&paths, &err) && paths_create(&paths, &err));
    assert_int_equal(paths.run_dir[0], '/');
    assert_int_equal(chmod("home/run", 0777), 0);
    assert_refused(paths_create(&paths, &err), "another user can write");
}

static void defaults_durations_and_relative_paths(void **state)
{
    const struct slice text = S("{\"injector\": {\"lease\": 0.5, \"timeouts\": {\"idle\": \"1h\"}},"
                                " \"store\": {\"passphrase\": true, \"passphrase_file\": \"p\"}}");
    OWNED(paths_free) struct paths paths = { 0 };
    OWNED(config_free) struct config config = { 0 };

    setenv("LOCUM_HOME", *state, 1);
    assert_succeeds(paths_find(&paths, &err) && config_load(&paths, &config, &err));
    assert_int_equal(config.injector.listen.port, 8642);
    assert_true(config.broker.serves_tcp && address_is_loopback(&config.broker.listen));
    assert_string_equal(config.store.key_file, paths.key_file);

    config_free(&config);
    assert_succeeds(file_write("config.json", text, 0600, &err));
    assert_succeeds(config_load(&paths, &config, &err));
    assert_int_equal(config.injector.lease_ms, 500);
    assert_int_equal(config.injector.idle_ms, HOUR_MS);
    assert_int_equal(config.injector.first_byte_ms, 15 * MINUTE_MS);
    assert_false(config_asks_passphrase(&config));
    assert_true(slice_starts(slice_of(config.store.passphrase_file), slice_of(*state)));
}

static void only_a_number_or_a_text_is_a_duration(void **state)
{
    OWNED(json_release) json_t *section = json_from("{'a': true, 'b': [5], 'c': {}, 'zero': 0}");
    int64_t ms = 1;

    (void)state;
    for (const char *const *key = (const char *const[]){ "a", "b", "c", NULL }; *key; key++)
        assert_refused(config_get_duration(section, *key, 0, HOUR_MS, &ms, &err), "a duration");
    assert_succeeds(config_get_duration(section, "zero", 0, HOUR_MS, &ms, &err));
    assert_int_equal(ms, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(the_xdg_folders_have_fallbacks),
        SCRATCH_TEST(a_socket_folder_open_to_others_is_refused),
        SCRATCH_TEST(defaults_durations_and_relative_paths),
        SCRATCH_TEST(only_a_number_or_a_text_is_a_duration),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
