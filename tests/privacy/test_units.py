"""From a site's files to the sum that gets the noise, one unit is all that one unit changes."""

import shutil

import numpy as np
import pytest

from fedfire.data.dataset.manifest import read_manifest, units_of
from fedfire.data.dataset.prepare import catalogue
from fedfire.privacy.training import PrivateTraining, UnitGradients
from fedfire.training.tasks import create_task
from fedfire.training.tasks.site_data import SiteData, snapshot_dataset
from tests.support.footage import frame_of, keep_ordinary, keep_verdict
from tests.support.tiny import RELEASED, tiny_settings
from tests.support.watching import write_video


@pytest.fixture
def site(tmp_path):
    hours = keep_ordinary(site := tmp_path / "site", 9)
    for minute in range(1, 4):
        for hour in hours[:4]:
            name = f"{hour.name[:11]}{minute:02}00.jpg"
            frame_of(100 * minute + hours.index(hour)).save(hour.with_name(name))
    for number in (1, 2):
        keep_verdict(site, frame_of(50 + number, room=number), number)
    for room, label in enumerate(("fire", "no_fire"), start=3):
        (site / label).mkdir(exist_ok=True)
        write_video(site / label / "clip.mp4", [np.asarray(frame_of(n, room)) for n in range(4)], 1)
    return site


def test_an_incident_a_clip_and_a_cameras_hour_are_one_unit_each(site):
    units = units_of(catalogue([site]).images)
    assert sorted(map(units.count, set(units))) == [1] * 5 + [2] * 2 + [4] * 6


def test_taking_away_a_unit_moves_the_sum_by_at_most_one(site, tmp_path):
    settings = tiny_settings(composites=True, rehearsal=0.5, seed_images=RELEASED / "scenes")
    task, dataset = create_task(settings), tmp_path / "dataset"
    coordinates = task.private_coordinates

    def site_now():
        shutil.rmtree(dataset, ignore_errors=True)
        snapshot_dataset(SiteData([site]), dataset, task, is_private=True)
        data = task.local_data(dataset)
        own = UnitGradients(coordinates, data.training, data.rows_by_unit, data.footage)
        training = PrivateTraining(coordinates, own, None)
        images = {(e.sha256, e.split, e.unit) for e in read_manifest(dataset).images}
        return training.clipped_sum(task.initial_weights(), data.training.labels), images

    hall = site / "no_fire/ordinary/hall"
    units = [[*hall.glob(f"*T0{hour}*")] for hour in (0, 8, 5)]
    units += [[*(site / f"no_fire/{1:032x}").iterdir()], [*site.glob("no_fire/*.mp4")]]
    (before, listed), moves = site_now(), []
    assert read_manifest(dataset).has_composites
    for files in units:
        for file in files:
            file.unlink()
        after, left = site_now()
        assert left < listed
        assert len({unit for *_, unit in listed - left}) == 1
        moves.append(np.linalg.norm(after - before))
        before, listed = after, left
    assert 0.2 <= max(moves) <= 1 + 1e-6
