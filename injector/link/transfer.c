#include "injector/link/transfer.h"

bool transfer_open(const struct link_target *target, struct transfer **out, struct err *err)
{
    *out = NULL;
    if ((target->brokers ? transfer_open_remote : transfer_open_own)(target, out, err))
        return true;
    transfer_close(out);
    return false;
}

void transfer_close(struct transfer **transfer)
{
    if (*transfer)
        (*transfer)->methods->release(*transfer);
    *transfer = NULL;
}

bool transfer_run(struct transfer *transfer, struct attempt *attempt, struct buf *received,
                  struct err *err)
{
    attempt->was_sent = false;
    attempt->status = 0;
    return transfer->methods->run(transfer, attempt, received, err);
}

void transfer_pause(struct transfer *transfer, int64_t ms)
{
    if (!transfer_is_cancelled(transfer))
        transfer->methods->rest(transfer, ms);
}

void transfer_cancel(struct transfer *transfer)
{
    atomic_store(&transfer->cancelled, true);
    transfer->methods->wake(transfer);
}

bool transfer_is_cancelled(struct transfer *transfer)
{
    return atomic_load(&transfer->cancelled);
}
