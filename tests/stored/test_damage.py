"""A stored file with a block zeroed, or cut short, gives what it gave or is called damaged."""

import json
import shutil
from collections import Counter
from dataclasses import asdict
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
from PIL import Image

import corefnmn
from corefnmn import NmnError
from corefnmn.core.model_folder import WEIGHTS, find_folder
from corefnmn.datasets.jsonl import records
from corefnmn.datasets.mnist_dialog import store
from corefnmn.datasets.mnist_dialog.generate import generate
from corefnmn.datasets.photo_dialogs import PhotoDialogs
from corefnmn.datasets.visdial.prepare import prepare
from corefnmn.datasets.visdial.round_files import round_records
from corefnmn.datasets.visdial.split import VisDial
from corefnmn.evaluation.ranking import score_files
from corefnmn.families.photo import settings
from corefnmn.io import weights
from corefnmn.io.cache import TensorCache
from corefnmn.io.features.sources import Source
from corefnmn.io.features.store import FeatureFiles
from corefnmn.io.features.writer import Settings, refuse_other_file, writing
from corefnmn.text.lexicon import UNKNOWN, Lexicon
from corefnmn.training.metrics_log import MetricsLog

ONE, TWO, THREE = (Path(__file__).parent / version for version in "123")
BLOCK = 4096
LEXICON = Lexicon(modules=(), words=(UNKNOWN,), spellings={}, senses={}, idle=(), cues={})


def zeroed(whole):
    for start in range(0, len(whole), BLOCK):
        yield whole[:start] + bytes(len(whole[start : start + BLOCK])) + whole[start + BLOCK :]


