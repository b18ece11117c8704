"""Downloads a public source into a folder for each label, resuming file by file."""

from collections import Counter
from collections.abc import Collection
from pathlib import Path, PurePosixPath

from fedfire.data.github import GitHub, RemoteFile
from fedfire.data.images import MAX_BYTES, is_image_name
from fedfire.data.sources import Source
from fedfire.data.vocabulary import LABELS, Label
from fedfire.data.yolo import UnusableBoxesError, box_classes
from fedfire.progress import map_in_threads
from fedfire.storage import Record, read_record, write_atomically, write_record

_CONNECTIONS = 8


class _Listing(Record):
    files: list[RemoteFile]


def fetch(
    source: Source,
    out: Path,
    github: GitHub,
    limit: int | None = None,
    wanted: Collection[Label] = LABELS,
) -> Counter[Label]:
    """Fetch a source, or a fixed sample of at most ``limit`` images, and count each class."""
    work = out / f".{source.commit}"
    files = {PurePosixPath(file.path): file for file in _listing(source, work, github)}
    images = [p for p, file in files.items() if is_image_name(p.name) and file.size <= MAX_BYTES]
    names = _unique_names(images)

    def download(path: PurePosixPath, target: Path) -> Path:
        if not target.exists():
            write_atomically(target, github.download(source.repository, source.commit, files[path]))
        return target

    def fetch_image(image: PurePosixPath) -> Label | None:
        boxes = image.parent.parent / "labels" / f"{image.stem}.txt"
        if image.parts[0] == "images" and boxes not in files:  # As in images/train, labels/train.
            boxes = PurePosixPath("labels", *image.parts[1:]).with_suffix(".txt")
        text = ""
        if boxes in files:
            text = download(boxes, work / f"{names[image]}.txt").read_text(errors="replace")
        try:
            label = source.label(image, box_classes(text))
        except UnusableBoxesError:
            return None
        if not label or label not in wanted:
            return None
        download(image, out / label / names[image])
        return label

    sample = sorted(images, key=lambda image: files[image].sha)[:limit]
    write_atomically(out / "CREDIT.md", credit(source).encode() + b"\n")
    labels = map_in_threads(fetch_image, sample, f"Fetching {out.name}", _CONNECTIONS)
    return Counter(filter(None, labels))


def credit(source: Source) -> str:
    return (
        f"Credit: {source.credit}.\nLicence: {source.licence}.\n"
        f"From: github.com/{source.repository} at {source.commit}"
    )


def _listing(source: Source, work: Path, github: GitHub) -> list[RemoteFile]:
    """Kept on disk, because GitHub allows only 60 anonymous listings an hour."""
    path = work / "listing.json"
    if not path.exists():
        listed = (github.list_files(source.repository, source.commit, f) for f in source.folders)
        write_record(path, _Listing(files=[file for files in listed for file in files]))
    return read_record(path, _Listing).files


def _unique_names(images: list[PurePosixPath]) -> dict[PurePosixPath, str]:
    seen: Counter[str] = Counter()
    names = {}
    for image in sorted(images):
        seen[key := image.name.casefold()] += 1
        names[image] = image.name if seen[key] == 1 else f"{image.stem}--{seen[key]}{image.suffix}"
    return names
