from luxloop.host.data.formats.folders import list_files


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


def listing(folder):
    return [path.relative_to(folder).as_posix() for path in list_files(folder)]


def test_order_is_natural_and_strays_are_left_out(tmp_path):
    wanted = ["a/2.wav", "a/10.wav", "B/1.WAV", "take2.wav", "take10.wav"]
    strays = [".DS_Store", "a/._2.wav", "__MACOSX/a/2.wav", "B/Thumbs.db", ".git/x", "~$a.csv"]
    touch(tmp_path, *strays, *reversed(wanted))
    assert listing(tmp_path) == wanted


def test_links_are_followed_without_looping(tmp_path):
    touch(tmp_path, "data/a.wav", "elsewhere/b.wav")
    (tmp_path / "data/linked").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "elsewhere/back").symlink_to(tmp_path / "data")
    (tmp_path / "data/broken.wav").symlink_to(tmp_path / "gone.wav")
    assert listing(tmp_path / "data") == ["a.wav", "broken.wav", "linked/b.wav"]
