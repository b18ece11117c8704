"""The schedule, with networks whose answers the tests dictate."""

import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle
from pathlib import Path

import av
import numpy as np
import pytest

from fedfire.data.media.box import WHOLE
from fedfire.model.detector.detector import Logits
from fedfire.watch.alarms.raise_and_clear import AlarmRule
from fedfire.watch.cameras.mask import Mask
from fedfire.watch.scoring.frame_scorer import FrameScorer
from fedfire.watch.scoring.proposals import Proposer
from fedfire.watch.scoring.scorer import ScoreRequest
from fedfire.watch.scoring.two_stage_scorer import TwoStageScorer
from fedfire.watch.scoring.verification import (
    BEHIND,
    FAILED,
    TokenBucket,
    VerifierClient,
    VerifierQueue,
)
from fedfire.watch.sources.frames import Frame
from tests.support.verifier import ManualVerifier, Networks

YES, NO = Logits(6, -6), Logits(-6, -6)
WATCHED = np.ones((90, 160), bool)
FLAME, LAMP = (255, 200, 40), (255, 200, 41)  # Only the verifier can tell them apart.


@pytest.fixture(autouse=True)
def no_grad_cam(monkeypatch):
    monkeypatch.setattr("fedfire.watch.scoring.two_stage_scorer.locate", lambda *_: WHOLE)


def flame_in_a_close_up(picture):
    return YES if picture.shape[1] < 160 and (picture[..., 2] == FLAME[2]).any() else NO


def scene(tenth, *spots):
    picture = np.full((90, 160, 3), 90, np.uint8)
    for x, y, colour in spots:
        picture[y : y + 6, x : x + 4] = colour
        picture[y : y + 6, x : x + 4, 1] -= 80 * (tenth % 2)
    return picture


def scores(networks, seconds, spots_at=lambda _: (), watched=WATCHED):
    scorer = TwoStageScorer(networks, watched, VerifierClient(None))
    for tenth in range(0, 10 * seconds, 5):
        thumbnails = [scene(t, *spots_at(t / 10)) for t in range(tenth - 10, tenth + 1)]
        yield tenth / 10, scorer.score(thumbnails[-1], thumbnails[-1], thumbnails, tenth / 10, 0.5)


def first_alarm(timed, kind="fire"):
    rule = AlarmRule(3, 4, 20)
    return next(((t, s) for t, s in timed if rule.observe(getattr(s, kind), 0.5)), (None, None))


def test_a_close_up_alarms_though_the_whole_frame_shows_nothing():
    networks = Networks(lambda _: YES, flame_in_a_close_up)
    seconds, score = first_alarm(scores(networks, 10, lambda t: [(120, 20, FLAME)] * (t >= 3)))
    assert 3 < seconds <= 5.5
    assert score.box == pytest.approx((120 / 160, 20 / 90, 124 / 160, 26 / 90))
    assert score.picture.shape[1] < 160


def test_a_masked_flame_is_never_proposed():
    networks, watched = Networks(lambda _: YES, flame_in_a_close_up), WATCHED.copy()
    watched[:, 100:] = False
    assert first_alarm(scores(networks, 10, lambda _: [(120, 20, FLAME)], watched))[0] is None


def test_the_screeners_miss_is_not_final():
    networks = Networks(lambda _: NO, lambda picture: YES if picture.max() == 255 else NO)
    assert first_alarm(scores(networks, 30, lambda t: [(120, 20, FLAME)] * (t >= 11)))[0] <= 20


def test_one_verdict_alone_is_no_alarm():
    verdicts = iter([NO, YES])
    networks = Networks(lambda _: YES, lambda _: next(verdicts, NO))
    assert [score.fire > 0.5 for _, score in scores(networks, 30)].count(True) == 1


def test_a_frame_can_show_flames_and_smoke_and_both_clear():
    answer = [Logits(6, 6)]
    timed = scores(Networks(lambda _: NO, lambda _: answer[0]), 30)
    assert all(min(s.fire, s.smoke) > 0.9 for _, (_, s) in zip(range(20), timed, strict=False))
    answer[0] = NO
    assert all(max(s.fire, s.smoke) < 0.01 for t, s in timed if t >= 14.5)


def test_a_scene_that_always_trips_the_screener_leaves_the_verifier_idle():
    networks = Networks(lambda _: Logits(6, 6), lambda _: NO)
    assert first_alarm(scores(networks, 100, lambda _: [(20, 20, LAMP)]))[0] is None
    assert networks.verified <= 25


