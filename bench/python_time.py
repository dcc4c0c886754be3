"""Prints the median milliseconds of one Python expression, on the team and the store in this folder.

`wide scale --python` runs it. The expression may await, and may use the names in `NAMES`.
"""

import ast
import asyncio
import inspect
import statistics
import sys
import time
from typing import Any
from uuid import uuid4

from handover import Attachment, Store, Team

ROUNDS = 5

NAMES: dict[str, Any] = {
    "Attachment": Attachment,
    "Team": Team,
    "new_id": lambda: uuid4().hex,
    "store": Store.sqlite("db"),
    "team": Team.from_file("team.toml"),
}


async def milliseconds(expression: str) -> float:
    code = compile(expression, "expression", "eval", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    start = time.perf_counter()
    result = eval(code, NAMES)
    if inspect.iscoroutine(result):
        await result
    return (time.perf_counter() - start) * 1e3


async def main(expression: str) -> None:
    # The first round only warms up.
    await milliseconds(expression)
    print(statistics.median([await milliseconds(expression) for _ in range(ROUNDS)]))


asyncio.run(main(sys.argv[1]))
