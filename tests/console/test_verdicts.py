"""A verdict of false, and the pictures that are kept for it."""

import numpy as np
import pytest

from fedfire.console.live import CameraBuffer
from fedfire.data.media.box import WHOLE
from fedfire.model.detector.detector import logit_of, probability
from fedfire.watch.observer import SeenFrame
from fedfire.watch.pictures.verified import VERIFIED_FILE, read_verified
from tests.support.console import Site
from tests.support.services import wait_for


def test_a_verified_picture_is_recent_for_as_long_as_it_gives_the_score():
    buffer = CameraBuffer()
    picture = np.zeros((36, 64, 3), np.uint8)
    for second in range(0, 60, 5):
        box = WHOLE if second else None
        buffer.add(SeenFrame("hall", second, picture, 0.9, 0, box, verified=picture))
    assert [time for time, _ in buffer.verified] == [55]


@pytest.mark.slow
def test_it_quiets_only_that_camera_until_it_is_taken_back(tmp_path):
    with Site(tmp_path) as site, site.client() as api:
        score = site.incident(site.sign_in(api))["probability"]
        threshold = probability(logit_of(score) - 1.5)
        # The burning scene is another room.
        api.ask("PATCH /cameras/hall", threshold=threshold, **{"fixed-view": False})
        wait_for(lambda: api.camera("hall")["threshold"] == threshold)
        with site.burning(api) as incident:
            api.ask(f"POST /incidents/{incident['id']}/verdict", verdict="false")
            wait_for(lambda: site.logged("clear", incident=incident["id"]))
            verified = site.state / "examples/no_fire" / incident["id"] / VERIFIED_FILE
            wait_for(verified.exists)
            site.stop()
            site.start()
            assert read_verified(verified)
            wait_for(lambda: 0 < (api.camera("hall")["fire_score"] or 0) < incident["threshold"])
            assert "alarm" not in site.watch.kinds()
            assert site.incident(api, "yard")
            wait_for(lambda: not api.ask("GET /state")["standing"])
            api.ask(f"DELETE /incidents/{incident['id']}/verdict")
            assert wait_for(lambda: api.ask("GET /state")["standing"])[0]["camera"] == "hall"
