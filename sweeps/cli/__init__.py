"""The `sweep` command: a thin layer over the Python API. Commands import what they need when they run."""

import errno
import gc
import io
import sys
import traceback

from ..core.errors import InputError, Problem
from ..core.secrets.redaction import Redactor


def _print_traceback(kind: type[BaseException], error: BaseException, _: object) -> None:
    print(Redactor()("".join(traceback.format_exception(error))), end="", file=sys.stderr)


def main() -> None:
    """Exit status: 0 done; 1 no trial completed, or a case failed; 2 bad usage or input; 130 interrupted."""
    gc.set_threshold(100_000)  # at the default of 700, much of each large import goes to the collector
    if isinstance(sys.stdout, io.TextIOWrapper):  # a Chinese name must not crash an ASCII terminal
        sys.stdout.reconfigure(errors="backslashreplace")
    sys.excepthook = _print_traceback
    from .commands import app

    try:
        app(prog_name="sweep")
    except InputError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
    except OSError as error:
        if error.errno not in (errno.EROFS, errno.EACCES) or not error.filename:
            raise
        fix = "Change its permissions or its mount, or work on a copy."
        print(Problem(f"{error.filename} cannot be used: {error.strerror}", fix), file=sys.stderr)
        sys.exit(2)
    finally:
        gc.freeze()  # or Python walks all that was imported as it exits