def wandering_lamps(seconds):
    random = np.random.default_rng(int(seconds + 5) // 2)
    return [(random.integers(0, 90), random.integers(0, 84), LAMP) for _ in range(2)]


def test_a_scene_that_is_always_new_stays_within_its_budget():
    networks = Networks(lambda _: YES, flame_in_a_close_up)
    assert first_alarm(scores(networks, 90, wandering_lamps))[0] is None
    assert networks.verified <= 10 + 90 / 3


def test_a_flame_is_found_beside_what_keeps_tripping_the_screener():
    def screen(picture):
        return Logits(max(2, flame_in_a_close_up(picture).fire), -6)

    def spots(seconds):
        return wandering_lamps(seconds) + [(140, 70, FLAME)] * (seconds >= 40)

    assert 40 < first_alarm(scores(Networks(screen, flame_in_a_close_up), 60, spots))[0] <= 46


def test_a_first_verdict_of_flames_is_confirmed_though_the_budget_is_spent(monkeypatch):
    monkeypatch.setattr(TokenBucket, "allows", lambda _, urgency, now: now == 5)
    networks = Networks(flame_in_a_close_up, flame_in_a_close_up)
    seconds, _ = first_alarm(scores(networks, 10, lambda t: [(120, 20, FLAME)] * (t >= 3)))
    assert seconds == 6


@pytest.mark.parametrize("kind", ["fire", "smoke"])
def test_a_scene_that_is_barely_over_the_threshold_raises_no_alarm(kind):
    networks = Networks(lambda _: YES, lambda _: Logits(1, 1))
    timed = list(scores(networks, 60))
    assert getattr(timed[0][1], kind) > 0.5  # As a lone picture, it does reach it.
    assert first_alarm(timed, kind)[0] is None


def flame_from_second_three(networks):
    """At four times the size, so that a close-up is a small part of the frame."""
    scorer = TwoStageScorer(networks, WATCHED, VerifierClient(None))
    for half in range(20):
        tenths = range(5 * half - 10, 5 * half + 1)
        thumbnails = [scene(t, *[(120, 20, FLAME)] * (t >= 30)) for t in tenths]
        pixels = thumbnails[-1].repeat(4, axis=0).repeat(4, axis=1)
        yield half / 2, scorer.score(pixels, thumbnails[-1], thumbnails, half / 2, 0.5)


@pytest.mark.parametrize(("logit", "alarms"), [(1, True), (0.5, False)])
def test_a_small_close_up_needs_less_of_a_margin(logit, alarms):
    networks = Networks(lambda _: YES, lambda p: Logits(logit, -6) if len(p) < 100 else NO)
    assert (first_alarm(flame_from_second_three(networks))[0] is not None) == alarms


def test_a_whole_frame_that_wavers_gives_way_to_a_likelier_close_up():
    wavering = cycle([Logits(2, -6), Logits(1, -6)])

    def verify(picture):
        if picture.shape[1] < 160:
            return YES
        return next(wavering) if (picture[..., 2] == FLAME[2]).any() else NO

    def screen(picture):
        has_flame = (picture[..., 2] == FLAME[2]).any()
        return Logits((3 if picture.shape[1] < 160 else 1) if has_flame else -6, -6)

    seconds, score = first_alarm(flame_from_second_three(Networks(screen, verify)))
    assert seconds <= 5
    assert score.picture.shape[1] < 160


def test_a_verifier_that_fails_is_a_fault_and_holds_back_no_alarm():
    is_broken = [True]

    def verify(_):
        if is_broken[0]:
            raise RuntimeError
        return NO

    timed = scores(Networks(lambda _: YES, verify), 10)
    seconds, score = first_alarm(timed)
    assert (seconds, score.verifier_error) == (1, FAILED)
    is_broken[0] = False
    assert all(score.verifier_error is None and score.fire < 0.5 for _, score in timed)


def test_a_late_verifier_is_a_fault_until_it_answers_in_time():
    now, released = [0.0], threading.Event()
    with ThreadPoolExecutor(1) as pool:
        client = VerifierClient(VerifierQueue(pool, clock=lambda: now[0]))
        client.ask(lambda: released.wait() and NO)
        assert (client.answer(), client.error) == (None, None)
        now[0] = 6
        assert (client.answer(), client.error) == (None, BEHIND)
        released.set()
        pool.submit(int).result()
        assert (client.answer(), client.error) == (NO, BEHIND)
        client.ask(lambda: YES)
        pool.submit(int).result()
        assert (client.answer(), client.error) == (YES, None)


def test_live_cameras_never_wait_and_are_served_in_turn():
    released, served = threading.Event(), []

    def verify(picture):
        served.append(int(picture[0, 0, 0]))
        return released.wait() and YES

    networks = Networks(lambda _: YES, verify)
    with ThreadPoolExecutor(1) as pool:
        scorers = [
            TwoStageScorer(networks, WATCHED, VerifierClient(VerifierQueue(pool))) for _ in range(3)
        ]
        for now, camera in enumerate([0] * 20 + [1, 2] + [0] * 20):
            pixels = np.full((90, 160, 3), camera, np.uint8)
            scorers[camera].score(pixels, pixels, (), now, 0.5)
        released.set()
    assert served == [0, 1, 2]


def shown(scorer, seconds):
    return scorer.score(*[scene(0)] * 2, (), seconds, 0.5)


@pytest.mark.parametrize(
    ("screened", "verdict", "alarms"),
    [(YES, YES, True), (YES, Logits(3, -6), False), (NO, YES, False)],
)
def test_only_plain_flames_alarm_while_their_second_verdict_waits(screened, verdict, alarms):
    queue = ManualVerifier()
    scorer = TwoStageScorer(
        Networks(lambda _: screened, lambda _: verdict), WATCHED, VerifierClient(queue)
    )
    shown(scorer, 0)
    queue.serve()
    timed = [(half / 2, shown(scorer, half / 2)) for half in range(1, 8)]
    assert len(queue.waiting) == 1
    assert (first_alarm(timed)[0] is not None) == alarms


def test_plain_flames_leave_the_verifier_to_other_cameras():
    networks = Networks(lambda _: YES, lambda _: YES)
    assert all(score.fire > 0.5 for _, score in scores(networks, 40))
    assert networks.verified <= 2 + 40 / 8


def test_a_routine_look_waits_for_a_busy_verifier_but_not_for_ever():
    queue, networks = ManualVerifier(), Networks(lambda _: NO, lambda _: NO)
    busy, calm = (TwoStageScorer(networks, WATCHED, VerifierClient(queue)) for _ in range(2))
    shown(busy, 0)
    for seconds in range(24):
        shown(calm, seconds)
    assert len(queue.waiting) == 1
    shown(calm, 24)
    assert len(queue.waiting) == 2


def test_something_new_does_not_wait_for_the_verifier_to_rest():
    queue, networks = ManualVerifier(), Networks(lambda _: YES, lambda _: NO)
    for _ in range(2):
        shown(TwoStageScorer(networks, WATCHED, VerifierClient(queue)), 0)
    assert len(queue.waiting) == 2


def test_a_still_scene_is_screened_less_often_and_a_change_at_once():
    screened = []
    networks = Networks(lambda picture: screened.append(picture[0, 0, 0]) or NO, lambda _: NO)
    scorer = TwoStageScorer(networks, WATCHED, VerifierClient(None))
    for half, level in enumerate([90, 91, 92, 93, 40]):
        pixels = np.full((90, 160, 3), level, np.uint8)
        scorer.score(pixels, pixels, (), half / 2, 0.5)
    assert screened == [90, 93, 40]


def test_each_recorded_picture_is_judged_on_its_own():
    networks, scorer = (
        Networks(lambda _: NO, lambda p: YES if p.any() else NO),
        FrameScorer(Mask([])),
    )
    fires = []
    for number, level in enumerate([0, 200, 0, 200]):
        pixels = np.full((90, 160, 3), level, np.uint8)
        frame = Frame(av.VideoFrame.from_ndarray(pixels, "rgb24"), file=Path(f"{number}.jpg"))
        fires.append(scorer.score(ScoreRequest(frame, pixels, networks)).fire > 0.5)
    assert fires == [False, True, False, True]


def test_without_thumbnails_something_new_and_warm_is_still_proposed():
    proposer = Proposer(WATCHED)
    assert proposer.propose([scene(0, (20, 20, LAMP))], 0) == []
    [proposal] = proposer.propose([scene(0, (20, 20, LAMP), (120, 60, FLAME))], 1)
    assert proposal.box.holds(122 / 160, 63 / 90)
