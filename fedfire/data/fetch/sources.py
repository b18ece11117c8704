"""The public sources of images: where they are, whose they are, and how they are labelled."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import PurePosixPath

from fedfire.data.vocabulary import Label

NO_LICENCE = "none stated; do not redistribute"


@dataclass(frozen=True)
class Source:
    """A public set of images, at one commit of a repository.

    ``label`` gets an image's path and its YOLO classes, and gives None to leave it out.
    """

    repository: str
    commit: str
    folders: tuple[str, ...]
    credit: str
    licence: str
    label: Callable[[PurePosixPath, set[int]], Label | None]


def _dfs(path: PurePosixPath, classes: set[int]) -> Label | None:
    if 0 in classes:
        return "fire"
    # Most of its images that have only boxes of smoke show flames or their glow after all.
    return "no_fire" if classes == {1} and path.name.startswith("other_") else None


def _indoor_yolo(_: PurePosixPath, classes: set[int]) -> Label | None:
    return "fire" if classes else None  # Some of its images without boxes show flames.


def _indoor_fire_smoke(path: PurePosixPath, classes: set[int]) -> Label | None:
    if "_aug" in path.name or not classes:
        return None
    return "fire" if 0 in classes else "smoke"


def _cctv_fire(_: PurePosixPath, classes: set[int]) -> Label | None:
    if 0 in classes:
        return "fire"
    if classes == {2}:
        return "smoke"
    return "no_fire" if classes == {1} else None


def _deepquest(path: PurePosixPath, classes: set[int]) -> Label | None:
    return "smoke" if classes == {1} and path.name.startswith("smoke-image_") else None


def _cair(path: PurePosixPath, _: set[int]) -> Label | None:
    if path.parent.name == "original_img":
        return "fire"
    return "no_fire" if re.fullmatch(r"Normal Images [1-4]", path.parent.name) else None


def _houses(path: PurePosixPath, _: set[int]) -> Label | None:
    return None if "frontal" in path.name else "no_fire"


def _doordetect(path: PurePosixPath, _: set[int]) -> Label | None:
    return "no_fire" if re.fullmatch(r"[0-9a-f]{16}", path.stem) else None


SOURCES = {
    "dfs": Source(
        "SowmyaVenky/ShriyaOnFire",
        "cf93df1a764994657d4a25416de53b13a42d7a47",
        ("image_extractions/roboflowdata/train",),
        "S. Wu, X. Zhang, R. Liu and B. Li, the DFS fire and smoke data set, 2022 (a copy)",
        NO_LICENCE,
        _dfs,
    ),
    "indoor-yolo": Source(
        "AdhyaksaWP/Bombatronic",
        "01af55254f6298c8c89c171f9fd287b9a4891b6c",
        ("Fire-Dataset-for-YOLOv8-10",),
        'aj-garcia-736tc on Roboflow Universe, "Fire Dataset for YOLOv8" v10 (a copy)',
        "CC BY 4.0, as the uploader states",
        _indoor_yolo,
    ),
    "indoor-fire-smoke": Source(
        "sinchana1408/Indoor-fire-and-smoke-detection-",
        "1254cb1dfa2df8a38659859291a72ee7dce81cfc",
        ("data",),
        "sinchana1408 on GitHub; the original authors are not named",
        NO_LICENCE,
        _indoor_fire_smoke,
    ),
    "cctv-fire": Source(
        "Abonia1/YOLOv8-Fire-and-Smoke-Detection",
        "f2c67efae8ff249f2c3e1c34df0fd3a6351a1efb",
        ("datasets/fire-8",),
        'custom-thxhn on Roboflow Universe, "fire" v8 (a copy)',
        "CC BY 4.0, as the uploader states",
        _cctv_fire,
    ),
    "cair": Source(
        "nganltp/Fire-Detection",
        "9e394e05190d2504e41ec58c15dff9dedf3b8d5d",
        ("Fire-Detection-Image-Dataset-master", "Fireimages_data/fire/original_img"),
        "CAIR, Fire-Detection-Image-Dataset (a partial copy)",
        NO_LICENCE,
        _cair,
    ),
    "houses": Source(
        "emanhamed/Houses-dataset",
        "5e148219500558089cf5cf121b626b17fdde9b92",
        ("Houses Dataset",),
        'E. Ahmed and M. Moustafa, "House price estimation from visual and textual features", 2016',
        "none stated; citation requested; do not redistribute",
        _houses,
    ),
    "doordetect": Source(
        "MiguelARD/DoorDetect-Dataset",
        "1db107fe1b808fc5712f898b35bde0976ba0c0af",
        ("images",),
        "MiguelARD on GitHub; photographs from Open Images V4, by their Flickr authors",
        "none stated; Open Images lists its photographs as CC BY 2.0, without warranty",
        _doordetect,
    ),
}
SMOKE_SOURCES = {
    "deepquest": Source(
        "liuzifan/fire_smoke_datasets",
        "a868ae5235dc1c9590e91a7f5634ef875d46e6e0",
        ("images", "labels"),
        "liuzifan on GitHub; the pictures seem to be DeepQuest AI's Fire-Smoke-Dataset",
        NO_LICENCE,
        _deepquest,
    ),
}
