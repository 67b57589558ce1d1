"""Oscilloscopes' files. The layouts follow files that the instruments wrote."""

import struct

import numpy as np
import pytest

from luxloop.host.data.series import load_series
from luxloop.spec.errors import InputError
from luxloop.tables.trace import read_trace

VOLTS = np.random.default_rng(0).integers(-128, 128, (300, 2)) / 64
START, INTERVAL = -1e-4, 2e-6
BESIDE = ["Record Length,3.0e+02,", "Sample Interval,2.0e-06,", "Source,CH1,", *[",,"] * 297]
TEKTRONIX = "Model,MDO3014\n\nWaveform Type,ANALOG,\nSample Interval,2e-06,2e-06\nLabel,,\n"
LECROY = (
    "LECROYHDO9404,30152,Waveform\nSegments,1,SegmentSize,300\nSegment,TrigTime,TimeSinceSegment1\n"
    "#1,28-Dec-2020 13:34:10,0\nTime,Ampl\n"
)
LAYOUTS = {
    "Keysight": ("x-axis,1,2\nsecond,Volt,Volt\n", "{t:+E},{a:+E},{b:+E}", "1 2"),
    "Keysight, one channel": ("x-axis,1\nsecond,Volt\n", "{t:+E},{a:+E}", "1"),
    "PicoScope": ("Time;A;B\n(us);(V);(mV)\n\n", "{us:.2f};{a};{mv}", "A B"),
    "Rigol DS": (
        "X,CH1,CH2,Start,Increment,\nSequence,Volt,Volt,-1.0e-04,2.0e-06\n",
        "{n},{a:e},{b:e},",
        "CH1 CH2",
    ),
    "Rigol MSO": ("CH1V,CH2V,t0 =-1.0e-04, tInc = 2.0e-06,\n", "{a:e},{b:e},,", "CH1V CH2V"),
    "Siglent": (
        "Record Length,Analog:300\nSample Interval,CH1:2e-6\nSource,CH1,CH2\nSecond,Volt,Volt\n",
        "{t:e},{a},{b}",
        "CH1 CH2",
    ),
    "Tektronix MDO": (TEKTRONIX + "TIME,CH1,CH2\n", "{t:e},{a},{b}", "CH1 CH2"),
    "Tektronix MSO": (TEKTRONIX + "TIME,CH1,,TIME,CH2\n", "{t:e},{a},,{t:e},{b}", "CH1 CH2"),
    "Tektronix TDS": ("", "{beside}, {t:.12f}, {a},", "column 5"),
    "LeCroy": (LECROY, "{t:g},{a}", "Ampl"),
    "Rohde & Schwarz": ("in s,C1 in V,C2 in V\n", "{t:E},{a:E},{b:E}", "C1 in V C2 in V"),
}


def saved(layout):
    header, row, _ = LAYOUTS[layout]
    times = START + INTERVAL * np.arange(300)
    return header + "".join(
        row.format(n=n, t=t, us=1e6 * t, a=a, b=b, mv=1000 * b, beside=BESIDE[n]) + "\r\n"
        for n, (t, (a, b)) in enumerate(zip(times, VOLTS, strict=True))
    )


def assert_whole(trace):
    np.testing.assert_allclose(trace.samples, VOLTS[:, : len(trace.channels)], rtol=1e-12)
    assert (trace.sample_rate, trace.start) == pytest.approx((1 / INTERVAL, START))


@pytest.mark.filterwarnings("ignore::luxloop.spec.errors.DataWarning")
@pytest.mark.parametrize("layout", LAYOUTS)
def test_csv_gives_channels_and_a_sample_rate(write, layout):
    trace = read_trace(path := write("scope.csv", saved(layout)))
    assert " ".join(trace.channels) == LAYOUTS[layout][2]
    assert_whole(trace)
    train, _ = load_series(path, horizon=1)
    assert train.channels == train.targets == trace.channels


