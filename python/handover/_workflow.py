"""Agents as the steps of an ordinary async function."""

from collections.abc import Sequence
from typing import Any

from . import _native
from ._bridge import Operation
from ._encoding import encode
from ._runs import Outputs
from ._store import Store
from ._thread import Thread


class Workflow:
    """One piece of work in named steps. `Team.workflow` returns one.

    Run the same function again under the same id, and the steps that have finished give their stored answers.
    """

    def __init__(self, team: _native.Team, outputs: Outputs, store: Store, id: str, context: Any) -> None:
        self._team = team
        self._outputs = outputs
        self._store = store
        self._context = context
        self.id = id

    async def step(self, name: str, agent: str, input: Any) -> Any:
        """Has an agent answer by itself, as its `output` type. An input that is no text is sent as JSON.

        A step that stops without an answer, as when it waits for approval, raises the error "unfinished".
        """
        (answer,) = await self._perform(name, agent, [input], limit=None)
        return answer

    async def fan_out(self, name: str, agent: str, inputs: Sequence[Any], *, limit: int = 8) -> list[Any]:
        """Runs a step for each input, `limit` at a time, and returns the answers in order."""
        return await self._perform(name, agent, inputs, limit)

    def thread(self, step: str) -> Thread:
        """Returns the thread of a step, such as to approve its calls."""
        id = f"{self.id}/{step}"
        return Thread(id, self._team.thread(self._store.native, id), self._outputs._replace(by_agent={}))

    async def _perform(self, name: str, agent: str, inputs: Sequence[Any], limit: int | None) -> list[Any]:
        steps = {
            "workflow": self.id,
            "context": self._context,
            "name": name,
            "agent": agent,
            "inputs": inputs,
            "limit": limit,
        }
        request = encode({"steps": steps}, f"the input of the step `{name}`")
        operation = Operation(lambda operation: self._team.perform_on(self._store.native, operation, request))
        answers = await operation.wait_or_stop()

        shape = self._outputs.by_agent.get(agent)
        return [shape.decode(answer) if shape else answer for answer in answers]
