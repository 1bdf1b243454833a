"""What a client is told when its request fails, by the API and the page alike."""

import logging

from pydantic import ValidationError

from afterwit.errors import Stop, Unreadable
from afterwit.learning.history import NotFound, Refused
from afterwit.web.access import Denied

EXPECTED = Denied, ValidationError, Unreadable, Stop

log = logging.getLogger(__name__)


def status_and_message(error: Exception) -> tuple[int, str]:
    """`error` is one of EXPECTED."""
    match error:
        case Denied():
            return error.status, str(error)
        case ValidationError():
            problem = error.errors()[0]
            return 400, ": ".join([*map(str, problem["loc"]), problem["msg"].removeprefix("Value error, ")])
        case Unreadable():
            return 400, error.detail
        case NotFound():
            return 404, str(error)
        case Refused():
            return 409, str(error)
    log.error("%s", error)
    return 503, "the store cannot be used; the service's log says why"
