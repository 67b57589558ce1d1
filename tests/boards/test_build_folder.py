"""A build replaces only what an earlier build left."""

import pytest

from luxloop.boards.building.build_folder import RECORD, write_build_files
from luxloop.spec.errors import InputError


def build(folder, text=b"new"):
    write_build_files(folder, {"a.v": text, "b.v": text}, ["top.bit"])


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_build_replaces_an_earlier_one_and_leaves_other_files(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    build(tmp_path, b"old")
    (tmp_path / "top.bit").write_text("made by a tool")
    build(tmp_path)
    found = contents(tmp_path)
    assert (found["a.v"], found["b.v"], found["notes.txt"]) == (b"new", b"new", b"mine")


@pytest.mark.parametrize(
    ("name", "built_before"), [("b.v", False), ("top.bit", False), (RECORD, False), ("b.v", True)]
)
def test_a_file_of_the_users_stops_the_build_before_anything_is_written(
    tmp_path, name, built_before
):
    if built_before:
        build(tmp_path, b"old")
    (tmp_path / name).write_text("mine")
    before = contents(tmp_path)
    with pytest.raises(InputError, match=f"{name}: exists"):
        build(tmp_path)
    assert contents(tmp_path) == before
