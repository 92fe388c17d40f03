#include "broker/roll.h"

#include <sodium.h>
#include <stdio.h>

#include "broker/http.h"
#include "common/clock.h"
#include "common/log.h"
#include "store/audit.h"
#include "store/grant.h"

#define INSTANCES_MAX 1024 /* of one enrolment */

static void describe_reach(const struct enrolment *enrolment, char out[INJECTOR_REACH_SIZE])
{
    uint8_t hash[crypto_hash_sha256_BYTES];
    crypto_hash_sha256_state state;

    out[0] = '\0';
    if (!enrolment || !enrolment->scopes)
        return;
    crypto_hash_sha256_init(&state);
    for (size_t i = 0; i < enrolment->scope_count; i++)
        crypto_hash_sha256_update(&state, (const uint8_t *)enrolment->scopes[i],
                                  strlen(enrolment->scopes[i]) + 1);
    crypto_hash_sha256_final(&state, hash);
    sodium_bin2hex(out, INJECTOR_REACH_SIZE, hash, sizeof(hash));
}

/* A broker's own injector comes and goes with the broker, which is no news to an auditor. */
static bool commit_event(struct store_txn **txn, const struct injector_row *row, const char *type,
                         const char *reason, struct err *err)
{
    const struct store_actor actor = { "locum", reason };

    if (strcmp(row->id.name, OWN_INJECTOR_NAME) == 0)
        return store_commit(txn, err);
    if (!store_audit(*txn, type, &actor,
                     json_pack("{ss ss ss ss}", "injector", row->id.name, "instance",
                               row->id.instance, "address", row->address, "version", row->version),
                     err) ||
        !store_commit(txn, err))
        return false;
    log_line(LOG_INFO, "injector '%s' (%s at %s) %s%s", row->id.name, row->id.instance,
             row->address, reason ? "left: " : "joined", reason ? reason : "");
    return true;
}

/* A row as it is, and as a report would leave it. */
struct entry {
    struct injector_row before, after;
    bool found;
    int64_t flush;
};

static bool changes_reach(const struct entry *entry)
{
    return strcmp(entry->before.reach, entry->after.reach) != 0;
}

static bool needs_writing(const struct entry *entry)
{
    const struct injector_row *before = &entry->before, *after = &entry->after;

    return !entry->found || before->applied != after->applied ||
           before->lease_ms != after->lease_ms || before->flushed != after->flushed ||
           changes_reach(entry) || strcmp(before->problem, after->problem) != 0;
}

/* Calls can overtake each other, so no number falls. None passes what the store has issued. */
static void raise_to(int64_t *number, int64_t reported, int64_t issued)
{
    if (reported > *number && reported <= issued)
        *number = reported;
}

static bool read_entry(struct store_txn *txn, const struct roll_report *report, int64_t lease_ms,
                       struct entry *out, struct err *err)
{
    struct injector_row *row = &out->after;

    if (!store_injector_get(txn, &report->id, &out->before, &out->found, err) ||
        !store_flush_get(txn, &out->flush, err))
        return false;
    *row = out->before;
    /* With no row it has no lease, and its next starts only once it has acted on this counter. */
    if (!out->found)
        *row = (struct injector_row){ .id = report->id,
                                      .applied = store_counter(txn),
                                      .flushed = out->flush - 1,
                                      .joined_at_ms = clock_wall_ms() };
    raise_to(&row->applied, report->applied, store_counter(txn));
    raise_to(&row->flushed, report->flushed, out->flush);
    raise_to(&row->lease_ms, lease_ms, lease_ms);
    describe_reach(report->enrolment, row->reach);
    snprintf(row->problem, sizeof(row->problem), "%s", report->problem);
    snprintf(row->address, sizeof(row->address), "%s", report->address);
    snprintf(row->version, sizeof(row->version), "%s", report->version);
    return true;
}

static bool check_room(struct store_txn *txn, const char *name, struct err *err)
{
    int64_t count = 0;

    if (!store_injector_count(txn, name, &count, err))
        return false;
    if (count < INSTANCES_MAX)
        return true;
    err_set(err, &ERR_UNAVAILABLE, "%d injectors have joined as '%s' already", INSTANCES_MAX, name);
    return fail_hint(err, "Give the others an enrolment of their own.");
}

/* Its grants may be from outside its present scopes. The row keeps the counter at which that was
 * seen, so the reset is sent until it is confirmed, whichever broker is asked. */
static bool demand_reset(struct store_txn *txn, const struct roll_report *report,
                         struct entry *entry, struct err *err)
{
    if ((entry->found || report->applied >= store_counter(txn)) && !store_roll_call(txn, err))
        return false;
    entry->after.reset_below = store_counter(txn);
    return true;
}

static bool write_entry(struct store *store, const struct roll_report *report, int64_t lease_ms,
                        struct entry *entry, struct err *err)
{
    OWNED(store_end) struct store_txn *txn = NULL;

    if (!store_write(store, &txn, err) || !read_entry(txn, report, lease_ms, entry, err) ||
        (!entry->found && !check_room(txn, report->id.name, err)))
        return false;
    if ((!entry->found || changes_reach(entry)) && !demand_reset(txn, report, entry, err))
        return false;
    return store_injector_put(txn, &entry->after, err) &&
           (entry->found ? store_commit(&txn, err)
                         : commit_event(&txn, &entry->after, "injector.joined", NULL, err));
}

bool roll_sign(struct store *store, const struct roll_report *report, int64_t lease_ms,
               struct roll_signing *out, struct err *err)
{
    OWNED(store_end) struct store_txn *txn = NULL;
    struct entry entry;

    if (!store_read(store, &txn, err) || !read_entry(txn, report, lease_ms, &entry, err))
        return false;
    *out = (struct roll_signing){ .wrote = needs_writing(&entry),
                                  .has_news = report->applied != store_counter(txn) };
    store_end(&txn);
    if (out->wrote && !write_entry(store, report, lease_ms, &entry, err))
        return false;
    out->advanced = !entry.found || entry.after.applied > entry.before.applied;
    out->has_news |= out->advanced || changes_reach(&entry) || entry.after.flushed < entry.flush;
    return true;
}

bool roll_standing(struct store_txn *txn, const struct roll_report *report, int64_t lease_ms,
                   const struct roll_signing *signing, struct roll_standing *out, struct err *err)
{
    struct injector_row row;
    bool found = false;

    if (!store_injector_get(txn, &report->id, &row, &found, err) ||
        !store_flush_get(txn, &out->flush, err))
        return false;
    /* One that stays behind gets none, which is what makes it safe to forget. */
    out->may_lease = found && row.lease_ms >= lease_ms &&
                     (signing->advanced || row.applied == store_counter(txn));
    out->must_reset = report->applied < row.reset_below;
    return true;
}

static bool strike(struct store *store, const struct injector_id *id, int64_t unless_past,
                   const char *reason, struct err *err)
{
    OWNED(store_end) struct store_txn *txn = NULL;
    struct injector_row row;
    bool found = false;

    if (!store_write(store, &txn, err) || !store_injector_get(txn, id, &row, &found, err))
        return false;
    return !found || row.applied > unless_past ||
           (store_injector_remove(txn, id, err) &&
            commit_event(&txn, &row, "injector.left", reason, err));
}

bool roll_leave(struct store *store, const struct injector_id *id, struct err *err)
{
    return strike(store, id, INT64_MAX, "it stopped", err);
}

bool roll_forget(struct store *store, const struct injector_id *id, int64_t applied,
                 struct err *err)
{
    return strike(store, id, applied, "its lease ran out", err);
}
