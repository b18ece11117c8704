"""The frozen encoding, against what the libraries wrote when version 1 was released."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedfire.defenses.decision import Decision
from fedfire.federation.members.bundle import Bundle
from fedfire.federation.state.chain import ControlState
from fedfire.federation.state.encoding import encode_control, encode_decision, encode_state
from fedfire.model.heads.metrics import Rates
from fedfire.rounds.election import Rotation
from fedfire.rounds.state import Eviction, Selection, State
from tests.support.tiny import RELEASED

names = st.from_regex(r"[a-z0-9][a-z0-9-]{0,8}", fullmatch=True)
rates = st.none() | st.floats(0, 1) | st.sampled_from([1e-5, 9.9e-6, 1e-4, 5e-324, 1.5e-7, -0.0])
vectors = st.integers(0, 99).map(lambda seed: np.random.default_rng(seed).random(5, np.float32))
states = st.builds(
    State,
    round=st.integers(0, 10**6),
    weights=vectors,
    previous=vectors,
    moments=st.none() | vectors.map(lambda row: np.stack([row, row])),
    memory=st.dictionaries(names, vectors, max_size=3),
    evicted=st.dictionaries(names, st.builds(Eviction, round=st.integers(0, 9), reason=st.text())),
    credited=st.dictionaries(names, st.integers(0, 9), max_size=3),
    selection=st.none()
    | st.builds(
        Selection,
        round=st.integers(0, 9),
        validation=st.builds(Rates, fire_recall=rates, false_alarm_rate=rates),
    ),
    best=st.none() | vectors,
    rotation=st.none()
    | st.builds(
        Rotation, coordinator=names, history=st.dictionaries(names, st.lists(st.booleans()))
    ),
)


@given(states)
def test_version_1_of_a_state_is_what_pydantic_and_safetensors_make_of_it(state):
    assert encode_state(state, VERSIONS[1]) == state.pack()


@given(st.lists(names, unique=True), st.lists(names, unique=True), st.none() | names)
def test_version_1_of_a_decision_ends_in_pythons_repr(suspects, evictions, chosen):
    reasons = (dict.fromkeys(own, "any wording") for own in (suspects, evictions))
    decision = Decision(np.ones(1), False, None, 0, *reasons, chosen=chosen)
    numbers = np.array([1, 0, 0], "<f8").tobytes()
    ending = repr([sorted(suspects), sorted(evictions), chosen]).encode()
    assert encode_decision(decision) == numbers + ending


def test_a_new_field_changes_no_hash():
    class Later(ControlState):
        novelty: int = 7

    bundle = Bundle(RELEASED / "bundle")
    store = bundle.block_store
    stored, federation = store.proof(16)[1], store.base(16)
    assert encode_control(federation.control, VERSIONS[1]) == stored.control
    assert replace(federation, control=Later(**dict(federation.control))).snapshot == stored


@pytest.mark.parametrize("settings", [{}, {"a_setting_of_the_future": 1}])
def test_newer_rules_are_named_before_anything_is_replayed(fedfire, tmp_path, settings):
    bundle = shutil.copytree(RELEASED / "bundle", tmp_path / "bundle")
    charter = json.loads((bundle / "charter.json").read_text())
    charter["settings"] |= settings
    (bundle / "charter.json").write_text(json.dumps(charter | {"rules": 99}))
    status, _, error = fedfire("federation", "audit", bundle)
    assert status == 1
    assert "rules version 99" in error
    assert "upgrade fedfire, and keep the bundle" in error
