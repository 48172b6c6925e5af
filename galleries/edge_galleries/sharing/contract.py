"""What every kind of store does."""

import contextlib
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass

from edge_galleries.errors import InputError
from edge_galleries.sharing.release import Piece

LATEST = "latest.json"
MOST_LATEST_BYTES = 65_536
AT_ONCE = 4  # Transfers. Most pieces are small, so waiting for answers would take most of the time.
PIECE_NAME = re.compile(r"pieces/[0-9a-f]{2}/[0-9a-f]{64}\.bin")


class Source(ABC):
    """A store that can be read. Every failure is an InputError, with no password in it."""

    name: str

    @abstractmethod
    def get(self, name: str, limit: int) -> bytes | None:
        """The file, or None if there is none. It stops reading soon after `limit` bytes."""

    def fetch(self, piece: Piece) -> bytes:
        data = self.get(piece.name, piece.size)
        if data is None:
            raise InputError(f"The store {self.name} lacks {piece.name}. If it is not being copied, publish again.")
        if Piece.of(data) != piece:
            raise InputError(
                f"{piece.name} in {self.name} was altered after it was signed. Delete it there, and publish again."
            )
        return data

    def failure(self, verb: str, cause: object) -> InputError:
        return InputError(f"The store {self.name} cannot be {verb}: {str(cause).rstrip('.')}.")


class Target(Source):
    """A store that can also be published to."""

    def lock(self) -> contextlib.AbstractContextManager[object]:
        """Makes a second publisher wait, where the store can. Elsewhere, one of the two is refused."""
        return contextlib.nullcontext()

    @abstractmethod
    def put(self, name: str, data: bytes) -> None:
        """Readers see all of the file, or what was there before."""

    @abstractmethod
    def swap(self, name: str, old: bytes | None, new: bytes) -> bool:
        """As `put`, unless the file is no longer `old`."""

    @abstractmethod
    def pieces(self) -> dict[str, int]:
        """The size of each piece, by its name."""

    @abstractmethod
    def delete(self, names: Iterable[str]) -> None: ...


@dataclass
class Moved:
    """What travelled. `files` counts the bundle's, and `bytes` also has the manifest and the signature."""

    files: int = 0
    bytes: int = 0

    def __str__(self) -> str:
        return f"{self.files:,} file(s), {self.bytes:,} bytes"
