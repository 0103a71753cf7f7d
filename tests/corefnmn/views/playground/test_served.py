"""`nmn serve` in a real browser, and what its server refuses."""

import base64
import http.client
import json
import os
import signal
import socket
import subprocess
import sys
import threading
import weakref
from contextlib import contextmanager
from functools import cache, partial
from http.server import HTTPServer
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

import huggingface_hub
import pytest
from playwright.sync_api import expect

import corefnmn
from benchmarks import playground as benchmark
from corefnmn.backbones import hub
from corefnmn.views.playground import pictures
from corefnmn.views.playground.catalog import Catalog
from corefnmn.views.playground.tab import Tabs
from tests.corefnmn.backbones.test_download import Hub
from tests.corefnmn.families.photo.conftest import script, scripted  # noqa: F401

pytestmark = pytest.mark.slow
expect.set_options(timeout=30_000)

# The command, in a process that notes and stops every attempt to reach another.
WATCHED = """
import sys

def watch(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto"):
        print("outgoing", event, arguments, file=sys.stderr, flush=True)
        raise PermissionError

sys.addaudithook(watch)
from corefnmn.__main__ import start
start()
"""
MARKUP = "</textarea><img src=x onerror=document.title=1>${document.title=1}{{x}}`'\""
SEND_FILE = """([type, name, encoded]) => {
    const data = new DataTransfer();
    data.items.add(new File([Uint8Array.from(atob(encoded), (c) => c.charCodeAt(0))], name));
    const options = { bubbles: true, cancelable: true, dataTransfer: data, clipboardData: data };
    document.body.dispatchEvent(new (type === "drop" ? DragEvent : ClipboardEvent)(type, options));
}"""


