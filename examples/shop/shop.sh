# shellcheck shell=sh
# What the shop's tools share. A real shop would read JSON with a real parser, and ask its database.

# Prints a field of a flat JSON object. Its value must be a number, or a text of letters and digits.
field() {
  printf '%s\n' "$2" | sed -n 's/.*"'"$1"'" *: *"\{0,1\}\([A-Za-z0-9]*\).*/\1/p'
}

fail() {
  echo "$1" >&2
  exit 1
}

# Prints the orders of the customer who has signed in. It is the context that says who that is.
own_orders() {
  awk -F, -v customer="$(field customer "$HANDOVER_CONTEXT")" '$2 == customer' orders.csv
}

# Prints the one of those orders that has this id, or fails.
own_order() {
  own_orders | grep "^$1," || fail "this customer has no such order"
}
