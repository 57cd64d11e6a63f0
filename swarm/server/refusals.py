"""Errors in OpenAI's shape. A caller reads only text that was written for callers; the rest is logged."""

import logging
from http import HTTPStatus

import openai
from starlette.exceptions import HTTPException
from starlette.responses import Response

from .. import errors
from ..base.text import Json, json_bytes
from ..models.refusals import refusal_of

logger = logging.getLogger("swarm.server")


class Refusal(HTTPException):
    def __init__(self, status: int, code: str, message: str, param: str | None = None) -> None:
        super().__init__(status, message)
        self.code, self.param = code, param

    def body(self) -> Json:
        kind = "server_error" if self.status_code >= 500 else "invalid_request_error"
        return {"error": {"message": self.detail, "type": kind, "param": self.param, "code": self.code}}

    def response(self) -> Response:
        # OpenAI's clients resend after a 409 or 5xx unless told not to, which would seldom help.
        may_pass = self.status_code in (408, 429) or self.code == "shutting_down"
        retry = {"retry-after": "1"} if may_pass else {"x-should-retry": "false"}
        return json_response(self.body(), self.status_code, retry | dict(self.headers or {}))


INTERNAL = (500, "internal_error", "The server could not answer. Its log has the cause.")
_UPSTREAM = (502, "model_error", "The model could not answer. The server's log has the cause.")
_REFUSED = {
    "size": (400, "context_length_exceeded", "The message is too long for the model."),
    "content": (400, "content_filter", "The model's provider refused the message for its content."),
    "media": (400, "invalid_attachment", "The model cannot take an attachment of the message."),
}
_KNOWN: dict[type[Exception], tuple[int, str, str]] = {
    errors.UnknownConversationError: (404, "conversation_not_found", "There is no such conversation."),
    errors.BusyError: (409, "conversation_busy", "The conversation is being answered. Try again afterwards."),
    errors.PendingError: (409, "conversation_pending", "A decision is awaited. The message was not added."),
    errors.AlreadyDecidedError: (409, "already_decided", "A call has been decided before. Nothing changed."),
    errors.DisabledError: (403, "not_enabled", "This swarm is not available to you now."),
    errors.StoreError: (503, "store_error", "The conversation could not be read or saved."),
    errors.ModelError: _UPSTREAM,
    openai.APIError: _UPSTREAM,
}


def refusal_for(error: BaseException) -> Refusal:
    if isinstance(error, Refusal):
        return error
    if isinstance(error, HTTPException):  # From the router, or from the app's own functions.
        refusal = Refusal(error.status_code, HTTPStatus(error.status_code).name.lower(), error.detail)
        refusal.headers = error.headers
        return refusal
    if refused := _REFUSED.get(refusal_of(error) or ""):
        return Refusal(*refused)
    refusal = Refusal(*next((_KNOWN[kind] for kind in type(error).__mro__ if kind in _KNOWN), INTERNAL))
    if refusal.status_code >= 500:
        logger.error("A request failed.", exc_info=error)
    return refusal


def json_response(body: Json, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(json_bytes(body), status, headers, "application/json")
