"""Reading the user's data files."""

import csv
import gzip
import io
import itertools
import json
from pathlib import Path

import pandas as pd
import pytest
from sweeps.own.trainables.data.files import read_text
from sweeps.own.trainables.data.splits import find_files
from sweeps.own.trainables.tasks.pair_classification.examples import Columns, Reading, read_examples

from tests.support import plan, refusal, shared, write

HEADER = ["sentence1", "sentence2", "label"]
ROWS = [["怎么退款, 现在", 'say "hi"; now', "1"], ["null", "it's\u2028007", "0"], ["a", "b", "1"]]


def delimited(rows=ROWS, header=HEADER, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **dialect}).writerows([header, *rows])
    return text.getvalue()


def objects(label=str):
    return [dict(zip(HEADER, [one, two, label(y)], strict=True)) for one, two, y in ROWS]


def lines(label=str):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in objects(label))


def read(name, content, encoding=None, problem=None, **columns):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_examples({"train": Path(name)}, Reading(Columns(**columns), encoding, problem))


SAVED = {
    "plain.json": lines(),
    "numbers.jsonl": lines(int),
    "floats.jsonl": lines(float),
    "windows.jsonl": ("\n" + lines().replace("}\n", "} \r\n\r\n")).encode("utf-8-sig"),
    "array.json": json.dumps(objects(), indent=2),
    "indented.json": "\n".join(json.dumps(row, indent=2) for row in objects()),
    "misnamed.txt": lines(),
    "plain.csv": delimited(),
    "excel.csv": delimited(lineterminator="\r\n").encode("utf-8-sig"),
    "mac.csv": delimited(lineterminator="\r"),
    "semicolons.csv": "sep=;\n" + delimited([[a, b, f"{y},0"] for a, b, y in ROWS], delimiter=";"),
    "quoted.csv": delimited(quoting=csv.QUOTE_ALL),
    "titled.csv": "Export, March\n\n" + delimited() + ",,\n\n",
    "headers.csv": delimited(header=[" Sentence 1", "SENTENCE_2 ", "Label"]),
    "indexed.csv": delimited([[n, *row, ""] for n, row in enumerate(ROWS)], ["", *HEADER, ""]),
    "joined.csv": delimited(ROWS[:1]) + delimited(ROWS[1:]),
    "quoted.tsv": delimited(delimiter="\t"),
    "bare.tsv": "".join("\t".join(row) + "\n" for row in [HEADER, *ROWS]),
    "unicode.txt": delimited(delimiter="\t", lineterminator="\r\n").encode("utf-16"),
    "packed.jsonl.gz": gzip.compress(lines().encode()),
    "PACKED.CSV.GZ": gzip.compress(delimited(lineterminator="\r\n").encode("utf-8-sig")),
    "plain.parquet": pd.DataFrame(objects(int)).to_parquet(),
    "categories.parquet": pd.DataFrame(objects(), [7, 3, 5]).astype("category").to_parquet(),
}


@pytest.mark.parametrize("name", SAVED)
def test_how_a_file_was_saved_changes_nothing(name):
    examples = read(name, SAVED[name])
    train = examples.splits["train"]
    assert [[*texts, label] for texts, label in zip(train.texts, train.labels, strict=True)] == ROWS
    assert examples.labels.names == ["0", "1"]
    assert examples.digests == read("reference.json", lines()).digests


def test_bare_quotes_in_tsv_do_not_swallow_rows():
    train = read("t.tsv", 'text\tlabel\n"opens\ta\nmiddle\tb\ncloses"\ta\n').splits["train"]
    assert train.texts == [('"opens',), ("middle",), ('closes"',)]


def test_named_columns_single_sentences_and_many_labels():
    text = 'review,stars,x\n"two\nlines",10,\nb,2,\nc,Neutral,\nd,neutral ,\n'
    examples = read("t.csv", text, text="review", label="stars")
    assert examples.splits["train"].texts[0] == ("two\nlines",)
    assert examples.labels.names == ["2", "10", "Neutral"]


def test_a_legacy_encoding_is_named_and_never_guessed():
    content = delimited().encode("gb18030")
    assert "t.csv:2: this line is not utf-8 text" in refusal(read, "t.csv", content)
    assert read("t.csv", content, "gb18030").splits["train"].texts[0][0] == ROWS[0][0]


