/* store/group.c: the first thread to come leads. It runs the work of all who are waiting in one
 * transaction, commits it, and passes the lead on. Nobody ever waits for a group to fill. */
#include "store/group.h"

#include "common/clock.h"
#include "store/internal.h"

struct group {
    struct store *store;
    struct group_member *first;
    int64_t closes_at_ms;
};

/* Returns whether it leads. */
static bool enqueue(struct group_queue *queue, struct group_member *member)
{
    pthread_mutex_lock(&queue->lock);
    bool leads = !queue->has_leader;
    if (leads)
        queue->has_leader = true;
    else if (queue->first)
        queue->last = queue->last->next = member;
    else
        queue->last = queue->first = member;
    pthread_mutex_unlock(&queue->lock);
    return leads;
}

/* NULL if nobody waits. Then, if the caller is leaving, the next to come will lead. */
static struct group_member *dequeue(struct group_queue *queue, bool is_leaving)
{
    pthread_mutex_lock(&queue->lock);
    struct group_member *member = queue->first;
    if (member) {
        queue->first = member->next;
        member->next = NULL;
    }
    queue->has_leader = member || !is_leaving;
    pthread_mutex_unlock(&queue->lock);
    return member;
}

static struct group_member *next_member(struct group *group, struct group_member *member)
{
    if (!member->next && clock_steady_ms() < group->closes_at_ms)
        member->next = dequeue(&group->store->queue, false);
    return member->next;
}

/* Returns whether the transaction can go on: after a success, or a refusal that left no trace. */
static bool run_member(struct store_txn *txn, struct group_member *member)
{
    int64_t seq = chain_seq(txn->chain);
    uint64_t traces = db_traces(txn->db);
    bool others_changed_rows = txn->changed_rows;

    txn->changed_rows = false;
    member->ok = member->work(txn, member->context, member->err) &&
                 txn_check_audited(txn, seq, member->err) && db_await(txn->db, member->err);
    txn->changed_rows |= others_changed_rows;
    return member->ok || (db_traces(txn->db) == traces && chain_seq(txn->chain) == seq &&
                          !chain_is_in_event(txn->chain));
}

/* Undoing one member's half-made change takes a rollback, after which the others run again. That
 * is rare, and unlike a savepoint it costs nothing otherwise, and also undoes the open block of
 * the audit log. False fails every member. */
static bool attempt(struct group *group, bool *must_repeat, struct err *err)
{
    OWNED(store_end) struct store_txn *txn = NULL;

    *must_repeat = false;
    if (!store_write(group->store, &txn, err))
        return false;
    if (group->closes_at_ms == 0)
        group->closes_at_ms = clock_steady_ms() + group->store->queue.open_ms;
    for (struct group_member *member = group->first; member; member = next_member(group, member)) {
        if (member->is_out || run_member(txn, member))
            continue;
        /* The others would only wait as long, for the same answer. */
        if (member->err->kind == &ERR_STORE_UNAVAILABLE) {
            *err = *member->err;
            return false;
        }
        *must_repeat = member->is_out = true;
        return true;
    }
    return store_commit(&txn, err);
}

static void lead(struct store *store, struct group_member *leader)
{
    struct group group = { .store = store, .first = leader };
    bool ok = true;
    struct err err;

    for (bool must_repeat = true; ok && must_repeat;)
        ok = attempt(&group, &must_repeat, &err);

    struct group_member *heir = dequeue(&store->queue, true);
    if (heir)
        sem_post(&heir->woken);
    for (struct group_member *member = leader, *next = NULL; member; member = next) {
        next = member->next; /* once woken, it is gone */
        if (!ok && !member->is_out) {
            member->ok = false;
            *member->err = err;
        }
        member->is_settled = true;
        sem_post(&member->woken);
    }
}

bool store_write_grouped(struct store *store, store_work *work, void *context, struct err *err)
{
    struct group_member member = { .work = work, .context = context, .err = err };

    if (sem_init(&member.woken, 0, 0) != 0)
        return fail_errno(err, "cannot wait for a commit");
    if (!enqueue(&store->queue, &member)) {
        while (sem_wait(&member.woken) != 0)
            continue; /* a signal */
    }
    if (!member.is_settled)
        lead(store, &member);
    sem_destroy(&member.woken);
    return member.ok;
}
