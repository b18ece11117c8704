"""A seeded plan of fires and breakages, and the rule that a watch must hold under it."""

import random
from typing import NamedTuple

DEADLINE, _CLEARING_SECONDS = 15, 8
BREAKAGES = {
    "rtsp-1": ["dead", "covered", "dark", "corrupt"],
    "rtsp-2": ["dead", "covered", "dark", "corrupt"],
    "mjpeg": ["dead", "covered", "frozen", "corrupt"],
    "uploads": ["dead", "dark", "frozen", "corrupt"],
    "stdout": ["full"],
    "log": ["full"],
    "webhook": ["503", "hangs", "500 for all but alarms", "422 for all but alarms"],
    "mqtt": ["stopped", "paused"],
    "disk": ["full", "damaged"],
    "config": ["bad", "reloaded"],
    "process": ["killed", "terminated", "paused"],
}
CAMERAS, OUTPUTS = list(BREAKAGES)[:4], list(BREAKAGES)[4:8]


class Spell(NamedTuple):
    """A time in which ``target`` has a fire, or is broken in that way."""

    start: float
    end: float
    target: str
    kind: str


def plan(seed, seconds, restarts_until):
    """After ``restarts_until`` the process is only paused, so that its memory can be followed."""
    dice, spells = random.Random(seed), []

    def fill(target, kinds, gaps, lengths):
        start = dice.uniform(1, gaps[1] / 2)
        while (end := start + dice.uniform(*lengths)) < seconds:
            kind = dice.choice(kinds)
            if target == "process" and start > restarts_until:
                kind = "paused"
            spells.append(Spell(start, end, target, kind))
            start = end + dice.uniform(*gaps)

    for camera in CAMERAS:
        fill(camera, ["fire"], (4, 20), (DEADLINE + 2, 2 * DEADLINE))
    for target, kinds in BREAKAGES.items():
        fill(target, kinds, (20, 90), (1, 4) if target == "process" else (4, 20))
    return sorted(spells)


def judge(spells, arrivals):
    """Each fire at each output that could work for DEADLINE seconds of it, with the verdict.

    ``arrivals`` has each output's (time of arrival, event). A fault is an excuse only for a
    camera that was really broken. An alarm must have been raised during this fire. The mere
    repeat of an earlier one counts only if the watch could not have seen that one end.
    """
    for fire in (spell for spell in spells if spell.kind == "fire"):
        for output in OUTPUTS:
            if (start := _working_from(fire, output, spells)) is None:
                continue
            end = start + DEADLINE
            heard = [own for own in arrivals[output] if own[1].get("camera") == fire.target]
            if in_time := [at for at, event in heard if at <= end and _tells(event, fire, spells)]:
                yield fire, output, "alarm", max(0, min(in_time) - start)
            elif _was_broken(fire.target, start, end, spells) and _has_fault(heard, start, end):
                yield fire, output, "fault", None
            else:
                yield fire, output, "missed", None


def _tells(event, fire, spells):
    if event["event"] != "alarm" or event["raised"] < fire.start:
        return False
    return event.get("repeat") != "interval" or any(
        _was_broken(target, fire.start - _CLEARING_SECONDS, fire.start, spells)
        for target in (fire.target, "process")
    )


def _working_from(fire, output, spells):
    def is_in_the_way(spell):
        if spell.kind.endswith("but alarms"):  # Such a webhook cannot be told of a fault.
            return output == "webhook" and _was_broken(fire.target, fire.start, fire.end, spells)
        is_full_disk = (spell.target, spell.kind, output) == ("disk", "full", "log")
        return spell.target in (output, "process") or is_full_disk

    start = fire.start
    for spell in sorted(filter(is_in_the_way, spells)):
        if spell.start < start + DEADLINE and spell.end > start:
            start = spell.end
    return start if start + DEADLINE <= fire.end else None


def _was_broken(target, start, end, spells):
    own = (spell for spell in spells if spell.target == target and spell.kind != "fire")
    return any(spell.start < end and spell.end > start for spell in own)


def _has_fault(heard, start, end):
    health = [(at, own["event"]) for at, own in heard if own["event"] in ("fault", "recovery")]
    before = [kind for at, kind in health if at <= start][-1:]
    return "fault" in before + [kind for at, kind in health if start < at <= end]
