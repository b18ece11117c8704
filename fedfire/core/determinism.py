"""What makes a run repeatable: named random streams, and BLAS on one thread."""

import hashlib
import json
from contextlib import AbstractContextManager
from functools import cache

import numpy as np
from threadpoolctl import ThreadpoolController


def stream(*key: int | str) -> np.random.Generator:
    """The random stream for a key such as (seed, node, round, purpose), in any process."""
    digest = hashlib.sha256(json.dumps(key).encode()).digest()
    return np.random.default_rng(int.from_bytes(digest))


def one_thread() -> AbstractContextManager[object]:
    """Pin BLAS to one thread, because the last bits of a product depend on the count."""
    limit: AbstractContextManager[object] = _libraries().limit(limits=1, user_api="blas")
    return limit


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()