@pytest.mark.parametrize(
    ("content", "encoding", "text"),
    [
        (b"\xff\xfea\x00\x60\x4f", None, "a你"),
        (b"\xfe\xff\x00a\x4f\x60", "cp1252", "a你"),
        (b"\xef\xbb\xbf\xc3\xa9", "gb18030", "é"),
        (b"a\x00\x60\x4f", "utf-16-le", "a你"),
        (b"a\x00\x00\x00", "utf-32-le", "a"),
        (b"\x80", "latin1", "\x80"),  # a browser would give the euro sign
        (b"\x80", "cp437", "Ç"),  # which browsers do not know
    ],
)
def test_a_byte_order_mark_decides_and_else_pythons_codec_of_that_name(content, encoding, text):
    Path("t.txt").write_bytes(content)
    assert read_text(Path("t.txt"), encoding) == text


@pytest.mark.parametrize(
    ("content", "encoding", "expected"),
    [
        (b"\xff\xfe\x00\x00a\x00\x00\x00", None, "or utf-32.\nSave it as UTF-8."),
        (b"\xff\xfe\x00\x00a\x00\x00\x00", "utf-32", "or utf-32.\nSave it as UTF-8."),
        ("text".encode("utf-16-le"), None, "t.txt:1: this is not utf-8 text; it may be utf-16"),
        (b"\xef\xbb\xbfa\n\xff", "cp1252", "t.txt:2: this line is not utf-8 text"),
        (b"\xff\xfea\x00\n\x00b", None, "t.txt:2: this line is not utf-16-le text"),
        (b"a\n\x81", "cp1252", "t.txt:2: this line is not cp1252 text"),
        (b"\xe9", "ascii", "t.txt:1: this line is not ascii text"),
    ],
)
def test_text_that_would_be_misread_is_refused(content, encoding, expected):
    Path("t.txt").write_bytes(content)
    assert expected in refusal(read_text, Path("t.txt"), encoding)


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("t.json", lines() + '\n{"sentence1": "cut\n' + lines(), ["t.json:5: this row is not valid JSON"]),
        (
            "t.json",
            lines() + "[1]\n" + '{"sentence1": "a", "label": 1}',
            ["t.json:4: ", "5: this row has no text"],
        ),
        ("t.json", lines(lambda y: None), ["t.json:1: this row has no `label`", "t.json:3: "]),
        ("t.json", json.dumps(objects())[:-1], ["never closed"]),
        ("t.csv", delimited() + "a,b,c,1\n", ["t.csv:5: this row has 4 fields, and the header has 3"]),
        ("t.csv", delimited() + 'a,"b,1\nc,d,0\n', ["t.csv:5: the quotes of this row do not match"]),
        ("t.csv", delimited(header=[*HEADER[:2], "lable"]), ["no column `label`", "Did you mean `lable`?"]),
        ("t.csv", delimited(ROWS[1:], ROWS[0]), ["t.csv:1: there is no column", "add a header above it"]),
        ("t.csv", delimited(header=[*HEADER, "label"]), ["the header has `label` twice"]),
        ("t.csv", delimited(ROWS[:1]), ["all rows have the same label"]),
        ("t.csv", delimited() + "a,b,#DIV/0!\n", ["t.csv:5: this row has no `label`"]),
        ("t.csv", delimited() + "a,b,about 1\n", ["t.csv:5: the label `about 1` is in this row alone"]),
        ("t.csv", delimited([]), ["has no rows"]),
        ("t.csv", "", ["the file is empty"]),
        ("t.csv", b"PK\x03\x04", ["a workbook"]),
        ("t.json.gz", SAVED["packed.jsonl.gz"][:-9], ["not a whole gzip file"]),
        ("t.json.gz", lines(), ["take `.gz` off its name"]),
        ("t.json", SAVED["packed.jsonl.gz"], ["End its name in `.gz`"]),
        ("t.parquet", SAVED["plain.parquet"][:-9], ["cannot be read as Parquet"]),
        (
            "t.parquet",
            pd.DataFrame(objects({"1": 1}.get)).to_parquet(),
            ["t.parquet:2: this row has no `label`"],
        ),
        ("t.json", lines() + "{\n" * 5000, ["more rows are malformed"]),
    ],
    ids=itertools.count(),
)
def test_malformed_files_are_refused_by_line(name, content, expected):
    message = refusal(read, name, content)
    assert all(part in message for part in expected), message


