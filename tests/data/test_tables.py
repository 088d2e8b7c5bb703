"""One table in every form that people save it, and the files that must be refused."""

import datetime
import json
import unicodedata
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

from bayesdsl.data import Data, Dataset, load
from bayesdsl.errors import DataError, ModelError

WANTED = {"병원", "혈압 변화", "day", "ok", "a", "b"}
CLEAN = "병원,혈압 변화,day,ok\n서울,-9.5,2024-01-15,yes\n부산,1200.25,2024-02-03,no\n서울,,2024-03-20,yes\n"
TYPED = {
    "병원": ["서울", "부산", "서울"],
    "혈압 변화": [-9.5, 1200.25, None],
    "day": [datetime.datetime(2024, 1, 15), datetime.datetime(2024, 2, 3), datetime.datetime(2024, 3, 20)],
    "ok": [True, False, True],
}
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def assert_is_the_table(dataset: Dataset) -> None:
    (table,) = dataset.tables
    codes, labels = table.columns["병원"].labels()
    assert (codes.tolist(), labels) == ([1, 0, 1], ("부산", "서울"))
    np.testing.assert_array_equal(table.columns["혈압 변화"].numbers(), [-9.5, 1200.25, np.nan])
    assert table.columns["day"].numbers().tolist() == [45306, 45325, 45371]
    assert table.columns["ok"].numbers().tolist() == [1, 0, 1]


def read(folder: Path, content: str | bytes, name: str = "data.csv", **options: str) -> Dataset:
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return load(folder / name, wanted=WANTED | {"x", "y"}, **options)


def workbook(path: Path, **sheets: list[list[object]]) -> Path:
    book = openpyxl.Workbook(write_only=True)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


