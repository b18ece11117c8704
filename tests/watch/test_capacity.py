"""How much room a watch says that its machine has left."""

import pytest

from fedfire.watch.health.capacity import MAX_LOAD, Stream, spare_cameras
from fedfire.watch.health.timing import Timing


@pytest.mark.parametrize("cores", [0.5, 1, 2, 16])
@pytest.mark.parametrize("count", [1, 8, 80])
def test_with_the_spare_cameras_the_machine_is_full_and_one_more_is_too_many(cores, count):
    stream = Stream(rate=2, decoding_cores=0.053)
    timing = Timing(frame_seconds=0.011, look_seconds=0)
    most = count + spare_cameras([stream] * count, timing, cores)
    assert most * 0.075 <= MAX_LOAD * cores < (most + 1) * 0.075
    assert spare_cameras([stream] * most, timing, cores) == 0
    assert spare_cameras([stream] * (most + 1), timing, cores) == -1


def test_a_slow_verifier_leaves_less_room():
    streams = [Stream(rate=2, decoding_cores=0.05)] * 4
    quick = spare_cameras(streams, Timing(0.01, look_seconds=0.1), 2)
    assert spare_cameras(streams, Timing(0.01, look_seconds=2), 2) < quick
