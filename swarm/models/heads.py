"""Limits for what the SDK reads before we get an answer: its head and, unless it is a success, its body."""

import re
from time import monotonic
from typing import Any

LARGEST_HEAD = 100 * 1024
"""As httpcore has it."""
LARGEST_ERROR = 16 * 1024 * 1024
_SUCCESS = re.compile(rb"HTTP/1\.[01] 2")


class WatchedStream:
    """Around one of httpcore's `NetworkStream`s. Until a success's head is in, all reads share one timeout."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream
        self.close, self.get_extra_info = stream.close, stream.get_extra_info
        self._is_watching, self._head, self._size, self._since = False, b"", 0, 0.0

    def write(self, buffer: bytes, timeout: float | None = None) -> None:
        self._stream.write(buffer, timeout)
        self._is_watching, self._head, self._size, self._since = True, b"", 0, monotonic()

    def read(self, max_bytes: int, timeout: float | None = None) -> Any:
        if not self._is_watching:
            return self._stream.read(max_bytes, timeout)
        if self._size:
            timeout = self._left(timeout)
        piece = self._stream.read(max_bytes, timeout)
        self._size += len(piece)
        if len(self._head) <= LARGEST_HEAD:
            self._head += piece
            status = _SUCCESS.search(self._head)
            if status and self._head.find(b"\r\n\r\n", status.end()) >= 0:
                self._is_watching, self._head = False, b""
        return piece

    def start_tls(self, *arguments: Any, **keywords: Any) -> "WatchedStream":
        return WatchedStream(self._stream.start_tls(*arguments, **keywords))

    def _left(self, timeout: float | None) -> float | None:
        import httpcore2

        if self._size > LARGEST_ERROR:
            raise httpcore2.ReadError("The error's body is too large.")
        if timeout is None:
            return None
        left = self._since + timeout - monotonic()
        if left <= 0:
            raise httpcore2.ReadTimeout("The answer came too slowly.")
        return left
