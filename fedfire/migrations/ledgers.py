"""Up to 0.2.0, a privacy ledger had one cost for the whole site, and no accounts.

Each incident, hour, clip and group of stills was then a unit, and may have been in every sum. So
each of them takes that cost into its account. The ledger is stored anew when its node next starts.
"""

import time


def current_header(stored: object) -> object:
    """The header of a ledger that some release has stored, in today's keys."""
    if not (isinstance(stored, dict) and stored.get("format") == 1):
        return stored
    shared = {"cost": stored.get("cost", 0), "until": int(time.time()) + 1}
    return stored | {"format": 2, "shared": shared}
