#include "store/keys.h"

#include "common/locked.h"

#define NONCE_SIZE crypto_aead_xchacha20poly1305_ietf_NPUBBYTES
#define SEAL_OVERHEAD (NONCE_SIZE + crypto_aead_xchacha20poly1305_ietf_ABYTES)

struct keys *keys_new(void)
{
    return locked_take_guarded(sizeof(struct keys));
}

void keys_free(struct keys **keys)
{
    sodium_free(*keys);
    *keys = NULL;
}

void keys_generate(struct keys *keys)
{
    uint8_t public_key[crypto_sign_PUBLICKEYBYTES];

    randombytes_buf(keys->seal, sizeof(keys->seal));
    randombytes_buf(keys->mac, sizeof(keys->mac));
    randombytes_buf(keys->lookup, sizeof(keys->lookup));
    crypto_sign_keypair(public_key, keys->sign);
}

/* The type, then 8 little-endian bytes of the number or the length, then any bytes. */
static void mac_add(crypto_generichash_state *state, struct db_value value)
{
    uint64_t number = value.type == DB_TYPE_INT ? (uint64_t)value.number : value.bytes.len;
    uint8_t frame[9] = { (uint8_t)value.type };

    for (size_t i = 0; i < 8; i++)
        frame[1 + i] = (uint8_t)(number >> (8 * i));
    crypto_generichash_update(state, frame, sizeof(frame));
    if (value.bytes.len > 0)
        crypto_generichash_update(state, value.bytes.ptr, value.bytes.len);
}

void mac_compute(const uint8_t key[KEY_SIZE], const char *purpose, struct db_args values,
                 uint8_t out[MAC_SIZE])
{
    crypto_generichash_state state;

    crypto_generichash_init(&state, key, KEY_SIZE, MAC_SIZE);
    mac_add(&state, DB_STRING(purpose));
    for (size_t i = 0; i < values.count; i++)
        mac_add(&state, values.values[i]);
    crypto_generichash_final(&state, out, MAC_SIZE);
    sodium_memzero(&state, sizeof(state));
}

bool mac_matches(const uint8_t key[KEY_SIZE], const char *purpose, struct db_args values,
                 struct slice mac)
{
    uint8_t expected[MAC_SIZE];

    mac_compute(key, purpose, values, expected);
    return mac.len == MAC_SIZE && sodium_memcmp(expected, mac.ptr, MAC_SIZE) == 0;
}

void seal(const uint8_t key[KEY_SIZE], struct slice binding, struct slice plain, struct buf *out)
{
    uint8_t *nonce = buf_reserve(out, plain.len + SEAL_OVERHEAD);

    if (!nonce)
        return;
    randombytes_buf(nonce, NONCE_SIZE);
    crypto_aead_xchacha20poly1305_ietf_encrypt(nonce + NONCE_SIZE, NULL, plain.ptr, plain.len,
                                               binding.ptr, binding.len, NULL, nonce, key);
    out->len += plain.len + SEAL_OVERHEAD;
}

bool unseal(const uint8_t key[KEY_SIZE], struct slice binding, struct slice sealed, struct buf *out)
{
    if (sealed.len <= SEAL_OVERHEAD)
        return false;

    uint8_t *plain = buf_reserve(out, sealed.len - SEAL_OVERHEAD);
    if (!plain || crypto_aead_xchacha20poly1305_ietf_decrypt(
                      plain, NULL, NULL, sealed.ptr + NONCE_SIZE, sealed.len - NONCE_SIZE,
                      binding.ptr, binding.len, sealed.ptr, key) != 0)
        return false;
    out->len += sealed.len - SEAL_OVERHEAD;
    return true;
}
