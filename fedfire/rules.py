"""The versions of the rules: what a round admits, decides and applies, and how it is hashed.

Peers must agree to the bit, and old blocks replay under the rules that made them. So a released
version never changes. A change is a new switch here, which all earlier versions set as it was.
"""

from dataclasses import dataclass, replace

from fedfire.core.errors import FedfireError


@dataclass(frozen=True)
class Rules:
    version: int
    # The state can hold an upgrade, and the reasons for evictions are no part of its hash.
    has_upgrades: bool = True
    hashes_wording: bool = False
    # A new or reinstated member votes and trains only once it has said that it can.
    has_learners: bool = True
    # Commands can commit while rounds cannot, and the turn moves on with every block.
    has_blocks_without_round: bool = True
    # Two proposals convict neither a reinstated member again, nor a founder that was wiped.
    convicts_once: bool = True
    # A round of a larger federation needs three updates, and requirements follow its size.
    needs_three_updates: bool = True
    # A node can dispute an absence at most once in three rounds.
    limits_excuses: bool = True
    # A round with too few validations keeps the selected model.
    keeps_selection: bool = True
    # An absent node's sums in `safeguard` stand still beside the median, not the mean.
    centres_on_median: bool = True
    # The bounds of `evidence` leave room for a large site, and for one with hard examples.
    hears_teachers: bool = True
    # It tries an update once, and extrapolates what its opposite and its multiple would do.
    extrapolates_trials: bool = True
    # It strikes a sparse update that hides most fires, although it falls short of hiding all.
    strikes_hiding: bool = True
    # Among over two classes, leaning to one's own is no offence. In no version: for other apps.
    forgives_label_skew: bool = False


_SECOND = Rules(2, hears_teachers=False, extrapolates_trials=False, strikes_hiding=False)
VERSIONS = {
    1: replace(
        _SECOND,
        version=1,
        has_upgrades=False,
        hashes_wording=True,
        has_learners=False,
        has_blocks_without_round=False,
        convicts_once=False,
        needs_three_updates=False,
        limits_excuses=False,
        keeps_selection=False,
        centres_on_median=False,
    ),
    2: _SECOND,
    3: Rules(3),
}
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
