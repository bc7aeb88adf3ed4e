"""How the controller and a worker talk: one JSON object a line, each request answered by one reply.

A request names its `op`. A reply holds `value`, or `fault` if the worker could not do it.
"""

import json
from typing import IO, Any, Literal, TypedDict

Message = dict[str, Any]


class Address(TypedDict):
    """Where a worker finds a case."""

    suite: str  # The suite's folder, relative to the tree or absolute. Empty for a statement.
    file: str  # Relative to `suite`. For a statement, its code and set-up as JSON.
    key: str  # Made from the definition, not from its position, which may differ between the sides.
    place: str  # For parameters whose text the project decides, and could change: where the case is listed.
    variant: int


class Description(TypedDict):
    address: Address
    name: str
    family: str
    parameters: dict[str, str]
    tags: list[str]
    device: str
    fingerprint: str
    final: bool  # If not, only running its set-up tells its name and variants: ask to `resolve` it.


class Fault(TypedDict):
    kind: Literal["failed", "skipped"]
    cause: str
    output: str


class Channel:
    def __init__(self, incoming: IO[bytes], outgoing: IO[bytes]) -> None:
        self._incoming, self._outgoing = incoming, outgoing

    def send(self, message: Message) -> None:
        self._outgoing.write(json.dumps(message).encode() + b"\n")
        self._outgoing.flush()

    def receive(self) -> Message:
        line = self._incoming.readline()
        if not line.endswith(b"\n"):
            raise EOFError
        message: Message = json.loads(line.decode())
        return message

    def close(self) -> None:
        self._incoming.close()
        self._outgoing.close()
