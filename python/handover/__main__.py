"""The `handover` command, which can also take a team from a module, as in `handover serve app:team`."""

import asyncio
import importlib
import logging
import os
import signal
import sys
from pathlib import Path

from . import _native
from ._blueprint import Blueprint
from ._bridge import Handler, Invocation, Operation
from ._errors import invalid_team
from ._team import Team


def _import_team(module_name: str, name: str) -> Team:
    """Imports a module by its name or by its path, and returns one of its teams."""
    folder = os.getcwd()
    if module_name.endswith(".py"):
        path = Path(module_name).resolve()
        folder = str(path.parent)
        module_name = path.stem
    if folder not in sys.path:
        sys.path.insert(0, folder)

    try:
        module = importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        # A module that the program itself lacks is a fault of that program, and gets its traceback.
        if not f"{module_name}.".startswith(f"{error.name}."):
            raise
        hint = "name it as Python would import it, or give the path of its file, as in src/app.py:team"
        raise invalid_team(f"there is no module `{module_name}` in {folder}", hint) from None

    team = getattr(module, name, None)
    if not isinstance(team, Team):
        teams = [key for key, value in vars(module).items() if isinstance(value, Team)]
        hint = f"its teams are: {', '.join(teams)}" if teams else "assign a `Team` at the top level of the module"
        raise invalid_team(f"the module `{module_name}` has no team `{name}`", hint)
    return team


async def _find_blueprint(given: list[str], _: Invocation) -> Blueprint:
    module, name, model = given
    blueprint = _import_team(module, name)._blueprint
    return blueprint.with_model(model) if model else blueprint


async def _run(arguments: list[str]) -> int:
    importer = Handler("import", _find_blueprint)
    operation = Operation(lambda operation: _native.run_command(operation, arguments, importer))
    return int(await operation.wait())


def main() -> int:
    # The command deals with Ctrl-C itself, and says in its own words what the engine warns of.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    logging.getLogger("handover").setLevel(logging.ERROR)
    logging.getLogger("handover.ollama").setLevel(logging.WARNING)
    return asyncio.run(_run(["handover", *sys.argv[1:]]))


if __name__ == "__main__":
    sys.exit(main())
