"""fedfire's log, on standard error."""

import logging


def log_to_stderr() -> None:
    log = logging.getLogger("fedfire")
    log.handlers = [logging.StreamHandler()]
    log.setLevel(logging.INFO)