def cut(whole):
    """Cut short; or as a copy leaves it that stopped after reserving the room."""
    for size in (len(whole) // 20, len(whole) // 2, len(whole) - 5):
        yield from (whole[:size], whole[:size].ljust(len(whole), b"\0"))


def flipped(whole, places=None):
    rng = np.random.default_rng(0)
    for place in rng.integers(len(whole), size=12) if places is None else places:
        yield whole[:place] + bytes([whole[place] ^ 1 << rng.integers(8)]) + whole[place + 1 :]


def plain(value):
    """Something that == compares in full."""
    if isinstance(value, np.ndarray | torch.Tensor):
        array = np.asarray(value)
        return (
            array.tolist() if array.dtype == object else (array.shape, array.dtype, array.tobytes())
        )
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    return list(map(plain, value)) if isinstance(value, list | tuple) else value


def outcomes(path, read, *damages):
    """Counts what `read` does on each damaged copy. A refusal gives the file, cause and remedy."""
    whole, expected, found = path.read_bytes(), plain(read(path)), Counter()
    for content in (content for damage in damages for content in damage(whole)):
        path.write_bytes(content)
        try:
            found["right" if plain(read(path)) == expected else "wrong"] += 1
        except NmnError as error:
            said = error.message.replace(str(path.parent), "")
            is_cut = len(content) < len(whole) and "truncated" in said
            is_named = path.name in said and (is_cut or ("damaged" in said and error.hint))
            found["damaged" if is_named else said] += 1
    path.write_bytes(whole)
    return found


def assert_never_wrong(path, read, *damages):
    found = outcomes(path, read, *damages or (zeroed, cut, flipped))
    assert found.keys() - {"right"} == {"damaged"}, found


def read_mnist_dialog(path):
    return [vars(store.read(path, split)) for split in ("train", "valid", "test")]


def read_visdial(path, splits=("train", "val")):
    found = []
    for split in (VisDial(path, name) for name in splits):
        found += [vars(split) | {"path": None}, split._strings]
        split.use_lexicon(LEXICON, refer=True)
        lines = split.lines(np.arange(len(split)))
        found.append(split.options(lines, np.flatnonzero(lines.place)))
    return found


def read_photo_dialogs(path):
    return [asdict(dialog) for about in PhotoDialogs(path, "val").by_image() for dialog in about]


def read_features(path):
    found = FeatureFiles([path])
    origin = found.backbone, found.weights, found.image_size, found.grid
    return origin, found.image_ids, found.read(found.image_ids)


def read_scores(path):
    return score_files.ensemble([path])


def test_mnist_dialog(mnist_folder, tmp_path):
    assert_never_wrong(generate(tmp_path, mnist_folder, sizes=(2, 1, 1)), read_mnist_dialog)


def test_visdial(tmp_path):
    """No round has a true option: a column of -1 has the Fletcher checksum of a column of 0."""
    rng, answers = np.random.default_rng(0), [f"answer number {n}" for n in range(100)]
    rounds = [{"question": 0, "answer_options": rng.permutation(100).tolist()} for _ in range(10)]
    dialogs = [{"image_id": n, "caption": f"dog {n}", "dialog": rounds} for n in range(3)]
    data = {"questions": ["is it big"], "answers": answers, "dialogs": dialogs}
    (tmp_path / "val.json").write_text(json.dumps({"data": data}))
    labels = {"caption": "Find[dog]", "rounds": [{"program": "Exist(Refer[it])"}] * 10}
    lines = [json.dumps(labels | {"image_id": n}) for n in range(3)]
    (tmp_path / "labels.jsonl").write_text("\n".join(lines))
    for n in range(3):
        Image.new("RGB", (8, 8)).save(tmp_path / f"{n}.png")
    given = {"labels": [tmp_path / "labels.jsonl"], "images": [tmp_path]}
    prepare(tmp_path, {"valid": tmp_path / "val.json"}, **given)
    assert_never_wrong(tmp_path / "visdial.h5", lambda path: read_visdial(path, ["val"]))
    assert_never_wrong(tmp_path / "visdial.h5", read_photo_dialogs, zeroed)


def scored(count):
    scores = np.random.default_rng(0).random((count, 10), np.float32)
    return [
        score_files.ScoredRound(n, 1, row, options=n, tie_key=-1) for n, row in enumerate(scores)
    ]


def test_scores(nmn, tmp_path):
    path = tmp_path / "scores.h5"
    score_files.write_ranking(scored(600), ranks_out=None, scores_out=path)
    assert_never_wrong(path, read_scores)
    path.write_bytes(next(zeroed(path.read_bytes())))
    assert "is damaged" in nmn("score", path, path, "--ranks-out", tmp_path / "ranks.json").err


def test_ranks(tmp_path):
    def read(path):
        return list(round_records(path))

    score_files.write_ranking(scored(200), ranks_out=tmp_path / "ranks.json")
    assert_never_wrong(tmp_path / "ranks.json", read, zeroed, cut)


def extracted(path, count=3, until=None):
    """Writes features as `nmn features` does, or stops at a row. Returns the rows it computed."""
    sources = [Source(number, f"{number}.png", 100 + number) for number in range(count)]
    grids = np.random.default_rng(0).random((count, 3, 3, 900 // count + 1)).astype(np.float16)
    refuse_other_file(path, force=False)
    with writing(path, sources, grids.shape[1:], Settings("a/b", "c", 64, "1/1"), False) as writer:
        for row in writer.pending[:until]:
            writer.write(row, sources[row], grids[row])
        if until is None:
            writer.finish()
    return writer.pending


@pytest.mark.parametrize("count", [3, 600])  # rows longer than a block; or ids that are
def test_features(tmp_path, count):
    extracted(tmp_path / "f.h5", count)
    assert_never_wrong(tmp_path / "f.h5", read_features)


@pytest.mark.parametrize("until", [None, 2])
def test_features_that_are_gone_on_with(tmp_path, until):
    def completed(path):
        extracted(path)
        extracted(path)  # only a finished file is read whole
        return read_features(path)

    extracted(tmp_path / "f.h5", until=until)
    assert_never_wrong(tmp_path / "f.h5", completed, zeroed)


def test_only_damaged_rows_of_features_are_made_again(tmp_path, caplog):
    extracted(path := tmp_path / "f.h5")
    whole = path.read_bytes()
    path.write_bytes(whole[:-200] + bytes(100) + whole[-100:])
    assert FeatureFiles([path]).read([0, 1]).any()
    with pytest.raises(NmnError, match=r"(?s)checksum of image 2 is wrong.*mends it"):
        FeatureFiles([path]).read([2])
    assert (extracted(path), path.read_bytes()) == ([2], whole)
    assert "f.h5 is damaged: 1 of its rows" in caplog.text


def test_version_1_of_features_is_gone_on_with(tmp_path):
    path = Path(shutil.copy(ONE / "features.h5", tmp_path))
    with h5py.File(path, "r+") as file:
        given = Settings(*(file.attrs[key] for key in Settings.__annotations__))
        sources = [Source(n + 1, "", size) for n, size in enumerate(file["file_size"])]
        last, file["features"][2] = file["features"][2], 0
        file["image_id"][2], file["finished"][0] = -1, 0
    with writing(path, sources, last.shape, given, False) as writer:
        assert writer.pending == [2]
        writer.write(2, sources[2], last)
        writer.finish()
    assert plain(read_features(path)) == plain(read_features(ONE / "features.h5"))


SAMPLES = [
    (TWO / "mnist-dialog.h5", read_mnist_dialog),
    (THREE / "visdial.h5", read_visdial),
    (TWO / "features.h5", read_features),
    (TWO / "scores.h5", read_scores),
]


@pytest.mark.parametrize(("path", "read"), SAMPLES)
def test_the_samples_with_checksums_hold_what_version_1_does(path, read, caplog):
    assert plain(read(path)) == plain(read(ONE / path.name))
    assert not caplog.text


@pytest.mark.parametrize(("path", "read"), SAMPLES)
def test_a_file_that_another_tool_has_edited_is_read_with_a_warning(path, read, tmp_path, caplog):
    with h5py.File(copy := Path(shutil.copy(path, tmp_path)), "r+") as file:
        file.attrs["note"] = "mine"
    assert plain(read(copy)) == plain(read(path))
    assert caplog.text.count("has no checksums") == 1


@pytest.mark.parametrize(
    ("path", "read"),
    [
        *((ONE / path.name, read) for path, read in SAMPLES),
        (TWO / "visdial.h5", read_photo_dialogs),
    ],
)
def test_the_read_of_a_version_without_checksums_ends(path, read, tmp_path):
    """HDF5 alone loops for ever on a zeroed heap of strings."""
    shutil.copytree(TWO / "images", tmp_path / "images")
    assert_never_wrong(Path(shutil.copy(path, tmp_path)), read, zeroed)


def test_a_lost_index_or_lost_strings_of_version_1_are_not_read_as_empty(tmp_path):
    whole, path = (ONE / "mnist-dialog.h5").read_bytes(), tmp_path / "mnist-dialog.h5"
    with h5py.File(ONE / path.name) as file:
        references = file["questions"].id.get_offset()
    for start, message in ((whole.index(b"TREE\x01") + 24, "the index"), (references, "questions")):
        path.write_bytes(whole[:start] + bytes(160) + whole[start + 160 :])
        with pytest.raises(NmnError, match=f"is damaged: .*{message}"):
            read_mnist_dialog(path)


def test_the_commands_name_a_zeroed_heap_of_strings(nmn, tmp_path):
    whole, path = (ONE / "mnist-dialog.h5").read_bytes(), tmp_path / "mnist-dialog.h5"
    start = whole.index(b"GCOL") + 200
    path.write_bytes(whole[:start] + bytes(2000) + whole[start + 2000 :])
    for command in (["data", "show"], ["eval", "--split", "train", "--model", ONE / "sets"]):
        ran = nmn(*command, path)
        assert (ran.status, "mnist-dialog.h5 is damaged: the strings" in ran.err) == (1, True)
        assert "nmn data mnist-dialog" in ran.err


def test_dialogs(tmp_path):
    """As `nmn data gqa` and `nmn data clevr` write them."""
    rounds = [{"question": "Is there a dog?", "answer": "no", "program": "Exist(Find[dog])"}]
    lines = ({"image": f"{n}.jpg", "split": "train", "rounds": rounds} for n in range(80))
    (path := tmp_path / "dialogs.jsonl").write_text("".join(json.dumps(x) + "\n" for x in lines))
    assert_never_wrong(path, lambda p: records.read(p, "train", needs_images=False), zeroed)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """A training folder as it is written now, stopped halfway, and the options that resume it."""
    out = shutil.copytree(ONE / "sets", tmp_path_factory.mktemp("damage") / "run")
    record = json.loads((out / "training.json").read_text())
    config = {key: record[key] for key in ("model", "training")}
    options = {"config": config, "resume": True, "device": "cpu"}
    corefnmn.train(ONE / "mnist-dialog.h5", out, **options)
    return out, options


@pytest.mark.parametrize("name", ["config.json", "vocabulary.json", WEIGHTS])
@pytest.mark.slow
def test_a_model_folder(run, name):
    def read(path):
        network = corefnmn.load(path.parent, "cpu").network
        return network.config, network.vocabulary, network.state_dict()

    assert_never_wrong(run[0] / name, read, zeroed, cut, *[flipped] * (name == WEIGHTS))


@pytest.mark.parametrize("name", ["config.json", "vocabulary.json", "heads.json", WEIGHTS])
def test_a_photo_folder(tmp_path, name):
    def read(path):
        folder = path.parent
        parts = settings.read_heads(folder), settings.read_word_lists(folder)
        return settings.read(find_folder(folder)), parts, weights.read_tensors(folder / WEIGHTS)

    folder = shutil.copytree(TWO / "photo", tmp_path / "photo")
    tensors = {"a": torch.arange(5000.0).half()}
    (folder / WEIGHTS).write_bytes(weights.as_bytes(tensors))
    assert_never_wrong(folder / name, read, zeroed, cut)


@pytest.mark.slow
def test_a_checkpoint(run):
    path = run[0] / "checkpoint.safetensors"
    assert_never_wrong(path, weights.read_tensors, zeroed, cut, flipped)
    whole = path.read_bytes()
    path.write_bytes(whole.replace(b'\\"step\\": 4', b'\\"step\\": 3'))
    with pytest.raises(NmnError, match=r"(?s)checkpoint.safetensors is damaged.*--init"):
        corefnmn.train(ONE / "mnist-dialog.h5", run[0], **run[1])
    path.write_bytes(whole)


def test_the_sample_with_a_header_checksum_opens():
    tensors, metadata = weights.read_tensors(TWO / "header-checksum.safetensors")
    assert plain(tensors) == plain({"a": torch.arange(6.0).view(2, 3), "b": torch.tensor(7)})
    assert metadata.keys() == {"run", "crc32", "header_crc32"}


@pytest.mark.slow
def test_a_zeroed_training_record_is_written_again(run):
    whole = (path := run[0] / "training.json").read_bytes()
    path.write_bytes(bytes(len(whole)))
    corefnmn.train(ONE / "mnist-dialog.h5", run[0], **run[1])
    assert json.loads(path.read_bytes()) == json.loads(whole)


def test_zeroed_lines_of_the_log_are_named_and_dropped(tmp_path, caplog):
    whole = "".join(json.dumps({"step": step}) + "\n" for step in range(900)).encode()
    for content in zeroed(whole):
        caplog.clear()
        (tmp_path / "metrics.jsonl").write_bytes(content)
        MetricsLog(tmp_path, 900, 0)
        kept = (tmp_path / "metrics.jsonl").read_bytes().splitlines()
        assert kept == [line for line in content.splitlines() if b"\0" not in line]
        assert "is damaged" in caplog.text


def test_a_damaged_entry_of_the_cache_is_never_believed(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    cache, tensors = TensorCache("t"), {"features": torch.arange(3000.0), "x": torch.ones(2, 3)}
    cache.write(b"key", tensors)
    (path,) = tmp_path.rglob("*.safetensors")
    whole = path.read_bytes()
    for content in (*zeroed(whole), *cut(whole), *flipped(whole, range(220))):
        path.write_bytes(content)
        assert plain(cache.read(b"key")) in (None, plain(tensors))
    cache.write(b"key", tensors)
    assert plain(cache.read(b"key")) == plain(tensors)
