"""The model is fetched only with consent, and a failure leaves nothing behind. The hub is one on loopback."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from backend.errors import RSDetectorError
from backend.outlining import job, weights
from backend.outlining.job import OutlineOptions, outline
from backend.reporting import Reporter
from tests.backend.commands import events_of, run_command
from tests.backend.detections import Recorder
from tests.backend.outlining.stand_in import DISC, BrightSam, drawn, on_map, write_objects
from tests.backend.rasters import write_raster

CONTENT = b"weights" * 1000


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.command, self.path, self.headers))
        self.send_response(self.server.status)
        self.send_header("X-Repo-Commit", weights.REVISION)
        self.send_header("ETag", '"1"')
        self.send_header("Content-Length", str(len(self.server.content)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(self.server.content)

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub(monkeypatch, tmp_path):
    from huggingface_hub import constants

    server = ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    server.requests, server.status, server.content = [], 200, CONTENT
    url = f"http://127.0.0.1:{server.server_port}"
    template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, url)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("HF_ENDPOINT", url)
    monkeypatch.setenv("HF_TOKEN", "hf_of_another_program")
    monkeypatch.setattr(weights, "SIZE_BYTES", len(CONTENT))
    monkeypatch.setattr(weights, "SHA256", hashlib.sha256(CONTENT).hexdigest())
    monkeypatch.setattr(job, "Sam", lambda _: BrightSam())
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


@pytest.fixture
def inputs(tmp_path):
    raster = write_raster(tmp_path / "a.tif", drawn([DISC]))
    return [raster], write_objects(tmp_path / "boxes.gpkg", on_map([DISC.envelope])), tmp_path / "out.gpkg"


def files_in(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def test_it_is_downloaded_once_and_only_after_a_yes(hub, inputs, no_earlier_download):
    for ask in (None, lambda question: False):
        with pytest.raises(RSDetectorError, match=r"Allow that with --download.* --model-folder"):
            outline(OutlineOptions(*inputs), ask=ask)
    assert not hub.requests
    reporter = Recorder()
    assert outline(OutlineOptions(*inputs), reporter, lambda question: "156 MB" in question).outlined == 1
    assert ("Downloading SAM 2.1 tiny", len(CONTENT)) in reporter.log
    assert files_in(no_earlier_download) == [weights.own_file()]
    assert {path for _, path, _ in hub.requests} == {weights.URL.partition(weights.HOST)[2]}
    assert not any("Authorization" in headers for _, _, headers in hub.requests)
    hub.requests.clear()
    assert outline(OutlineOptions(*inputs, overwrite=True)).outlined == 1
    assert not hub.requests


@pytest.mark.parametrize(
    ("status", "content", "cause"), [(403, b"", "HTTP status 403"), (200, CONTENT[::-1], "is another one")]
)
def test_a_failed_download_says_why_and_leaves_nothing(
    hub, inputs, no_earlier_download, status, content, cause
):
    hub.status, hub.content = status, content
    with pytest.raises(RSDetectorError, match=f"{cause}.*try again. Or save https"):
        outline(OutlineOptions(*inputs, download=True))
    assert not files_in(no_earlier_download)
    assert not inputs[2].exists()


def test_a_cancelled_download_leaves_nothing(hub, no_earlier_download):
    class Cancel(Reporter):
        def progress(self, stage, done, total):
            if done:
                raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        weights.download(Cancel())
    assert not files_in(no_earlier_download)


def test_a_folder_takes_the_place_of_the_download_if_it_holds_the_right_file(hub, inputs, tmp_path):
    options = OutlineOptions(*inputs, download=True, model_folder=tmp_path / "sam")
    with pytest.raises(RSDetectorError, match="does not exist"):
        outline(options)
    (tmp_path / "sam").mkdir()
    (tmp_path / "sam" / weights.FILE).write_bytes(CONTENT[:-1])
    with pytest.raises(RSDetectorError, match="or is incomplete"):
        outline(options)
    (tmp_path / "sam" / weights.FILE).write_bytes(CONTENT)
    assert outline(options).outlined == 1
    assert not hub.requests


def test_a_script_is_not_asked_and_ends_with_status_2(hub, inputs):
    (raster,), objects, out = inputs
    process = run_command("outline", raster, "--objects", objects, "--out", out, "--events")
    assert process.returncode == 2
    assert "--download" in events_of(process, "error")[0]["text"]
    assert not hub.requests
