#!/bin/sh
# The field `customer` of the result enters the context. A call that fails sets nothing.
set -e
. ./shop.sh

arguments=$(cat)
number=$(field number "$arguments")
grep -qx "$number,$(field code "$arguments")" customers.csv || fail "the number or the code is wrong"
printf '{"customer": "%s"}\n' "$number"
