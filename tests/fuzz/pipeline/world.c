#include "tests/fuzz/pipeline/world.h"

#include <errno.h>
#include <ftw.h>
#include <sodium.h>
#include <stdarg.h>

#include "common/clock.h"
#include "common/encoding.h"
#include "common/x509.h"
#include "injector/pipeline/entrance.h"
#include "injector/pipeline/refusal.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/pipeline/broker.h"
#include "tests/fuzz/pipeline/promises.h"
#include "tests/fuzz/pipeline/writer.h"

#define MAX_TURNS 1500 /* after which peers no longer send a piece at a time */
#define TIMEOUT_MS (4 * LOOP_TICK_MS)

/* Nothing listens there: the port is 1 more than twice the host, and 1 more again for TLS. */
static const char EGRESS[] =
    "{\"allow_private\": [\"127.0.0.0/8\"], \"resolve\": {"
    "\"api.test:80\": \"127.0.0.1:1\", \"api.test:443\": \"127.0.0.1:2\","
    "\"bot.test:80\": \"127.0.0.1:3\","
    "\"other.test:80\": \"127.0.0.1:5\", \"other.test:443\": \"127.0.0.1:6\","
    "\"tunnel.test\": \"127.0.0.1:7\"}}";

struct world world;

static struct services services;
static char spool_folder[PATH_MAX];
static SSL_CTX *agents_tls, *upstreams_tls[HOST_COUNT];

/* Stand-ins. */

int64_t clock_steady_ms(void)
{
    return world.now_ms;
}

void randombytes_buf(void *const buf, const size_t size)
{
    uint64_t seed[randombytes_SEEDBYTES / sizeof(uint64_t)] = { world.chance++ };

    randombytes_buf_deterministic(buf, size, (const uint8_t *)seed);
}

bool log_enabled(enum log_level level)
{
    return level <= LOG_DEBUG;
}

void log_line(enum log_level level, const char *format, ...)
{
    char line[8 * KIB] = "";
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(line, sizeof(line), format, arguments);
    va_end(arguments);
    if (getenv("FUZZ_TRACE"))
        fprintf(stderr, "%s: %s\n", log_level_name(level), line);
    require_no_value(slice_of(line), "the log");
}

