"""However a table was saved, the command gives the clean table's fit or says what is in the way."""

import io
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

from thetahat.cli.files.spelling import numeral

GENERATOR = np.random.default_rng(8)
X, G = GENERATOR.normal(size=24).round(2), np.array(["a", "b"] * 12)
Y = (10 + 2 * X + (G == "b") + GENERATOR.normal(size=24)).round(2)
ROWS = [[f"{y:.2f}", f"{x:.2f}", g] for y, x, g in zip(Y, X, G, strict=True)]
FRAME = pd.DataFrame({"y": Y, "x": X, "g": G})
QUICKLY = "-f normal --method wald --json"


def text(separator=",", header=("y", "x", "g"), mark=".", end="\n", cell="{}"):
    body = [[item.replace(".", mark) for item in row] for row in ROWS]
    return "".join(separator.join(map(cell.format, row)) + end for row in [header, *body])


def with_line(whole, number, line):
    lines = whole.splitlines(keepends=True)
    return "".join([*lines[: number - 1], line + "\n", *lines[number - 1 :]])


def saved(content, name="data.csv"):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def assert_is_least_squares(result, dropped=0):
    coefficients = np.linalg.lstsq(np.c_[np.ones(24), X, G == "b"], Y)[0]
    np.testing.assert_allclose([*result["params"].values()][:3], coefficients, rtol=1e-9)
    assert result["n"] == 24
    assert [line.split()[0] for line in result["model"] if "dropped" in line] == [str(dropped)] * (
        dropped > 0
    )


