import pytest

from luxloop.host.data.formats.table import read_table
from luxloop.spec.errors import InputError


@pytest.fixture
def table_of(tmp_path):
    def read(content):
        path = tmp_path / "table.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path)

    return read


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ("path,label\na.wav,yes\nb.wav,no\n", [2, 3]),
        ("\ufeffpath;label\r\na.wav;yes\r\nb.wav;no", [2, 3]),
        ("path\tlabel\ra.wav\tyes\rb.wav\tno\r", [2, 3]),
        ('path, label\n\n a.wav , "yes"\n,\nb.wav,no\n\n', [3, 5]),
        ("Takes, cut, by hand\n\npath,label\na.wav,yes\nb.wav,no\n", [4, 5]),
        ("sep=;\nTakes;;\npath;label;\na.wav;yes;\nb.wav;no;\n", [4, 5]),
        ("# path,label\na.wav,yes\npath,label\nb.wav,no\n", [2, 4]),
    ],
)
def test_ways_of_saving_give_the_same_cells_and_true_line_numbers(table_of, text, lines):
    table = table_of(text)
    assert table.header == ["path", "label"]
    assert list(table.rows()) == [(lines[0], ["a.wav", "yes"]), (lines[1], ["b.wav", "no"])]


def test_columns_are_found_in_any_case(table_of):
    table = table_of("Label,FILE\nyes,a.wav\n")
    assert (table.column("path", "file"), table.column("speaker")) == (1, None)


def test_a_column_named_twice_is_refused(table_of):
    with pytest.raises(InputError, match="more than one column is named 'label'"):
        table_of("path,label,Label\na.wav,1,2\n").column("label")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("path,label\na.wav,yes\nb.wav\n", "line 3: the header has 2 columns.*'b.wav' has 1"),
        ("path,label\na.wav,yes,please\n", "line 2: .* has 3; .*quotes"),
        ('path,label\na.wav,"yes\nb.wav,no\n', "line 2: .*quotation mark"),
        ("\n\n", "empty"),
        ("path,label\na.wav,zéro\n".encode("cp1252"), "not UTF-8"),
        ("path,label\n".encode("utf-16"), "not UTF-8"),
    ],
)
def test_faults_are_named(table_of, content, message):
    with pytest.raises(InputError, match=rf"table\.csv.*{message}"):
        list(table_of(content).rows())