@pytest.fixture(scope="module")
def served(root, tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    (folder / "secret.txt").write_text("private")
    command = [sys.executable, "-c", WATCHED, "serve", "--port", "0", "--device", "cpu"]
    command += ["--plugin", root / "examples" / "odd.py"]
    env = os.environ | {"TMPDIR": str(folder), "PYTHONPATH": str(root)}
    with (folder / "log").open("w") as log:
        process = subprocess.Popen(
            command, cwd=folder, env=env, stdout=subprocess.PIPE, stderr=log, text=True
        )
    try:
        url = benchmark.address_of(process)
        yield SimpleNamespace(url=url, folder=folder)
        # Ctrl-C comes in the middle of a request.
        unfinished = http.client.HTTPConnection(urlsplit(url).netloc)
        unfinished.request("POST", "/picture?tab=z&name=z", b"half", {"Content-Length": "8"})
        send(SimpleNamespace(url=url), "GET", "/")
    finally:
        process.send_signal(signal.SIGINT)
        process.communicate(timeout=60)
    assert (process.returncode, (folder / "log").read_text()) == (130, "")
    assert not list(folder.glob("nmn-upload-*"))


@pytest.fixture
def visit(browser):
    """Opens tabs of one browser window. None may log an error, or ask another host for anything."""
    context, faults = browser.new_context(viewport={"width": 1280, "height": 800}), []

    def open_tab(url):
        tab = context.new_page()
        tab.on("request", lambda r: r.url.startswith((url, "data:")) or faults.append(r.url))
        tab.on("console", lambda message: message.type != "error" or faults.append(message.text))
        tab.on("pageerror", faults.append)
        tab.goto(url)
        return tab

    yield open_tab
    context.close()
    assert faults == []


@contextmanager
def serving(tabs):
    from corefnmn.views.playground import server

    with server.listen("127.0.0.1", 0) as listener:
        built = server.build(tabs, listener)
        thread = threading.Thread(target=built.run, args=[[listener]])
        thread.start()
        try:
            yield server.address(listener)
        finally:
            built.should_exit = True
            thread.join()


def type_in(box, text):
    box.fill(text)
    box.press("Enter")


def ask(tab, text, answers):
    type_in(tab.locator("#line textarea"), text)
    expect(tab.locator("#line textarea")).to_have_value("")
    expect_answers(tab, answers)


def expect_answers(tab, answers):
    expect(tab.locator("#rounds .answer")).to_have_text(answers)


def downloaded(tab, link):
    with tab.expect_download() as download:
        tab.get_by_role("link", name=link).click()
    return Path(download.value.path()).read_text()


def test_a_dialog_about_a_grid_with_edits_maps_and_errors(served, visit, model, grid1):
    tab = visit(served.url)
    rounds, programs = tab.locator("#rounds section"), tab.locator(".program textarea")
    tab.get_by_role("button", name="How many red digits are there?").click()
    ask(tab, "Is there a 4 among them?", ["six", "yes"])
    ask(tab, "What color is the digit left of it?", ["six", "yes", "violet"])
    expect(programs.nth(1)).to_have_value("Exist(Refer[them] & Find[4])")
    expect(rounds.nth(1).locator(".step .map")).to_have_count(3)
    expect(rounds.nth(1).locator(".confidence")).to_have_text("100% sure")
    expect(rounds.nth(2).locator(".refers")).to_contain_text("Refer[it] points to round 2")
    program = downloaded(tab, "program")
    assert [r.answer for r in model.run(program, grid1).rounds] == ["six", "yes", "violet"]
    assert "Is there a 4 among them?" in downloaded(tab, "trace")

    type_in(programs.nth(1), "Exist(Find[5])")
    expect_answers(tab, ["six", "yes", "blue"])
    expect(rounds.nth(2).locator(".former")).to_have_text("was violet")
    tab.get_by_role("button", name="Undo").click()
    expect(programs.nth(1)).to_have_value("Exist(Refer[them] & Find[4])")

    rounds.first.locator(".step .map i").nth(2).click()  # the red 4
    expect(rounds.nth(2).locator(".caution").first).to_contain_text("passes over round 2")
    expect_answers(tab, ["five", "no", "violet"])
    rounds.first.get_by_title("Enlarge").click()
    rounds.first.get_by_role("checkbox").nth(2).press("Space")
    expect_answers(tab, ["six", "yes", "violet"])

    type_in(programs.first, "Cuont(Find[red])")
    expect(rounds.first.locator(".problem mark")).to_have_text("Cuont")
    expect(rounds.first.locator(".problem .hint")).to_contain_text("did you mean Count")
    expect(programs.first).to_have_value("Cuont(Find[red])")
    type_in(tab.locator("#line textarea"), "Count(Relocate[behind](Find[4]))")
    expect(tab.locator("#prompt .problem mark")).to_contain_text("behind")
    expect(tab.locator("#line textarea")).to_have_value("Count(Relocate[behind](Find[4]))")
    expect(programs.first).to_have_value("Count(Find[red])")

    programs.first.fill("Count(")
    programs.first.press("Escape")
    expect(tab.locator(".problem")).to_have_count(0)
    expect(programs.first).to_have_value("Count(Find[red])")

    tab.get_by_role("button", name="Start again").click()
    ask(tab, "Odd(Count(Find[blue]))", ["yes"])  # the command's plug-in


def test_two_tabs_with_uploads_and_markup_at_a_phones_width(served, visit, root, tmp_path):
    first, second = visit(served.url), visit(served.url)
    second.set_viewport_size({"width": 360, "height": 700})
    expect(second.locator(".suggestions button").first).to_be_in_viewport()
    expect(second.locator("#line textarea")).to_be_in_viewport()
    ask(first, "Count(Find[red])", ["six"])

    chooser, shown = second.locator("input[type=file]"), second.locator("figure img")
    chooser.set_input_files({"name": f"{MARKUP}.png", "mimeType": "image/png", "buffer": b"words"})
    expect(second.locator("#picture .problem")).to_contain_text(f"{MARKUP}.png: it is damaged or")
    with (tmp_path / "huge.jpg").open("wb") as file:
        file.truncate(pictures.MOST_BYTES + 1)
    chooser.set_input_files(tmp_path / "huge.jpg")
    expect(second.locator("#picture .problem")).to_contain_text("huge.jpg is over the limit")
    for way, name in (("paste", "grid3.png"), ("drop", "grid2.png")):
        encoded = base64.b64encode((root / "examples" / "images" / name).read_bytes()).decode()
        second.evaluate(SEND_FILE, [way, f"my {name}", encoded])
        expect(shown).to_have_attribute("alt", f"my {name}")

    ask(second, "Count(Relocate[left](Find[red] & ~Find[stroke]) | Find[red])", ["two"])
    ask(second, MARKUP, ["two"])
    expect(second.locator(".question").last).to_have_text(MARKUP)
    type_in(second.locator(".program textarea").last, f"Find[{MARKUP}]")
    expect(second.locator("#rounds .problem mark")).to_contain_text(MARKUP)
    assert (second.title(), second.locator("img[src=x]").count()) == ("CorefNMN playground", 0)
    assert second.evaluate("document.documentElement.scrollWidth") <= 360

    ask(first, "Count(Refer[them])", ["six", "six"])
    expect(first.locator("#rounds section")).to_have_count(2)


def test_a_download_and_then_a_dialog_about_a_photo(visit, model, request, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(corefnmn, "load", cache(corefnmn.load))
    request.getfixturevalue("scripted")(("cup", (0, 0, 0.4, 1)), ("spoon", (0.6, 0, 1, 1)))
    request.getfixturevalue("script").says |= {"cup made of": "china", "made of": "silver"}
    photo, was_seen = corefnmn.load(tmp_path, "cpu"), threading.Event()

    def load(name):
        if name == "digits":
            return model
        hub.fetch("some/net")
        was_seen.wait(60)
        return photo

    with (
        HTTPServer(("127.0.0.1", 0), Hub) as own_hub,
        serving(Tabs(Catalog(["digits", "photo"], load))) as url,
    ):
        own_hub.spoiled = iter(())
        threading.Thread(target=own_hub.serve_forever, args=[0.01], daemon=True).start()
        request.addfinalizer(own_hub.shutdown)
        use_hub(monkeypatch, f"http://127.0.0.1:{own_hub.server_port}", tmp_path)
        tab = visit(url)
        expect(tab.locator(".suggestions")).to_contain_text("red digits")
        tab.get_by_role("radio", name="photo").click()
        try:
            expect(tab.get_by_role("progressbar", name="Downloading some/net")).to_be_visible()
        finally:
            was_seen.set()
        tab.get_by_role("button", name="Is there a cup?").click()
        expect(tab.locator("#rounds .question")).to_have_text("Is there a cup?")
        # The tiny text encoder cannot read English, so the rest is written out.
        type_in(tab.locator(".program textarea"), "Count(Find[cup])")
        ask(tab, "Describe[what is it made of](Refer[it])", ["one", "china"])
        ask(tab, "Exist(Find[spoon])", ["one", "china", "yes"])
        rounds = tab.locator("#rounds section")
        expect(rounds.nth(1).locator(".refers")).to_contain_text("points to cup in round 1")

        rounds.nth(1).locator(".step i[data-tip^=cup]").click()
        expect(rounds.nth(1).locator(".step .members")).to_contain_text("none")
        rounds.nth(1).get_by_title("Enlarge").click()
        rounds.nth(1).get_by_role("button", name="spoon").click()
        expect_answers(tab, ["one", "silver", "yes"])
        rounds.nth(1).get_by_role("button", name="Restore").click()
        expect_answers(tab, ["one", "china", "yes"])


def use_hub(monkeypatch, address, folder):
    """The library has read its environment already, so its downloads are pointed at the test's."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(hub, "_announce_download", lambda *_: None)
    download = partial(
        huggingface_hub.snapshot_download, endpoint=address, cache_dir=folder, token=False
    )
    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    api = partial(huggingface_hub.HfApi, endpoint=address, token=False)
    monkeypatch.setattr(huggingface_hub, "HfApi", api)


def send(served, method, path, body=None, **headers):
    connection = http.client.HTTPConnection(urlsplit(served.url).netloc, timeout=60)
    connection.request(method, path, body, {k.replace("_", "-"): v for k, v in headers.items()})
    response = connection.getresponse()
    return SimpleNamespace(status=response.status, headers=response.headers, body=response.read())


def test_it_listens_on_this_machine_and_answers_only_its_own_page(served):
    assert urlsplit(served.url).hostname == "127.0.0.1"
    assert "default-src 'self'" in send(served, "GET", "/").headers["content-security-policy"]
    assert send(served, "GET", "/", Host="other.example").status == 400
    upload = "/picture?tab=a&name=b"
    assert send(served, "POST", upload, b"x", Origin="http://other.example").status == 403
    assert send(served, "POST", upload, b"x", Origin=served.url.rstrip("/")).status == 204
    assert send(served, "POST", upload, Content_Length=str(pictures.MOST_BYTES + 1)).status == 413


def test_it_serves_no_file_and_none_of_gradios_other_pages(served):
    secret = served.folder / "secret.txt"
    paths = [f"/gradio_api/file={secret}", f"/gradio_api/proxy={served.url}", f"/static/{secret}"]
    paths += [f"/assets/{up * 20}{secret}" for up in ("../", "%2e%2e/")]
    paths += ["/download/secret.txt?tab=a", "/download/dialog.nmn?tab=none", "/secret.txt"]
    paths += ["/config", "/gradio_api/info", "/docs", "/openapi.json", "/monitoring/summary"]
    assert {send(served, "GET", path).status for path in paths} == {404}
    posted = ["/gradio_api/upload", "/gradio_api/call/on_line", "/gradio_api/run/on_line"]
    assert {send(served, "POST", path, b"{}").status for path in posted} == {404}
    assert send(served, "GET", "/?view=api").headers["location"] == "./"


def test_an_input_cannot_name_a_file_or_a_url(served):
    for path in (str(served.folder / "secret.txt"), served.url):
        file = {"path": path, "meta": {"_type": "gradio.FileData"}}
        body = json.dumps({"data": [file], "fn_index": 3, "session_hash": "a"})
        refused = send(served, "POST", "/gradio_api/queue/join", body)
        assert (refused.status, refused.body) == (400, b"the playground's inputs are text")


def test_the_server_drops_idle_dialogs_by_itself(model, monkeypatch):
    monkeypatch.setattr("corefnmn.views.playground.server._SWEEP_SECONDS", 0.01)
    now = [0]
    tabs = Tabs(Catalog(["digits"], lambda _: model), clock=lambda: now[0])
    with serving(tabs) as url:
        benchmark.timed(url, "a", ["open"], answers=0)
        was_freed = threading.Event()
        weakref.finalize(tabs.find("a").setup.dialog, was_freed.set)
        now[0] = 24 * 3600
        assert was_freed.wait(30)


def test_the_command_names_what_is_wrong(nmn, tmp_path, monkeypatch):
    (tmp_path / "x.png").write_text("words")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for arguments, message in [
            ([], "address already in use"),
            (["--model", "digitz"], "did you mean digits?"),
            (["--image", tmp_path / "x.png"], "x.png: it is damaged or is not an image"),
            (["--module", "Find=Mine"], "Mine"),
        ]:
            ran = nmn("serve", "--port", taken.getsockname()[1], *arguments)
            assert (ran.status, message in ran.err) == (1, True), ran.err
    monkeypatch.setitem(sys.modules, "gradio", None)
    assert "pip install 'corefnmn[serve]'" in nmn("serve", "--port", 0).err
