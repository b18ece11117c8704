"""Downloads a public source into a folder for each label, and goes on past what fails."""

import logging
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path, PurePosixPath
from typing import NamedTuple, TypeVar

from fedfire.core.errors import DownloadError
from fedfire.core.progress import track
from fedfire.core.storage import write_atomically
from fedfire.data.fetch.github import GitHub
from fedfire.data.fetch.remote_source import RemoteSource
from fedfire.data.fetch.sources import Source
from fedfire.data.vocabulary import LABELS, Label

Item = TypeVar("Item")

_CONNECTIONS = 8
_ARCHIVE_FROM_REQUESTS = 1000  # An archive is the whole repository, so it must save many.

log = logging.getLogger(__name__)


class Fetched(NamedTuple):
    """The images of each class that are on disk, and why others are not."""

    counts: Counter[Label]
    failure: DownloadError | None


def fetch(
    source: Source,
    out: Path,
    github: GitHub,
    limit: int | None = None,
    wanted: Collection[Label] = LABELS,
) -> Fetched:
    """Fetch a source, or a fixed sample of at most ``limit`` images."""
    try:
        remote = _open(source, out, github)
    except DownloadError as error:
        return Fetched(Counter(), error)
    sample = remote.images[:limit]
    missing = remote.missing(sample, wanted)
    if len(missing) >= _ARCHIVE_FROM_REQUESTS:
        try:
            remote.unpack(missing)
        except DownloadError as error:
            log.warning("Going on file by file, without the archive: %s", error)

    def fetch_image(image: PurePosixPath) -> None:
        if remote.possible_labels(image).isdisjoint(wanted):
            return
        label = remote.label(image)
        if label and label in wanted and not remote.target(image, label).exists():
            write_atomically(remote.target(image, label), remote.content(image))

    failure = _each(fetch_image, sample, f"Fetching {out.name}", github)
    if not failure:
        remote.discard_unpacked()
    return Fetched(_count(remote, sample, wanted), failure)


def fetch_pairs(source: Source, out: Path, github: GitHub, pairs: int) -> Fetched:
    """Fetch a fixed sample with equally many images of both classes, however much of it fails."""
    try:
        remote = _open(source, out, github)
    except DownloadError as error:
        return Fetched(Counter(), error)
    present = _count(remote, remote.images, LABELS)
    found: dict[Label, list[PurePosixPath]] = {}
    failures = []
    for label in LABELS:
        found[label], failure = _find(remote, label, pairs - present[label], github, out.name)
        failures.append(failure)

    def fetch_pair(pair: tuple[PurePosixPath, ...]) -> None:
        contents = [remote.content(image) for image in pair]
        for label, image, content in zip(found, pair, contents, strict=True):
            write_atomically(remote.target(image, label), content)

    chosen = list(zip(*found.values(), strict=False))
    failures.append(_each(fetch_pair, chosen, f"Fetching {out.name}", github))
    counts = _count(remote, remote.images, LABELS)
    is_whole = all(counts[label] >= pairs for label in LABELS)
    return Fetched(counts, None if is_whole else next(filter(None, failures), None))


def credit(source: Source) -> str:
    return (
        f"Credit: {source.credit}.\nLicence: {source.licence}.\n"
        f"From: github.com/{source.repository} at {source.commit}"
    )


def _open(source: Source, out: Path, github: GitHub) -> RemoteSource:
    remote = RemoteSource(source, out, github)
    write_atomically(out / "CREDIT.md", credit(source).encode() + b"\n")
    return remote


def _count(
    remote: RemoteSource, images: Sequence[PurePosixPath], labels: Collection[Label]
) -> Counter[Label]:
    return Counter(
        label for label in labels for image in images if remote.target(image, label).exists()
    )


def _find(
    remote: RemoteSource, label: Label, number: int, github: GitHub, name: str
) -> tuple[list[PurePosixPath], DownloadError | None]:
    """The first images of a class that are not on disk. It reads no more labels than that takes."""
    if number <= 0:
        return [], None
    candidates = [
        image
        for image in remote.images
        if label in remote.possible_labels(image) and not remote.target(image, label).exists()
    ]
    found: set[PurePosixPath] = set()

    def look(image: PurePosixPath) -> None:
        if len(found) < number and remote.label(image) == label:
            found.add(image)

    failure = _each(look, candidates, f"Choosing from {name}", github)
    return [image for image in candidates if image in found][:number], failure


def _each(
    work: Callable[[Item], None], items: Sequence[Item], title: str, github: GitHub
) -> DownloadError | None:
    """Goes on past a download that fails, and gives the first such failure."""
    failures: list[DownloadError] = []

    def attempt(item: Item) -> None:
        try:
            work(item)
        except DownloadError as error:
            failures.append(error)

    with ThreadPoolExecutor(_CONNECTIONS) as pool:
        try:
            for _ in track(pool.map(attempt, items), title, len(items)):
                pass
        except BaseException:
            github.cancel()
            pool.shutdown(cancel_futures=True)
            raise
    return failures[0] if failures else None
