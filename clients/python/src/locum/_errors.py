"""What can go wrong, by what a caller would do about it."""

from typing import Any


class LocumError(Exception):
    """`code` is stable, `detail` is the cause and `hint` the next step.

    `status` and `request_id` are None unless the broker answered.
    """

    def __init__(
        self,
        code: str,
        detail: str,
        hint: str = "",
        status: int | None = None,
        request_id: str | None = None,
    ) -> None:
        super().__init__(code, detail, hint, status, request_id)  # so that it can be pickled
        self.code = code
        self.detail = detail
        self.hint = hint
        self.status = status
        self.request_id = request_id

    def __str__(self) -> str:
        return f"{self.detail.removesuffix('.')}. {self.hint}" if self.hint else self.detail


class ConfigurationError(LocumError):
    """The settings name no broker that can safely be used."""


class UnavailableError(LocumError):
    """No answer, or a 408, 429 or 5xx. Trying again later may help."""


class InvalidRequestError(LocumError):
    """An argument was refused."""


class UnauthenticatedError(LocumError):
    """The key is unknown, disabled or expired."""


class ForbiddenError(LocumError):
    """The role, the identity's scopes or a scope's ceiling does not allow it."""


class NotFoundError(LocumError):
    """There is no such scope, token or approval."""


class ConflictError(LocumError):
    """It is too late: the token has ended, or the approval can no longer be decided."""


_BY_STATUS: dict[int, type[LocumError]] = {
    401: UnauthenticatedError,
    403: ForbiddenError,
    404: NotFoundError,
    408: UnavailableError,
    409: ConflictError,
    429: UnavailableError,
}


def inert(text: object) -> str:
    """A message may quote what an agent chose, and a traceback ends up on a terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def from_answer(status: int, problem: Any) -> LocumError:
    """The error for an answer that is not a broker's success."""
    if not isinstance(problem, dict) or not {"code", "detail", "hint"} <= problem.keys():
        return UnavailableError(
            "broker_unreachable",
            f"the answer, with status {status}, is not a Locum broker's",
            "Check that the URL is the api_url that 'locum status' shows there.",
            status,
        )
    kind = _BY_STATUS.get(status, UnavailableError if status >= 500 else InvalidRequestError)
    detail, hint = inert(problem["detail"]), inert(problem["hint"])
    return kind(problem["code"], detail, hint, status, problem.get("request_id"))
