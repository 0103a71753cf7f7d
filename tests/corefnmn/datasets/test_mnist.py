import gzip
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from corefnmn.datasets import mnist
from corefnmn.io.files import cache_folder
from nmn_lang import NmnError

LABELS = "t10k-labels-idx1-ubyte"


@pytest.fixture
def mirror(mnist_folder, tmp_path, monkeypatch):
    """A local server with good/, bad/ and flaky/, which breaks off once; and an empty cache."""
    served = tmp_path / "served"
    shutil.copytree(mnist_folder, served / "good")
    damaged = shutil.copytree(mnist_folder, served / "bad") / f"{LABELS}.gz"
    damaged.write_bytes(damaged.read_bytes()[:-9])
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    shutil.copytree(mnist_folder, served / "flaky")
    asked = set()

    class Handler(SimpleHTTPRequestHandler):
        def copyfile(self, source, output):
            is_cut = "flaky" in self.path and self.path not in asked
            asked.add(self.path)
            output.write(source.read(20 if is_cut else -1))

    handler = partial(Handler, directory=served)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()

        def use(*names):
            urls = [f"http://127.0.0.1:{server.server_port}/{name}/" for name in names]
            monkeypatch.setattr(mnist, "MIRRORS", urls)

        yield use
        server.shutdown()


def test_a_download_passes_over_bad_mirrors_and_is_cached(mirror):
    mirror("missing", "bad", "good")
    assert mnist.load().train.images.shape == (600, 28, 28)
    mirror("missing")
    assert mnist.load().test.labels[:3].tolist() == [0, 1, 2]


def test_an_interrupted_download_is_tried_again(mirror, caplog):
    mirror("flaky")
    with caplog.at_level("INFO", "corefnmn"):
        assert len(mnist.load().test.labels) == 100
    assert caplog.text.count("downloading") == 8


def test_a_failed_download_says_why_and_keeps_nothing_damaged(mirror):
    mirror("missing", "bad")
    with pytest.raises(NmnError, match=r"(?s)404.*checksum is wrong.*--mnist DIR"):
        mnist.load()
    assert not (cache_folder("mnist") / f"{LABELS}.gz").exists()


def test_a_folder_may_be_uncompressed_but_not_altered(mnist_folder, tmp_path):
    folder = shutil.copytree(mnist_folder, tmp_path / "digits")
    plain = gzip.decompress((folder / f"{LABELS}.gz").read_bytes())
    (folder / f"{LABELS}.gz").unlink()
    with pytest.raises(NmnError, match=f"has no {LABELS}"):
        mnist.load(folder)
    (folder / LABELS).write_bytes(plain)
    assert len(mnist.load(folder).test.labels) == 100
    (folder / LABELS).write_bytes(plain[:-1] + b"\0")
    with pytest.raises(NmnError, match="checksum is wrong"):
        mnist.load(folder)