FORMS = {
    "clean": CLEAN,
    "bom and crlf": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "old mac": CLEAN.replace("\n", "\r"),
    "cp949": CLEAN.encode("cp949"),
    "utf-16 tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "decomposed": unicodedata.normalize("NFD", CLEAN),
    "european": EUROPEAN,
    "european with a title that has commas": "Trial 7, Seoul, 2024\n\n" + EUROPEAN.replace("1200", "1.200"),
    "separator line": "sep=;\n" + EUROPEAN,
    "titles": '"Blood" pressure,,,\nday,17,,\n,,,\n' + CLEAN,
    "two headers": "who,what,when,how\n" + CLEAN,
    "empty rows": CLEAN.replace("\n부산", "\n,,,\n  \n\n부산") + ",,,\n\n",
    "spaces": CLEAN.replace(",", " , "),
    "quoted": "\n".join(",".join(f' "{cell}" ' for cell in line.split(",")) for line in CLEAN.splitlines()),
    "thousands": CLEAN.replace("1200.25", '"1,200.25"'),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "a wrapped header": CLEAN.replace("혈압 변화", '"혈압\n변화"'),
    "a messy unused column": CLEAN.replace("ok\n", "ok,note\n")
    .replace("yes\n", 'yes,"1,2\n3"\n')
    .replace("no\n", "no,?\n"),
    "serial dates": CLEAN.replace("2024-01-15", "45306").replace("2024-02-03", "45325").replace("2024-03-20", "45371"),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_saved_form_gives_the_same_table(form: str, tmp_path: Path) -> None:
    assert_is_the_table(read(tmp_path, FORMS[form]))


def test_typed_sources_give_the_same_table(tmp_path: Path) -> None:
    frame = pd.DataFrame(TYPED)
    frame.to_parquet(tmp_path / "data.parquet")
    (tmp_path / "records.json").write_text(frame.to_json(orient="records", date_format="iso"))
    (tmp_path / "data.json").write_text(json.dumps(TYPED, default=str))
    rows = [["A title"], [], list(TYPED), *map(list, zip(*TYPED.values(), strict=True))]
    workbook(tmp_path / "data.XLSX", notes=[["Read me"], ["first"]], trial=rows)
    frames = [frame, frame.convert_dtypes(), frame.set_index("병원"), frame.astype({"병원": "category"})]
    sources: list[Data] = [TYPED, dict(frame.items()), {"trial": frame}, *frames, *tmp_path.iterdir()]
    for source in sources:
        assert_is_the_table(load(source, wanted=WANTED))


def test_line_numbers_count_titles_empty_rows_and_cells_of_several_lines(tmp_path: Path) -> None:
    (table,) = read(tmp_path, 'Title\n\nx,note\n1,"two\nlines"\n\nbad,\n').tables
    with pytest.raises(DataError, match=r"^data\.csv:7: column `x` has `bad`"):
        table.columns["x"].numbers()


def test_one_column_with_decimal_commas_and_an_empty_cell(tmp_path: Path) -> None:
    np.testing.assert_array_equal(
        read(tmp_path, 'x\n1,5\n""\n2\n\n').tables[0].columns["x"].numbers(), [1.5, np.nan, 2]
    )


def test_labels_that_are_names_in_the_model_are_not_a_header(tmp_path: Path) -> None:
    assert read(tmp_path, "home,away,y\na,b,1\nb,a,2\n").tables[0].columns["y"].numbers().tolist() == [1, 2]


def test_a_point_is_doubted_only_where_it_may_group_thousands(tmp_path: Path) -> None:
    assert read(tmp_path, "x;y\n1.234;0.5\n").tables[0].columns["x"].numbers().tolist() == [1.234]
    dataset = read(tmp_path, "x;y\n1.234;0,5\n987;2\n")
    for each in (dataset, Dataset.from_arrays(dataset.to_arrays())):
        with pytest.raises(DataError, match=r"could be 1\.234 or 1234"):
            each.tables[0].columns["x"].numbers()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "data.csv: the file is empty"),
        ("x,y\n", "no rows of data"),
        ("1.5,2\n3,4\n", "no header"),
        ("x,x\n1,2\n", "`x` is there 2 times"),
        ("x,y\n1,2\n1,5,2\n", "data.csv:3: the header has 2 cells but this row has 3"),
        ("x,y,z\n1,2,3\n1,2\n", "data.csv:3: the header has 3 cells but this row has 2"),
        ('x,y\n1,"a\n2,b\n3,c\n', r'data.csv:2: a quote \("\) opens here'),
        ("x,y\na,b\nx,y\nc,d\n", "data.csv:3: the header is repeated"),
        ("g,y\nn,1\ns,2\nTotal,3\n", "data.csv:4: this looks like a row of totals"),
        ("g,y\nn,1\ns,2\n평균,1.5\n", "data.csv:4: this looks like a row of totals"),
        ("g,y\nn,1\ns,2\ne,3\nw,4\n,10\n", "data.csv:6: this looks like a row of totals"),
        ("g,y\nn,1\ns,2\n,\nSource: the registry,\n", "data.csv:5: this looks like a note"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "not a text file"),
    ],
)
def test_refusal(content: str | bytes, message: str, tmp_path: Path) -> None:
    with pytest.raises(DataError, match=message):
        read(tmp_path, content)


@pytest.mark.parametrize("content", ["g,y\nldl,1\nhdl,2\ntotal,7\n", "x,y\n1,5\n2,6\n3,\n", "g,y\nn,1\ns,2\nnew,\n"])
def test_a_last_row_that_is_data_is_kept(content: str, tmp_path: Path) -> None:
    assert read(tmp_path, content).tables[0].length == 3


def test_the_encoding_can_be_named(tmp_path: Path) -> None:
    assert_is_the_table(read(tmp_path, CLEAN.encode("johab"), encoding="johab"))
    with pytest.raises(DataError, match=r"data\.csv:1: this is not utf-8 text.*--encoding"):
        read(tmp_path, CLEAN.encode("cp949"), encoding="utf-8")
    with pytest.raises(DataError, match="not a known encoding"):
        read(tmp_path, CLEAN, encoding="korean-ish")


