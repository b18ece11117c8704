"""Gets the videos and stills that videos.csv and stills.csv list, and checks their hashes.

It writes OUT/clips.csv, OUT/SPLIT/LABEL and OUT/stills/SPLIT. Run it again to resume.
"""

import argparse
import csv
import hashlib
import io
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Literal, TypeVar

from pydantic import BaseModel, Field, ValidationError

from fedfire.core.errors import FedfireError, first_problem
from fedfire.core.storage import write_result

GITHUB = "https://github.com"
CLIP_COLUMNS = (
    "file",
    "label",
    "onset_seconds",
    "seconds",
    "indoor",
    "fixed_camera",
    "hard",
    "family",
    "repository",
    "commit",
    "upstream_path",
    "licence_as_stated",
    "upstream_start_seconds",
    "seen_in_images",
    "split",
    "box",
)


class Source(BaseModel):
    """A row of a catalogue: a path at one commit of a public repository."""

    repository: str = Field(pattern=r"^\w[\w-]*/\w[\w.-]*$")
    commit: str = Field(pattern=r"^[0-9a-f]{40}$")
    path: str
    sha256: str = Field(pattern=r"^[0-9a-f]{64}$")
    licence: str
    split: Literal["train", "validation", "test"]
    note: str

    @property
    def short_name(self) -> str:
        return f"{self.repository.replace('/', '+')}-{self.sha256[:8]}"


class Video(Source):
    """A labelled video file."""

    label: Literal["fire", "smoke", "none"]
    onset: str
    seconds: str
    indoor: str
    fixed: str
    box: str
    family: str

    @property
    def file(self) -> str:
        suffix = PurePosixPath(self.path).suffix.lower()
        return f"{self.split}/{self.label}/{self.short_name}{suffix}"

    def clip_row(self) -> dict[str, str]:
        return {
            "file": self.file,
            "label": self.label,
            "onset_seconds": self.onset,
            "seconds": self.seconds,
            "indoor": self.indoor,
            "fixed_camera": self.fixed,
            "hard": self.note,
            "family": self.family,
            "repository": self.repository,
            "commit": self.commit,
            "upstream_path": self.path,
            "licence_as_stated": self.licence,
            "upstream_start_seconds": "0",
            "split": self.split,
            "box": self.box,
        }


class Stills(Source):
    """A folder of pictures without fire."""

    @property
    def folder(self) -> str:
        return f"stills/{self.split}/{self.short_name}"


Row = TypeVar("Row", bound=Source)


def read_catalogue(table: Path, row_type: type[Row]) -> list[Row]:
    with table.open(encoding="utf-8", newline="") as lines:
        reader = csv.DictReader(lines)
        try:
            return [row_type.model_validate(cells) for cells in reader]
        except ValidationError as error:
            problem = first_problem(error)
            raise FedfireError(f"{table}, line {reader.line_num}: {problem}; mend it.") from error


def git(directory: Path, *arguments: str, stdin: bytes = b"") -> bytes:
    # GitHub asks for a password when a repository has been deleted.
    environment = {**os.environ, "GIT_TERMINAL_PROMPT": "0"}
    command = ["git", "--git-dir", str(directory), *arguments]
    result = subprocess.run(command, input=stdin, capture_output=True, env=environment)
    if result.returncode:
        complaint = " ".join(result.stderr.decode(errors="replace").split())
        raise FedfireError(f"git said: {complaint}")
    return result.stdout


@contextmanager
def git_directory(
    repository: str, commit: str, remote: str, mirrors: Path | None
) -> Iterator[Path]:
    """The user's mirror, or else a temporary directory with only that commit."""
    if mirrors:
        mirror = mirrors / repository
        yield mirror / ".git" if (mirror / ".git").exists() else mirror
        return

    with tempfile.TemporaryDirectory() as folder:
        directory = Path(folder)
        git(directory, "init", "--bare")
        git(directory, "fetch", "--depth=1", "--", f"{remote}/{repository}", commit)
        yield directory


