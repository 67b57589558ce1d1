import numpy as np
import pytest

from luxloop.host.data.formats.read import read_sequences
from luxloop.spec.errors import InputError

HEADER = "sequence,label,c1,c2\n"
FRAMES = [[[0.5, -1], [1.25, 2]], [[3, 4000]]]


def frames(data):
    return [sequence.tolist() for sequence in data.x]


def ordered_by(column, first, second):
    rows = f"a,01,{second},1.25,2\nb,no,{first},3,4000\na,01,{first},0.5,-1\n"
    return f"sequence,label,{column},c1,c2\n{rows}"


SAME_DATA = {
    "plain": HEADER + "a,01,0.5,-1\na,01,1.25,2\nb,no,3,4e3\n",
    "decimal commas": "sequence;label;c1;c2\na;01;0,5;-1\na;01;1,250;2\nb;no;3;4000\n",
    "quoted commas": HEADER + 'a,01,"0,5",-1\na,01,"1,25",2\nb,no,3,4000\n',
    "pandas index": ",Unnamed: 0," + HEADER + "0,0,a,01,.5,-1\n1,1,a,01,1.25,2\n2,2,b,no,3,4000\n",
    "other names": "Seq_ID,Class,c1,c2\na,01,0.5,-1\na,01,1.25,2\nb,no,3,4000\n",
    "column order": "c10,label,c2,sequence\n-1,01,0.5,a\n2,01,1.25,a\n4000,no,3,b\n",
    "label twice": "class_id," + HEADER + "1,a,01,0.5,-1\n1,a,01,1.25,2\n2,b,no,3,4000\n",
    "remarks": "remarks," + HEADER + ",a,01,0.5,-1\nsee take 2,a,01,1.25,2\n,b,no,3,4000\n",
    "thousands": HEADER + 'a,01,0.5,-1\na,01,1.25,2\nb,no,3,"4,000"\n',
    "spaces": "sequence label c1 c2\na 01 0.5  -1\na 01 1.25  2\nb no 3 4000\n",
    "units": HEADER + ",,V,(m/s)\na,01,0.5,-1\na,01,1.25,2\nb,no,3,4000\n",
    "unused channel": "c0," + HEADER + "NaN,a,01,0.5,-1\nNaN,a,01,1.25,2\nNaN,b,no,3,4000\n",
    "joined files": HEADER + "a,01,0.5,-1\na,01,1.25,2\n" + HEADER + "b,no,3,4000\n",
    "the day": "day,"
    + HEADER
    + "2024-01-31,a,01,.5,-1\n2024-01-31,a,01,1.25,2\n1.2.24,b,no,3,4000\n",
    "by sample": ordered_by("Sample", 0, 1),
    "by dates under any name": ordered_by("Wann", "31.01.2024", "01.02.2024"),
    "by frame": ordered_by("frame", 9, 10),
    "by seconds": ordered_by("Time (s)", 0.5, 0.75),
    "by date": ordered_by("timestamp", "2024-01-31T23:59:59", "2024-02-01T00:00:00"),
    "by clock": ordered_by("time", "09:00:00.25", "09:00:00.5"),
}


@pytest.mark.parametrize("form", SAME_DATA)
def test_forms_of_one_table_read_alike(write, form):
    data, test = read_sequences(write("data.CSV", SAME_DATA[form]), need_labels=True)
    assert (frames(data), data.y.tolist(), test) == (FRAMES, ["01", "no"], None)


def test_notes_say_what_became_of_the_columns(write):
    data, _ = read_sequences(write("data.csv", SAME_DATA["remarks"]), need_labels=True)
    assert data.notes[0].endswith("are c1, c2")
    assert data.notes[1].endswith("left out the columns remarks")


def test_ids_may_restart_in_each_split(write):
    text = "sequence,label,speaker,split,c\n1,a,7,Train,1\n2,b,8,train,2\n1,b,9,TEST,3\n"
    train, test = read_sequences(write("data.csv", text), need_labels=True)
    assert (frames(train), train.speakers.tolist()) == ([[[1]], [[2]]], ["7", "8"])
    assert (frames(test), test.y.tolist()) == ([[[3]]], ["b"])
    assert test.names[0].endswith("data.csv, test sequence 1")


