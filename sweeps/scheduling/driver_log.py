"""Writes `driver.log`: what sweep, Ray and MLflow log during a run, without secrets."""

import contextlib
import logging
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path

from ..core.secrets.redaction import Redactor

_LOGGERS = ("sweeps", "ray", "mlflow", "alembic", "urllib3", "py.warnings")
_FORMATTER = logging.Formatter("%(asctime)s %(name)s %(levelname)s %(message)s")


class _RedactingHandler(logging.FileHandler):
    """Not a formatter, since Ray replaces those of its logger's handlers."""

    redact: Redactor

    def format(self, record: logging.LogRecord) -> str:
        return self.redact(_FORMATTER.format(record))

    def handleError(self, record: logging.LogRecord) -> None:
        """No traceback for each line that a full disk loses. The run says once that it is full."""
        if not isinstance(sys.exception(), OSError):
            super().handleError(record)


@contextlib.contextmanager
def logging_to(path: Path, redact: Redactor | None = None) -> Iterator[None]:
    """Sends our log and the libraries' to a file, in place of the terminal."""
    import ray  # noqa: F401 - it sets up its logger at import

    handler = _RedactingHandler(path, encoding="utf-8")
    handler.redact = redact or Redactor()
    loggers = [logging.getLogger(name) for name in _LOGGERS]
    before = [(logger.handlers, logger.propagate, logger.level) for logger in loggers]
    for logger in loggers:
        logger.handlers, logger.propagate = [handler], False
    loggers[0].setLevel(logging.INFO)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: loggers[-1].warning("%s", message)
            yield
    finally:
        for logger, (handlers, propagate, level) in zip(loggers, before, strict=True):
            logger.handlers, logger.propagate = handlers, propagate
            logger.setLevel(level)
        with contextlib.suppress(OSError):
            handler.close()