def read_folder(directory: Path, commit: str, folder: str) -> dict[str, bytes]:
    """The content of each file below a folder, by its path in that folder."""
    listing = git(directory, "ls-tree", "-rz", f"{commit}:{folder}").decode()
    blobs = {}
    for entry in listing.split("\0")[:-1]:
        facts, name = entry.split("\t", 1)
        blobs[name] = facts.split()[-1]

    request = "".join(f"{blob}\n" for blob in blobs.values())
    answer = io.BytesIO(git(directory, "cat-file", "--batch", stdin=request.encode()))
    files = {}
    for name in blobs:
        size = answer.readline().split()[-1]
        if size == b"missing":
            raise FedfireError(f"git lacks the content of {name}")
        files[name] = answer.read(int(size))
        answer.readline()
    return files


def sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def folder_sha256(files: Mapping[str, bytes]) -> str:
    """The hash of one line for each file, in order: its hash, two spaces and its path."""
    lines = [f"{sha256(files[name])}  {name}\n" for name in sorted(files)]
    return sha256("".join(lines).encode())


def is_present(source: Video | Stills, out: Path) -> bool:
    if isinstance(source, Video):
        file = out / source.file
        return file.is_file() and sha256(file.read_bytes()) == source.sha256

    folder = out / source.folder
    paths = [path for path in folder.rglob("*") if path.is_file()]
    files = {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}
    return folder_sha256(files) == source.sha256


def copy(source: Video | Stills, directory: Path, out: Path) -> None:
    if isinstance(source, Video):
        content = git(directory, "cat-file", "blob", f"{source.commit}:{source.path}")
        digest = sha256(content)
        folder = out
        files = {source.file: content}
    else:
        files = read_folder(directory, source.commit, source.path)
        digest = folder_sha256(files)
        folder = out / source.folder
    if digest != source.sha256:
        raise FedfireError("its hash is not the catalogue's")

    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def gather(
    sources: Sequence[Video | Stills], out: Path, remote: str, mirrors: Path | None
) -> list[Video | Stills]:
    """Copies what ``out`` lacks, and returns the sources that could not be had."""
    wanted: dict[tuple[str, str], list[Video | Stills]] = defaultdict(list)
    for source in sources:
        if not is_present(source, out):
            wanted[source.repository, source.commit].append(source)

    failed = []
    for (repository, commit), group in wanted.items():
        try:
            with git_directory(repository, commit, remote, mirrors) as directory:
                for source in group:
                    try:
                        copy(source, directory, out)
                    except FedfireError as error:
                        print(f"Left out {repository}, {source.path}: {error}", file=sys.stderr)
                        failed.append(source)
        except FedfireError as error:
            print(f"Left out {repository}: {error}", file=sys.stderr)
            failed += group
    return failed


def write_clips_table(videos: Sequence[Video], out: Path) -> None:
    text = io.StringIO()
    writer = csv.DictWriter(text, CLIP_COLUMNS, lineterminator="\n")
    writer.writeheader()
    writer.writerows(video.clip_row() for video in videos)
    write_result(out / "clips.csv", text.getvalue().encode())


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--mirrors", type=Path, help="read the git directories MIRRORS/OWNER/NAME")
    parser.add_argument("--remote", default=GITHUB, help="fetch from REMOTE/OWNER/NAME")
    parser.add_argument(
        "--catalogues", type=Path, default=Path(__file__).parent, help="the tables' folder"
    )
    arguments = parser.parse_args(argv)

    try:
        videos = read_catalogue(arguments.catalogues / "videos.csv", Video)
        stills = read_catalogue(arguments.catalogues / "stills.csv", Stills)
        sources: list[Video | Stills] = [*videos, *stills]
        failed = gather(sources, arguments.out, arguments.remote, arguments.mirrors)
        write_clips_table([video for video in videos if video not in failed], arguments.out)
    except (FedfireError, OSError) as error:
        sys.exit(str(error))

    if failed:
        sys.exit(
            f"{len(failed)} of {len(sources)} sources are missing; "
            "run this again, or name copies of their repositories with --mirrors."
        )
    print(f"{arguments.out} has {len(videos)} videos and {len(stills)} folders of stills.")


if __name__ == "__main__":
    main()
