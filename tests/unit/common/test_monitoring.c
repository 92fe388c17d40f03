/* Counters, their text, and the log's lines. */
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#include "common/json.h"
#include "common/log.h"
#include "common/metrics.h"
#include "tests/unit/check.h"

#define LABEL_COUNT (COUNTER_SET_SIZE + 6)
#define ROUNDS 100
#define THREADS 4

static char labels[LABEL_COUNT][8];

static void *count_all(void *set)
{
    for (size_t i = 0; i < (size_t)LABEL_COUNT * ROUNDS; i++)
        counter_set_add(set, labels[i % LABEL_COUNT], 1);
    return NULL;
}

static void a_set_is_bounded_and_loses_no_count(void **state)
{
    static struct counter_set set, sum;
    pthread_t threads[THREADS];

    (void)state;
    for (size_t i = 0; i < LABEL_COUNT; i++)
        snprintf(labels[i], sizeof(labels[i]), "l%zu", i);
    for (size_t i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, count_all, &set), 0);
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    counter_set_merge(&sum, &set);
    counter_set_merge(&sum, &set);
    for (size_t i = 0; i < COUNTER_SET_SIZE; i++)
        assert_int_equal(counter_get(&sum.counters[i]), 2 * THREADS * ROUNDS);
    assert_int_equal(counter_get(&sum.other), 6 * 2 * THREADS * ROUNDS);
}

static void a_bucket_includes_its_bound(void **state)
{
    OWNED(buf_free) struct buf text = BUF(METRICS_MAX_SIZE);
    struct histogram histogram = { 0 };

    (void)state;
    histogram_observe(&histogram, -1);
    histogram_observe(&histogram, 500);
    histogram_observe(&histogram, 501);
    histogram_observe(&histogram, 400000000);
    metric_write_histogram(HISTOGRAM("h", "Help."), &histogram, &text);
    assert_non_null(
        strstr(buf_string(&text), "h_bucket{le=\"0.0005\"} 2\nh_bucket{le=\"0.001\"} 3\n"));
    assert_non_null(strstr(buf_string(&text), "h_bucket{le=\"300\"} 3\nh_bucket{le=\"+Inf\"} 4\n"
                                              "h_sum 400.001001\nh_count 4\n"));
}

static void check_next_line(struct slice *lines, const char *start)
{
    OWNED(json_release) json_t *entry = NULL;
    struct slice line = slice_take_until(lines, '\n');
    struct err err;

    assert_true(line.len < PIPE_BUF && json_parse(line, &entry, &err));
    assert_true(slice_starts(json_slice(json_object_get(entry, "message")), slice_of(start)));
}

static void json_lines_fit_a_pipe_and_take_in_what_libraries_print(void **state)
{
    char escapes[3000] = "", written[4 * PIPE_BUF];
    int ends[2] = { -1, -1 }, saved = dup(STDERR_FILENO);
    FILE *original = stderr;

    (void)state;
    memset(escapes, '\x01', sizeof(escapes) - 1);
    assert_true(saved >= 0 && pipe(ends) == 0 && dup2(ends[1], STDERR_FILENO) >= 0);
    log_set_format(LOG_JSON);
    log_line(LOG_INFO, "%s", escapes);
    fputs("WARNING: ", stderr);
    fputs("\"one\"\ntwo\n", stderr);
    stderr = original;
    assert_true(dup2(saved, STDERR_FILENO) >= 0);

    ssize_t len = read(ends[0], written, sizeof(written));
    assert_true(len > 0);
    struct slice lines = slice_make(written, (size_t)len);
    check_next_line(&lines, "\x01\x01");
    check_next_line(&lines, "WARNING: \"one\"");
    check_next_line(&lines, "two");
    assert_int_equal(lines.len, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_set_is_bounded_and_loses_no_count),
        cmocka_unit_test(a_bucket_includes_its_bound),
        cmocka_unit_test(json_lines_fit_a_pipe_and_take_in_what_libraries_print),
    };

    return base_init() ? cmocka_run_group_tests(tests, NULL, NULL) : 1;
}
