"""Error feedback, through restarts and lost updates."""

from dataclasses import replace

import numpy as np
import pytest

from fedfire.rounds.client_state import ClientStateFile
from fedfire.runs.folder import RunFolder
from fedfire.simulation.clients import SimulatedClients


@pytest.fixture(params=["top-k", "compact"])
def start(request, run, tmp_path):
    """Starts the same site anew, as a SuperNode does for every message."""
    site = SimulatedClients().open(RunFolder(run), {"partition-id": 0})

    def started(compression=request.param, file="carry"):
        kit = replace(
            site.kit, settings=site.kit.settings.model_copy(update={"compression": compression})
        )
        return replace(site, kit=kit, client_state_file=ClientStateFile(tmp_path / file))

    return started


def sent(site, round, credited):
    report = site.train(round, site.kit.initial_state().weights, credited)
    return site.kit.codec.decode(report.payload, site.kit.head.layout)


def test_what_arrived_and_the_residual_add_up_to_the_admitted_updates(start):
    arrived = owed = credited = 0
    for round, arrives in enumerate([True, False, True, False, False, True, True], start=1):
        update = sent(start(), round, credited)
        if arrives:
            arrived, owed = arrived + update, owed + sent(start("float32", "other"), round, 0)
            credited = round
    residual = start().client_state_file.load(credited)["residual"]
    assert np.linalg.norm(residual) > 0.1 * np.linalg.norm(owed)
    np.testing.assert_allclose(arrived + residual, owed, atol=1e-6)


def test_a_round_asked_for_again_gives_the_same_bytes(start):
    sent(start(), 1, 0)
    assert (sent(start(), 2, 1) == sent(start(), 2, 1)).all()
