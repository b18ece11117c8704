"""The versions of the rules: what a round admits, decides and applies, and how it is hashed.

Peers must agree to the bit, and old blocks replay under the rules that made them. So a released
version never changes. A change is a new switch here, which is off in all earlier versions.
"""

from dataclasses import dataclass

from fedfire.errors import FedfireError


@dataclass(frozen=True)
class Rules:
    version: int


VERSIONS = {1: Rules(1)}
NEWEST = VERSIONS[max(VERSIONS)]


class UnknownRulesError(FedfireError):
    """Nothing is damaged: this release is too old."""

    def __init__(self, version: int) -> None:
        self.reason = (
            f"the federation pins rules version {version}, and this fedfire knows those up to "
            f"{NEWEST.version}; upgrade fedfire, and keep the bundle as it is"
        )
        super().__init__(f"Here {self.reason}.")


def rules_of(version: int) -> Rules:
    if version not in VERSIONS:
        raise UnknownRulesError(version)
    return VERSIONS[version]