FORMS = {
    "tabs": text("\t"),
    "bars": text("|"),
    "aligned with spaces": text("   ", cell=" {}"),
    "padded with spaces, on windows": with_line(text("  ", cell=" {} ", end="\r\n"), 6, "   "),
    "spaces, and quoted spaces": text(" ", cell='"{}"').replace('"a"', '"a  1"'),
    "decimal commas": text(";", mark=","),
    "decimal commas and tabs": text("\t", mark=","),
    "decimal commas in quotes": text(mark=",", cell='"{}"'),
    "semicolons and points": text(";"),
    "windows": text(end="\r\n"),
    "old mac": text(end="\r"),
    "no last line end": text().rstrip(),
    "bom": text().encode("utf-8-sig"),
    "utf-16": text("\t", end="\r\n").encode("utf-16"),
    "utf-16 big-endian": ("\ufeff" + text("\t")).encode("utf-16-be"),
    "stray spaces": text(cell="  {} "),
    "quotes after spaces": text(", ", cell='"{}"'),
    "no-break spaces": text(cell="{}\xa0"),
    "typographic minus": text().replace("-", "\N{MINUS SIGN}"),
    "capitals": text(header=("Y", "X", "G")),
    "title": "Trial 7, spring; second run\n\n" + text(),
    "padded title": "Trial 7;;\n;;\nExported;2024;\n" + text(";", mark=","),
    "title that names the columns": "y by x and g\n" + text(),
    "two-row header": "outcome,inputs,inputs\n" + text(),
    "comments": "# logger 4\n# rate, 10\n" + text() + "# end\n",
    "separator line": "sep=;\n" + text(";"),
    "units": with_line(text(), 2, "kg,m,"),
    "blank rows": with_line(with_line(with_line(text(), 5, ""), 9, ",,"), 12, "  ") + ",,\n\n",
    "footnote": text() + "\nSource: our own records\n",
    "padded footnote": text() + ",,\nSource: our own records,,\n",
    "trailing separator": text(end=",\n"),
    "trailing separator below the header": text(end=",\n").replace("g,", "g", 1),
    "pandas index": FRAME.to_csv(),
    "row names from R": "y x g\n" + "".join(f'"{i}" {" ".join(row)}\n' for i, row in enumerate(ROWS)),
    "line breaks in a cell": FRAME.assign(remark="one,\ntwo").to_csv(index=False),
    "faults in an unused column": FRAME.assign(z=["oops", "1,234", *[1] * 22]).to_csv(index=False),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_of_text_gives_the_clean_fit(thetahat, either_size, form):
    assert_is_least_squares(thetahat(f"fit {saved(FORMS[form])} 'y ~ x + g' {QUICKLY}").json)


@pytest.mark.parametrize(
    ("encoding", "header"),
    [
        ("cp932", ("体重", "身長", "性別")),
        ("cp949", ("몸무게", "나이", "성별")),
        ("cp1252", ("Größe", "durée", "année")),
        ("utf-16", ("вес тела", "рост", "пол")),
        ("utf-8", ("body mass (kg)", "Sepal.Length", "class")),
        ("utf-8", ("yield", "dose µg/l", "a-b")),
        ("utf-8", ("वज़न", "ऊँचाई", "लिंग")),
    ],
)
def test_names_in_any_script_work_in_a_formula(thetahat, either_size, encoding, header):
    file = saved(text(header=header).encode(encoding))
    assert_is_least_squares(thetahat("fit {} '{} ~ {} + {}' {}".format(file, *header, QUICKLY)).json)


@pytest.mark.parametrize("name", ["dose µg", "µg", "exp", "m²", "x.1"])
def test_odd_names_work_inside_a_function(thetahat, name):
    file = saved(text(header=("y", name, "g g")))
    assert_is_least_squares(thetahat(f"fit {file} 'y ~ np.log(np.exp({name})) + C(g g)' {QUICKLY}").json)


def test_a_code_page_is_found_far_down_a_file(thetahat):
    file = saved(("y,g\n" + "1,a\n2,a\n" * 60_000 + "3,männlich\n4,männlich\n").encode("cp1252"))
    assert thetahat(f"fit {file} 'y ~ g' {QUICKLY}").json["params"]["g[T.männlich]"] == pytest.approx(2)


def test_another_code_page_needs_its_name(thetahat):
    file = saved(text(header=("вес", "x", "g")).encode("cp1251"))
    assert "--encoding" in thetahat(f"fit {file} 'вес ~ x + g' {QUICKLY}").error
    assert_is_least_squares(thetahat(f"fit {file} 'вес ~ x + g' {QUICKLY} --encoding cp1251").json)


def workbook(name, **sheets):
    with xlsxwriter.Workbook(name) as book:
        for title, (top, left, rows) in sheets.items():
            sheet = book.add_worksheet(title)
            for number, row in enumerate(rows):
                sheet.write_row(top + number, left, row)
            if rows and rows[-1][0] == "#DIV/0!":
                sheet.write_formula(top + len(rows) - 1, left, "=1/0", None, "#DIV/0!")
    return name


CELLS = [["y", "x", "g"], *FRAME.to_numpy().tolist()]


@pytest.mark.parametrize(
    "sheets",
    [
        {"data": (0, 0, CELLS)},
        {"data": (3, 2, [["Trial 7"], [], *CELLS[:9], [], *CELLS[9:], [], ["Source: our own records"]])},
        {"empty": (0, 0, []), "about": (0, 0, [["What this is"]]), "data": (0, 0, CELLS)},
        {"data": (0, 0, [CELLS[0], *ROWS])},
    ],
)
def test_workbooks(thetahat, sheets):
    assert_is_least_squares(thetahat(f"fit {workbook('BOOK.XLSX', **sheets)} 'y ~ x + g' {QUICKLY}").json)


def test_a_workbooks_sheets_and_faults_are_named(thetahat):
    file = workbook("book.xlsx", good=(0, 0, CELLS), bad=(2, 1, [*CELLS, ["#DIV/0!", 1, "a"]]))
    assert "'good'" in thetahat(f"fit {file} y {QUICKLY}").err
    assert "row 28 is '#DIV/0!'" in thetahat(f"fit {file} y {QUICKLY} --sheet BAD").error
    assert "Did you mean 'good'" in thetahat(f"fit {file} y {QUICKLY} --sheet god").error
    assert "workbook" in thetahat(f"fit {saved(Path(file).read_bytes()[:900])} y {QUICKLY}").error


@pytest.mark.parametrize("types", [{}, {"g": "category", "x": "str"}])
def test_parquet_from_a_file_and_a_pipe(thetahat, monkeypatch, types):
    data = pd.concat([FRAME, pd.DataFrame({"g": ["a"]})], ignore_index=True).astype(types).to_parquet()
    assert_is_least_squares(thetahat(f"fit {saved(data, 'd.PARQUET')} 'Y ~ x + g' {QUICKLY}").json, 1)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
    assert_is_least_squares(thetahat(f"fit - 'y ~ .' {QUICKLY}").json, 1)
    assert "damaged" in thetahat(f"fit {saved(data[:-20])} y {QUICKLY}").error


@pytest.mark.parametrize(
    "above",
    ["", "level\n", "sep=;\nlevel\n", "```csv\nlevel\n", "sea level\n", "Tides at the pier, 1990\n\nlevel\n"],
)
@pytest.mark.parametrize("mark", ".,")
def test_one_column_needs_no_name(thetahat, either_size, above, mark):
    file = saved(above + "".join(f"{y:.2f}\n".replace(".", mark) for y in Y))
    result = thetahat(f"fit {file} {QUICKLY}").json
    assert (result["n"], result["params"]["mean"]) == (24, pytest.approx(Y.mean(), rel=1e-12))


def test_columns_with_no_header(thetahat):
    assert thetahat(f"fit {saved('1' + chr(10) + '3')} level {QUICKLY}").json["params"]["mean"] == 2
    assert_is_least_squares(thetahat(f"fit {saved(text()[6:])} 'V1 ~ V2 + V3' {QUICKLY}").json)


def test_the_spellings_of_missing_are_dropped_and_counted(thetahat, either_size):
    gaps = ["", " ", "NA", "N/A", "n/a", "NaN", "null", "NULL", "None", ".", "-", "?", "#N/A", "-999.0"]
    file = saved(text() + "".join(f"1,{gap},a\n" for gap in gaps) + "1,2,NA\n1,2\n")
    assert_is_least_squares(thetahat(f"fit {file} 'y ~ x + g' {QUICKLY} --missing -999").json, 16)


def test_a_level_may_look_like_a_gap(thetahat, either_size):
    assert_is_least_squares(thetahat(f"fit {saved(text().replace('b', 'zero').replace('a', 'None'))} "
                                     f"'y ~ x + g' {QUICKLY}").json)  # fmt: skip
    file = saved(text().replace("a", "EU").replace("b", "NA"))
    assert "--not-missing" in thetahat(f"fit {file} 'y ~ x + g' {QUICKLY}").err
    assert_is_least_squares(thetahat(f"fit {file} 'y ~ x + g' {QUICKLY} --not-missing NA").json)


@pytest.mark.parametrize(
    ("content", "options", "values"),
    [
        ('y,g\n"1,234.5",a\n12,b\n', "", [1234.5, 12]),
        ("y;g\n1.234,5;a\n12;b\n", "", [1234.5, 12]),
        ("y;g\n1\u202f234,5;a\n12;b\n", "", [1234.5, 12]),
        ("y;g\n1'234.5;a\n12;b\n", "", [1234.5, 12]),
        ("y;g\n1,234;a\n2,345;b\n", "", [1.234, 2.345]),
        ("y,g\n1.234,a\n500,b\n", "", [1.234, 500]),
        ("y g\n1.234 a\n123.456 b\n", "", [1.234, 123.456]),
        ("y\n1.234\n2.345\n3\n", "", [1.234, 2.345, 3]),
        ('y,x\n"1,234",0.5\n12,2.5\n', "", [1234, 12]),
        ("y;x\n1.234;0,5\n12;2,5\n", "", [1234, 12]),
        ('y,g\n"1,234",a\n"1,234,567",b\n', "", [1234, 1234567]),
        ('y,g\n"1,234",a\n12,b\n', "--decimal .", [1234, 12]),
        ('y,g\n"1,234",a\n12,b\n', "--decimal ,", [1.234, 12]),
        ("4,5\n6,1\n", "--decimal ,", [4.5, 6.1]),
        ("y\n12%\n20.5%\n", "", [0.12, 0.205]),
        ('y\n"$1,200.50"\n-$3\n', "", [1200.5, -3]),
        ("y\nTRUE\nfalse\nYes\n", "", [1, 0, 1]),
        ("y\n\uff11\uff12\n1E2\n", "", [12, 100]),
        (",y\n0,1.5\n1,2\n", "", [1.5, 2]),
        ("y\n(m)\n1\n2\n", "", [1, 2]),
        ("g,y\na,1\nb,2\nTotal,3\n", "--skip 4", [1, 2]),
        ("g,y\na,1\nb,2\nTotal,3\n", "--skip 0", [1, 2, 3]),
        ("y\n1\nlost\nlost\n2\n", "--skip 3-4", [1, 2]),
        ("y,x\n8,8\ny,x\n1,1\n2,2\n", "--header 3", [1, 2]),
    ],
)
def test_numbers_as_people_write_them(thetahat, either_size, content, options, values):
    result = thetahat(f"fit {saved(content)} y {QUICKLY} {options}").json
    assert result["n"] == len(values)
    assert result["params"] == pytest.approx({"mean": np.mean(values), "sd": np.std(values)})


@pytest.mark.parametrize(
    ("content", "formula", "words"),
    [
        (with_line(text(), 2, "abc,1,a"), "y", "'y' must hold numbers, but row 2 is 'abc'"),
        (with_line(text(), 9, "1,abc,a"), "y ~ x", "'x' must hold numbers, but row 9 is 'abc'"),
        ("Title\n\n" + with_line(text(), 4, "") + "1,abc,a\n", "y ~ .", "row 29 is 'abc'"),
        ("y,x\n1,0\n2,1\n3,one\n4,1\n", "y ~ x", "row 4 is 'one'"),
        ("y\nabc\n1\n2\n", "y", "row 2 is 'abc'"),
        ("y\nabc\n1\n2\n", "", "row 1 ('y') or row 2 ('abc')"),
        ("1\n2\nabc\n3\n", "", "row 3 is 'abc'"),
        ("y\n1\n2\n\nabc\n", "y", "row 5 is 'abc'"),
        ("y\n1\n2\n#VALUE!\n", "y", "row 4 is '#VALUE!'"),
        ("y\n1\n2\n1_0\n", "y", "row 4 is '1_0'"),
        ("y\n1\n2\n" + "1" * 100_000 + "x", "y", "row 4"),
        ("y\n1\n2\n3²\n", "y", "row 4 is '3²'"),
        ("y\n1.5\n2.5\n3,5\n4.5\n", "y", "row 2 is '1.5', but row 4 is '3,5'"),
        ("y\n1\n2\n3%\n", "y", "two ways"),
        ('y,g\n12,a\n"1,234",b\n', "y", "row 3 is '1,234', which may be 1.234 or 1234. Add --decimal"),
        ("y\n1,234\n2,345\n", "y", "--decimal"),
        ("y;g\n1.234;a\n2.345;b\n", "y", "--decimal"),
        ("y;g\n306;a\n1,010;b\n", "y", "--decimal"),
        ("y\tg\n306\ta\n1.010\tb\n", "y", "--decimal"),
        ("4,5\n6,1\n", "", "one number or two"),
        (with_line(text(), 9, "1,2,B"), "y ~ g", "row 3 is 'b', but row 9 is 'B'"),
        ("y,x\n" + "".join(f"{i},2024-01-{i:02}\n" for i in range(1, 29)), "y ~ x", "dates or measurements"),
        (with_line(text(), 9, "1,5,2,a"), "y", "Row 9 has 4 cells"),
        (with_line(text(), 9, '1,2,"a'), "y", "quote in row 9"),
        ("g,y\na,1\nb,2\nTotal,3\n", "y", "--skip 4"),
        ("y,y\n1,2\n3,4\n", "y", "any of 2 columns"),
        ("Ab,aB\n1,2\n3,4\n", "ab", "any of 2 columns"),
        ("y,x\n1,\n3,\n", "y ~ x", "'x' has no values"),
        (text(), "", "The file has: y, x, g"),
        (text(), "y ~ xx", "Did you mean 'x'"),
        ("Title\n\nlevel,year\n1,2\n", "levl", "Did you mean 'level'"),
        ("y,x\n", "y", "no rows"),
        ("", "y", "empty"),
        (b"\x1f\x8b\x08\0\0\0\0\0\0\x03" * 9, "y", "not a text"),
    ],
    ids=lambda value: repr(value)[:25],
)
def test_what_cannot_be_read_safely_is_named(thetahat, either_size, content, formula, words):
    assert words in thetahat(f"fit {saved(content)} {formula and repr(formula)} {QUICKLY}").error


def test_skipping_another_row_does_not_let_a_total_in(thetahat):
    file = saved("g,y\na,1\nb,2\nc,3\nTotal,6\n")
    assert "--skip 5" in thetahat(f"fit {file} y {QUICKLY} --skip 2").error


def test_the_librarys_errors_name_the_files_own_row(thetahat, either_size):
    file = saved("Title\n\ny,x\n1,1\n\nNA,1\n2\n-3,1\n")
    assert "row 8 has y = -3" in thetahat(f"fit {file} y -f gamma").error


def test_a_declared_factor_keeps_every_value(thetahat, either_size):
    file = saved("y,x,z\n1,2,1\n2,2,1\n3,10,2\n4,10,2\n5,9,3+\n7,9,3+\n")
    assert [*thetahat(f"fit {file} 'y ~ C(x)' {QUICKLY}").json["params"]][1:3] == ["C(x)[T.9]", "C(x)[T.10]"]
    assert thetahat(f"fit {file} 'y ~ C(z)' {QUICKLY}").json["params"]["C(z)[T.3+]"] == pytest.approx(4.5)


@pytest.mark.parametrize("separator", [",", "   "])
def test_a_long_regular_file_is_not_read_cell_by_cell(thetahat, monkeypatch, separator):
    values = np.arange(1000, 41_000) / 1000
    file = saved(
        f"y{separator}x\n"
        + "".join(f"{value:.3f}{separator}NA\n{value:.3f}{separator}1\n" for value in values)
    )
    monkeypatch.delattr("thetahat.cli.files.delimited.gathered")
    monkeypatch.delattr("thetahat.cli.files.arrow.ArrowCells.distinct")
    result = thetahat(f"fit {file} y --weights x {QUICKLY}").json
    assert (result["n"], result["params"]["mean"]) == (len(values), pytest.approx(values.mean()))


def test_long_identifiers_stay_apart(thetahat, either_size):
    file = saved("y,id\n" + "".join(f"{i * i},{10**18 + i // 2}\n" for i in range(6)))
    assert len(thetahat(f"fit {file} y --by id {QUICKLY}").json["groups"]) == 3


@given(st.floats(-1e12, 1e12), st.sampled_from([",.", ".,", " ,", "'."]))
def test_grouped_numbers_keep_every_digit(value, marks):
    written = f"{value:,.6f}".translate(str.maketrans(",.", marks))
    assert numeral(written, marks[1]).value == float(f"{value:.6f}")
