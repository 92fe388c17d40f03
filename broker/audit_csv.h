/* broker/audit_csv.h: audit events as CSV (RFC 4180), whose cells a spreadsheet keeps as text. */
#pragma once
#include "common/err.h"

void audit_csv_heading(struct buf *out);

/* Appends the row of an event's line. */
MUST_USE bool audit_csv_row(struct slice line, struct buf *out, struct err *err);
