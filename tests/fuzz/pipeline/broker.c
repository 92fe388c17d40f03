#include "tests/fuzz/pipeline/broker.h"

#include "injector/errors.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/pipeline/values.h"

/* promises.c says again what these rules allow. ' stands for ". */
#define ON_BOTH(methods, rest) "'" methods rest "', '" methods "http://" rest "'"
#define API_SLOTS                                                                                  \
    "'slots': [{'type': 'header', 'name': 'Authorization', 'template': 'Bearer {}'},"              \
    " {'type': 'basic', 'template': 'u:{}'}, {'type': 'query', 'name': 'key'},"                    \
    " {'type': 'field', 'name': 'token'}]"

/* clang-format off */
static const char GRANT[] =
    "{'token': {'id': 'tok_1', 'subject': 'fuzz', 'expires_at_ms': 9000000000000},"
    " 'secrets': ["
    "  {'definition': {'id': 'sec_api', 'name': 'api', 'mask_fields': ['temp_token'],"
    "    'deny': ['api.test/v1/admin/**'],"
    "    'hosts': [{'host': 'api.test', " API_SLOTS "},"
    "              {'host': 'http://api.test', " API_SLOTS "}]}},"
    "  {'definition': {'id': 'sec_bot', 'name': 'bot', 'hosts': ["
    "    {'host': 'http://bot.test', 'slots': [{'type': 'path', 'template': '/bot{}'}]}]}}],"
    " 'scopes': ["
    "  {'id': 'scp_api', 'name': 'api', 'secret_id': 'sec_api',"
    "   'allow': [" ON_BOTH("GET,HEAD,POST,WS ", "api.test/v1/**") ","
    "             'PUT http://api.test/notes json.kind=note',"
    "             'http://api.test/mcp mcp.tool=get_*'],"
    "   'approve': [" ON_BOTH("DELETE ", "api.test/v1/**") "]},"
    "  {'id': 'scp_bot', 'name': 'bot', 'secret_id': 'sec_bot', 'max_uses': 100,"
    "   'allow': ['GET,POST http://bot.test']},"
    "  {'id': 'scp_web', 'name': 'web', 'tunnel': ['tunnel.test'],"
    "   'allow': [" ON_BOTH("GET,POST ", "other.test/pub/**") "]}]}";
/* clang-format on */

static json_t *grant;
static bool is_revoked, has_lease;

static json_t *parse_quoted(const char *quoted)
{
    OWNED(buf_free) struct buf text = BUF(MIB);
    json_t *object = NULL;
    struct err err;

    for (; *quoted; quoted++)
        buf_add_byte(&text, *quoted == '\'' ? '"' : (uint8_t)*quoted);
    REQUIRE(json_parse(buf_slice(&text), &object, &err));
    return object;
}

static json_t *secret_of(enum host host)
{
    return json_array_get(json_object_get(grant, "secrets"), host);
}

static void tell(struct pipeline *pipeline, const json_t *changes)
{
    static struct catalog *catalog;
    static struct canaries *canaries;

    if (!catalog) {
        OWNED(json_release)
        json_t *decoys = json_pack("[{ssss}]", "id", "cny_1", "value", CANARY),
               *definitions = json_pack("[OO]", json_object_get(secret_of(HOST_API), "definition"),
                                        json_object_get(secret_of(HOST_BOT), "definition"));
        struct err err;

        REQUIRE_OK(catalog_make(definitions, &catalog, &err), &err);
        REQUIRE_OK(canaries_make(decoys, &canaries, &err), &err);
    }
    pipeline_apply(pipeline,
                   &(struct news){ .changes = changes, .catalog = catalog, .canaries = canaries });
}

void broker_greet(struct pipeline *pipeline)
{
    if (!grant)
        grant = parse_quoted(GRANT);
    for (enum host host = 0; host < SECRET_COUNT; host++)
        REQUIRE(json_object_set_new(
                    secret_of(host), "values",
                    json_pack("{ss#}", "value", value_of(host).ptr, (int)value_of(host).len)) == 0);
    is_revoked = false;
    has_lease = true;
    tell(pipeline, NULL);
}

void broker_revoke(struct pipeline *pipeline)
{
    OWNED(json_release) json_t *changes = parse_quoted("[{'id': 'tok_1', 'ended': true}]");

    is_revoked = true;
    tell(pipeline, changes);
}

void broker_toggle_lease(void)
{
    has_lease = !has_lease;
}

static void resolve(struct slice credential, struct link_call *call)
{
    const char *secret_id = slice_is(credential, API_PLACEHOLDER)   ? "sec_api"
                            : slice_is(credential, BOT_PLACEHOLDER) ? "sec_bot"
                                                                    : NULL;

    call->ok = !is_revoked && (secret_id || slice_is(credential, TOKEN));
    call->answer = call->ok
                       ? json_copy(grant)
                       : json_pack("{ss}", "code", is_revoked ? "token_revoked" : "token_invalid");
    if (call->ok && secret_id)
        REQUIRE(json_object_set_new(call->answer, "placeholder",
                                    json_pack("{ssss}", "secret_id", secret_id, "part", "value")) ==
                0);
}

static json_t *answer_for(struct slice route, const json_t *request)
{
    if (slice_is(route, "hold"))
        return parse_quoted("{'id': 'apr_1', 'state': 'denied', 'reason': 'no', 'wait_ms': 0}");
    if (slice_is(route, "agent"))
        return parse_quoted("{'status': 200, 'body': {}}");

    json_t *refusals = json_array();
    for (size_t i = 0; i < json_array_size(json_object_get(request, "claims")); i++)
        REQUIRE(json_array_append_new(refusals, json_null()) == 0);
    return json_pack("{so}", "refusals", refusals);
}

static int collect(const char *bytes, size_t len, void *out)
{
    buf_add(out, slice_make(bytes, len));
    return 0;
}

/* In place of the link's own. */

struct link_call *link_call_start(struct link_lanes *lanes, enum link_lane lane, const char *route,
                                  json_t *request, struct loop *loop, struct task *answered)
{
    struct link_call *call = calloc(1, sizeof(*call));
    OWNED(buf_free) struct buf text = BUF(16 * MIB);

    (void)lanes, (void)lane;
    REQUIRE(call && json_dump_callback(request, collect, &text, 0) == 0);
    require_no_value(buf_slice(&text), "a call to the broker");

    err_set(&call->err, &ERR_BROKER_UNAVAILABLE, "the broker refused");
    call->ok = true;
    if (strcmp(route, "resolve") == 0)
        resolve(json_slice(json_object_get(request, "credential")), call);
    else
        call->answer = answer_for(slice_of(route), request);
    json_decref(request);
    loop_defer(loop, answered);
    return call;
}

struct link_call *link_call_start_for(const void *party, struct link_lanes *lanes,
                                      enum link_lane lane, const char *route, json_t *request,
                                      struct loop *loop, struct task *answered)
{
    (void)party;
    return link_call_start(lanes, lane, route, request, loop, answered);
}

bool link_call_is_answered(const struct link_call *call)
{
    return call != NULL;
}

void link_call_release(struct link_call **call)
{
    if (*call)
        json_decref((*call)->answer);
    free(*call);
    *call = NULL;
}

bool lease_is_held(const struct lease *lease, int64_t now_ms)
{
    (void)lease, (void)now_ms;
    return has_lease;
}

bool lease_was_ever_held(const struct lease *lease)
{
    (void)lease;
    return true;
}

void shipper_note_waiting(struct shipper *shipper, size_t waiting)
{
    (void)shipper, (void)waiting;
}
