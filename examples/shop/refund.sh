#!/bin/sh
# Stands in for a payment service, and pays nothing. Pass HANDOVER_CALL_KEY to a real one as its idempotency key.
set -e
. ./shop.sh

arguments=$(cat)
order=$(own_order "$(field order "$arguments")")
dollars=$(field dollars "$arguments")
[ "$dollars" -le "$(echo "$order" | cut -d, -f4)" ] || fail "that is more than the order cost"
echo "\$$dollars is on its way back to you"
