"""The command that gets the starter's footage, against a git repository made here."""

import csv
import hashlib
import subprocess
from collections import defaultdict
from pathlib import Path

import pytest

from fedfire.watch.measure.clip_labels import labelled_clips
from tools.starter import footage

FILES = {"my videos/Pan.MP4": b"pan", "hall.mp4": b"hall\n", "stills/night/é.jpg": b"a\nb"}


def sha256(content):
    return hashlib.sha256(content).hexdigest()


def write_table(path, rows):
    with path.open("w", encoding="utf-8", newline="") as table:
        writer = csv.DictWriter(table, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


class Upstream:
    """A repository whose listed files were deleted by a later commit, and its catalogues."""

    def __init__(self, folder):
        self.folder = folder
        self.host = folder / "host"
        self.out = folder / "out"
        self.repository = self.host / "ada" / "fires"
        for name, content in FILES.items():
            (self.repository / name).parent.mkdir(parents=True, exist_ok=True)
            (self.repository / name).write_bytes(content)
        self.git("init")
        self.git("add", ".")
        self.git("commit", "-m", "Add")
        commit = self.git("rev-parse", "HEAD")
        self.git("rm", "-r", ".")
        self.git("commit", "-m", "Remove")

        source = {"repository": "ada/fires", "commit": commit, "licence": "MIT", "split": "test"}
        source |= {"note": "", "label": "none"}
        video = source | {"onset": "", "seconds": "9", "indoor": "yes", "fixed": "yes"}
        video |= {"box": "", "family": ""}
        self.hall = video | {"path": "hall.mp4", "sha256": sha256(b"hall\n")}
        self.pan = video | {"path": "my videos/Pan.MP4", "sha256": sha256(b"pan")}
        self.pan |= {"label": "fire", "onset": "2.5"}
        listing = sha256(b"a\nb") + "  night/é.jpg\n"
        self.stills = source | {"path": "stills", "sha256": sha256(listing.encode())}

    def git(self, *arguments):
        identity = ["-c", "user.name=Ada", "-c", "user.email=ada@example.org"]
        command = ["git", "-C", self.repository, *identity, *arguments]
        return subprocess.check_output(command, text=True).strip()

    def run(self, option="--remote", host=None):
        write_table(self.folder / "videos.csv", [self.hall, self.pan])
        write_table(self.folder / "stills.csv", [self.stills])
        place = str(host or self.host)
        footage.main([str(self.out), "--catalogues", str(self.folder), option, place])

    def clips(self):
        folder = self.out / "test"
        clips = labelled_clips(folder, sorted(folder.rglob("*.mp4")))
        return [(clip.path.read_bytes(), clip.label, clip.onset) for clip in clips]

    def pictures(self):
        return [path.read_bytes() for path in self.out.glob("stills/test/*/night/é.jpg")]


@pytest.fixture
def upstream(tmp_path):
    return Upstream(tmp_path)


@pytest.mark.parametrize("option", ["--remote", "--mirrors"])
def test_it_writes_the_listed_commit_as_evaluate_reads_it(upstream, option):
    upstream.run(option)
    assert upstream.clips() == [(b"pan", "fire", 2.5), (b"hall\n", "no_fire", 0)]
    assert upstream.pictures() == [b"a\nb"]


def test_a_second_run_needs_no_repository(upstream, capsys):
    upstream.run()
    upstream.run(host=upstream.folder / "gone")
    assert capsys.readouterr().out.count("has 2 videos and 1 folders") == 2


def test_a_damaged_file_is_replaced(upstream):
    upstream.run()
    for path in [*upstream.out.rglob("*.mp4"), *upstream.out.rglob("*.jpg")]:
        path.write_bytes(b"cut")
    upstream.run()
    assert [content for content, _, _ in upstream.clips()] == [b"pan", b"hall\n"]
    assert upstream.pictures() == [b"a\nb"]


def test_a_wrong_hash_leaves_out_only_that_source(upstream, capsys):
    upstream.hall["sha256"] = "0" * 64
    upstream.stills["sha256"] = "0" * 64
    with pytest.raises(SystemExit, match="2 of 3 sources are missing"):
        upstream.run()
    assert "hall.mp4: its hash is not the catalogue's" in capsys.readouterr().err
    assert upstream.clips() == [(b"pan", "fire", 2.5)]
    assert upstream.pictures() == []
    assert "hall.mp4" not in (upstream.out / "clips.csv").read_text()


@pytest.mark.parametrize("option", ["--remote", "--mirrors"])
def test_a_repository_that_is_gone_does_not_stop_the_rest(upstream, option, capsys):
    upstream.hall["repository"] = "ada/gone"
    with pytest.raises(SystemExit, match="1 of 3 sources are missing"):
        upstream.run(option)
    assert "Left out ada/gone" in capsys.readouterr().err
    assert upstream.clips() == [(b"pan", "fire", 2.5)]


def test_a_bad_row_is_named(upstream):
    upstream.pan["split"] = "../elsewhere"
    with pytest.raises(SystemExit, match=r"videos\.csv, line 3: .*split"):
        upstream.run()


def test_the_catalogues_list_nothing_twice_and_split_by_repository():
    folder = Path(footage.__file__).parent
    sources = [
        *footage.read_catalogue(folder / "videos.csv", footage.Video),
        *footage.read_catalogue(folder / "stills.csv", footage.Stills),
    ]
    splits = defaultdict(set)
    for source in sources:
        splits[source.repository].add(source.split)
    assert {len(names) for names in splits.values()} == {1}
    assert len({source.short_name for source in sources}) == len(sources)
    assert len({source.sha256 for source in sources}) == len(sources)