void log_failure(enum log_level level, const char *doing, const struct err *err)
{
    log_line(level, "%s: %s. %s", doing, err->message, err->hint);
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
int getaddrinfo(const char *name, const char *service, const struct addrinfo *hints,
                struct addrinfo **out)
{
    (void)name, (void)service, (void)hints, (void)out;
    give_up("a name that no rule allows is never looked up", __LINE__);
}

/* Returns the injector's end. */
static int add_peer(struct peers *peers)
{
    int fd = -1;

    peers->current = peers->items[peers->count++] = peer_make(peers == &world.agents, &fd);
    return fd;
}

struct conn *conn_connect(struct loop *loop, const struct address *address)
{
    REQUIRE(loop == &world.loop && address_is_loopback(address) && address->port >= 1 &&
            address->port <= 2 * HOST_COUNT);
    if (world.upstreams.count == WORLD_MAX_PEERS) {
        errno = ECONNREFUSED;
        return NULL;
    }
    struct conn *conn = conn_accept(loop, add_peer(&world.upstreams));
    struct peer *upstream = world.upstreams.current;

    REQUIRE(conn);
    upstream->host = (enum host)((address->port - 1) / 2);
    if (address->port % 2 == 0)
        peer_start_tls(upstream, SSL_new(upstreams_tls[upstream->host]));
    conn->connecting = true;
    return conn;
}

/* What lasts from one input to the next. */

static int pick_protocol(SSL *ssl, const uint8_t **out, uint8_t *out_len, const uint8_t *offered,
                         unsigned offered_len, void *context)
{
    (void)ssl, (void)context;
    for (struct slice rest = slice_make(offered, offered_len); rest.len;) {
        *out_len = take_byte(&rest);
        *out = rest.ptr;
        if (slice_equal(slice_head(rest, *out_len), world.upstream_protocol))
            return SSL_TLSEXT_ERR_OK;
        rest = slice_skip(rest, *out_len);
    }
    return SSL_TLSEXT_ERR_ALERT_FATAL;
}

/* It issues no tickets, which would carry over from one input to the next. */
static SSL_CTX *make_upstream_tls(const struct cert_request *request)
{
    OWNED(cert_free) X509 *leaf = NULL;
    SSL_CTX *context = SSL_CTX_new(TLS_server_method());
    struct err err;

    REQUIRE_OK(cert_make(request, &leaf, &err), &err);
    REQUIRE(context && SSL_CTX_use_cert_and_key(context, leaf, request->key, NULL, 1) &&
            SSL_CTX_set_num_tickets(context, 0));
    SSL_CTX_set_alpn_select_cb(context, pick_protocol, NULL);
    return context;
}

/* One root signs for the injector and for the upstreams. */
static void set_up_tls(void)
{
    OWNED(cert_key_free) EVP_PKEY *key = NULL, *leaf_key = NULL;
    OWNED(cert_free) X509 *root = NULL;
    struct err err;

    REQUIRE_OK(cert_key_generate(&key, &err) && cert_key_generate(&leaf_key, &err), &err);
    struct cert_request request = {
        .role = CERT_ROOT,
        .name = "Fuzz",
        .key = key,
        .not_before_ms = clock_wall_ms() - DAY_MS,
        .not_after_ms = clock_wall_ms() + 365 * DAY_MS,
    };
    REQUIRE_OK(cert_make(&request, &root, &err) && authority_make(&services.authority, &err) &&
                   authority_set_intermediate(services.authority, root, key, &err) &&
                   tls_init(&services.tls, &services.settings.egress, &err),
               &err);
    REQUIRE(X509_STORE_add_cert(SSL_CTX_get_cert_store(services.tls.to_upstreams), root));
    REQUIRE(agents_tls = SSL_CTX_new(TLS_client_method()));

    request.role = CERT_LEAF;
    request.key = leaf_key;
    request.issuer = root;
    request.issuer_key = key;
    for (size_t host = 0; host < HOST_COUNT; host++) {
        request.name = HOST_NAMES[host];
        upstreams_tls[host] = make_upstream_tls(&request);
    }
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

static void remove_spool(void)
{
    nftw(spool_folder, remove_entry, 2, FTW_DEPTH | FTW_PHYS);
}

static void set_up(void)
{
    struct settings *settings = &services.settings;
    OWNED(json_release) json_t *egress = NULL;
    const char *temporary = getenv("TMPDIR");
    struct err err;

    signal(SIGPIPE, SIG_IGN);
    settings->timeouts = (struct timeouts){ TIMEOUT_MS, TIMEOUT_MS, TIMEOUT_MS, TIMEOUT_MS };
    settings->threads = 1;
    /* Low enough for a script to reach. */
    settings->caps =
        (struct caps){ .connections = 4, .requests = 6, .body_bytes = 192 * KIB, .strangers = 3 };
    snprintf(spool_folder, sizeof(spool_folder), "%s/locum-fuzz-XXXXXX",
             temporary ? temporary : "/tmp");
    REQUIRE(mkdtemp(spool_folder) && atexit(remove_spool) == 0);
    REQUIRE_OK(json_parse(slice_of(EGRESS), &egress, &err) &&
                   egress_parse(egress, NULL, &settings->arena, &settings->egress, &err) &&
                   spool_open(spool_folder, 64 * MIB, &services.spool, &err),
               &err);
    set_up_tls();
}

/* One input. */

void world_begin(struct slice input)
{
    struct err err;

    values_choose(input);
    if (!services.spool)
        set_up();
    /* A day on, every rate has forgotten the input before. */
    world = (struct world){ .upstream_protocol = S("http/1.1"), .now_ms = world.now_ms + DAY_MS };
    REQUIRE_OK(loop_init(&world.loop, &err), &err);
    uv_timer_stop(&world.loop.timer); /* world_tick does its work */
    pipeline_init(&world.pipeline, &world.loop, &services);
    broker_greet(&world.pipeline);
}

void world_tick(void)
{
    world.now_ms += LOOP_TICK_MS;
    world.loop.timer.timer_cb(&world.loop.timer);
    world_settle();
}

void world_connect_agent(void)
{
    if (world.agents.count == WORLD_MAX_PEERS)
        return;
    struct visitor *visitor = visitor_accept(&world.pipeline, NULL, add_peer(&world.agents));
    REQUIRE(visitor);
    entrance_open_port(visitor);
}

void world_start_agent_tls(struct peer *agent, bool offers_h2)
{
    struct slice offer = offers_h2 ? S("\2h2") : S("\10http/1.1");

    if (agent->ssl || agent->fd < 0)
        return;
    peer_start_tls(agent, SSL_new(agents_tls));
    REQUIRE(SSL_set_alpn_protos(agent->ssl, offer.ptr, (unsigned)offer.len) == 0);
}

static void note_request(struct peer *upstream)
{
    const struct message *request = &upstream->received.messages[upstream->received.count - 1];

    world.upstreams.current = upstream;
    upstream->stream = request->stream;
    if (upstream->received.state == AT_H2_FRAME && !upstream->speaks_h2)
        write_h2_preface(upstream);
}

static bool turn_peers(struct peers *peers)
{
    bool moved = false;

    for (size_t i = 0; i < peers->count; i++) {
        struct peer *peer = peers->items[i];
        size_t count = peer->received.count;

        if (world.turn_count > MAX_TURNS)
            peer->piece_len = 0;
        moved |= peer_turn(peer);
        if (!peer->is_agent && peer->received.count > count)
            note_request(peer);
    }
    return moved;
}

/* Two quiet turns, since a socket that one starts to watch is polled only in the next. */
void world_settle(void)
{
    for (int quiet_count = 0; quiet_count < 2; world.turn_count++) {
        bool moved = turn_peers(&world.agents);

        moved |= turn_peers(&world.upstreams);
        uv_run(&world.loop.uv, UV_RUN_NOWAIT);
        quiet_count = moved || !list_is_empty(&world.loop.tasks) ? 0 : quiet_count + 1;
    }
}

static void hear_the_rest(const struct peers *peers)
{
    for (size_t i = 0; i < peers->count; i++)
        peers->items[i]->is_deaf = false;
}

static void trace(const struct peer *peer, size_t index)
{
    OWNED(buf_free) struct buf text = BUF(MIB);

    terminal_escape(slice_head(buf_slice(&peer->received.bytes), 4 * KIB), &text);
    fprintf(stderr, "%s %zu received: %.*s\n", peer->is_agent ? "agent" : HOST_NAMES[peer->host],
            index, SLICE_ARG(buf_slice(&text)));
}

/* Returns how many requests they got. */
static size_t check_and_free(const struct peers *peers)
{
    size_t request_count = 0;

    for (size_t i = 0; i < peers->count; i++) {
        struct peer *peer = peers->items[i];

        if (getenv("FUZZ_TRACE"))
            trace(peer, i);
        if (peer->is_agent)
            check_agent(peer);
        else
            request_count += check_upstream(peer);
        peer_free(peer);
    }
    return request_count;
}

void world_end(void)
{
    OWNED(buf_free) struct buf batch = BUF(16 * MIB);
    char spool_id[ID_SIZE];
    struct err why;

    hear_the_rest(&world.agents);
    hear_the_rest(&world.upstreams);
    world_settle();
    describe_no_broker(&why);
    loop_stop(&world.loop);
    pipeline_cut_all(&world.pipeline, &why);
    loop_run(&world.loop);
    pipeline_free(&world.pipeline);

    size_t request_count = check_and_free(&world.upstreams);
    check_and_free(&world.agents);
    for (size_t count = 0; (count = spool_peek(services.spool, spool_id, &batch)) > 0;)
        spool_drop(services.spool, count);
    check_records(buf_slice(&batch), request_count);
}
