import numpy as np

from fedfire.model.heads.metrics import Rates, rates_by_source

LABELS = np.array([1, 1, 1, 1, 0, 0])
ALARMS = np.array([1, 1, 1, 0, 1, 0], bool)


def test_each_class_counts_alike():
    expected = {"fire_recall": 0.75, "false_alarm_rate": 0.5, "balanced_accuracy": 0.625}
    assert Rates.of(ALARMS, LABELS).model_dump() == expected


def test_a_source_without_a_class_has_no_rate_for_it():
    by_source = rates_by_source(ALARMS, LABELS, list("aabbbb"))
    assert by_source["a"] == Rates(fire_recall=1)
    assert by_source["a"].balanced_accuracy is None
    assert by_source["b"].balanced_accuracy == 0.5
