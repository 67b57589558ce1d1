import sys

import av
import numpy as np
import pytest
import soundfile
from scipy.io import savemat

from luxloop.host.audio.front_end import FrontEnd
from luxloop.host.audio.reading.recording import is_recording, read_recording
from luxloop.spec.errors import InputError


def sphere(samples, order, coding=None):
    """A file with the header fields of TI-46."""
    fields = [
        "NIST_1A\n   1024\ndatabase_id -s4 TI46\nchannel_count -i 1",
        f"sample_count -i {len(samples)}\nsample_rate -i 12500\nsample_n_bytes -i 2",
        f"sample_byte_format -s2 {'01' if order == '<' else '10'}\nsample_sig_bits -i 12",
        *([f"sample_coding -s{len(coding)} {coding}"] if coding else []),
        "end_head\n",
    ]
    return "\n".join(fields).encode().ljust(1024) + samples.astype(f"{order}i2").tobytes()


@pytest.mark.parametrize(
    ("kind", "subtype", "tolerance"),
    [
        ("WAV", "PCM_U8", 1e-2),
        ("WAV", "PCM_24", 1e-6),
        ("WAV", "FLOAT", 1e-6),
        ("WAV", "ULAW", 1e-2),
        ("FLAC", "PCM_24", 1e-6),
        ("OGG", "VORBIS", 0.05),
        ("MP3", None, 0.05),
        ("NIST", "PCM_16", 1e-4),
        *((kind, "PCM_16", 1e-4) for kind in ("AIFF", "AU", "W64", "RF64", "CAF")),
    ],
)
def test_reads_whole_files_and_refuses_cut_ones(tmp_path, voice, kind, subtype, tolerance):
    path, written = tmp_path / "word.wav", voice(seconds=3)[:-1]
    soundfile.write(path, written, 16_000, subtype, format=kind)
    samples, rate = read_recording(path)
    assert rate == 16_000
    np.testing.assert_allclose(samples[:, 0], written, atol=tolerance)

    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    with pytest.raises(InputError, match=r"word\.wav: .*truncated"):
        read_recording(path)


@pytest.mark.parametrize("order", "<>")
def test_reads_sphere_of_either_byte_order(tmp_path, order):
    written = np.arange(-2000, 2000)
    (tmp_path / "a.wav").write_bytes(sphere(written, order))
    samples, rate = read_recording(tmp_path / "a.wav")
    assert rate == 12_500
    np.testing.assert_array_equal(samples[:, 0] * 2**15, written)


def test_reads_a_wav_that_was_written_to_a_pipe(record):
    (path,) = record("piped.wav")
    whole = path.read_bytes()
    path.write_bytes(whole[:4] + b"\xff" * 4 + whole[8:40] + b"\xff" * 4 + whole[44:])
    assert len(read_recording(path)[0]) == 1600


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.wav", sphere(np.arange(999), "<", "pcm,embedded-shorten-v2.00"), "sph2pipe"),
        ("a.wav", sphere(np.zeros(999), "<"), "silent"),
        ("a.wav", sphere(np.arange(9), "<"), "too short"),
        ("a.wav", b"", "empty"),
        ("a.wav", b"<html>Not found</html>", "not audio"),
        ("a.raw", b"samples with no header", "not audio"),
        ("a.m4a", b"\0\0\0\x20ftypM4A " + bytes(99), "MP4 that is damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_names_the_file_and_the_cause(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name}: .*{cause}"):
        FrontEnd().read([tmp_path / name])


def test_an_unknown_suffix_is_judged_by_content(tmp_path, record):
    assert is_recording(*record("take.001"))
    savemat(tmp_path / "matrix.mat", {"spec": np.ones((78, 40))})
    assert not is_recording(tmp_path / "matrix.mat")


def from_a_phone(path, samples, container, codec):
    with av.open(str(path), "w", format=container) as file:
        stream = file.add_stream(codec, rate=48_000, layout="mono")
        frame = av.AudioFrame.from_ndarray(samples[None].astype("f4"), "flt", "mono")
        frame.sample_rate, frame.pts = 48_000, 0
        file.mux([*stream.encode(frame), *stream.encode()])
    return path


@pytest.mark.parametrize(("container", "codec"), [("webm", "libopus"), ("mp4", "aac")])
def test_reads_what_phones_and_browsers_misname(tmp_path, voice, container, codec):
    written = voice(rate=48_000, seconds=2)
    path = from_a_phone(tmp_path / "word.wav", written, container, codec)
    samples, rate = read_recording(path)
    assert rate == 48_000
    assert np.corrcoef(samples[: len(written), 0], written)[0, 1] > 0.98
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError, match=r"word\.wav: .*truncated"):
        read_recording(path)


def test_without_pyav_the_true_format_and_a_command_are_named(tmp_path, voice, monkeypatch):
    path = from_a_phone(tmp_path / "my word.wav", voice(rate=48_000), "webm", "libopus")
    monkeypatch.setitem(sys.modules, "av", None)
    with pytest.raises(InputError, match=r"is WebM audio.*ffmpeg -i '.*my word\.wav' '.*\.wav'"):
        FrontEnd().read([path])
