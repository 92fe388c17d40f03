#include "injector/scrub/grpc_frames.h"

#include "injector/errors.h"

#define PREFIX_SIZE 5
#define COMPRESSED 0x01
/* With Connect's and gRPC-Web's marks on a last message. */
#define KNOWN_FLAGS (COMPRESSED | 0x82)

void grpc_frames_init(struct grpc_frames *frames, enum coding coding)
{
    *frames = (struct grpc_frames){ .coding = coding,
                                    .message = BUF(PREFIX_SIZE + GRPC_DECODED_MAX_LEN) };
}

void grpc_frames_free(struct grpc_frames *frames)
{
    decoder_free(&frames->decoder);
    buf_free(&frames->message);
}

static bool fail_unreadable(struct err *err, const char *why)
{
    err_set(err, &ERR_UNREADABLE_CODING, "a gRPC message from the upstream %s", why);
    return fail_hint(err, "Locum passes on only what it can check for the credential. "
                          "Turn compression off, in the client too.");
}

/* One byte of a prefix, or as much of a payload as there is. Returns the payload. */
static struct slice advance(struct grpc_frames *frames, struct slice *in)
{
    struct slice payload = slice_head(*in, frames->prefix_len == PREFIX_SIZE ? frames->left : 0);

    if (frames->prefix_len == PREFIX_SIZE)
        frames->left -= (uint32_t)payload.len;
    else if (frames->prefix_len++ > 0)
        frames->left = frames->left << 8 | in->ptr[0];
    if (frames->prefix_len == PREFIX_SIZE && frames->left == 0)
        frames->prefix_len = 0;
    *in = slice_skip(*in, size_max(payload.len, 1));
    return payload;
}

static bool begin_compressed(struct grpc_frames *frames, uint8_t flags, struct err *err)
{
    const uint8_t prefix[PREFIX_SIZE] = { (uint8_t)(flags & ~COMPRESSED) };

    if ((flags & ~KNOWN_FLAGS) || frames->coding == CODING_IDENTITY ||
        frames->coding == CODING_UNKNOWN)
        return fail_unreadable(err, "is in a coding that Locum cannot read");
    buf_add(&frames->message, slice_make(prefix, sizeof(prefix)));
    frames->decoder = decoder_make(frames->coding);
    return (frames->decoder && buf_ok(&frames->message)) || fail_memory(err);
}

static bool decode(struct grpc_frames *frames, struct slice payload, struct err *err)
{
    uint8_t room[16 * KIB];
    struct slice decoded;

    do {
        if (!decoder_run(frames->decoder, &payload, room, sizeof(room), &decoded))
            return fail_unreadable(err, "is damaged");
        buf_add(&frames->message, decoded);
        if (!buf_ok(&frames->message))
            return frames->message.overflowed
                       ? fail_unreadable(err, "is compressed, and too large to decode")
                       : fail_memory(err);
    } while (decoded.len == sizeof(room));
    return true;
}

static bool take_compressed(struct grpc_frames *frames, struct slice *in, struct slice *out,
                            struct err *err)
{
    do {
        if (!decode(frames, advance(frames, in), err))
            return false;
    } while (in->len && !grpc_frames_between_messages(frames));
    if (!grpc_frames_between_messages(frames))
        return true;
    if (!decoder_is_whole(frames->decoder))
        return fail_unreadable(err, "is damaged");

    decoder_free(&frames->decoder);
    for (size_t i = 1; i < PREFIX_SIZE; i++)
        frames->message.ptr[i] =
            (uint8_t)((frames->message.len - PREFIX_SIZE) >> 8 * (PREFIX_SIZE - 1 - i));
    *out = buf_slice(&frames->message);
    return true;
}

static bool starts_plain_message(uint8_t flags)
{
    return (flags & ~(KNOWN_FLAGS & ~COMPRESSED)) == 0;
}

void grpc_frames_trim(struct grpc_frames *frames)
{
    if (!frames->decoder)
        buf_free(&frames->message);
}

bool grpc_frames_take(struct grpc_frames *frames, struct slice *in, struct slice *out,
                      struct err *err)
{
    struct slice all = *in;

    *out = S("");
    grpc_frames_trim(frames);
    while (!frames->decoder && in->len &&
           (!grpc_frames_between_messages(frames) || starts_plain_message(in->ptr[0])))
        advance(frames, in);
    if (in->len < all.len || in->len == 0) {
        *out = slice_head(all, all.len - in->len);
        return true;
    }
    return (frames->decoder || begin_compressed(frames, in->ptr[0], err)) &&
           take_compressed(frames, in, out, err);
}
