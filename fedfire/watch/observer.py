"""How something outside the watch, such as its console, learns what goes on in it."""

from collections.abc import Mapping
from typing import NamedTuple

from fedfire.core.arrays import Pixels
from fedfire.data.media.box import Box
from fedfire.watch.alarms.events import EventWithFrame
from fedfire.watch.pictures.erasure.selection import ErasureScope


class SeenFrame(NamedTuple):
    """A frame without its mask, in seconds since 1970. A score that it did not get is NaN."""

    camera: str
    time: float
    pixels: Pixels
    fire: float
    smoke: float
    box: Box | None


class Observer:
    """Its methods are called by the threads that score and deliver, so none may wait or raise."""

    def frame(self, seen: SeenFrame) -> None:
        pass

    def notice(self, notice: EventWithFrame) -> None:
        """Each event, also one that a snooze keeps from the outputs."""

    def command(self, camera: str | None, text: str) -> None:
        """From MQTT, for the camera with that slug or for the site."""

    def forget(self, selection: ErasureScope) -> None:
        """Erases what it holds of these pictures. This one alone may wait, and raise."""

    def errors(self) -> Mapping[str, str | None]:
        return {}
