"""The operator's log: free of secrets, tracebacks included, and for a server one JSON object a line."""

import json
import logging
import traceback
from weakref import WeakSet

from toolcrib.core.documents import timestamp
from toolcrib.core.secrets import Secrets

_open: WeakSet[Secrets] = WeakSet()
_log = logging.getLogger("toolcrib")
_log.addHandler(logging.NullHandler())


def redact_logs(secrets: Secrets) -> None:
    _open.add(secrets)
    _log.addFilter(redact_record)


def redact_record(record: logging.LogRecord) -> bool:
    """A logging filter. On a handler, it covers the loggers of SDKs too."""
    text = record.getMessage()
    if record.exc_info and record.exc_info[1]:
        text += "\n" + "".join(traceback.format_exception(record.exc_info[1])).rstrip()
    # A record about a call brings the secrets of its run.
    for secrets in filter(None, [vars(record).pop("secrets", None), *_open]):
        text = secrets.redact(text)
    record.msg, record.args, record.exc_info, record.exc_text = text, None, None, None
    return True


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        head = {"time": timestamp(record.created), "level": record.levelname.lower(), "logger": record.name}
        return json.dumps({**head, "message": record.getMessage(), **getattr(record, "fields", {})})


def log_as_json(*, requests: bool) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonLines())
    handler.addFilter(redact_record)
    # Below warnings, HTTP clients log whole addresses, whose queries can hold what a person typed.
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    # It logs each malformed request with a traceback and the request's own words. The client is told as much.
    logging.getLogger("a2a.server.routes.jsonrpc_dispatcher").setLevel(logging.CRITICAL)
    logging.getLogger("toolcrib").setLevel(logging.INFO)
    logging.getLogger("toolcrib.requests").setLevel(logging.INFO if requests else logging.WARNING)
