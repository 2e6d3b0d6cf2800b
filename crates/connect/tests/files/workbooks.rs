use std::io::{Cursor, Read, Write};

use crosstie_connect::files::{Limit, ReadErrorKind, ReadOptions};
use crosstie_model::{Limits, Locale, Raw};
use rust_xlsxwriter::{ExcelDateTime, Format, Formula, Workbook, Worksheet, XlsxError};
use serde_json::json;
use zip::{ZipArchive, ZipWriter, write::SimpleFileOptions};

use crate::support::*;

/// A workbook with the columns `id` and `name` and one entity, and whatever `fill` adds.
fn workbook(fill: impl FnOnce(&mut Worksheet) -> Result<&mut Worksheet, XlsxError>) -> Vec<u8> {
    let mut workbook = Workbook::new();
    fill(workbook.add_worksheet().write_row(0, 0, ["id", "name"]).unwrap().write(1, 0, 1).unwrap()).unwrap();
    workbook.save_to_buffer().unwrap()
}

/// Makes what a well-behaved writer would not.
fn edited(workbook: &[u8], from: &str, to: &str) -> Vec<u8> {
    let mut archive = ZipArchive::new(Cursor::new(workbook)).unwrap();
    let mut copy = ZipWriter::new(Cursor::new(Vec::new()));
    for index in 0..archive.len() {
        let (mut part, mut text) = (archive.by_index(index).unwrap(), String::new());
        part.read_to_string(&mut text).unwrap();
        copy.start_file(part.name().unwrap(), SimpleFileOptions::default()).unwrap();
        copy.write_all(text.replace(from, to).as_bytes()).unwrap();
    }
    copy.finish().unwrap().into_inner()
}

#[test]
fn numbers_and_booleans_come_out_as_their_exact_text() {
    for (number, text) in
        [(41.0, "41"), (0.1, "0.1"), (123456789012345.0, "123456789012345"), (1e-7, "0.0000001")]
    {
        assert_eq!(
            read(workbook(|sheet| sheet.write(1, 1, number))).entities(),
            json!([{"id": "1", "name": text}])
        );
    }
    assert_eq!(read(workbook(|sheet| sheet.write(1, 1, true))).entities()[0]["name"], "true");
    assert_eq!(read(workbook(|sheet| sheet.write(1, 1, "007"))).entities()[0]["name"], "007");
}

#[test]
fn dates_and_times_come_out_as_iso_text() {
    for (text, shown_as) in [
        ("2024-02-29", "dd/mm/yy"),
        ("2024-02-29T13:05:09", "m/d/yy h:mm"),
        ("2024-02-29T13:05:09.250", "m/d/yy h:mm"),
        ("08:30:00", "h:mm"),
        ("08:30:00", "[h]:mm"),
    ] {
        let (moment, format) =
            (ExcelDateTime::parse_from_str(text).unwrap(), Format::new().set_num_format(shown_as));
        assert_eq!(
            read(workbook(|sheet| sheet.write_with_format(1, 1, &moment, &format))).entities()[0]["name"],
            text
        );
    }
}

#[test]
fn midnight_fits_a_datetime_field() {
    let midnight = ExcelDateTime::from_ymd(2024, 2, 29).unwrap();
    let format = Format::new().set_num_format("m/d/yy h:mm");
    let file = workbook(|sheet| sheet.write(0, 2, "seen")?.write_with_format(1, 2, &midnight, &format));
    let seen = Raw::from(read(file).entities()[0]["seen"].clone());
    assert!(PEOPLE.field_named("seen").unwrap().parse(&seen, &Locale::default()).is_ok(), "{seen:?}");
}

#[test]
fn an_error_cell_is_an_error_if_its_column_is_read() {
    let failed = || Formula::new("NA()").set_result("#N/A");
    let file = workbook(|sheet| sheet.write(2, 0, 2)?.write(2, 1, failed()));
    read(&file).fails_after(1, &["line 3", "cell B3", "#N/A", "--null"]);
    assert_eq!(read_with(&file, &with_null("#N/A")).entities()[1], json!({"id": "2", "name": null}));
    let elsewhere = workbook(|sheet| sheet.write(0, 2, "notes")?.write(1, 2, failed()));
    assert_eq!(read(elsewhere).entities(), json!([{"id": "1", "name": null}]));
}