def test_a_plan_lists_the_problems_of_all_splits():
    write("data/train.jsonl", lines())
    write("data/validation.csv", delimited([["a", "b", "2"]]))
    write("data/test.tsv", "sentence1\tsentence2\na\t\n")
    message = refusal(
        plan,
        """
        trainable: pair_classification
        params: {model: {layers: 1, hidden: 8, heads: 2}, data: data}
        objective: {metric: f1, mode: max}
        """,
    )
    assert "validation.csv:2: the label `2` is not in the training data" in message
    assert "test.tsv:2: this row has no text in `sentence2`" in message


@pytest.mark.parametrize(
    ("folder", "sizes", "labels"),
    [
        ("afqmc", [34334, 4316, 3861], ["0", "1"]),
        ("glue/RTE", [2490, 277], ["entailment", "not_entailment"]),
        ("glue/WNLI", [635, 71, 146], ["0", "1"]),
    ],
)
def test_real_data(folder, sizes, labels):
    examples = read_examples(find_files(str(shared(f"data/{folder}"))), Reading())
    assert ([len(split.texts) for split in examples.splits.values()], examples.labels.names) == (
        sizes,
        labels,
    )


def test_a_folder_as_the_hub_has_it_or_half_unpacked():
    for name in ("train-00000-of-00001.parquet", "validation.jsonl.gz", "test.csv.gz", "test.csv"):
        write(f"data/{name}", "")
    assert [file.name for file in find_files("data").values()] == [
        "train-00000-of-00001.parquet",
        "validation.jsonl.gz",
        "test.csv",
    ]


def labelled(*labels):
    return "text,label\n" + "".join(f"row {n},{label}\n" for n, label in enumerate(labels))


@pytest.mark.parametrize(
    ("labels", "classes", "left_out"),
    [
        (
            ["yes", "no", "-", "-"],
            ["no", "yes"],
            "`-` stands for no label in 2 rows of t.csv, from line 4 on",
        ),
        ([0, 1, "?", 1], ["0", "1"], "`?` stands for no label in 1 row"),
        ([0, 1, 2] * 20 + [-1], ["0", "1", "2"], "`-1` stands for no label in 1 row"),
        (["+", "-", "0", "0"], ["0", "+", "-"], None),
        (["x", "-"], ["-", "x"], None),
        ([-1, 0, 1] * 20, ["-1", "0", "1"], None),
        ([1] * 60 + [-1], ["-1", "1"], None),
    ],
)
def test_a_placeholder_is_no_class(labels, classes, left_out):
    examples = read("t.csv", labelled(*labels))
    assert examples.labels.names == classes
    assert len(examples.splits["train"].texts) == sum(str(label) in classes for label in labels)
    assert [left_out in note.cause for note in examples.notes] == [True] * bool(left_out)


def test_a_placeholder_in_the_dev_file_alone():
    files = {"train": write("t.csv", labelled(0, 1)), "dev": write("d.csv", labelled(1, -1, "-", 0))}
    assert read_examples(files, Reading()).splits["dev"].texts == [("row 0",), ("row 3",)]


def test_scores_are_not_classes():
    files = {"train": write("t.csv", labelled(0.4, 1.8, 3)), "dev": write("d.csv", labelled(2.2))}
    assert "t.csv:1: `label` holds scores" in refusal(read_examples, files, Reading())
    assert "t.csv:1: `label` holds scores" in refusal(read, "t.csv", labelled(*(n / 7 for n in range(50))))
    assert "`problem: regression`" in refusal(read, "t.csv", labelled(1, 1.5, 2))
    assert read("t.csv", labelled(1, 1.5, 2), problem="single_label").labels.names == ["1", "2", "1.5"]


def test_columns_that_are_not_read_are_named():
    (note,) = read("t.csv", ",idx,question,sentence,label\n0,0,q,a,0\n1,1,q,b,1\n").notes
    assert note.cause == "Of t.csv, these columns are not read: `question`"
