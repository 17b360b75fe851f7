"""The real download code against a server of our own, in new processes: the client reads its settings once."""

import hashlib
import os
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from support_models import calfvo_tensors, python, write_calfvo, write_dinov2

CROCO = "/voviktyl/CalfVO/resolve/main/calfvo_croco.pth"


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.requests.append((self.command, self.path))
        body = self.server.files.get(self.path, b"")
        self.send_response(200 if body else 403)
        self.send_header("X-Repo-Commit", "a" * 40)
        self.send_header("ETag", f'"{hashlib.sha256(body).hexdigest()}"')
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        return body

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.files = {CROCO: write_calfvo(tmp_path / "served.pth", calfvo_tensors()).path.read_bytes()}
        server.requests = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def run(tmp_path, monkeypatch):
    for name in list(os.environ):
        if name.upper().startswith(("HF_", "HUGGING")) or name.upper().endswith("_PROXY"):
            monkeypatch.delenv(name)
    home = {"HF_HOME": str(tmp_path / "hub"), "HF_HUB_DISABLE_TELEMETRY": "1", "FVO_CACHE": str(tmp_path / "engines")}
    return lambda port, *words: python(*words, HF_ENDPOINT=f"http://127.0.0.1:{port}", **home)


def build(model):
    return "-m", "fvo_ros.cli", "build-engine", "--engine", "torch", "--model", model


def test_the_licence_comes_first_and_later_runs_need_no_network(hub, run):
    first = run(hub.server_port, *build("calfvo-croco"))
    assert first.returncode == 0, first.stderr
    assert "CC BY-NC-SA 4.0, for non-commercial use only" in first.stderr.splitlines()[0]
    assert ("GET", CROCO) in hub.requests

    hub.requests.clear()
    second = run(hub.server_port, *build("calfvo-croco"))
    assert (second.returncode, second.stdout, hub.requests) == (0, first.stdout, [])
    assert "licence" not in second.stderr


def test_a_damaged_download_is_mended_as_the_message_says(hub, run):
    find = "-c", "from fvo_ros.model.files import find_model; print(find_model('calfvo-croco').path.resolve())"
    blob = Path(run(hub.server_port, *find).stdout.strip())
    os.truncate(blob, 1000)
    result = run(hub.server_port, *build("calfvo-croco"))
    assert result.returncode == 1
    assert f"{blob} is corrupt or cut short: delete it" in result.stderr
    blob.unlink()
    assert run(hub.server_port, *find).stdout.strip() == str(blob)
    assert blob.read_bytes() == hub.files[CROCO]


def test_a_refusal_names_the_status_and_the_way_round(hub, run):
    result = run(hub.server_port, *build("calfvo-dinov2"))
    licence, fault = result.stderr.splitlines()
    assert result.returncode == 1
    assert "Apache-2.0" in licence
    assert "status 403" in fault
    assert fault.endswith("calfvo_dinov2.pth here and give its path")


def test_no_network_is_named(run):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        result = run(deaf.getsockname()[1], *build("calfvo-croco"))
    assert result.returncode == 1
    assert "Traceback" not in result.stderr
    assert "the Hub cannot be reached" in result.stderr.splitlines()[-1]


def test_an_encoder_comes_by_its_hub_name(hub, run, tmp_path):
    hub.files["/facebook/dinov2-small/resolve/main/model.safetensors"] = write_dinov2(tmp_path / "d").read_bytes()
    code = "from fvo_ros.model.vit.pretrained import load_encoder; print(load_encoder('facebook/dinov2-small').dim)"
    assert run(hub.server_port, "-c", code).stdout == "64\n"
