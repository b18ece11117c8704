import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedfire.data.dataset.partitions import deal, plan_shares, without_fires
from fedfire.data.vocabulary import PARTITIONS

COUNTS = {("big", 0): 500, ("big", 1): 500, ("flames", 1): 300, ("rooms", 0): 300}
COUNTS |= {("small", 0): 200, ("small", 1): 200}
KINDS = [kind for kind, count in COUNTS.items() for _ in range(count)]
FIRE = np.array([label for _, label in KINDS])


def hands(partition, nodes=5, seed=0, fireless=0, alpha=0.5):
    shares = without_fires(
        plan_shares(KINDS, partition, nodes, seed, alpha), KINDS, nodes, fireless
    )
    return deal(KINDS, shares, nodes, np.random.default_rng(seed))


@given(st.sampled_from(PARTITIONS), st.integers(1, 12), st.integers(0, 99))
def test_every_example_goes_to_exactly_one_node(partition, nodes, seed):
    assert sorted(np.concatenate(hands(partition, nodes, seed))) == list(range(len(KINDS)))


def test_iid_is_even():
    assert [(len(hand), FIRE[hand].mean()) for hand in hands("iid")] == [(400, 0.5)] * 5


def test_label_skew_gives_each_node_seventy_percent_of_a_class():
    shares = [FIRE[hand].mean() for hand in hands("label-skew")]
    assert shares == pytest.approx([0.7, 0.3, 0.7, 0.3, 0.7], abs=0.01)


def test_extreme_spans_two_to_ninety_eight_percent_and_sixfold_sizes():
    shares, sizes = zip(*((FIRE[hand].mean(), len(hand)) for hand in hands("extreme")), strict=True)
    assert (min(shares), max(shares)) == pytest.approx((0.02, 0.98), abs=0.01)
    assert max(sizes) / min(sizes) == pytest.approx(6, abs=0.1)


def test_a_lower_alpha_skews_more():
    def skew(alpha):
        return np.std([FIRE[hand].sum() for hand in hands("dirichlet", 10, alpha=alpha)])

    assert skew(0.1) > 5 * skew(100)


def test_whole_sources_go_to_nodes_so_that_each_has_both_classes():
    held = sorted(sorted({KINDS[index][0] for index in hand}) for hand in hands("source", 3))
    assert held == [["big"], ["flames", "rooms"], ["small"]]


@pytest.mark.parametrize("partition", PARTITIONS)
def test_fireless_nodes_leave_their_fires_to_the_others(partition):
    fires = [FIRE[hand].sum() for hand in hands(partition, fireless=2)]
    assert (fires[0], fires[1], sum(fires)) == (0, 0, 1000)