#[test]
fn a_formula_gives_its_result_and_is_an_error_without_one() {
    let file = workbook(|sheet| sheet.write(1, 1, Formula::new("6*7").set_result("42")));
    assert_eq!(read(&file).entities()[0]["name"], "42");
    read(edited(&file, "<v>42</v>", "<v></v>")).fails_after(0, &["cell B2", "never calculated"]);
    let blank = edited(&file, "><f>6*7</f><v>42</v>", " t=\"str\"><f>\"\"</f><v></v>");
    assert_eq!(read(blank).entities()[0]["name"], json!(null));
}

#[test]
fn a_number_that_has_lost_digits_is_an_error() {
    read(workbook(|sheet| sheet.write(1, 1, 1.234567890123456e18))).fails_after(0, &["cell B2", "as text"]);
}

#[test]
fn the_first_visible_sheet_is_read_unless_another_is_named() {
    let mut workbook = Workbook::new();
    for name in ["Lookups", "Staff", "Former staff"] {
        let sheet = workbook.add_worksheet().set_name(name).unwrap();
        sheet.set_hidden(name == "Lookups").set_active(name == "Staff");
        sheet.write(0, 0, "Report").unwrap().write_row_matrix(2, 1, [["ID", "Name"], ["1", name]]).unwrap();
    }
    let file = workbook.save_to_buffer().unwrap();
    let first = read(&file);
    assert_eq!((first.entities(), &first.lines), (json!([{"id": "1", "name": "Staff"}]), &vec![4]));
    assert!(first.warnings[0].contains("--sheet: `Former staff`"));
    let sheet =
        |name: &str| read_with(&file, &ReadOptions { sheet: Some(name.into()), ..ReadOptions::default() });
    assert_eq!(sheet("former staff").entities()[0]["name"], "Former staff");
    sheet("Staf").fails_after(0, &["Did you mean `Staff`?"]);
}

#[test]
fn a_cover_page_points_to_the_other_sheets() {
    let mut workbook = Workbook::new();
    workbook.add_worksheet().write(0, 0, "Staff report").unwrap();
    workbook.add_worksheet().set_name("Staff").unwrap().write(0, 0, "id").unwrap();
    read(workbook.save_to_buffer().unwrap()).fails_after(0, &["--sheet", "`Staff`"]);
}

#[test]
fn a_cell_in_the_far_corner_does_not_fill_the_space_before_it() {
    let outcome = read(workbook(|sheet| sheet.write(1_048_575, 0, 2)?.write(1_048_575, 16_383, "x")));
    assert_eq!(outcome.lines, [2, 1_048_576]);
    assert!(outcome.warnings[0].contains("unnamed column 16384"));
}

#[test]
fn a_workbook_that_unpacks_to_far_more_than_its_size_is_refused() {
    let file = workbook(|sheet| sheet.write(1, 1, "Ana"));
    let refusal = |file: Vec<u8>, limits: Limits| {
        read_with(file, &ReadOptions { limits, ..ReadOptions::default() }).fails_after(0, &[]).kind
    };
    let padded = edited(&file, "</sst>", &format!("{}</sst>", "<si><t>x</t></si>".repeat(200_000)));
    let limits = Limits { body_bytes: 1 << 20, ..Limits::default() };
    assert_eq!(refusal(padded, limits), ReadErrorKind::OverLimit(Limit::UnpackedBytes));
    for length in [2_000, 1_000_000] {
        let limits = Limits { entity_bytes: 1_000, ..Limits::default() };
        let long_cell = edited(&file, "Ana", &"x".repeat(length));
        assert_eq!(refusal(long_cell, limits), ReadErrorKind::OverLimit(Limit::EntityBytes));
    }
}

#[test]
fn a_damaged_workbook_is_an_error_with_a_remedy() {
    let file = workbook(|sheet| sheet.write(2, 0, 2)?.write_row(3, 0, [3, 4]));
    read(&file[..file.len() / 2]).fails_after(0, &["not a readable xlsx", "CSV"]);
    read(edited(&file, "<v>4</v></c>", "<v>4")).fails_after(2, &["line 4", "not a readable xlsx"]);
}
