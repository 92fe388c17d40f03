/* The whole pipeline, between agents and upstreams that are both hostile. pipeline/promises.c has
 * what must hold. With FUZZ_TRACE set, it prints the log and what each peer received.
 *
 * The input is a script, whose first byte also picks the shape of the API's value. In each line, >
 * is the current agent or < the current upstream; then comes a letter, and its argument:
 *
 *     h HEAD    send a head (writer.h)     H HEAD    the same, and over HTTP/2 end the stream
 *     b TEXT    stage text                 * N       repeat what is staged
 *     z CODING  compress it                g FLAGS   make it a gRPC message
 *     d N       send N staged bytes, or with no N all, as a chunk or as DATA
 *     r N       the same, raw              w FIRST N the same, as a WebSocket frame
 *     e FIELDS  end, with those trailers   f TYPE FLAGS STREAM  send what is staged as a frame
 *     s N       send N bytes a turn        p         stop reading, or read again
 *     x, X      close cleanly, or at once  @ N, # N  change to connection N, or to stream N
 *
 * An agent also has c, to connect; t, to start TLS, for "h2" or not; and 2, to start HTTP/2.
 * A line that starts with = is for the world: k N passes N ticks, r revokes the token, l takes or
 * gives the lease, and a PROTOCOL sets what upstreams pick by ALPN.
 *
 * In a head or text, ^ is a line end and ` and two hex digits are a byte. These stand for more:
 *
 *     $t  the token            $a, $b  a placeholder      $c  a canary
 *     $p  the proxy's login    $u      Basic, with $a     $l  the length of what is staged
 *     $r  the last request, $v the value in it, or $f a field's value, in the form that the next
 *         three letters name (values.h); but only from an upstream that was sent them */
#include "tests/fuzz/fuzz.h"

#include "common/encoding.h"
#include "tests/fuzz/pipeline/broker.h"
#include "tests/fuzz/pipeline/promises.h"
#include "tests/fuzz/pipeline/world.h"
#include "tests/fuzz/pipeline/writer.h"

#define MAX_LINES 200
#define MAX_TICKS 12
#define TEXT_MAX_LEN (80 * KIB) /* more than a head may be */

static size_t take_number(struct slice *in, size_t otherwise)
{
    uint64_t number = 0;

    *in = slice_trim(*in);
    return slice_take_u64(in, UINT32_MAX, &number) ? number : otherwise;
}

static void add_echo(const struct peer *peer, uint8_t what, struct slice form, struct buf *out)
{
    OWNED(buf_free) struct buf text = BUF(8 * KIB);
    const struct reader *received = &peer->received;

    if (peer->is_agent || received->count == 0)
        return;
    const struct message *request = &received->messages[received->count - 1];
    describe_message(request, &text);
    buf_add(&text, buf_slice(&request->body));

    if (what == 'r')
        echo(buf_slice(&text), form, out);
    else if (peer->host >= SECRET_COUNT || !holds_value(buf_slice(&text), peer->host))
        return;
    else if (what == 'v')
        echo(value_of(peer->host), form, out);
    else if (peer->host == HOST_API)
        echo(field_value(), form, out);
}

static void add_variable(const struct peer *peer, struct slice *in, struct buf *out)
{
    static const char *const constants[128] = {
        ['t'] = TOKEN, ['a'] = API_PLACEHOLDER, ['b'] = BOT_PLACEHOLDER, ['c'] = CANARY
    };
    uint8_t name = take_byte(in);

    if (ascii_in(name, "rvf")) {
        add_echo(peer, name, slice_head(*in, 3), out);
        *in = slice_skip(*in, 3);
    } else if (name == 'p') {
        buf_add(out, S("proxy-authorization: Basic "));
        base64_encode(S("locum:" TOKEN), out);
    } else if (name == 'u') {
        base64_encode(S("u:" API_PLACEHOLDER), out);
    } else if (name == 'l') {
        buf_add_u64(out, peer->staged.len);
    } else if (name < COUNT(constants)) {
        buf_add_string(out, constants[name]);
    }
}