@pytest.mark.parametrize("text", ["sequence,c\na,1\n", "sequence,label,c\na,,1\n"])
def test_labels_are_optional_only_for_prediction(write, text):
    path = write("data.csv", text)
    data, _ = read_sequences(path, need_labels=False)
    assert (frames(data), data.y) == ([[[1]]], None)
    with pytest.raises(InputError, match="label"):
        read_sequences(path, need_labels=True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + "1,a,1,2\n1,b,1,2\n", "line 3: sequence 1 has label 'b' here but 'a' on line 2"),
        (HEADER + "1,a,1,2\n2,a,1,2\n1,b,1,2\n", "line 4: .*id of its own"),
        (HEADER + "1,a,1,2\n2,a,1,2\n1,a,1,2\n", "line 4: .*appears again.*'frame'"),
        (HEADER + "1,a,1,2\n,,1,2\n", "line 3: the sequence is blank"),
        (HEADER + "1,a,1,2\n1,a,1,\n", "line 3, column 'c2': the value is missing"),
        (HEADER + "1,a,1,2\n1,a,1,NaN\n", "line 3, column 'c2': the value is missing"),
        (HEADER + "1,a,1,-inf\n", "line 2, column 'c2': '-inf' is not a finite"),
        (HEADER + "1,a,1,2 V\n", "line 2, column 'c2': '2 V' is not"),
        (HEADER + "1,a,1,high\n1,a,1,2\n", "line 2, column 'c2': 'high' is not"),
        (HEADER + "1,a,1,1_2\n", "'1_2' is not"),
        (HEADER + "1,a,0,5,1,5\n", "line 2: the header has 4 columns"),
        (HEADER + '1,a,7,"1,234"\n', "line 2, column 'c2': '1,234' could be 1234"),
        (HEADER + "1,Wave,1,2\n2,wave,1,2\n", "sequence 2: the label 'wave' is 'Wave'"),
        (HEADER + "1,a,1,2\n1,a,1,3\n" * 9 + "1,a,1,-9999\n", "line 20, column 'c2': -9999 looks"),
        (HEADER + "1,a,1,2\n1,a,1\n", "line 3, column 'c2': the value is missing"),
        (HEADER + '1,a,1,2\n1,"a,1,2\n', "line 3: a quotation mark"),
        (HEADER + "1,3,1,2\n2,3.0,1,2\n", "sequence 2: the label '3.0' is '3'"),
        ("sequence;label;c\n1;a;1.234\n1;a;12\n", "line 2, column 'c': '1.234' could be 1234"),
        ("sequence,label,frame,c\n1,a,0,5\n1,a,0,6\n", "line 3: .*already has frame 0, on line 2"),
        ("sequence,label,T,c\n1,a,21,5\n1,a,20,6\n", "line 3: column 'T' does not rise"),
        ("sequence,label,split,c\n1,a,valid,5\n", "line 2: split is 'valid'"),
        ("id,label,split,c\n1,a,train,5\n1,a,test,5\n1,a,train,5\n", "line 4: .*back and forth"),
        ("sequence,label,,c\n1,a,4,5\n", "line 2: '4' is in a column with no name"),
        ("sequence,label,c,C\n1,a,4,5\n", "more than one column is named 'c'"),
        ("sequence,label\n1,a\n", "no channel"),
        ("label,c1,c2\na,1,2\n", "no column is named 'sequence'"),
        (HEADER, "no rows"),
    ],
)
def test_faults_are_named(write, text, message):
    with pytest.raises(InputError, match=rf"data\.csv.*{message}"):
        read_sequences(write("data.csv", text), need_labels=True)


def test_a_pair_of_files_is_matched_by_column_name(write, tmp_path):
    write("train.csv", "sequence,label,x,y\n1,a,1,2\n")
    write("test.csv", "sequence,label,Y,X\n1,a,2,1\n")
    train, test = read_sequences(tmp_path, need_labels=True)
    assert frames(train) == frames(test) == [[[1, 2]]]
    write("test.csv", "sequence,label,x,z\n1,a,1,2\n")
    with pytest.raises(InputError, match="only one of the two has 'y', 'z'"):
        read_sequences(tmp_path, need_labels=True)


NOISE = np.random.default_rng(0).normal(size=80).round(3)


@pytest.mark.parametrize(
    "counts", [np.arange(80), np.arange(80) % 8 * 0.5, np.cumsum(1 + np.abs(NOISE)), -np.arange(80)]
)
@pytest.mark.parametrize("name", ["sample", "n"])
def test_a_counter_is_no_channel_unless_asked_for(write, name, counts):
    rows = (f"{n // 8},{'ab'[n // 40]},{counts[n]},{NOISE[n]}\n" for n in range(80))
    path = write("data.csv", f"sequence,label,{name},ax\n" + "".join(rows))
    data, _ = read_sequences(path, need_labels=True)
    assert (data.channels, sorted(np.concatenate(data.x)[:, 0])) == (("ax",), sorted(NOISE))
    asked, _ = read_sequences(path, need_labels=True, inputs=[name, "ax"])
    np.testing.assert_array_equal(np.concatenate(asked.x), np.c_[NOISE, counts])
