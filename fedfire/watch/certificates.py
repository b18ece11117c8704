"""Checks the certificates of cameras, brokers and webhooks."""

import ssl
from pathlib import Path

from fedfire.core.errors import FedfireError


def tls_context(authority: Path | None) -> ssl.SSLContext:
    """Trusts the CA in that PEM file alone, or without one those of the system."""
    try:
        context = ssl.create_default_context(cafile=authority)
    except OSError:
        raise FedfireError(f"{authority} is no PEM certificate; mend it.") from None
    if authority:  # Python 3.13 demands extensions that a CA made by Mosquitto's manual lacks.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context
