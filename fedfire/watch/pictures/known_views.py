"""Keeps each camera's known views, so that a restart does not make a wrong one right."""

import logging
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

from fedfire.core.errors import FedfireError
from fedfire.core.storage import Record, read_record, write_record
from fedfire.watch.cameras.view import VIEW_SIZE, View
from fedfire.watch.pictures.disk_writer import DiskWriter
from fedfire.watch.pictures.erasure.selection import ErasureScope
from fedfire.watch.settings import slug

VIEWS_FOLDER = "views"

_WIDTH, _HEIGHT = VIEW_SIZE

log = logging.getLogger(__name__)


class StoredView(BaseModel):
    """A view as it is stored: a byte for each pixel, row by row."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    time: AwareDatetime
    grey: bytes = Field(min_length=_WIDTH * _HEIGHT, max_length=_WIDTH * _HEIGHT)


class StoredViews(Record):
    """One camera's file of views."""

    camera: str
    views: list[StoredView]


class KnownViews:
    """The views of all cameras. Their files are read once, and then only written."""

    def __init__(self, state: Path, disk: DiskWriter) -> None:
        self._folder = state / VIEWS_FOLDER
        self._disk = disk
        self._by_camera: dict[str, Sequence[View]] = {}
        for file in sorted(self._folder.glob("*.json")):
            self._read(file)

    def of(self, camera: str) -> Sequence[View]:
        return self._by_camera.get(camera, ())

    def keep(self, camera: str, views: Sequence[View]) -> None:
        """It writes nothing unless a view has come or gone."""
        has_changed = set(views) != set(self.of(camera))
        self._by_camera[camera] = views
        if has_changed:
            self._disk.submit(("views", camera), partial(self._write, camera))

    def forget(self, selection: ErasureScope) -> None:
        """From memory. Their files are for the erasure to find and count."""
        for camera, views in self._by_camera.copy().items():
            if is_selected(camera, views, selection):
                self._by_camera[camera] = ()

    def _read(self, file: Path) -> None:
        try:
            stored = read_record(file, StoredViews)
        except (FedfireError, OSError):
            log.warning("%s is unreadable, so that camera's view is learnt anew.", file)
            return
        self._by_camera[stored.camera] = [
            View(np.frombuffer(view.grey, np.uint8).reshape(_HEIGHT, _WIDTH), view.time)
            for view in stored.views
        ]

    def _write(self, camera: str) -> None:
        file = self._folder / f"{slug(camera)}.json"
        views = [StoredView(time=view.time, grey=view.grey.tobytes()) for view in self.of(camera)]
        if views:
            write_record(file, StoredViews(camera=camera, views=views))
        else:
            file.unlink(missing_ok=True)


def is_selected(camera: str, views: Sequence[View], selection: ErasureScope) -> bool:
    """A camera's views go together."""
    return any(selection.covers(camera, view.time.timestamp()) for view in views)