static void expand(const struct peer *peer, struct slice in, struct buf *out)
{
    while (in.len && buf_ok(out)) {
        uint8_t c = take_byte(&in);

        if (c == '$') {
            add_variable(peer, &in, out);
        } else if (c == '^') {
            buf_add(out, S("\r\n"));
        } else if (c == '`') {
            int high = ascii_hex_value(take_byte(&in));
            buf_add_byte(out, (uint8_t)(high * 16 + ascii_hex_value(take_byte(&in))));
        } else {
            buf_add_byte(out, c);
        }
    }
}

static void repeat_staged(struct peer *peer, size_t count)
{
    OWNED(buf_free) struct buf once = BUF(peer->staged.limit);

    buf_add(&once, buf_slice(&peer->staged));
    for (; count > 1 && once.len && once.len <= once.limit - peer->staged.len; count--)
        buf_add(&peer->staged, buf_slice(&once));
}

static void send_staged(struct peer *peer, uint8_t verb, struct slice argument)
{
    uint8_t first = ascii_in(verb, "wf") ? (uint8_t)take_number(&argument, 0) : 0;
    size_t number = take_number(&argument, verb == 'f' ? 0 : SIZE_MAX);
    struct slice bytes = slice_head(buf_slice(&peer->staged), verb == 'f' ? SIZE_MAX : number);

    if (verb == 'd')
        write_data(peer, bytes);
    else if (verb == 'w')
        write_websocket_frame(peer, first, bytes);
    else if (verb == 'f')
        write_h2_frame(peer, first, (uint8_t)number, (uint32_t)take_number(&argument, peer->stream),
                       bytes);
    else
        peer_send(peer, bytes);
    buf_consume(&peer->staged, bytes.len);
}

/* False if there is nothing new for the injector to see. */
static bool act(struct peer *peer, uint8_t verb, struct slice argument)
{
    OWNED(buf_free) struct buf text = BUF(TEXT_MAX_LEN);

    if (ascii_in(verb, "hHeb"))
        expand(peer, argument, &text);

    if (verb == 'b')
        buf_add(&peer->staged, buf_slice(&text));
    else if (verb == '*')
        repeat_staged(peer, take_number(&argument, 2));
    else if (verb == 'z')
        stage_compressed(peer, argument);
    else if (verb == 'g')
        stage_grpc_message(peer, (uint8_t)take_number(&argument, 0));
    else if (verb == 's')
        peer->piece_len = take_number(&argument, 0);
    else if (verb == '#')
        peer->stream = (uint32_t)take_number(&argument, 1);
    else if (ascii_in(verb, "hH"))
        write_head(peer, buf_slice(&text), verb == 'H');
    else if (ascii_in(verb, "drwf"))
        send_staged(peer, verb, argument);
    else if (verb == 'e')
        write_end(peer, buf_slice(&text));
    else if (verb == 'p')
        peer->is_deaf = !peer->is_deaf;
    else if (ascii_in(verb, "xX"))
        peer_close(peer, verb == 'x');
    else if (verb == 't' && peer->is_agent)
        world_start_agent_tls(peer, slice_is(argument, "h2"));
    else if (verb == '2' && peer->is_agent)
        write_h2_preface(peer);
    return ascii_in(verb, "hHdrwfepxXt2");
}

static void change_world(uint8_t verb, struct slice argument)
{
    if (verb == 'r')
        broker_revoke(&world.pipeline);
    else if (verb == 'l')
        broker_toggle_lease();
    else if (verb == 'a')
        world.upstream_protocol = argument;
    for (size_t i = verb == 'k' ? size_min(take_number(&argument, 1), MAX_TICKS) : 0; i > 0; i--)
        world_tick();
    world_settle();
}

static void run_line(struct slice line)
{
    uint8_t actor = take_byte(&line), verb = take_byte(&line);
    struct peers *peers = actor == '>' ? &world.agents : &world.upstreams;
    struct slice argument = slice_skip(line, slice_starts(line, S(" ")));

    if (actor == '=')
        change_world(verb, argument);
    else if (actor == '>' && verb == 'c')
        world_connect_agent();
    else if (!ascii_in(actor, "<>") || peers->count == 0)
        return;
    else if (verb == '@')
        peers->current = peers->items[take_number(&argument, 0) % peers->count];
    else if (act(peers->current, verb, argument))
        world_settle();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice script = fuzz_input(data, size);

    world_begin(script);
    world_connect_agent();
    for (size_t i = 0; i < MAX_LINES && script.len; i++)
        run_line(slice_take_until(&script, '\n'));
    world_end();
    return 0;
}
