/* A workload's OIDC token. The input is read as one, and then as four lines of JSON, which mutate
 * better than base64 does: a header, claims, a trust and a key set. */
#include "tests/fuzz/fuzz.h"

#include "broker/oidc/jwks.h"
#include "broker/oidc/trust.h"
#include "broker/presets.h"
#include "common/encoding.h"

static void judge(struct slice text, const json_t *trust, const json_t *keys)
{
    OWNED(id_token_free) struct id_token token = { 0 };
    char job_id[ID_SIZE];
    struct err err;

    if (!id_token_parse(text, &token, &err))
        return;
    REQUIRE(token.issuer && !json_object_get(token.header, "crit"));
    REQUIRE(slice_starts(text, token.signed_part) && text.ptr[token.signed_part.len] == '.');
    REQUIRE(!id_token_check_time(&token, token.expires_at_ms + ID_TOKEN_SKEW_MS, &err));
    REQUIRE(!jwks_verify(keys, &token)); /* nobody has signed it */
    if (trust && !trust_mismatch(trust, token.claims))
        REQUIRE(trust_job_id(trust, &token, job_id, &err));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const uint8_t signature[64] = { 1, [32] = 1 };
    static bool loaded;
    OWNED(buf_free) struct buf text = BUF(MIB);
    OWNED(json_release) json_t *trust = NULL;
    OWNED(json_release) json_t *keys = NULL;
    struct slice in = fuzz_input(data, size);
    struct err err;

    REQUIRE(loaded || (loaded = presets_load(&err)));
    judge(in, NULL, NULL);
    for (int part = 0; part < 2; part++) {
        base64url_encode(slice_take_until(&in, '\n'), &text);
        buf_add_byte(&text, '.');
    }
    base64url_encode(slice_make(signature, sizeof(signature)), &text);
    if (!json_parse(slice_take_until(&in, '\n'), &trust, &err) || !trust_check(trust, &err))
        json_release(&trust);
    if (!json_parse(in, &keys, &err) || !jwks_check(keys, &err))
        json_release(&keys);
    REQUIRE(!trust || trust_carries_on(trust, trust));
    judge(buf_slice(&text), trust, keys);
    return 0;
}
