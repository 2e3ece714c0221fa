"""Downloads, from a hub that the test itself serves."""

import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from ynnviz.zoo import hub

PINNED = "timm/resnet18.a1_in1k"
CONTENT = bytes(3_000_000)
PROGRAM = """
import contextlib, sys
import ynnviz as yv
from ynnviz.zoo import hub

hub._ANSWER_SECONDS = 1
hub.progress_bar = lambda *_: contextlib.nullcontext(lambda done, total: reports.append((done, total)))
for file in sys.argv[2:]:
    reports = []
    try:
        print(hub.download(sys.argv[1], file).stat().st_size, reports[-1:])
    except yv.FormatError as error:
        print(error)
"""


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.paths.append(self.path)
        if self.path.endswith("silent"):
            self.server.ended.wait()
            return
        is_there = self.path.endswith("weights")
        self.send_response(200 if is_there else 404)
        self.send_header("X-Repo-Commit", hub._REVISIONS[PINNED])
        self.send_header(*(("ETag", '"abc"') if is_there else ("X-Error-Code", "EntryNotFound")))
        self.send_header("Content-Length", len(CONTENT) if is_there else 0)
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        if self.path.endswith("weights"):
            self.wfile.write(CONTENT)

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.paths, server.ended = [], threading.Event()
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.ended.set()
        server.shutdown()


def download(server, cache, *files):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
    environment |= {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HOME": str(cache)}
    environment |= {"no_proxy": "127.0.0.1", "HF_HUB_DISABLE_TELEMETRY": "1"}
    command = [sys.executable, "-c", PROGRAM, PINNED, *files]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=60, check=True)
    return result.stdout.splitlines()


def test_a_pinned_file_a_missing_one_and_a_hub_that_hangs(server, tmp_path):
    first, again, missing, silent = download(server, tmp_path, "weights", "weights", "absent", "silent")
    assert (first, again) == ("3000000 [(3, 3)]", "3000000 []")
    assert "has no such file" in missing and "Check the connection" in silent
    assert sum(path.endswith("silent") for path in server.paths) == 1
    assert all(hub._REVISIONS[PINNED] in path for path in server.paths if "/resolve/" in path)


def test_an_unusable_cache_folder_is_named(server, tmp_path):
    (tmp_path / "file").touch()
    (message,) = download(server, tmp_path / "file", "weights")
    assert "cannot write to Hugging Face's cache folder" in message and "connection" not in message
