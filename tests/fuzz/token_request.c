/* A request for an access token, as a form or as JSON, and the same bytes as a JWT. Whatever is
 * read from it is no longer than it was. */
#include "tests/fuzz/fuzz.h"

#include "injector/pipeline/token_request.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    OWNED(arena_free) struct arena arena = { 0 };
    struct slice body = fuzz_input(data, size);
    struct field type = { .name = S("Content-Type"),
                          .value = slice_starts(body, S("{"))
                                       ? S("application/json")
                                       : S("application/x-www-form-urlencoded"),
                          .kind = FIELD_CONTENT_TYPE };
    const struct head head = { .method = S("POST"), .fields = { &type, 1, 1 }, .body = BODY_SIZED };
    struct token_request request;

    REQUIRE(token_request_read(&head, body, &arena, &request));
    REQUIRE(request.credential.len + request.issuer.len + request.subject.len <= size);
    REQUIRE(request.grant != GRANT_OTHER || request.credential.len == 0);
    REQUIRE(jwt_key_id(body, &arena).len <= size);
    return 0;
}
