import pytest

from luxloop.host.data.formats.read import read_sequences
from luxloop.spec.errors import InputError

HEADER = "# Two channels\n@problemName Toy\n@dimensions 2\n@classLabel true Up 02\n@data\n"
TOY = HEADER + "1,2,3:4,5,6:Up\n7:8.5:02\n"


@pytest.mark.parametrize(
    "text",
    [
        TOY,
        "\ufeff" + TOY.replace("\n", " \r\n\r\n"),
        TOY.replace("@data", "@DATA").replace(",", ", ").replace(":", " : "),
        TOY.replace("7:8.5", "7,?,?:8.5,NaN,NaN"),
    ],
)
def test_channels_become_columns(write, text):
    data, test = read_sequences(write("Toy_TEST.ts", text), need_labels=True)
    assert [x.tolist() for x in data.x] == [[[1, 4], [2, 5], [3, 6]], [[7, 8.5]]]
    assert (data.y.tolist(), test) == (["Up", "02"], None)
    assert bool(data.notes) == ("?" in text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("@univariate true\n@classLabel false\n@data\n1,2\n", "no labels"),
        ("@targetLabel true\n@data\n1,2:0.75\n", "regression targets"),
    ],
)
def test_files_with_no_classes_serve_only_for_prediction(write, text, message):
    path = write("toy.ts", text)
    data, _ = read_sequences(path, need_labels=False)
    assert (data.x[0].tolist(), data.y) == ([[1], [2]], None)
    with pytest.raises(InputError, match=message):
        read_sequences(path, need_labels=True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + "1,2,3:4,?,6:Up\n", "line 6, channel 2, frame 2: the value is missing"),
        (HEADER + "1,2,3:4,5:Up\n", "line 6: channel 2 has 2 values"),
        (HEADER + "1,2,3:4,5", "line 6: 1 channels, where 2 .*cut short"),
        (HEADER + "1:2:Down\n", "line 6: the label 'Down' is not among"),
        ("@equalLength true\n@seriesLength 3\n" + TOY, "line 9: 1 frames.*promises 3"),
        ("@timeStamps true\n" + HEADER + "(0,1):(0,2):Up\n", "time stamps"),
        (TOY.replace("@dimensions 2", "@dimensions two"), "'two'; write a whole number"),
        ("@classLabel true a\n@data\n1:2:a\n1:2:a\n1:a\n", "sequence 3: 1 channels"),
        ("@data\n1,2:3\n", "line 1: no '@classLabel true'"),
        ("export const a = 1;\n", "line 1: .*before @data"),
        (HEADER, "no sequences"),
        ("", "no @data"),
    ],
)
def test_faults_are_named(write, text, message):
    with pytest.raises(InputError, match=rf"toy\.ts.*{message}"):
        read_sequences(write("toy.ts", text), need_labels=True)