def test_a_label_far_down_a_file_decides_its_encoding(tmp_path: Path) -> None:
    content = "x,y\n" + "Seoul National University Hospital,1\n" * 8000 + "부산대학교 병원 내과,2\n"
    assert read(tmp_path, content.encode("cp949")).tables[0].columns["x"].labels()[1][1] == "부산대학교 병원 내과"


@pytest.mark.parametrize("labels", [("남", "여"), ("경증", "중증"), ("생존", "사망")])
def test_two_korean_labels_repeated_are_read_as_korean(labels: tuple[str, str], tmp_path: Path) -> None:
    content = "x,y\n" + "".join(f"{label},1.5\n" for label in labels * 30)
    assert set(read(tmp_path, content.encode("cp949")).tables[0].columns["x"].labels()[1]) == set(labels)


def test_an_error_in_a_workbook_is_not_an_empty_cell(tmp_path: Path) -> None:
    dataset = load(workbook(tmp_path / "data.xlsx", only=[["x"], [1], ["#DIV/0!"]]), wanted={"x"})
    with pytest.raises(DataError, match=r"^data\.xlsx:3: column `x` has `#DIV/0!`"):
        dataset.tables[0].columns["x"].numbers()


def test_two_sheets_with_the_columns_need_a_choice(tmp_path: Path) -> None:
    path = workbook(tmp_path / "data.xlsx", before=[["x"], [1]], after=[[], [None, "x"], [None, "two"]])
    with pytest.raises(DataError, match=r"each of the sheets `before`, `after`.*--sheet"):
        load(path, wanted={"x"})
    with pytest.raises(DataError, match=r"^data\.xlsx\[after\]:3: column `x` has `two`"):
        load(path, wanted={"x"}, sheet="after").tables[0].columns["x"].numbers()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("data.xlsx", "x,y\n1,2\n", "cannot be read as a workbook"),
        ("data.parquet", "x,y\n1,2\n", "cannot be read as Parquet"),
        ("data.json", '{"x": [1, 2,]}', "data.json:1:1[23]: this is not JSON"),
        ("data.json", '{"x": [[1, 2], [3]]}', "rows of `x` differ in length"),
        ("data.json", '{"x": 1, "x": 2}', "`x` is there 2 times"),
        ("data.json", '{"x": {"a": 1}}', "`x` is a dict"),
        ("data.json", "[1, 2]", "names and values"),
        ("data.json", "[" * 100_000, "nested too deeply"),
    ],
    ids=lambda value: value[:20],
)
def test_refusal_of_other_formats(name: str, content: str, message: str, tmp_path: Path) -> None:
    with pytest.raises(DataError, match=message):
        read(tmp_path, content, name)


def test_json_gives_scalars_matrices_and_a_table_for_each_length(tmp_path: Path) -> None:
    dataset = read(tmp_path, '{"N": 2, "x": [1, 2], "y": [3, null], "z": [5], "M": [[1, 2]], "about": {}}', "d.json")
    assert [(list(table.columns), table.positional) for table in dataset.tables] == [(["x", "y"], True), (["z"], True)]
    assert {name: each.tolist() for name, each in dataset.arrays.items()} == {"N": 2, "M": [[1, 2]]}


def test_settings() -> None:
    assert load({"K": 2}, wanted={"K"}, settings={"K": "3"}).arrays["K"] == 3
    with pytest.raises(ModelError, match="--set K: `three` is not a number"):
        load(None, wanted=(), settings={"K": "three"})
    with pytest.raises(ModelError, match="has a column of that name"):
        load({"K": [1]}, wanted=(), settings={"K": 3})


def test_a_missing_file_is_matched_with_a_near_name(tmp_path: Path) -> None:
    (tmp_path / "trial.csv").touch()
    with pytest.raises(DataError, match=r"no such file\. Did you mean `trial\.csv`"):
        load(tmp_path / "trail.csv", wanted=())
