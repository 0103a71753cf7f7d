import os

import pytest

from corefnmn.io import files
from nmn_lang import NmnError


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "out.txt"
    path.write_text("old")

    def fill_the_disk():
        with files.replacing(path) as partial:
            partial.write_text("half")
            raise OSError(28, "full")

    with pytest.raises(NmnError, match="no space left"):
        fill_the_disk()
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [("out.txt", "old")]


def test_a_link_and_its_files_mode_survive(tmp_path):
    path, link = tmp_path / "real", tmp_path / "link"
    path.touch(0o600)
    link.symlink_to(path)
    files.write(link, "new")
    assert (link.is_symlink(), path.read_text(), path.stat().st_mode & 0o777) == (
        True,
        "new",
        0o600,
    )


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    files.write(pipe, "text")
    assert (pipe.is_fifo(), os.read(reader, 10)) == (True, b"text")
    os.close(reader)


def test_files_that_belong_together_are_all_replaced_or_none(tmp_path, disk):
    paths = [tmp_path / name for name in "abc"]
    files.write_all(dict.fromkeys(paths, "old"))
    with disk.fill(100), pytest.raises(NmnError, match=r"cannot write .*b: file too large"):
        files.write_all(dict(zip(paths, ["new", "long" * 100, "new"], strict=True)))
    assert {p.name: p.read_text() for p in tmp_path.iterdir()} == dict.fromkeys("abc", "old")


def test_saving_a_model_leaves_a_users_own_config_alone(model, tmp_path):
    (tmp_path / "config.json").write_text("mine")
    with pytest.raises(NmnError, match=r"already holds a config\.json"):
        model.save(tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize("room", [100, 5000, 20_000])
def test_a_data_set_that_the_disk_refuses_is_one_message(nmn, mnist_folder, tmp_path, disk, room):
    options = "--mnist", mnist_folder, "--out", tmp_path, "--sizes", 5, 5, 5
    with disk.fill(room):
        ran = nmn("data", "mnist-dialog", *options)
    assert (ran.status, "cannot write" in ran.err, os.listdir(tmp_path)) == (1, True, [])
