/* The cache of grants: what it keeps, evicts and drops. This file stands in for the link. */
#include <stdio.h>

#include "common/clock.h"
#include "injector/link/grants.h"
#include "tests/unit/check.h"

static struct loop loop;
static struct grants grants;
static struct task *on_answer;
static struct link_call calls[2]; /* a fetch asks again before it releases the call before */
static size_t call_count, definitions_sent;

static json_t *secret_for(const json_t *request)
{
    if (json_object_get(json_object_get(request, "known"), "sec_a"))
        return json_from("{'definition': {'id': 'sec_a', 'version': 1}}");
    definitions_sent++;
    return json_from("{'definition': {'id': 'sec_a', 'version': 1, 'name': 'a', "
                     " 'hosts': [{'host': 'a.test'}]},"
                     " 'values': {'value': 'the-real-value-of-a'}}");
}

/* Each credential is of a token with that id, on one scope and secret that all share. */
struct link_call *link_call_start_for(const void *party, struct link_lanes *lanes,
                                      enum link_lane lane, const char *route, json_t *request,
                                      struct loop *owner, struct task *answered)
{
    struct link_call *call = &calls[call_count++ % COUNT(calls)];

    (void)party;
    (void)lanes;
    (void)lane;
    (void)route;
    (void)owner;
    call->ok = true;
    call->answer = json_pack("{sI s{sO sI} s[{ss ss}] s[o]}", "counter", (json_int_t)grants.counter,
                             "token", "id", json_object_get(request, "credential"), "expires_at_ms",
                             (json_int_t)INT64_MAX, "scopes", "id", "scp_a", "name", "a", "secrets",
                             secret_for(request));
    json_decref(request);
    on_answer = answered;
    return call;
}

void link_call_release(struct link_call **call)
{
    if (*call)
        json_release(&(*call)->answer);
    *call = NULL;
}

/* Returns whether the broker had to be asked. */
static bool use(size_t number)
{
    char credential[ID_SIZE];

    snprintf(credential, sizeof(credential), "tok_%zu", number);
    OWNED(grant_release) struct grant *grant = grants_get(&grants, slice_of(credential), NULL);
    assert_non_null(grant);
    bool was_pending = grant->pending;
    if (was_pending)
        on_answer->run(on_answer);
    assert_null(grant->refusal);
    return was_pending;
}

static void hear_of(const char *id)
{
    OWNED(json_release) json_t *changes = json_pack("[{ss}]", "id", id);

    grants_apply(&grants, &(struct news){ .changes = changes, .counter = grants.counter + 1 });
}

static void pass(int64_t ms)
{
    loop.now_ms += ms;
    grants_tidy(&grants);
}

static int start(void **state)
{
    (void)state;
    definitions_sent = 0;
    list_init(&loop.tasks);
    grants_init(&grants, &loop, NULL);
    return 0;
}

static int end(void **state)
{
    (void)state;
    grants_free(&grants);
    return 0;
}

static void a_full_cache_keeps_those_in_use(void **state)
{
    const size_t busy = 5;

    (void)state;
    grants.limit = 50;
    for (size_t passer_by = 100; passer_by < 1000; passer_by++) {
        assert_true(use(passer_by));
        assert_true(grants.by_credential.count <= grants.limit);
        pass(1);
        for (size_t i = 0; i < busy; i++)
            assert_int_equal(use(i), passer_by == 100);
    }
    assert_int_equal(grants.by_credential.count, grants.limit);
}

static void a_change_drops_only_what_rests_on_it(void **state)
{
    (void)state;
    assert_true(use(1) && use(2));
    hear_of("tok_1");
    hear_of("scp_other");
    assert_true(use(1));
    assert_false(use(2));

    hear_of("scp_a");
    pass(10 * SECOND_MS);
    assert_int_equal(grants.by_credential.count + grants.facts.count, 0);
}

static void a_definition_is_sent_again_only_if_it_was_dropped(void **state)
{
    (void)state;
    assert_true(use(1) && use(2));
    assert_int_equal(definitions_sent, 1);

    OWNED(grant_release) struct grant *grant = grants_get(&grants, S("tok_3"), NULL);
    pass(HOUR_MS);
    on_answer->run(on_answer);
    assert_true(grant->pending);
    on_answer->run(on_answer);
    assert_string_equal(grant->secrets[0]->secret->name, "a");
    assert_int_equal(definitions_sent, 2);
}

static void what_is_unused_goes_in_time(void **state)
{
    (void)state;
    assert_true(use(1) && use(2));
    pass(10 * MINUTE_MS);
    assert_false(use(2));
    pass(10 * MINUTE_MS);
    assert_int_equal(grants.by_credential.count, 1);
    assert_false(use(2));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_full_cache_keeps_those_in_use, start, end),
        cmocka_unit_test_setup_teardown(a_change_drops_only_what_rests_on_it, start, end),
        cmocka_unit_test_setup_teardown(a_definition_is_sent_again_only_if_it_was_dropped, start,
                                        end),
        cmocka_unit_test_setup_teardown(what_is_unused_goes_in_time, start, end),
    };

    return base_init() ? cmocka_run_group_tests(tests, NULL, NULL) : 1;
}
