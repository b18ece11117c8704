"""Whole nodes under seeded faults; and that the schedules notice a fault that is put back."""

import numpy as np
import pytest

from fedfire.federation.admin import commands as admin
from fedfire.federation.rotation.consensus import (
    double_sign_guard,
    mempool,
    node,
    proposer,
    validation,
)
from fedfire.federation.state import scores
from tests.cluster import world
from tests.cluster.schedule import outcome


@pytest.mark.parametrize("seed", range(3))
def test_every_invariant_holds(seed):
    """`make schedules` runs 200."""
    assert outcome(seed) is None


def joins_and_wipes_silence_a_node_for_good(patch):
    patch(node.Node, "_note_wanted_blocks", lambda self: None)
    patch(double_sign_guard, "is_unanimous", lambda federation: False)


def unknown_fields_are_passed_on(patch):
    patch(mempool, "plain_command", lambda signed: signed)


def the_tolerance_is_absolute(patch):
    relative = scores.tolerance
    patch(scores, "tolerance", lambda *arguments: relative(*arguments) + 1e-9)
    patch(validation, "may_commit", lambda transition: True)


def disputed_updates_are_included_again(patch):
    """Only a schedule with several kinds of processor and an ill-conditioned update meets it."""
    patch(proposer, "suspects", lambda height, attempt: [])


def any_command_with_the_serial_counts(patch):
    patch(admin, "has_effect", lambda *_: True)
    patch(world.Admin, "_confirmations", lambda *_: 1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("put_back", "likeliest_seed"),
    [
        (joins_and_wipes_silence_a_node_for_good, 14),
        (unknown_fields_are_passed_on, 11),
        (the_tolerance_is_absolute, 58),
        (disputed_updates_are_included_again, 167),
        (any_command_with_the_serial_counts, 2),
    ],
)
def test_the_schedules_of_ci_notice(put_back, likeliest_seed, monkeypatch):
    put_back(monkeypatch.setattr)
    with np.errstate(all="ignore"):
        assert any(outcome(seed) for seed in (likeliest_seed, *range(200)))
