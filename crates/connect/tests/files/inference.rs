use crosstie_connect::files::{EntityReader, Inferred, Input, ReadOptions, infer_model};

use crate::support::{model, with_null};

/// Infers a model, and checks that it is valid and that each file then loads with nothing refused.
fn infer_with(files: &[(&str, &str)], options: &ReadOptions) -> Inferred {
    let folder = tempfile::tempdir().unwrap();
    let paths: Vec<_> = files.iter().map(|(name, _)| folder.path().join(name)).collect();
    for (path, (_, text)) in paths.iter().zip(files) {
        std::fs::write(path, text).unwrap();
    }
    let inferred = infer_model(&paths, options).unwrap();
    let model = model(&inferred.model);
    for load in &inferred.loads {
        let domain = model.domain_named(&load.domain).unwrap();
        let locale = &domain.source_named(&load.source).unwrap().locale;
        let options = ReadOptions {
            id_column: load.id_column.clone(),
            composed_id: load.composed_id.clone(),
            mappings: load.mappings.clone(),
            source: domain.source_named(&load.source).cloned(),
            ..options.clone()
        };
        let mut reader = EntityReader::open(Input::open(&load.path).unwrap(), domain, &options).unwrap();
        for entity in reader.by_ref().map(Result::unwrap) {
            assert!(entity.id().is_some());
            for (name, raw) in
                entity.0.iter().filter(|(name, _)| name.as_str() != "id" && !name.starts_with('_'))
            {
                domain.field_named(name).unwrap().parse(raw, locale).unwrap();
            }
        }
        assert!(reader.warnings().is_empty() || !inferred.warnings.is_empty(), "{:?}", reader.warnings());
    }
    inferred
}

pub fn infer(files: &[(&str, &str)]) -> Inferred {
    infer_with(files, &ReadOptions::default())
}

#[track_caller]
fn assert_has(inferred: &Inferred, lines: &[&str]) {
    for line in lines {
        assert!(inferred.model.lines().any(|has| has.trim() == *line), "no `{line}` in\n{}", inferred.model);
    }
}

fn rows(header: &str, count: u32, row: impl Fn(u32) -> String) -> String {
    [header.into()].into_iter().chain((1..=count).map(row)).collect::<Vec<_>>().join("\n")
}

#[test]
fn without_files_there_is_a_starter_model() {
    let inferred = infer(&[]);
    let model = model(&inferred.model);
    assert_eq!((model.domains.len(), model.warnings, inferred.loads), (2, vec![], vec![]));
}

#[test]
fn a_column_gets_the_narrowest_type_that_loses_nothing() {
    for (values, kind) in [
        (["41", "-5"], "integer"),
        (["41", "0.5"], "decimal"),
        (["TRUE", "false"], "boolean"),
        (["0", "1"], "integer"),
        (["2024-02-29", ""], "date"),
        (["2024-02-29T10:00:00Z", "2024-03-01 10:00:00"], "datetime"),
        (["08:30", "23:59:59"], "time"),
        (["1.200", "0.350"], "decimal"),
        (["1.200", "41"], "text"),
        (["41", "007"], "text"),
        (["41", "+4755501"], "text"),
        (["41", "1E5"], "text"),
        (["41", "NA"], "text"),
        (["41", "12345678901234567890"], "text"),
        (["2024-02-29", "2023-02-29"], "text"),
        (["01/02/2024", "03/04/2024"], "text"),
    ] {
        let file = format!("id,value\n1,{}\n2,{}\n", values[0], values[1]);
        assert_has(&infer(&[("things.csv", &file)]), &[&format!("value: {kind}")]);
    }
}

#[test]
fn the_last_row_counts_as_much_as_the_first() {
    let file = rows("id,size", 20_000, |n| format!("{n},{}", if n < 20_000 { "7" } else { "n/a" }));
    assert_has(&infer(&[("things.csv", &file)]), &["size: text"]);
    assert_has(&infer_with(&[("things.csv", &file)], &with_null("n/a")), &["size: integer"]);
}

#[test]
fn digits_that_label_something_stay_text() {
    assert_has(&infer(&[("shops.csv", "id,Zip,floors\n1,90210,3\n")]), &["zip: text", "floors: integer"]);
}

#[test]
fn names_are_made_valid_and_distinct() {
    let file = "Report;;;;;;;;\nID;First Name;lastName;Größe (cm);2024;No;#;Note;note\n1;a;b;c;d;e;f;g;h\n";
    let inferred = infer(&[("My Clients (1).csv", file), ("my-clients-1.tsv", "id\tx\n1\t2\n")]);
    assert_has(&inferred, &["my_clients_1:", "my_clients_1_2:", "first_name: text", "last_name: text"]);
    assert_has(
        &inferred,
        &["größe_cm: text", "\"2024\": text", "\"no\": text", "note: text", "note_2: text"],
    );
    let command = inferred.loads[0].command();
    assert!(
        command.ends_with("(1).csv' --id ID --map 'column=#' --map note=Note --map note_2=note"),
        "{command}"
    );
}

