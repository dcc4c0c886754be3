#!/bin/sh
# Runs when the agent `orders` gets the conversation. The result goes into its instructions.
set -e
. ./shop.sh

own_orders | awk -F, '{ print $1 " (" $3 ")" }'
