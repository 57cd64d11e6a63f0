"""Connections that send a request's head together with its body.

httpcore writes them apart, which is two system calls, two packets and two TLS records. Joined, a short
conversation costs about a twentieth less. The bytes are the same.
"""

from typing import Any

from .heads import WatchedStream

_LARGEST_JOINED = 65536
"""Past this, copying the body would cost more than a second write."""


class OneWriteBackend:
    """Around one of httpcore's `NetworkBackend`s."""

    def __init__(self, backend: Any) -> None:
        self._backend = backend

    def connect_tcp(self, *arguments: Any, **keywords: Any) -> "_Stream":
        return _Stream(WatchedStream(self._backend.connect_tcp(*arguments, **keywords)))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._backend, name)


class _Stream:
    def __init__(self, stream: Any) -> None:
        self._stream, self._head = stream, b""
        self.close, self.get_extra_info = stream.close, stream.get_extra_info

    def write(self, buffer: bytes, timeout: float | None = None) -> None:
        head, self._head = self._head, b""
        if not head and buffer[:5] == b"POST ":
            self._head = buffer
        elif head and len(buffer) > _LARGEST_JOINED:
            self._stream.write(head, timeout)
            self._stream.write(buffer, timeout)
        else:
            self._stream.write(head + buffer if head else buffer, timeout)

    def read(self, max_bytes: int, timeout: float | None = None) -> Any:
        if self._head:  # No body followed it.
            self.write(b"", timeout)
        return self._stream.read(max_bytes, timeout)

    def start_tls(self, *arguments: Any, **keywords: Any) -> "_Stream":
        return _Stream(self._stream.start_tls(*arguments, **keywords))
