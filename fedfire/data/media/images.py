"""Turns what cameras and phones produce into upright 8-bit RGB."""

import io
import os
import struct
import warnings
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeAlias

import numpy as np
from PIL import ExifTags, Image, ImageDraw, UnidentifiedImageError

from fedfire.core.errors import FedfireError

Polygons: TypeAlias = Sequence[Sequence[tuple[float, float]]]  # In shares of a picture's sides.

MAX_BYTES = 64 * 2**20
MAX_PIXELS = 64_000_000
MAX_SIDE = 1280  # A watch scores no larger picture.
NEUTRAL = (124, 116, 104)  # ImageNet's mean, which the backbones see as zero.

_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "AVIF")
_SUFFIXES = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".bmp", ".tif", ".tiff"),
    *(".avif", ".heic", ".heif", ".hif"),
}
# Listed so that such files are reported instead of being passed over.
_UNSUPPORTED_SUFFIXES = {".gif", ".dng", ".jxl"}
_VIDEO_SUFFIXES = {
    *(".mp4", ".m4v", ".mkv", ".mov", ".avi", ".webm", ".wmv", ".asf", ".flv", ".3gp", ".dav"),
    *(".ts", ".mts", ".m2ts", ".mpg", ".mpeg", ".h264", ".264", ".h265", ".265", ".hevc", ".mjpeg"),
}
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

# MAX_PIXELS is lower than the size at which Pillow warns, so the warning adds nothing.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


class UnreadableImageError(FedfireError):
    """A file that gives no picture. ``reason`` is the clause without its path."""

    def __init__(self, path: Path, reason: str) -> None:
        super().__init__(f"Cannot read {path}: {reason}.")
        self.reason = reason


def is_image_name(name: str) -> bool:
    return os.path.splitext(name)[1].lower() in _SUFFIXES | _UNSUPPORTED_SUFFIXES


def has_video_suffix(file: Path) -> bool:
    return file.suffix.lower() in _VIDEO_SUFFIXES


def walk(folder: Path) -> Iterator[Path]:
    """Every visible file below a folder, in a fixed order, entering each linked folder once."""

    def fail(error: OSError) -> None:
        # A folder inside may be removed meanwhile, as a watch's examples are.
        if not isinstance(error, FileNotFoundError) or Path(error.filename) == folder:
            raise error

    seen = set()
    for parent, folders, files in os.walk(folder, onerror=fail, followlinks=True):
        real = os.path.realpath(parent)
        if real in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        yield from (Path(parent, name) for name in sorted(files) if not name.startswith("."))


def images_among(paths: Iterable[Path]) -> list[Path]:
    """The files that are named, and the images below the folders that are."""
    images = []
    for path in paths:
        found = (
            [file for file in walk(path) if is_image_name(file.name)] if path.is_dir() else [path]
        )
        if not found:
            raise FedfireError(f"{path} holds no images; name another folder.")
        images += found
    return images


def read_content(path: Path) -> bytes:
    try:
        size = path.stat().st_size
        if size > MAX_BYTES:
            raise UnreadableImageError(path, f"the file is over {MAX_BYTES // 2**20} MiB")
        if size == 0:
            raise UnreadableImageError(path, "the file is empty")
        return path.read_bytes()
    except OSError as error:
        raise UnreadableImageError(path, str(error.strerror).lower()) from None


def decode(content: bytes, path: Path) -> Image.Image:
    too_large = UnreadableImageError(path, f"the image is over {MAX_PIXELS // 10**6} megapixels")
    try:
        image = Image.open(io.BytesIO(content), formats=_formats(content))
        if image.width * image.height > MAX_PIXELS:
            raise too_large
        image.load()
        return _to_rgb(_upright(image))
    except Image.DecompressionBombError:
        raise too_large from None
    except UnidentifiedImageError:
        reason = "not a JPEG, PNG, WebP, BMP, TIFF, AVIF or HEIC image"
        raise UnreadableImageError(path, reason) from None
    except (OSError, SyntaxError, ValueError, EOFError, RuntimeError):
        raise UnreadableImageError(path, "the image is truncated or damaged") from None


def read_image(path: Path) -> Image.Image:
    return decode(read_content(path), path)


def as_jpeg(image: Image.Image, quality: int = 92) -> bytes:
    encoded = io.BytesIO()
    image.save(encoded, "JPEG", quality=quality)
    return encoded.getvalue()


def recompressed(image: Image.Image, quality: int) -> Image.Image:
    return Image.open(io.BytesIO(as_jpeg(image, quality)))


def mask_of(polygons: Polygons, width: int, height: int) -> Image.Image:
    """True where the polygons hide the picture."""
    mask = Image.new("1", (width, height))
    for polygon in polygons:
        if len(polygon) > 2:
            ImageDraw.Draw(mask).polygon([(x * width, y * height) for x, y in polygon], 1)
    return mask


def masked(image: Image.Image, polygons: Polygons) -> Image.Image:
    copy = image.copy()
    copy.paste(NEUTRAL, mask=mask_of(polygons, *image.size))
    return copy


def _formats(content: bytes) -> tuple[str, ...]:
    """HEIC's decoder is large, so it is loaded only for a file that may need it."""
    if content[4:8] != b"ftyp" or content[8:11] == b"avi":
        return _FORMATS
    from pillow_heif import register_heif_opener

    register_heif_opener()
    return (*_FORMATS, "HEIF")


def _upright(image: Image.Image) -> Image.Image:
    """Pillow's own function writes the tags out again, and fails on any that is odd."""
    try:
        turn = _TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except (SyntaxError, ValueError, TypeError, struct.error):
        return image
    return image if turn is None else image.transpose(turn)


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):
        # Pillow's own conversion clips 16-bit grey at 255 instead of scaling it.
        image = Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "black"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")
