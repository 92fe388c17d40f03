#include "broker/stub_template.h"

#include <openssl/pem.h>
#include <openssl/rsa.h>
#include <pthread.h>

#include "broker/document.h"
#include "common/clock.h"
#include "common/encoding.h"

#define KEY_BITS 2048 /* some libraries refuse less */
#define KEY_PEM_MAX_LEN (2 * KIB)
#define JWT_MAX_LEN (16 * KIB)
#define MAX_DEPTH 8

static void make_key(char pem[KEY_PEM_MAX_LEN])
{
    EVP_PKEY *key = EVP_RSA_gen(KEY_BITS);
    BIO *text = BIO_new(BIO_s_mem());

    if (key && text && PEM_write_bio_PrivateKey(text, key, NULL, NULL, 0, NULL, NULL) &&
        BIO_pending(text) < (int)KEY_PEM_MAX_LEN && BIO_read(text, pem, KEY_PEM_MAX_LEN - 1) <= 0)
        pem[0] = '\0';
    BIO_free(text);
    EVP_PKEY_free(key);
}

/* No signature of its is ever checked, so one serves every token of this process. */
static json_t *throwaway_key(void)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static char pem[KEY_PEM_MAX_LEN];

    pthread_mutex_lock(&lock);
    if (!pem[0])
        make_key(pem);
    json_t *key = pem[0] ? json_string(pem) : NULL;
    pthread_mutex_unlock(&lock);
    return key;
}

static bool fill_string(const json_t *template, const struct stub_holes *holes, json_t **out,
                        struct err *err)
{
    struct slice name = json_slice(template);
    char now[TIME_TEXT_SIZE];

    if (!slice_ends(name, S("}")) || !slice_take_prefix(&name, S("{"))) {
        *out = json_deep_copy(template);
        return *out || fail_memory(err);
    }
    name.len--;
    const json_t *value = json_object_getn(holes->placeholders, (const char *)name.ptr, name.len);

    if (value) {
        *out = json_deep_copy(value);
    } else if (slice_take_prefix(&name, S("mint."))) {
        value = json_object_getn(holes->settings, (const char *)name.ptr, name.len);
        if (!value)
            return true;
        *out = json_deep_copy(value);
    } else if (slice_is(name, "now")) {
        time_format(clock_wall_ms(), now);
        *out = json_string(now);
    } else if (slice_is(name, "throwaway_key")) {
        *out = holes->is_trial ? json_string("") : throwaway_key();
    } else {
        err_set(err, &ERR_INVALID, "there is no hole {%.*s}", SLICE_ARG(slice_head(name, 40)));
        return fail_hint(err, "A stub takes {PART}, {mint.KEY}, {now} and {throwaway_key}.");
    }
    return *out || fail_memory(err);
}

/* Takes *claims, and leaves the JWT in its place. */
static bool make_jwt(json_t **claims, struct err *err)
{
    OWNED(buf_free) struct buf payload = BUF(JWT_MAX_LEN);
    OWNED(buf_free) struct buf jwt = BUF(JWT_MAX_LEN);

    json_write(*claims, &payload);
    base64url_encode(S("{\"alg\":\"none\",\"typ\":\"JWT\"}"), &jwt);
    buf_add_byte(&jwt, '.');
    base64url_encode(buf_slice(&payload), &jwt);
    buf_add_byte(&jwt, '.');
    base64url_encode(S("stub"), &jwt); /* clients want three parts, and none empty */
    json_release(claims);
    if (!buf_ok(&payload) || !buf_string(&jwt))
        return fail_buf(err, buf_ok(&payload) ? &jwt : &payload, &ERR_INVALID,
                        "a '$jwt' is longer than %zu bytes", JWT_MAX_LEN);
    *claims = json_string(buf_string(&jwt));
    return *claims || fail_memory(err);
}

/* NOLINTBEGIN(misc-no-recursion): no deeper than MAX_DEPTH */
static bool fill(const json_t *template, const struct stub_holes *holes, int depth, json_t **out,
                 struct err *err);

static bool fill_array(const json_t *template, const struct stub_holes *holes, int depth,
                       json_t **out, struct err *err)
{
    *out = json_array();
    for (size_t i = 0; i < json_array_size(template); i++) {
        OWNED(json_release) json_t *item = NULL;

        if (!fill(json_array_get(template, i), holes, depth + 1, &item, err))
            return false;
        if (item)
            json_append(out, json_incref(item));
    }
    return *out || fail_memory(err);
}

static bool fill_object(const json_t *template, const struct stub_holes *holes, int depth,
                        json_t **out, struct err *err)
{
    const char *key = NULL;
    json_t *value = NULL;

    *out = json_object();
    json_object_foreach ((json_t *)template, key, value) {
        OWNED(json_release) json_t *member = NULL;

        if (!fill(value, holes, depth + 1, &member, err) ||
            (member && !document_set(*out, key, json_incref(member), err)))
            return false;
    }
    return *out || fail_memory(err);
}

static bool fill(const json_t *template, const struct stub_holes *holes, int depth, json_t **out,
                 struct err *err)
{
    const json_t *claims = json_object_get(template, "$jwt");

    if (depth > MAX_DEPTH)
        return fail(err, &ERR_INVALID, "it is nested more than %d deep", MAX_DEPTH);
    if (claims && (!json_is_object(claims) || json_object_size(template) > 1))
        return fail(err, &ERR_INVALID, "'$jwt' stands alone, and takes an object of claims");
    if (claims)
        return fill_object(claims, holes, depth, out, err) && make_jwt(out, err);
    if (json_is_object(template))
        return fill_object(template, holes, depth, out, err);
    if (json_is_array(template))
        return fill_array(template, holes, depth, out, err);
    if (json_is_string(template))
        return fill_string(template, holes, out, err);
    *out = json_deep_copy(template);
    return *out || fail_memory(err);
}
/* NOLINTEND(misc-no-recursion) */

bool stub_template_fill(const json_t *template, const struct stub_holes *holes, json_t **out,
                        struct err *err)
{
    *out = NULL;
    if (fill(template, holes, 0, out, err))
        return true;
    json_release(out);
    return false;
}
