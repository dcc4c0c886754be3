#!/bin/sh
# Stands in for a payment service: it only writes a line. Pass HANDOVER_CALL_KEY to a real one as its idempotency key.
set -e
charge=$(sed -n 's/.*"charge" *: *"\([a-z0-9_]*\)".*/\1/p')
grep -q ",$charge," invoices.csv || { echo "there is no such charge" >&2; exit 1; }
echo "$HANDOVER_CALL_KEY $charge" >> refunds.log
echo "$charge is refunded"
