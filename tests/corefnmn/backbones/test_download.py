"""Pretrained weights from a hub of the test's own, which spoils its first downloads."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import huggingface_hub
import pytest

from corefnmn.backbones import hub
from corefnmn.backbones.backbone import Backbone
from nmn_lang.errors import NmnError

WEIGHTS, COMMIT = bytes(range(256)) * 100, "a" * 40
FILES = {"config.json": b"{}", "model.safetensors": WEIGHTS}
FETCH = """
import sys
from corefnmn import NmnError
from corefnmn.backbones import hub
try:
    print(hub.fetch("some/net") / "model.safetensors")
except NmnError as error:
    sys.exit(str(error))
"""


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        name = self.path.partition("?")[0].rpartition("/")[2]
        tags = {name: hashlib.sha256(data).hexdigest() for name, data in FILES.items()}
        tree = [{"type": "file", "path": n, "size": len(FILES[n]), "oid": tags[n]} for n in FILES]
        about = {"id": "some/net", "sha": COMMIT, "siblings": [{"rfilename": n} for n in FILES]}
        body = FILES.get(name) or json.dumps(tree if "/tree/" in self.path else about).encode()
        self.send_response(200)
        self.send_header("Content-Length", len(body))
        self.send_header("X-Repo-Commit", COMMIT)
        self.send_header("ETag", tags.get(name, "none"))
        self.end_headers()
        return body

    def do_GET(self):
        body = self.do_HEAD()
        self.wfile.write(next(self.server.spoiled, body) if body == WEIGHTS else body)


@pytest.fixture
def fetch(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        env = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
        env |= {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "no_proxy": "127.0.0.1"}
        env |= {"HF_HOME": str(tmp_path), "HF_HUB_DISABLE_TELEMETRY": "1"}

        def run(*spoiled):
            server.spoiled = iter(spoiled)
            command = [sys.executable, "-c", FETCH]
            return subprocess.run(command, env=env, capture_output=True, text=True, timeout=120)

        yield run
        server.shutdown()


@pytest.mark.parametrize("spoiled", [WEIGHTS[:1000], WEIGHTS[::-1]], ids=["cut", "corrupt"])
def test_a_spoiled_download_is_tried_again(fetch, spoiled):
    ran = fetch(spoiled)
    assert ran.returncode == 0, ran.stderr
    with open(ran.stdout.strip(), "rb") as file:
        assert file.read() == WEIGHTS


def test_a_second_fetch_is_silent_and_keeps_the_cached_weights(fetch, monkeypatch):
    first = fetch()
    monkeypatch.setitem(globals(), "COMMIT", "b" * 40)  # the hub gets a newer revision
    second = fetch()
    assert "downloading the backbone some/net" in first.stderr
    assert (second.stdout, second.stderr) == (first.stdout, "")


@pytest.fixture
def cached(tmp_path, monkeypatch, make_vgg):
    """The cache's folder for some/net, a timm VGG. Any request to the hub raises."""

    def ask_the_hub(*arguments, **options):
        raise RuntimeError("the hub was asked")

    monkeypatch.setattr(huggingface_hub.HfApi, "repo_info", ask_the_hub)
    monkeypatch.setattr(huggingface_hub, "get_hf_file_metadata", ask_the_hub)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    repository = tmp_path / "models--some--net"
    (repository / "refs").mkdir(parents=True)
    (repository / "refs" / "main").write_text(COMMIT)
    make_vgg(tmp_path / "vgg")
    return shutil.copytree(tmp_path / "vgg", repository / "snapshots" / COMMIT)


def test_a_cached_timm_backbone_loads_without_the_hub(cached):
    assert not (cached / hub.PREPROCESSOR).exists()
    assert Backbone("some/net", device="cpu").weights == Backbone(cached, device="cpu").weights


@pytest.mark.parametrize("file", ["config.json", "model.safetensors", "vocab.json"])
def test_a_cached_network_that_lacks_a_file_is_downloaded(cached, file):
    (cached / "vocab.json").touch()
    assert hub.fetch("some/net", needed=("vocab.json",)) == cached
    (cached / file).unlink()
    with pytest.raises(NmnError, match="the hub was asked"):
        hub.fetch("some/net", needed=("vocab.json",))


def test_one_that_stays_corrupt_is_explained_and_not_kept(fetch, tmp_path):
    ran = fetch(*[WEIGHTS[::-1]] * 5)
    assert (ran.returncode, "checksum of model.safetensors is wrong" in ran.stderr) == (1, True)
    assert [p for p in tmp_path.rglob("*") if p.is_file() and p.read_bytes() == WEIGHTS[::-1]] == []


@pytest.mark.parametrize("is_whole", [True, False])
def test_weights_that_the_cache_shares_under_another_hash(tmp_path, is_whole):
    shared, blob = tmp_path / ("b" * 64), tmp_path / hashlib.sha256(WEIGHTS).hexdigest()
    shared.write_bytes(WEIGHTS if is_whole else WEIGHTS[::-1])
    blob.symlink_to(shared.name)
    (tmp_path / "model.safetensors").symlink_to(blob.name)
    assert hub._remove_damaged_weights(tmp_path) == ["model.safetensors"] * (not is_whole)
    assert len(os.listdir(tmp_path)) == 3 * is_whole
