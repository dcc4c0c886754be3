#!/bin/sh
# Applications see this result, so they can show it as a card.
set -e
. ./shop.sh

order=$(own_order "$(field order "$(cat)")")
echo "$order" | awk -F, '{ printf "{\"item\": \"%s\", \"dollars\": %d, \"state\": \"%s\"}\n", $3, $4, $5 }'
