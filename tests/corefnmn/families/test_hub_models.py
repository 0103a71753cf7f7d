"""Models by owner/name, from a hub of the test's own."""

import hashlib
import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from huggingface_hub import constants

import corefnmn
from corefnmn import NmnError
from corefnmn.authoring import notebook
from corefnmn.backbones.backbone import Backbone
from corefnmn.families.registry import find_model

STORED = Path(__file__).parents[2] / "stored" / "1"
DATA_FILES = {"config.json", "vocabulary.json", "weights.safetensors"}


class Hub(BaseHTTPRequestHandler):
    """Serves alice/net, whose `revisions` are dicts of files."""

    def do_HEAD(self):
        path, revisions = self.path.partition("?")[0], self.server.revisions
        self.server.requests.append(path)
        commits = {name: hashlib.sha1(name.encode()).hexdigest() for name in revisions}
        named = [r for r in revisions if {r, commits[r]} & set(path.split("/"))]
        if "/alice/net" not in path or not named:
            return self.send_error(404)
        files, commit = revisions[named[0]], commits[named[0]]
        tags = {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}
        tree = [{"type": "file", "path": n, "size": len(files[n]), "oid": tags[n]} for n in files]
        about = {"id": "alice/net", "sha": commit, "siblings": [{"rfilename": n} for n in files]}
        name = path.rpartition("/")[2]
        body = files.get(name) or json.dumps(tree if "/tree/" in path else about).encode()
        self.send_response(200)
        for header in ("Content-Length", len(body)), ("X-Repo-Commit", commit):
            self.send_header(*header)
        self.send_header("ETag", tags.get(name, "none"))
        self.end_headers()
        return body

    def do_GET(self):
        self.wfile.write(self.do_HEAD() or b"")

    def log_message(self, *_):
        pass


def files_of(model, **settings):
    files = {path.name: path.read_bytes() for path in (STORED / model).iterdir()}
    config = json.loads(files["config.json"])
    config["model"] = config.get("model", {}) | settings
    return files | {"config.json": json.dumps(config).encode()}


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        server.requests, server.revisions = [], {"main": files_of("sets")}
        address = f"http://127.0.0.1:{server.server_port}"
        template = address + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.chdir(tmp_path)
        yield server
        server.shutdown()


def test_only_data_files_are_fetched_and_only_once(hub, nmn, grid1):
    hub.revisions["main"] |= {"modeling.py": b"1 / 0", "pytorch_model.bin": b"pickle"}
    run = "run", "-e", "Count(Find[red])", "--image", grid1, "--json", "--model"
    ran, local = (json.loads(nmn(*run, model).out) for model in ("alice/net", STORED / "sets"))
    assert (ran["model"], ran["rounds"]) == ("alice/net", local["rounds"])
    assert {path.rpartition("/")[2] for path in hub.requests if "/resolve/" in path} == DATA_FILES
    hub.requests.clear()
    assert (corefnmn.load("alice/net").name, hub.requests) == ("alice/net", [])


def test_a_notebook_runs_a_hub_model(hub):
    assert notebook._loaded("alice/net").name == "alice/net"


def test_a_revision_is_fetched_and_then_loads_offline(hub, monkeypatch):
    hub.revisions["v1.0"] = files_of("paper")
    for offline in (False, True):
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", offline)
        libraries = [corefnmn.load(f"alice/net{at}").config.library for at in ("@v1.0", "")]
        assert libraries == ["paper", "sets"]
    with pytest.raises(NmnError, match="alice/net is not a folder, and it cannot be downloaded"):
        corefnmn.load("alice/net@v2")


def test_a_hub_that_never_answers_stops_nothing(hub, vgg, monkeypatch, caplog):
    hub.revisions = {"main": {path.name: path.read_bytes() for path in vgg.iterdir()}}
    hub.revisions["v1"], commit = files_of("sets"), hashlib.sha1(b"v1").hexdigest()
    weights, folder = Backbone("alice/net", device="cpu").weights, find_model("alice/net@v1")[1]
    with socket.create_server(("127.0.0.1", 0)) as silent:
        silent.setblocking(False)
        monkeypatch.setattr(constants, "ENDPOINT", f"http://127.0.0.1:{silent.getsockname()[1]}")
        monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 0.05)
        assert Backbone("alice/net", device="cpu").weights == weights
        assert find_model(f"alice/net@{commit}")[1].path == folder.path
        with pytest.raises(BlockingIOError):  # nobody has called
            silent.accept()
        assert find_model("alice/net@v1")[1].path == folder.path
        assert "alice/net@v1 is taken from the cache" in caplog.text
        for load in (Backbone, find_model):
            with pytest.raises(NmnError, match="timed out"):
                load("alice/other")


def test_a_local_path_wins_and_a_mistyped_one_never_reaches_the_hub(hub, model):
    model.save("alice/net")
    assert find_model("alice/net")[1].path == Path("alice/net")
    for typo, hint in (("alice/nett", "did you mean alice/net"), ("alice/x", "write hf://alice/x")):
        with pytest.raises(NmnError, match=rf"(?s)there is no model at {typo}.*{hint}"):
            corefnmn.load(typo)
    with pytest.raises(NmnError, match="there is no model at"):
        corefnmn.load(Path("runs/a"))
    assert hub.requests == []
    assert corefnmn.load("hf://alice/net").config.text_size == 8
    with pytest.raises(NmnError, match=r"(?s)there is no model at runs/a.*check the path"):
        corefnmn.load("runs/a")


@pytest.mark.parametrize(
    ("model", "settings"),
    [
        ("visdial-model", {"backbone": "/some/folder"}),
        ("visdial-model", {"backbone": "mine/net"}),
        ("photo", {"detector": "mine"}),
        ("photo", {"vqa": "~"}),
        ("photo", {"text_encoder": "../../x"}),
        ("sets", {"feature_files": ["features.h5"]}),
        ("sets", {"later_setting": ["data/features.h5"]}),
    ],
)
def test_a_hub_model_may_name_no_local_path(hub, model, settings):
    Path("mine/net").mkdir(parents=True)
    hub.revisions["main"] = files_of(model, **settings)
    with pytest.raises(NmnError, match=rf"gives its {next(iter(settings))} as .* no local file"):
        find_model("alice/net")


def test_a_plugin_that_it_names_is_not_imported(hub):
    files = files_of("sets", modules={"And": "Theirs"})
    config = json.loads(files["config.json"]) | {"plugins": {"Theirs": "theirs.py"}}
    code = b"open('imported', 'w').close()"
    hub.revisions["main"] = files | {"config.json": json.dumps(config).encode(), "theirs.py": code}
    Path("theirs.py").write_bytes(code)
    with pytest.raises(NmnError, match=r"needs Theirs \(from the plugin theirs.py\)"):
        corefnmn.load("alice/net")
    assert not Path("imported").exists()


def test_another_librarys_model_is_named_as_such(hub):
    hub.revisions["main"] = {"config.json": b'{"model_type": "bert"}'}
    with pytest.raises(NmnError, match="on the hub, but is no CorefNMN model"):
        corefnmn.load("alice/net")
