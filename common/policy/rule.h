/* common/policy/rule.h: "[METHODS ][http://]HOST[:PORT][/PATH][ KEY=VALUE…]" */
#pragma once
#include "common/json.h"
#include "common/policy/condition.h"
#include "common/policy/host.h"
#include "common/policy/path.h"

#define RULE_MAX_LEN 1024
#define RULE_MAX_METHODS 16
#define RULES_MAX 1000
#define METHOD_MAX_LEN 31

/* What a WebSocket handshake is judged as. */
#define METHOD_WEBSOCKET "WS"

struct rule {
    const char *text; /* in its one spelling */
    const char **methods;
    size_t method_count; /* 0: all but WS */
    struct host_pattern host;
    struct path_pattern path;     /* text is NULL: all paths */
    struct condition *conditions; /* all must hold */
    size_t condition_count;
    unsigned formats; /* that they read: FORMAT_BITs */
};

struct rules {
    struct rule *items;
    size_t count;
};

enum rule_form {
    RULE_AS_TEXT,   /* for people and the admin API */
    RULE_AS_OBJECT, /* parsed, for the store: its meaning cannot shift with the grammar */
};

/* *out lives in arena. Refuses a rule that no request could match. */
MUST_USE bool rule_parse(struct slice text, struct arena *arena, struct rule *out, struct err *err);

/* Reads the array at object[key], which may be absent. Its rules may be in either form. */
MUST_USE bool rules_parse(const json_t *object, const char *key, struct arena *arena,
                          struct rules *out, struct err *err);

/* Caller owns the array; NULL without memory. */
MUST_USE json_t *rules_to_json(const struct rules *rules, enum rule_form form);

bool method_is_never_relayed(struct slice method);

bool rule_names_method(const struct rule *rule, struct slice method);

/* Read narrowly: the request certainly matches, conditions aside. */
bool rule_allows(const struct rule *rule, struct slice method, const struct origin *origin,
                 const struct path_readings *path);

/* Read widely: some server might take the request for a match, conditions aside. */
bool rule_denies(const struct rule *rule, struct slice method, const struct origin *origin,
                 const struct path_readings *path);
/* The same, for the host and port alone. */
bool rule_denies_on(const struct rule *rule, const struct origin *origin);

/* The same two readings of its conditions. Each sets findings->reason as a condition does. */
bool rule_conditions_allow(const struct rule *rule, struct findings *findings);
bool rule_conditions_deny(const struct rule *rule, struct findings *findings);
bool rule_conditions_can_read(const struct rule *rule, struct findings *findings);
