"""Reads a docstring in Google's, NumPy's or Sphinx's style."""

import inspect
import re
from typing import NamedTuple

_PARAMETER_SECTIONS = {"args", "arguments", "attributes", "keyword args", "parameters", "params"}
_OTHER_SECTIONS = {"returns", "return", "raises", "yields"}

_SPHINX_FIELD = re.compile(r":(\w+)(?: [^:]*?(\w+))?:\s*(.*)")
_GOOGLE_ENTRY = re.compile(r"(\w+)\s*(?:\(.*?\))?:\s*(.*)")
_NUMPY_ENTRY = re.compile(r"(\w+)(?:\s*:.*)?()")


class Docstring(NamedTuple):
    """What a model is told of a function, and of each of its parameters."""

    description: str
    parameters: dict[str, str]


def parse_docstring(text: str | None) -> Docstring:
    """Splits a docstring. What it says of results and exceptions is left out."""
    lines = inspect.cleandoc(text or "").splitlines()
    description: list[str] = []
    parameters: dict[str, list[str]] = {}

    while lines:
        line = lines.pop(0)
        title = line.strip().lower().removesuffix(":")
        is_underlined = bool(lines) and lines[0].strip().startswith("---")

        if title in _PARAMETER_SECTIONS | _OTHER_SECTIONS and (is_underlined or line.endswith(":")):
            body = _take_underlined(lines) if is_underlined else _take_indented(lines)
            if title in _PARAMETER_SECTIONS:
                parameters.update(_read_entries(body, _NUMPY_ENTRY if is_underlined else _GOOGLE_ENTRY))
        elif field := _SPHINX_FIELD.fullmatch(line):
            kind, name, first_line = field.groups()
            further_lines = _take_indented(lines)
            if kind == "param" and name:
                parameters[name] = [first_line, *further_lines]
        else:
            description.append(line)

    texts = {name: " ".join(" ".join(parts).split()) for name, parts in parameters.items()}
    return Docstring("\n".join(description).strip(), texts)


def _take_indented(lines: list[str]) -> list[str]:
    """Removes and returns the indented lines at the start."""
    taken = []
    while lines and (not lines[0].strip() or lines[0][0].isspace()):
        taken.append(lines.pop(0))
    return taken


def _take_underlined(lines: list[str]) -> list[str]:
    """Removes an underline, and then removes and returns the lines before the next underlined title."""
    del lines[0]
    taken = []
    while lines and not (len(lines) > 1 and lines[1].strip().startswith("---")):
        taken.append(lines.pop(0))
    return taken


def _read_entries(body: list[str], pattern: re.Pattern[str]) -> dict[str, list[str]]:
    """Returns the lines of each entry. An entry begins at the margin, and goes on further in."""
    entries: dict[str, list[str]] = {}
    current: list[str] = []
    for line in inspect.cleandoc("\n" + "\n".join(body)).splitlines():
        if entry := pattern.fullmatch(line):
            current = entries[entry[1]] = [entry[2]]
        else:
            current.append(line)
    return entries
