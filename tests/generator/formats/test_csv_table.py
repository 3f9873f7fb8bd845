from foxing.formats.csv_table import format_csv, read_rows


def test_formula_like_cells_round_trip(tmp_path):
    rows = [["-1.png", "+"], ["@2x.png", "="], ["'-.png", "'="], ["'a.png", "'"]]
    (tmp_path / "metadata.csv").write_text(text := format_csv([["file_name", "label"], *rows]))
    assert "'-1.png,'+" in text
    parsed = read_rows(tmp_path / "metadata.csv", ["file_name"], "file_name")
    assert [[name, cells["label"]] for _, name, cells in parsed] == rows
