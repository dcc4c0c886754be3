"""Messages, and the files that come with them."""

import base64
import mimetypes
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from ._records import Record


class Message(Record):
    """A message in OpenAI's chat format. A note of the engine is a user's message with the name "note"."""

    role: Literal["user", "assistant", "tool"]
    content: str | list[dict[str, Any]]
    name: str | None
    tool_calls: list[dict[str, Any]]
    tool_call_id: str | None

    @property
    def text(self) -> str:
        """The message's words, without any files."""
        if isinstance(self.content, str):
            return self.content
        return str(self.content[0]["text"])

    @text.setter
    def text(self, text: str) -> None:
        if isinstance(self.content, str):
            self.content = text
        else:
            self.content[0]["text"] = text


class Originals:
    """Remembers the messages that a function is given, to tell the engine what it has made of them."""

    def __init__(self, messages: Sequence[Message]) -> None:
        self._by_identity = {id(message): (index, message, message.text) for index, message in enumerate(messages)}

    def edits(self, messages: Iterable[Mapping[str, Any]]) -> list[dict[str, Any]]:
        return [self._edit(message) for message in messages]

    def _edit(self, message: Mapping[str, Any]) -> dict[str, Any]:
        if id(message) not in self._by_identity:
            return {"add": message}
        position, original, text = self._by_identity[id(message)]
        if original.text == text:
            return {"keep": position}
        return {"rewrite": [position, original.text]}


@dataclass(frozen=True)
class Attachment:
    """An image or a file, for a user's message or a tool's result."""

    name: str
    media_type: str
    source: str = field(repr=False)
    """The contents in Base64, or a URL that the model's provider fetches."""

    @classmethod
    def from_bytes(cls, name: str, data: bytes, media_type: str | None = None) -> "Attachment":
        """The type, unless it is given, is that of the name's ending."""
        media_type = media_type or mimetypes.guess_type(name)[0] or "application/octet-stream"
        return cls(name, media_type, base64.b64encode(data).decode())

    @classmethod
    def from_file(cls, path: str | PathLike[str], media_type: str | None = None) -> "Attachment":
        """Reads the file at once."""
        file = Path(path)
        return cls.from_bytes(file.name, file.read_bytes(), media_type)

    @classmethod
    def from_url(cls, url: str, media_type: str) -> "Attachment":
        return cls("", media_type, url)
