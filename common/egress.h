/* common/egress.h: the `egress` settings, and the guard on the addresses that may be dialled. */
#pragma once
#include "common/address.h"
#include "common/arena.h"
#include "common/json.h"
#include "common/parent.h"
#include "common/policy/host.h"

#define EGRESS_MAX_OWN 8
#define EGRESS_MAX_ADDRESSES 8 /* of one host */

/* One entry of `egress.resolve`. */
struct egress_mapping {
    struct host_pattern from; /* with no port, every port */
    struct address to[EGRESS_MAX_ADDRESSES];
    size_t to_count;
};

struct egress {
    struct address_range *allow_private;
    size_t allow_private_count;
    const char **ca_files; /* absolute */
    size_t ca_file_count;
    struct egress_mapping *resolve;
    size_t resolve_count;
    struct parents parents;
    struct address own[EGRESS_MAX_OWN]; /* Locum's listeners: set by whoever knows them */
    size_t own_count;
};

/* section may be NULL. Relative ca_files are taken from base_dir. *out lives in arena. */
MUST_USE bool egress_parse(const json_t *section, const char *base_dir, struct arena *arena,
                           struct egress *out, struct err *err);

/* A section that egress_parse reads back, without `own`. It holds the parent's password.
 * Caller owns it; NULL without memory. */
MUST_USE json_t *egress_to_json(const struct egress *egress);

/* The entry of `egress.resolve` that fits origin best, or NULL. */
const struct egress_mapping *egress_find_mapping(const struct egress *egress,
                                                 const struct origin *origin);

/* The address that origin's host spells out; or of those that `egress.resolve` gives it, the first
 * that the guard permits, else the last. */
MUST_USE bool egress_known_address(const struct egress *egress, const struct origin *origin,
                                   struct address *out);

/* A NAT64 gateway forwards to the IPv4 address in the last four bytes, so that is judged. */
struct address egress_without_nat64(const struct address *address);

/* The refusal of one of Locum's listeners. */
void egress_describe_own(struct err *err);

/* Whether address is one of Locum's listeners. is_local: as below. */
bool egress_is_own(const struct egress *egress, const struct address *address, bool is_local);

/* The guard, a pure function. is_local: whether address belongs to this machine, which
 * matters only on the port of one of Locum's listeners. */
MUST_USE bool egress_permits(const struct egress *egress, const struct address *address,
                             bool is_local, struct err *err);
