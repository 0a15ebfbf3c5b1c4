"""The context of a call for someone whose details are verified."""

from toolcrib.core.request import Principal, RunRequest
from toolcrib.core.tools import CallContext


def asking(**details):
    return CallContext(client=details, request=RunRequest(principal=Principal(verified=details)))
