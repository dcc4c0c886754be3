#!/bin/sh
# A tool gets its arguments as JSON on standard input, and prints its result.
month=$(sed -n 's/.*"month" *: *"\([A-Za-z]*\).*/\1/p')
awk -F, -v month="$month" '
  tolower($1) == tolower(month) { print $1 ": " $3 " (" $2 ")"; found = 1 }
  END { if (!found) { print "no charges in a month named \"" month "\"" > "/dev/stderr"; exit 1 } }
' "$(dirname "$0")/invoices.csv"
