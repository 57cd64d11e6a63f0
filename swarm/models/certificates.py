"""The certificates that our clients trust. Reading them costs more than a dozen conversations do."""

import os
import ssl
import time
from functools import lru_cache

import httpx2

RENEW_SECONDS = 60
"""So that new clients of a process that runs for months learn of a changed folder of them too."""


def ssl_context() -> ssl.SSLContext:
    """httpx's default, shared by the clients that are made at about the same time."""
    paths = ssl.get_default_verify_paths()
    changed = paths.cafile and os.stat(paths.cafile).st_ctime_ns
    shared = _read(os.getenv("SSL_CERT_FILE"), paths, changed, time.monotonic() // RENEW_SECONDS)
    # On macOS and Windows it is truststore's, which reads nothing ahead and changes during a handshake.
    return shared if type(shared).__module__ == "ssl" else httpx2.create_ssl_context()


@lru_cache(maxsize=1)
def _read(*valid_for: object) -> ssl.SSLContext:
    return httpx2.create_ssl_context()
