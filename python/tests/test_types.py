"""The package's types say the same as the engine's own schemas."""

import dataclasses
import inspect
import json
import subprocess
import sys
import typing

import handover
import httpx
import pytest
from handover import Agent, Script, Store, Team


@pytest.fixture(scope="module")
def team_file():
    schema = json.loads(subprocess.check_output([sys.executable, "-m", "handover", "schema"]))
    return {"Team": schema, **schema["definitions"]}


@pytest.fixture(scope="module")
def api():
    async def fetch():
        team = Team(Script(), [Agent("a")])
        http = httpx.AsyncClient(headers={"authorization": "Bearer secret"}, trust_env=False)
        async with http, team.serving(Store.memory(), listen="127.0.0.1:0") as url:
            return (await http.get(f"{url}/openapi.json")).json()["components"]["schemas"]

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HANDOVER_TOKEN", "secret")
        return handover.run_sync(fetch())


def keywords(cls):
    if typing.is_typeddict(cls):
        return set(cls.__annotations__)
    if dataclasses.is_dataclass(cls):
        return {field.name for field in dataclasses.fields(cls)}
    return set(inspect.signature(cls).parameters)


@pytest.mark.parametrize(
    ("cls", "table", "only_in_python", "only_in_a_file"),
    [
        (handover.Team, "Team", "middleware on_event", "tools guardrails mcp"),
        (handover.Agent, "Agent", "id output middleware tool_sources", ""),
        (handover.Handoff, "Handoff", "", ""),
        (handover.Delegate, "Delegate", "", ""),
        (handover.Router, "Router", "", ""),
        (handover.McpServer, "Mcp", "name", ""),
        (handover.Provider, "Provider", "api_key", ""),
        (handover.Guardrail, "Guardrail", "name check", ""),
        (handover.ToolOptions, "Tool", "name", "command env pass_env url headers transfers"),
    ],
)
def test_keywords_are_the_keys_of_a_team_file(team_file, cls, table, only_in_python, only_in_a_file):
    keys = set(team_file[table]["properties"])

    assert keywords(cls) - set(only_in_python.split()) == keys - set(only_in_a_file.split())


def keys_of(schema, api):
    """Returns the keys that an object may have, in any of its variants."""
    if "$ref" in schema:
        keys = keys_of(api[schema["$ref"].split("/")[-1]], api)
    else:
        keys = set()
    for variant in schema.get("oneOf", []) + schema.get("allOf", []):
        keys |= keys_of(variant, api)
    return keys | set(schema.get("properties", {}))


@pytest.mark.parametrize(
    "name",
    [
        "Child",
        "Event",
        "Incident",
        "Outcome",
        "Pending",
        "Preview",
        "RouterStatus",
        "Spend",
        "Step",
        "ThreadInfo",
        "ToolCall",
        "ToolResult",
        "Usage",
    ],
)
def test_a_record_has_an_attribute_for_each_key(api, name):
    cls = getattr(handover, name)
    attributes = {attribute.removesuffix("_") for attribute in cls.__annotations__ if not attribute.startswith("_")}

    # An outcome's `output` is a property.
    assert attributes | ({"output"} if name == "Outcome" else set()) == keys_of(api[name], api)


def test_the_types_of_event_are_all_listed(api):
    types = {variant["properties"]["type"]["const"] for variant in api["Event"]["oneOf"]}

    assert set(typing.get_args(handover.EventType)) == types
