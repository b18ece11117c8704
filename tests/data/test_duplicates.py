from itertools import combinations

import imagehash
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from fedfire.data.dataset.duplicates import near_pairs, perceptual_hash
from fedfire.data.dataset.scenes import connected_groups
from tests.support.pictures import picture


def test_the_hash_is_imagehashs():
    for seed in range(30):
        image = picture(seed, (120, 90))
        assert perceptual_hash(image.convert("L")) == int(str(imagehash.phash(image)), 16)


@given(st.integers(0, 2**32))
def test_groups_are_those_of_comparing_every_pair(seed):
    random = np.random.default_rng(seed)
    hashes = [int(value) for value in random.integers(0, 2**64, 6, np.uint64)]
    for _ in range(40):
        flips = sum(1 << int(bit) for bit in random.choice(64, random.integers(9), replace=False))
        hashes.append(hashes[random.integers(len(hashes))] ^ flips)
    everything = combinations(range(len(hashes)), 2)
    near = [(a, b) for a, b in everything if (hashes[a] ^ hashes[b]).bit_count() <= 6]
    batches = near_pairs(np.array(hashes, np.uint64))
    found = [pair for ones, others in batches for pair in zip(ones, others, strict=True)]
    assert connected_groups(len(hashes), found) == connected_groups(len(hashes), near)


def test_groups_are_transitive():
    assert connected_groups(6, [(4, 5), (1, 3), (3, 4)]) == [0, 1, 2, 1, 1, 1]
