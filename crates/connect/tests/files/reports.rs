//! What a file holds that is no row, no ID or no certain number.

use std::sync::LazyLock;

use crosstie_connect::files::{EntityReader, ReadOptions, Repeats};
use crosstie_model::{DecimalSeparator, Domain, Raw, RawEntity, Value};

use crate::support::*;

static PRICES: LazyLock<Domain> = LazyLock::new(|| {
    let text = "
domains:
  prices:
    fields: {code: text, price: decimal, size: {type: group, fields: {width: integer}}}
    sources: {plain: {}, german: {decimal_separator: ','}, caseless: {id_key: 'id.lowerAscii()'}}
";
    model(text).domains.remove(0)
});

fn of_source(name: &str) -> ReadOptions {
    ReadOptions { source: PRICES.source_named(name).cloned(), ..ReadOptions::default() }
}

/// Each row's value of a field as the hub would read it, or the reason for which it would not.
fn values(field: &str, text: impl AsRef<[u8]>, options: &ReadOptions) -> Vec<String> {
    let locale = options.source.as_ref().map(|source| source.locale.clone()).unwrap_or_default();
    let read = |raw: &Raw| match PRICES.field_named(field).unwrap().parse(raw, &locale) {
        Ok(given) => given.over(&Value::Empty).to_plain_json().to_string().replace('"', ""),
        Err(invalid) => invalid.into_message(),
    };
    let reader = EntityReader::open(stream(text), &PRICES, options).unwrap();
    reader.map(|entity| read(entity.unwrap().get(field).unwrap())).collect()
}

/// Why each row is set aside, or nothing.
fn reasons(text: impl AsRef<[u8]>, options: &ReadOptions) -> Vec<String> {
    let reader = EntityReader::open(stream(text), &PRICES, options).unwrap();
    reader
        .map(|entity| {
            entity.unwrap().get(RawEntity::SET_ASIDE).and_then(Raw::as_id).unwrap_or_default().into()
        })
        .collect()
}

#[test]
fn a_later_row_that_differs_is_set_aside_with_both_lines() {
    let found = reasons("id,code,other\nA,x,1\nB,y,2\nA,z,3\nA, x ,4\na,z,5\n", &of_source("plain"));
    assert!(found[2].contains("line 4 has the ID `A` of line 2") && found[2].contains("--repeats last"));
    assert_eq!(found.iter().map(String::is_empty).collect::<Vec<_>>(), [true, true, false, true, true]);
    assert!(reasons("id,code\nA,x\na,z\n", &of_source("caseless"))[1].contains("of line 2"));
    let objects = "{\"id\": 1, \"code\": \"x\"}\n{\"id\": \"1\", \"code\": \"y\"}\n";
    assert!(reasons(objects, &of_source("plain"))[1].contains("line 2 has the ID `1` of line 1"));
}

#[test]
fn a_log_of_changes_may_repeat_an_id() {
    let last = ReadOptions { repeats: Repeats::Last, ..ReadOptions::default() };
    assert_eq!(reasons("id,code\nA,x\nA,y\n", &last), ["", ""]);
    for log in [
        "id,code,_op\nA,x,\nA,y,\nA,,delete\n",
        "id,code,_at\nA,x,2024-01-01T00:00:00Z\nA,y,2024-01-02T00:00:00Z\nA,z,\n",
        "{\"id\": 1, \"code\": \"x\"}\n{\"id\": 1, \"_op\": \"delete\"}\n{\"id\": 1, \"code\": \"y\"}\n",
    ] {
        assert_eq!(reasons(log, &ReadOptions::default()), ["", "", ""], "{log}");
    }
}

#[test]
fn an_id_that_a_spreadsheet_has_rounded_is_no_id() {
    let last = ReadOptions { repeats: Repeats::Last, ..ReadOptions::default() };
    for id in ["4.00638E+12", "4,00638E+12", "4.00638e+12", "4.00638E12", "1E+15"] {
        assert!(reasons(format!("id;code\n{id};x\n"), &last)[0].contains("rounded"), "{id}");
    }
    for id in ["4E12", "12E345", "1.5", "E+1", "4006381333931000"] {
        assert_eq!(reasons(format!("id;code\n{id};x\n"), &last), [""], "{id}");
    }
}

#[test]
fn a_point_that_could_mark_thousands_is_not_guessed() {
    let plain = of_source("plain");
    let found = values("price", "id;price\n1;35.000\n2;2.5\n3;0.125\n4;1234.567\n", &plain);
    assert!(found[0].contains("\"35.000\" has a point") && found[0].contains("--decimal-separator"));
    assert_eq!(found[1..], ["2.5", "0.125", "1234.567"]);
    assert_eq!(values("code", "id;code\n1;35.000\n", &plain), ["35.000"]);
    assert!(values("size", "id;size.width\n1;12.000\n", &plain)[0].contains("has a point"));

    let rows: String = (2..5000).map(|id| format!("{id}\t1.200\t1,5\n")).collect();
    let tabs = format!("id\tprice\tcode\n{rows}");
    assert_eq!(values("price", &tabs, &plain), vec!["1.2"; 4998]);
    assert!(
        values("price", format!("{tabs}0\t800,5\t\n"), &plain)[0].contains("line 5000 has a decimal comma")
    );
}

