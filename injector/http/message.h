/* injector/http/message.h: an HTTP message's head and trailers, whatever the wire. */
#pragma once
#include "common/arena.h"
#include "common/err.h"

#define HEAD_MAX_SIZE (64 * KIB)
#define HEAD_MAX_FIELDS 256

/* The fields that some part of the injector looks for, recognised once. */
enum field_kind {
    FIELD_OTHER,
    FIELD_ACCEPT_ENCODING,
    FIELD_ACCEPT_MESSAGE_ENCODING, /* gRPC's, and Connect's */
    FIELD_AUTHORIZATION,
    FIELD_CONNECTION,
    FIELD_CONTENT_DIGEST, /* any digest of the body as coded */
    FIELD_CONTENT_ENCODING,
    FIELD_CONTENT_LENGTH,
    FIELD_CONTENT_TYPE,
    FIELD_COOKIE,
    FIELD_EXPECT,
    FIELD_HOP_BY_HOP, /* any other that is for one connection alone */
    FIELD_HOST,
    FIELD_KEEP_ALIVE,
    FIELD_LOCUM_ERROR,
    FIELD_MESSAGE_ENCODING,
    FIELD_METHOD_OVERRIDE,
    FIELD_PROXY_AUTHORIZATION,
    FIELD_RANGE,
    FIELD_SET_COOKIE,
    FIELD_TE,
    FIELD_TRAILER,
    FIELD_TRANSFER_ENCODING,
    FIELD_UPGRADE,
    FIELD_USER_AGENT,
    FIELD_WEBSOCKET_EXTENSIONS,
};

struct field {
    struct slice name, value;
    enum field_kind kind;
    bool is_sensitive; /* HTTP/2 keeps it out of its tables of earlier fields (RFC 7541, 7.1.3) */
};

/* In their order and letter case. */
struct fields {
    struct field *items;
    size_t count, capacity;
};

enum body {
    BODY_NONE,        /* and a Content-Length, as after HEAD, is only information */
    BODY_SIZED,       /* head.length bytes */
    BODY_STREAMED,    /* its end is marked, and trailers may follow */
    BODY_UNTIL_CLOSE, /* its end is the connection's */
};

/* Fields for one connection are gone, but for Proxy-Authorization. Host, Content-Length and
 * Transfer-Encoding remain to keep their places: a codec writes their values from the members
 * here, and so never forwards framing that it did not write. */
struct head {
    struct slice method, target; /* of a request; the target as sent, in any of its forms */
    struct slice authority;      /* of a request; may be empty */
    bool websocket;              /* the message asks for, or agrees to, that upgrade */
    unsigned status;             /* of a response */
    struct slice reason;
    struct fields fields;
    enum body body;
    uint64_t length;
    bool may_have_trailers; /* even if it is sized */
    bool over_h2;           /* so its cookies may have come one to a field */
};

struct ending {
    struct fields trailers;
    bool unconfirmed; /* a body that ran until close, and TLS did not vouch for the close */
};

bool method_is_valid(struct slice method);
bool method_expects_body(struct slice method);

/* Not empty, and with no space, control character or fragment. */
bool target_is_valid(struct slice target);

bool status_allows_body(unsigned status);

enum field_kind field_kind_of(struct slice name);

/* Whether the two would be one name to a server that reads '_' as '-'. */
bool field_names_alike(struct slice a, struct slice b);

/* No control characters but tab, and no space at either end. */
bool field_value_is_valid(struct slice value);

/* The first of that kind, or NULL. */
struct field *fields_find(const struct fields *fields, enum field_kind kind);
size_t fields_count(const struct fields *fields, enum field_kind kind);
void fields_remove(struct fields *fields, enum field_kind kind);

/* Borrows name and value. */
MUST_USE bool fields_add(struct fields *fields, struct arena *arena, struct slice name,
                         struct slice value);
MUST_USE bool fields_add_marked(struct fields *fields, struct arena *arena, struct slice name,
                                struct slice value, bool is_sensitive);

/* A list that can be edited apart from the first, though they share the bytes. */
MUST_USE bool fields_copy(const struct fields *fields, struct arena *arena, struct fields *out);

/* Consumes the next member of a comma-separated list, passing over empty ones. */
MUST_USE bool value_take_member(struct slice *list, struct slice *member);

/* Whether some field of that kind lists word, in any case. */
bool fields_list_has(const struct fields *fields, enum field_kind kind, struct slice word);

/* Removes what is for one connection alone, with the fields that Connection names. */
void fields_drop_hop_by_hop(struct fields *fields);

/* Turns an error in reading a request into one in reading a response. */
void blame_upstream(struct err *err);

/* Removes those that must not come late: framing, routing and credentials. */
void trailers_drop_forbidden(struct fields *trailers);
