#!/bin/sh
# A guardrail on calls to `refund`. It asks for approval unless the amount is clearly small.
if grep -Eq '"dollars" *: *[0-9]{1,2} *[,}]'; then
  echo '{"verdict": "allow"}'
else
  echo '{"verdict": "ask", "reason": "Refunds of 100 dollars or more need approval."}'
fi
