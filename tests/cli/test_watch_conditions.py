"""What the status advises about a site whose watch does not report."""

from fedfire.federation.admin.summary import watch_conditions
from fedfire.federation.members.watch_report import WatchSummary


def test_only_a_watch_that_had_cameras_is_known_to_have_stopped():
    had_cameras = watch_conditions("mill", WatchSummary(state="stopped", cameras=2))
    never_reported = watch_conditions("mill", WatchSummary(state="stopped"))
    assert had_cameras["watch stopped"].endswith("has stopped; start it.")
    assert never_reported["watch stopped"].endswith("or has no camera yet.")
