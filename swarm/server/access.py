"""Who is let in. Nothing here reads a request's body."""

import hmac
import re
from collections.abc import Iterable, Iterator
from ipaddress import ip_address

from starlette.requests import Request

from ..errors import UsageError
from .refusals import Refusal

_FORWARDED_FOR = re.compile(r'\bfor="?(?:\[([^]]*)\]|([^";,:]*))', re.I)
"""RFC 7239: an IPv6 address in brackets, or any other name, without the port."""


class Access:
    def __init__(self, token: str | None, approver_token: str | None, hosts: Iterable[str] | str) -> None:
        for secret in (token, approver_token):
            if secret is not None and not (secret and all("!" <= each <= "~" for each in secret)):
                raise UsageError("A token must be one or more ASCII characters, with no spaces.")
        if token and token == approver_token:
            raise UsageError("The two tokens must differ, or users could approve their own calls.")
        self._token, self._approver_token = token, approver_token
        self._hosts = {host.lower() for host in ([hosts] if isinstance(hosts, str) else hosts)}

    def admit_user(self, request: Request) -> None:
        self._check_address(request)
        if self._token and not _bears(request, self._token):
            raise unknown_caller()

    def admit_approver(self, request: Request) -> None:
        self._check_address(request)
        if not (self._approver_token and _bears(request, self._approver_token)):
            raise Refusal(403, "approver_only", "This takes the server's approver token.")

    def _check_address(self, request: Request) -> None:
        """A web page can point its own name at 127.0.0.1, but it cannot forge Host or know a token."""
        # Not `request.url`, which puts our own address in place of a Host that it cannot parse.
        host = re.sub(r":\d+$", "", request.headers.get("host", "")).strip("[]").lower()
        if self._hosts:
            if host not in self._hosts:
                raise Refusal(403, "host_not_allowed", "This server does not answer under that host name.")
        elif not self._token:
            local_peer = request.client is None or is_loopback(request.client.host)  # None: a Unix socket.
            if not (local_peer and is_loopback(host) and all(map(is_loopback, _forwarded_for(request)))):
                raise Refusal(403, "host_not_allowed", "With no token, this server answers only on loopback.")


def unknown_caller() -> Refusal:
    refusal = Refusal(401, "invalid_api_key", "The API key is missing or wrong.")
    refusal.headers = {"www-authenticate": "Bearer"}
    return refusal


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ip_address(host.removeprefix("::ffff:")).is_loopback
    except ValueError:
        return False


def _forwarded_for(request: Request) -> Iterator[str]:
    """The callers that a proxy on this machine names. Its own requests look local."""
    for name in ("x-forwarded-for", "x-real-ip"):
        for value in request.headers.getlist(name):
            yield from map(str.strip, value.split(","))
    for value in request.headers.getlist("forwarded"):
        yield from map("".join, _FORWARDED_FOR.findall(value))


def _bears(request: Request, token: str) -> bool:
    scheme, _, given = request.headers.get("authorization", "").partition(" ")
    return scheme.lower() == "bearer" and hmac.compare_digest(given.encode(), token.encode())
