"""Against a local server that answers like GitHub, from a real git repository."""

import dataclasses
import json
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import pytest

from fedfire.data.sources import SMOKE_SOURCES, SOURCES
from tests.support.pictures import save


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, parts = self.server, unquote(self.path).split("/")
        server.requests.append(parts[-1])
        if parts[1] == "api":
            tree, _, recursive = parts[-1].partition("?")
            listing = server.git("ls-tree", "-lz", *["-r"] * bool(recursive), tree).decode()
            rows = [line.split(maxsplit=4) for line in listing.split("\0") if line]
            files = [
                {"type": kind, "sha": sha, "size": int(size.replace("-", "0")), "path": path}
                for _, kind, sha, size, path in rows
            ]
            body = json.dumps({"tree": files, "truncated": False}).encode()
        else:
            body = server.git("show", f"{parts[4]}:{'/'.join(parts[5:])}")
        status, body = server.fault(parts[-1], body)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def github(tmp_path, monkeypatch):
    repository = tmp_path / "repository"
    train = save(repository / "datasets/fire-8/train", [f"images/é {n}.jpg" for n in range(6)])
    (train / "labels").mkdir()
    for number, box in enumerate("000112"):
        (train / f"labels/é {number}.txt").write_text(f"{box} .5 .5 .1 .1")
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.git = lambda *words: subprocess.check_output(["git", "-C", repository, *words])
    server.git("init", "-q")
    server.git("add", ".")
    pinned = server.git("write-tree").decode().strip()
    monkeypatch.setitem(
        SOURCES, "cctv-fire", dataclasses.replace(SOURCES["cctv-fire"], commit=pinned)
    )
    server.requests, server.fault = [], lambda name, body: (200, body)
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


@pytest.fixture
def fetch(fedfire, github, tmp_path):
    mirror = f"http://127.0.0.1:{github.server_port}"
    return lambda: fedfire(
        "data", "fetch", "cctv-fire", "--out", tmp_path / "out", "--mirror", mirror
    )


def test_images_are_sorted_by_their_boxes_with_credit_and_licence(fetch, tmp_path):
    status, out, _ = fetch()
    assert status == 0
    assert "CC BY 4.0" in out
    assert "custom-thxhn" in (tmp_path / "out/cctv-fire/CREDIT.md").read_text()
    fetched = sorted(f"{p.parent.name}/{p.stem}" for p in (tmp_path / "out").rglob("*.jpg"))
    assert fetched == ["fire/é 0", "fire/é 1", "fire/é 2", "no_fire/é 3", "no_fire/é 4"]


@pytest.mark.parametrize(("answer", "cause"), [((429, b""), "429"), ((200, b"junk"), "damaged")])
def test_a_failed_fetch_resumes_with_only_what_is_missing(fetch, github, tmp_path, answer, cause):
    github.fault = lambda name, body: answer if name == "é 1.jpg" else (200, body)
    status, _, error = fetch()
    assert status == 1
    assert cause in error
    present = {path.name for path in (tmp_path / "out").rglob("*.jpg")}
    github.fault, github.requests = lambda name, body: (200, body), []
    assert fetch()[0] == 0
    assert "é 1.jpg" in github.requests
    assert present.isdisjoint(github.requests)
    assert len(list((tmp_path / "out").rglob("*.jpg"))) == 5


def test_smoke_is_fetched_only_when_asked_for(fedfire, github, tmp_path, monkeypatch):
    repository = save(tmp_path / "repository", [f"images/val/smoke-image_{n}.jpg" for n in (0, 1)])
    (repository / "labels/val").mkdir(parents=True)
    for number in (0, 1):
        (repository / f"labels/val/smoke-image_{number}.txt").write_text(f"{number} .5 .5 .1 .1")
    github.git("add", ".")
    pinned = github.git("write-tree").decode().strip()
    source = dataclasses.replace(SMOKE_SOURCES["deepquest"], commit=pinned)
    monkeypatch.setitem(SMOKE_SOURCES, "deepquest", source)
    options = ["--out", tmp_path / "out", "--mirror", f"http://127.0.0.1:{github.server_port}"]
    assert fedfire("data", "fetch", "cctv-fire", "deepquest", "--smoke", *options)[0] == 0
    assert {path.stem for path in tmp_path.glob("out/*/smoke/*")} == {"é 5", "smoke-image_1"}
    assert "deepquest" not in fedfire("data", "fetch", "--credits")[1]