def test_keysights_binary_file(tmp_path):
    body = b""
    for number, volts in enumerate(VOLTS.T, 1):
        texts = (b"01 JAN 2024", b"12:00:00", b"DSO-X 2024A:MY0", b"%d" % number)
        timing = (6e-4, START, INTERVAL, START)
        body += struct.pack(
            "<5If3d2I16s16s24s16sdI", 140, 1, 1, 300, 1, *timing, 2, 1, *texts, 0, 0
        )
        body += struct.pack("<I2HI", 12, 1, 4, 1200) + volts.astype("<f4").tobytes()
    whole = struct.pack("<4s2I", b"AG10", 12 + len(body), 2) + body
    (path := tmp_path / "scope.bin").write_bytes(whole)
    assert len(read_trace(path).channels) == 2
    assert_whole(read_trace(path))
    path.write_bytes(whole[:-100])
    with pytest.raises(InputError, match=r"scope\.bin: cut short"):
        read_trace(path)


def test_one_channel_by_name_and_a_file_with_no_times(write):
    trace = read_trace(write("scope.csv", saved("Siglent")), channel="ch2")
    np.testing.assert_array_equal(trace.samples, VOLTS[:, 1:])
    for values in (VOLTS[:, 0], np.linspace(0, 1, 30), [0.5], [0, 1, 0]):
        bare = read_trace(write("bare.txt", "\n".join(map(str, values))))
        assert (bare.samples[:, 0].tolist(), bare.sample_rate) == (list(values), None)


def test_times_with_too_few_digits_give_way_to_the_stated_interval(write):
    rows = "".join(f"{-4 + n * 8e-4:.2E},{volts}\n" for n, volts in enumerate(VOLTS[:, 0]))
    trace = read_trace(write("scope.csv", "Sample Interval,8e-04\nTIME,CH1\n" + rows))
    assert (trace.sample_rate, trace.start) == pytest.approx((1250, -4))


def test_a_record_with_a_gap_is_refused(write):
    lines = saved("LeCroy").splitlines(keepends=True)
    with pytest.raises(InputError, match="line 101, column 'Time': the time does not go on evenly"):
        read_trace(write("scope.csv", "".join(lines[:100] + lines[110:])))


def written(tmp_path, header, *columns):
    np.savetxt(
        tmp_path / "trace.csv", np.transpose(columns), "%.12g", ",", header=header, comments=""
    )
    return tmp_path / "trace.csv"


@pytest.mark.parametrize("header", ["Time (s),CH1 (V),CH2 (V)", "Time,CH1,CH2"])
def test_a_ramp_is_a_channel_and_a_counter_is_not(tmp_path, header):
    steps = np.arange(300)
    path = written(tmp_path, header + ",n", steps * 2e-6, steps / 100, VOLTS[:, 0], steps)
    trace = read_trace(path)
    assert trace.samples == pytest.approx(np.transpose([steps / 100, VOLTS[:, 0]]))
    assert [len(line.get_xdata()) for line in trace.plot().axes[0].lines] == [300, 300]
    assert read_trace(path, channel="ch2").samples[:, 0] == pytest.approx(VOLTS[:, 0])


@pytest.mark.parametrize(
    ("header", "step", "per_volt"),
    [
        ("t/ns,U/mV", 0.2, 1000),
        ("t / ns,U / V", 0.2, 1),
        ("Time (nsec),U (millivolts)", 0.2, 1000),
        ("Time [nanoseconds],U", 0.2, 1),
        ("Time (fs),U", 2e5, 1),
    ],
)
def test_units_are_converted_however_they_are_spelled(tmp_path, header, step, per_volt):
    trace = read_trace(written(tmp_path, header, np.arange(300) * step, VOLTS[:, 0] * per_volt))
    assert trace.sample_rate == pytest.approx(5e9)
    assert trace.samples[:, 0] == pytest.approx(VOLTS[:, 0])


def test_an_unknown_unit_of_time_is_not_taken_for_seconds(tmp_path):
    with pytest.raises(InputError, match="'div' is no known unit of time"):
        read_trace(written(tmp_path, "Time (div),U", np.arange(300) / 30, VOLTS[:, 0]))


@pytest.mark.parametrize(
    ("setting", "rate"),
    [("Sample Rate,5e5", 5e5), ("# sample_rate = 500000.0", 5e5), ("Sample Rate,2.5 GSa/s", None)],
)
def test_a_stated_rate_is_taken_only_in_hertz(write, setting, rate):
    rows = "".join(f"{a},{b}\n" for a, b in VOLTS)
    trace = read_trace(write("scope.csv", f"Model,X1\n{setting}\nCH1,CH2\n{rows}"))
    assert trace.sample_rate == pytest.approx(rate)
