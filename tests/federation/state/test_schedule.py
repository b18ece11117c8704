from fedfire.federation.members.bundle import Bundle
from tests.support.federation import Federation
from tests.support.tiny import tiny_dataset, tiny_settings

HOUR = 3600


def test_a_campaign_that_a_wrong_clock_has_dated_far_ahead_holds_up_no_other(tmp_path):
    nodes = Federation(tmp_path, tiny_dataset(tmp_path), tiny_settings(), every_seconds=24 * HOUR)
    state_machine = Bundle(nodes.admin).state_machine
    federation = state_machine.genesis().with_control(began_at=1000 * HOUR)
    hours = [10, 999, 1001, 1023, 1024]
    are_due = [state_machine.is_due(federation, hour * HOUR) for hour in hours]
    assert are_due == [True, False, False, False, True]