#[test]
fn a_fault_after_such_a_number_still_follows_the_rows_before_it() {
    read_input(stream("id,price\n1,1.200\n2,3\n3,4,5\n"), &PRICES, &ReadOptions::default())
        .fails_after(2, &["line 4"]);
}

#[test]
fn a_declared_separator_is_applied_once() {
    let text = "id;price\n1;35.000\n2;1,234\n3;1.5\n";
    let with = |separator, source| ReadOptions { decimal_separator: Some(separator), ..of_source(source) };
    for options in
        [of_source("german"), with(DecimalSeparator::Comma, "plain"), with(DecimalSeparator::Comma, "german")]
    {
        let found = values("price", text, &options);
        assert!(found[..2] == ["35000", "1.234"] && found[2].contains("does not follow"), "{found:?}");
    }
    assert_eq!(values("price", text, &with(DecimalSeparator::Point, "german")), ["35", "1234", "1.5"]);
}

#[test]
fn a_workbooks_numbers_need_no_separator_and_may_have_lost_digits() {
    let mut workbook = rust_xlsxwriter::Workbook::new();
    let sheet = workbook.add_worksheet();
    sheet.write_row(0, 0, ["id", "price"]).unwrap();
    sheet.write_row(1, 0, [4006381333931.0, 1.234]).unwrap();
    sheet.write_row(2, 0, [4111111111111110.0, 2.5]).unwrap();
    sheet.write(4, 0, "Confidential").unwrap();
    let bytes = workbook.save_to_buffer().unwrap();
    assert_eq!(values("price", &bytes, &of_source("german")), ["1.234", "2.5"]);
    let found = reasons(&bytes, &of_source("plain"));
    assert!(found[0].is_empty() && found[1].contains("rounded"), "{found:?}");
}

const ID_FIRST: &str = "id,name,age\nA1,Ada,41\nA2,Bo,7\n";
const NAME_FIRST: &str = "name,id,age\nAda King,A1,41\nBo,A2,7\n";

fn padded(text: &str) -> String {
    text.lines()
        .map(|line| format!("{line}{}\n", ",".repeat(2_usize.saturating_sub(line.matches(',').count()))))
        .collect()
}

#[test]
fn notes_and_totals_after_the_last_row_are_not_rows() {
    for footer in [
        "\n\nActive people\nCopyright (c) A Vendor.\nInternal use only\nOur Company\n",
        "\nConfidential\nAcme\n",
        "Generated by Ada on 2/4/2025\n",
        "Exported from the CRM, on Monday, at noon\n",
        "(2 rows)\n",
        "Grand Totals (2 records),,48\n\nPage 1 of 1\n",
        "Subtotal,,48\nAverage,,24\n",
        "Summe,,48 EUR\n",
        ",,48\n",
        "\nTotal,2,48\n",
        "* All ages in years\n",
    ] {
        for rows in [ID_FIRST, NAME_FIRST] {
            // With a name first, that is a person whose ID is ` on Monday`, or 2.
            if rows == NAME_FIRST && (footer.contains("Monday") || footer.contains("Total,2")) {
                continue;
            }
            for text in [format!("{rows}{footer}"), padded(&format!("{rows}{footer}"))] {
                let outcome = read(&text);
                assert_eq!(outcome.entities(), read(rows).entities(), "{text}");
                assert!(outcome.warnings[0].contains("of notes or totals, from line"), "{text}");
            }
        }
    }
    assert_eq!(
        read(format!("{ID_FIRST}\nOur Company,,\n{}", ID_FIRST.replace('A', "B"))).lines,
        [2, 3, 7, 8]
    );
}

#[test]
fn a_last_row_that_could_be_data_is_kept() {
    for (rows, last) in [
        (ID_FIRST, "A3,,\n"),
        (ID_FIRST, "\nA3,,\n"),
        (ID_FIRST, "\nA3,Cy,\n"),
        (ID_FIRST, "B 7,,\n"),
        (ID_FIRST, "admin,,\n"),
        (ID_FIRST, "page,Cy,9\n"),
        (ID_FIRST, ",Cy Young,\n"),
        (NAME_FIRST, "Cy Young,,\n"),
        (NAME_FIRST, "Total,A3,\n"),
        (NAME_FIRST, "Total,3,\n"),
        (NAME_FIRST, "\nPage Ltd,A3,\n"),
        ("id,name,age\nAcme Ltd,a,1\nBeta,b,2\n", "Gamma Inc,,\n"),
    ] {
        assert_eq!(read(format!("{rows}{last}")).entities().as_array().unwrap().len(), 3, "{last}");
    }
    // A file that was cut off must not pass for a whole one.
    read(format!("{ID_FIRST}A3")).fails_after(2, &["line 4", "1 cell"]);
    read(format!("{NAME_FIRST}Cy You")).fails_after(2, &["line 4", "1 cell"]);
}