#[test]
fn json_gives_lists_and_groups_and_leaves_out_what_has_no_one_shape() {
    let file = r#"[{"id": 1, "tags": ["a"], "home": {"City": "Oslo", "id": 4}, "lines": [{"qty": 2}], "odd": 1},
                   {"id": 2, "tags": [], "odd": {"a": 1}, "_op": "upsert"}]"#;
    let inferred = infer(&[("orders.json", file)]);
    assert_has(
        &inferred,
        &["tags: {type: text, list: true}", "home:", "city: text", "list: true", "qty: integer"],
    );
    let [warning] = &inferred.warnings[..] else { panic!("{inferred:?}") };
    assert!(warning.contains("`odd` is left out"));
}

#[test]
fn a_json_key_is_one_field_however_each_object_spells_it() {
    let inferred = infer(&[("notes.jsonl", r#"{"id": 1, "Tags": "a"} {"ID": 2, "tags": ["b", "c"]}"#)]);
    assert_has(&inferred, &["tags: {type: text, list: true}"]);
    assert_eq!(model(&inferred.model).domains[0].fields.len(), 1);
}

#[test]
fn the_id_is_the_unique_column_that_is_named_most_like_one() {
    let id = |file| infer(&[("customers.csv", file)]).loads[0].id_column.clone();
    assert_eq!(id("name,Customer No\nAna,1\nBo,2\n").unwrap(), "Customer No");
    assert_eq!(id("store_id,CustomerID\n1,1\n2,2\n").unwrap(), "CustomerID");
    assert_eq!(id("city,email\nOslo,a@x\nOslo,b@x\n").unwrap(), "email");
    assert_eq!(id("id,code\n1,a\n,b\n").unwrap(), "code");
}

#[test]
fn a_doubtful_id_is_reported() {
    let inferred = infer(&[("a.csv", "city,floor\nOslo,1\nOslo,1\n"), ("b.csv", "id,name\n1,Ana\n1,Anna\n")]);
    assert_eq!(
        inferred.loads.iter().map(|load| load.id_column.as_deref()).collect::<Vec<_>>(),
        [None, Some("id")]
    );
    assert!(inferred.warnings[0].contains("No column") && inferred.warnings[1].contains("repeats"));
    assert!(inferred.loads[0].command().ends_with("a.csv --id-from-row"));
}

#[test]
fn the_id_is_the_column_that_other_files_refer_to() {
    let inferred = infer(&[
        ("cities.csv", "id,name,country,continent\n1,Oslo,NO,NA\n2,Bergen,NO,NA\n3,Lyon,FR,NA\n"),
        ("countries.csv", "id,code,name\n71,NO,Norway\n72,FR,France\n73,NA,Namibia\n"),
    ]);
    assert_has(
        &inferred,
        &["country: {type: reference, to: countries}", "continent: text", "original_id: text"],
    );
    assert!(inferred.loads[1].command().ends_with("countries.csv --id code --map original_id=id"));
}

#[test]
fn a_reference_may_have_any_name_and_a_few_missing_targets() {
    let firms = rows("id,name", 30, |n| format!("F{n},Firm {n}"));
    let staff = rows("id,employer,badge", 31, |n| format!("P{n},F{n},F{}", n * 2));
    let inferred = infer(&[("firms.csv", &firms), ("staff.csv", &staff)]);
    assert_has(&inferred, &["employer: {type: reference, to: firms}", "badge: text"]);
}

#[test]
fn small_integers_refer_to_a_file_only_if_their_name_says_so() {
    let stores = rows("id,name", 100, |n| format!("{n},Store {n}"));
    let staff = rows("id,store_id,store_count,age,manager_id", 90, |n| {
        format!("{n},{0},{0},{0},{1}", n / 2 + 1, n / 9 + 1)
    });
    let inferred = infer(&[("stores.csv", &stores), ("staff.csv", &staff)]);
    assert_has(
        &inferred,
        &["store_id: {type: reference, to: stores}", "manager_id: {type: reference, to: staff}"],
    );
    assert_has(&inferred, &["store_count: integer", "age: integer"]);
}

#[test]
fn a_copy_of_the_rows_own_id_is_no_reference() {
    let file = rows("id,label,mentor", 30, |n| format!("P{n},P{n},P{}", n % 30 + 1));
    assert_has(&infer(&[("staff.csv", &file)]), &["label: text", "mentor: {type: reference, to: staff}"]);
}

#[test]
fn a_unique_email_becomes_a_match_rule_and_a_shared_one_does_not() {
    let rules = |file| model(&infer(&[("people.csv", file)]).model).domains[0].rules.len();
    assert_eq!(rules("id,E-mail,name\n1,a@x,Ana\n2,,Bo\n3,c@x,Cy\n"), 1);
    assert_eq!(rules("id,E-mail,name\n1,a@x,Ana\n2,A@X,Bo\n"), 0);
}

#[test]
fn an_unreadable_sample_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let error = infer_model(&[folder.path().join("missing.csv")], &ReadOptions::default()).unwrap_err();
    assert!(error.to_string().contains("missing.csv: the file cannot be read"), "{error}");
}

#[test]
fn an_id_that_is_only_unique_by_chance_draws_a_warning() {
    let inferred = infer(&[("people.csv", "first,age\nAna,4\nEva,4\n")]);
    assert!(
        inferred.warnings[0].contains("`first` is taken for the ID only because"),
        "{:?}",
        inferred.warnings
    );
}

#[test]
fn rows_that_lack_their_last_cells_are_not_taken_for_one_column() {
    let file = tempfile::Builder::new().suffix(".csv").tempfile().unwrap();
    std::fs::write(&file, "code,name,from,until\n1,a,2020\n2,b\n3,c\n4,d,2021\n").unwrap();
    let error = infer_model(&[file.path()], &ReadOptions::default()).err().unwrap().to_string();
    assert!(error.contains("line 2: the row has 3 cells"), "{error}");
}

#[test]
fn a_date_format_is_taken_where_the_values_leave_no_doubt() {
    let with = |dates: [&str; 2]| infer(&[("a.csv", &format!("id,born\nA,{}\nB,{}\n", dates[0], dates[1]))]);
    assert_has(&with(["01/02/2024", "13/02/2024"]), &["born: date", "files: {date_format: DD/MM/YYYY}"]);
    assert_has(
        &with(["02/13/2024 10:00", "02/01/2024"]),
        &["born: datetime", "files: {date_format: MM/DD/YYYY}"],
    );
    assert_has(&with(["3 Feb 2024", "2024-02-04"]), &["born: date", "files: {}"]);
    assert_has(&with(["13/02/2024", "02/13/2024"]), &["born: text"]);
    let doubtful = with(["01/02/2024", "03/04/2024"]);
    assert_has(&doubtful, &["born: text"]);
    assert!(doubtful.warnings[0].contains("date_format"), "{:?}", doubtful.warnings);
}

#[test]
fn the_load_command_has_the_options_that_the_sample_was_read_with() {
    let options = ReadOptions {
        delimiter: Some(";".parse().unwrap()),
        nulls: vec!["-".into()],
        ..ReadOptions::default()
    };
    let command = infer_with(&[("a.csv", "id;age\nA;-\nB;3\n")], &options).loads[0].command();
    assert!(command.contains("--delimiter ';'") && command.contains("--null=-"), "{command}");
}

#[test]
fn amounts_are_numbers_however_they_are_written_unless_that_leaves_a_doubt() {
    let with = |rows: [&str; 2]| infer(&[("a.csv", &format!("id;sum;rest\nA;{}\nB;{}\n", rows[0], rows[1]))]);
    assert_has(&with(["1.234,50-;x", "4;y"]), &["sum: decimal", "files: {decimal_separator: \",\"}"]);
    assert_has(&with(["(4.00);x", "1,200;y"]), &["sum: decimal", "files: {decimal_separator: \".\"}"]);
    assert_has(&with(["(4);x", "5;y"]), &["sum: decimal", "files: {}"]);
    assert_has(&with(["612 345 678;007,5", "612 345 679;1,5"]), &["sum: text", "rest: text"]);
    assert_has(&with(["(212);38,40", "(646);3"]), &["sum: text", "rest: decimal"]);
    assert_has(&with(["1.250;x", "0.5;y"]), &["sum: decimal", "files: {decimal_separator: \".\"}"]);
    assert_has(&with(["101,102;x", "103,104,105;y"]), &["sum: text"]);
    for doubtful in
        [infer(&[("a.csv", "id,sum\nA,\"3,10\"\nB,4\n")]), with(["1,200;x", "4;y"]), with(["1,5;2.5", "4;3"])]
    {
        assert_has(&doubtful, &["sum: text", "files: {}"]);
        assert!(doubtful.warnings[0].contains("decimal_separator"), "{:?}", doubtful.warnings);
    }
}
