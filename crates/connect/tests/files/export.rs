use crosstie_connect::files::{CsvColumn, CsvWriter, Formulas};
use serde_json::{Value as Json, json};

use crate::support::PEOPLE;

fn cell(column: CsvColumn, value: Json, formulas: Formulas) -> String {
    let mut writer = CsvWriter::new(Vec::new(), vec![column, CsvColumn::text("b")], formulas).unwrap();
    writer.write_row(&[value, Json::Null]).unwrap();
    let bytes = writer.finish().unwrap();
    csv::Reader::from_reader(&bytes[..]).records().next().unwrap().unwrap()[0].into()
}

#[test]
fn text_that_a_spreadsheet_would_run_is_escaped_unless_raw() {
    for text in ["=1+1", "+47 555", "-5", "@SUM(A1)", "\tx", "\rx", " =1"] {
        assert_eq!(cell(CsvColumn::text("a"), text.into(), Formulas::Escape), format!("'{text}"));
        assert_eq!(cell(CsvColumn::text("a"), text.into(), Formulas::Raw), text);
    }
    assert_eq!(cell(CsvColumn::text("a"), "a=b".into(), Formulas::Escape), "a=b");
}

#[test]
fn numbers_stay_numbers_but_a_numeric_column_lets_no_formula_through() {
    let age = || CsvColumn::from(PEOPLE.field_named("age").unwrap());
    assert_eq!(cell(age(), json!(-5), Formulas::Escape), "-5");
    assert_eq!(cell(age(), json!("-1.50"), Formulas::Escape), "-1.50");
    assert_eq!(cell(age(), json!("-1+A1"), Formulas::Escape), "'-1+A1");
}

#[test]
fn lists_and_groups_are_json_and_an_empty_value_is_an_empty_cell() {
    let columns = ["labels", "address", "name", "active"].map(CsvColumn::text);
    let mut writer = CsvWriter::new(Vec::new(), columns.into(), Formulas::Escape).unwrap();
    writer.write_row(&[json!(["a", "b"]), json!({"city": "Oslo"}), Json::Null, json!(true)]).unwrap();
    let expected =
        "labels,address,name,active\n\"[\"\"a\"\",\"\"b\"\"]\",\"{\"\"city\"\":\"\"Oslo\"\"}\",,true\n";
    assert_eq!(String::from_utf8(writer.finish().unwrap()).unwrap(), expected);
}

#[test]
fn a_row_of_another_width_is_an_error() {
    let mut writer = CsvWriter::new(Vec::new(), vec![CsvColumn::text("a")], Formulas::Raw).unwrap();
    assert!(writer.write_row(&[json!(1), json!(2)]).is_err());
}
