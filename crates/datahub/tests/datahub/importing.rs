use std::fs;

use crosstie_datahub::{Imported, import_models};

use crate::support::*;

const FIELDS: &str = r#"
    <field name="name" uniqueId="NAME" type="STRING"/><field name="code" uniqueId="CODE" type="STRING"/>
    <field name="staff" uniqueId="STAFF" type="INTEGER"/><field name="rate" uniqueId="RATE" type="FLOAT"/>
    <field name="open" uniqueId="OPEN" type="BOOLEAN"/><field name="seen" uniqueId="SEEN" type="DATETIME"/>
    <fieldGroup name="address" uniqueId="ADDRESS">
      <field name="street" uniqueId="STREET" type="STRING"/><field name="town" uniqueId="TOWN" type="STRING"/>
    </fieldGroup>
    <field name="brand" uniqueId="BRAND" type="STRING" repeatable="true" collectionTag="brands"/>"#;

fn import(fields: &str, rest: &str) -> Imported {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, format!("<GetModelResponse><id>u1</id><name>Vendor</name><fields>{fields}</fields>{rest}</GetModelResponse>")).unwrap();
    import_models(&[file.path().into()], false).unwrap()
}

/// The model has `written` in it, and the notes say just these things, in any order.
#[track_caller]
fn check(imported: &Imported, written: &str, notes: &[&str]) {
    assert_says(&imported.yaml, written);
    let found: Vec<_> = imported.notes.iter().map(|note| note.message.as_str()).collect();
    assert!(
        found.len() == notes.len() && notes.iter().all(|part| found.iter().any(|note| note.contains(part))),
        "{found:#?}"
    );
    Client::of(&imported.yaml, "u1");
}

#[test]
fn the_example_becomes_the_model_beside_it() {
    let imported = import_models(&["country.xml", "vendor.xml"].map(example), true).unwrap();
    let yaml = imported.yaml.replace(&example("").display().to_string(), "");
    if std::env::var_os("REWRITE").is_some() {
        fs::write(example("imported.yaml"), &yaml).unwrap();
    }
    assert_eq!(yaml, fs::read_to_string(example("imported.yaml")).unwrap());
}

#[test]
fn a_field_keeps_its_constraints_or_a_note_says_which_it_lost() {
    let cases: &[(_, _, &[_])] = &[
        (
            r#"name="a" type="STRING" minLength="3" maxLength="9""#,
            "a: {type: text, max_length: 9, pattern: '(?s).{3,}'}",
            &[],
        ),
        (
            r#"name="a" type="STRING" minLength="3" regex="/\d+/""#,
            "require: '(a == null ? true : size(a) >= 3)'",
            &[],
        ),
        (
            r#"name="a" type="STRING" regex="(?=x).*""#,
            "a: text",
            &["the pattern of \"a\" is left out: not a valid regular"],
        ),
        (r#"name="a" type="DATE" maxLength="100""#, "a: date", &[]),
        (r#"name="a" type="CLOB""#, "a: text", &[]),
        (r#"name="a" type="BLOB""#, "a: text", &["the type \"BLOB\" is not known"]),
        (r#"name="a" type="ENUMERATION""#, "a: text", &["takes any text"]),
        (
            r#"name="a" type="STRING" masked="PARTIAL SHOW" lastMaskCharsCount="4""#,
            "masked: true",
            &["hides all of \"a\""],
        ),
        (
            r#"name="Tax Code" type="STRING""#,
            "tax_code: {type: text, datahub: A}",
            &["is taken to be <tax_code>"],
        ),
        (r#"name="in" type="STRING""#, "field_in: {type: text, datahub: {id: A, element: in}}", &[]),
        (r#"name="e-mail" type="STRING""#, "e_mail: {type: text, datahub: {id: A, element: e-mail}}", &[]),
        (
            r#"name="a" type="REFERENCE" referenceUniverseId="u1" incomingReferenceIntegrity="true""#,
            "to: vendor, enforce_incoming: true",
            &[],
        ),
        (
            r#"name="a" type="REFERENCE" referenceUniverseId="u2" required="true""#,
            "{type: reference, to: universe_u2}",
            &["not among the files"],
        ),
        (
            r#"name="a" type="STRING" colour="red""#,
            "a: text",
            &["the attribute colour of <field> is not known"],
        ),
    ];
    for (attributes, written, notes) in cases {
        check(&import(&format!(r#"<field uniqueId="A" {attributes}/>"#), ""), written, notes);
    }
}

fn side(name: &str, kind: &str, value: &str) -> String {
    let tag = if kind == "STATIC" { "value" } else { "fieldUniqueId" };
    format!("<{name}><inputType>{kind}</inputType><{tag}>{value}</{tag}></{name}>")
}

#[test]
fn a_match_rule_never_comes_out_looser_than_it_was() {
    let advanced = |operator: &str, more: &str, kind, value| {
        let sides = side("firstInput", "INCOMING", "NAME") + &side("secondInput", kind, value);
        format!(
            "<advancedExpression><ruleOperator>{operator}</ruleOperator>{more}{sides}</advancedExpression>"
        )
    };
    let similar = |method, tolerance| {
        let how =
            format!("<similarityAlgorithm>{method}</similarityAlgorithm><tolerance>{tolerance}</tolerance>");
        advanced("IS_SIMILAR_TO", &how, "EXISTING", "NAME")
    };
    let group = |operator, within: String| {
        format!(r#"<expressionGroup operator="{operator}">{within}</expressionGroup>"#)
    };
    let simple = |id| format!("<simpleExpression><fieldUniqueId>{id}</fieldUniqueId></simpleExpression>");
    let cases: &[(_, _, &[_])] = &[
        (
            advanced("STRICT_EQUALS", "<tolerance>0.0</tolerance>", "EXISTING", "NAME"),
            "- [code, {field: name, case_sensitive: true}]",
            &[],
        ),
        (advanced("EQUALS", "", "EXISTING", "TOWN"), "- [code, {field: name, against: address.town}]", &[]),
        (similar("Trigram", "0.7"), "{field: name, similar: trigram, at_least: 0.7}", &[]),
        (similar("Soundex", "4.0"), "{field: name, similar: soundex}", &[]),
        (similar("Soundex", "3"), "{field: name, similar: soundex}", &["all four signs"]),
        (
            group("OR", simple("BRAND") + &group("NOT", simple("STAFF"))),
            "- [code, {any: [brands, {not: staff}]}]",
            &[],
        ),
        (
            advanced("EQUALS", "", "STATIC", "Heron"),
            "{field: name, equals: Heron}",
            &["of both the entity and the record"],
        ),
        (
            group("NOT", advanced("EQUALS", "", "STATIC", "Heron")),
            "fields",
            &["match rule 1 is left out: under its NOT"],
        ),
        (simple("GONE"), "fields", &["match rule 1 is left out: no field has the unique ID \"GONE\""]),
        (
            "<newExpression/>".into(),
            "fields",
            &["match rule 1 is left out", "<newExpression> is not known within"],
        ),
    ];
    for (expression, written, notes) in cases {
        let rules = format!(
            r#"<matchRules><matchRule topLevelOperator="AND">{}{expression}</matchRule></matchRules>"#,
            simple("CODE")
        );
        let imported = import(FIELDS, &rules);
        check(&imported, written, notes);
        assert_eq!(imported.yaml.contains("match:"), *written != "fields");
    }
}

/// A rule of one condition on a field's unique ID, or on a function's element. `@ID` compares with another field.
fn rule(input: &str, operator: &str, value: &str) -> String {
    let first = match input.starts_with('<') {
        true => format!(r#"<input key="1" type="Function">{input}</input>"#),
        false => format!(r#"<input key="1" alias="it" type="Field" fieldUniqueId="{input}"/>"#),
    };
    let (other, second) = match value.strip_prefix('@') {
        Some(id) => (
            format!(r#"<input key="2" type="Field" fieldUniqueId="{id}"/>"#),
            r#"type="Field" key="2""#.into(),
        ),
        None => (String::new(), format!(r#"type="Static" value="{value}""#)),
    };
    let sides =
        format!(r#"<firstInput type="Field" key="1" outputFieldName="second"/><secondInput {second}/>"#);
    format!(
        r#"<businessRule><inputs>{first}{other}</inputs><conditions><condition operator="{operator}">{sides}</condition></conditions></businessRule>"#
    )
}

/// Each argument is a name, and a unique ID after `@` or else fixed text.
fn function(attributes: &str, arguments: &[(&str, &str)]) -> String {
    let inputs = arguments.iter().map(|(name, value)| match value.strip_prefix('@') {
        Some(id) => format!(r#"<input name="{name}" uniqueId="{id}"/>"#),
        None => format!(r#"<input name="{name}" uniqueId="" default="{value}"/>"#),
    });
    let outputs = r#"<outputs><output name="first"/><output name="second"/></outputs>"#;
    format!("<function {attributes}><inputs>{}</inputs>{outputs}</function>", inputs.collect::<String>())
}

#[test]
fn a_business_rule_holds_for_the_same_entities_absent_fields_included() {
    let vendors = [
        "<name>Heron Cork</name><code>Heron Cork</code><staff>9</staff><rate>-2.5</rate><open>true</open><seen>2020-01-01T00:00:00Z</seen>\
         <address><town>Porto</town></address>",
        "<name>\"Tern\"</name><code>x</code><staff>100</staff><rate>100</rate><open>false</open><seen>2030-01-01T00:00:00Z</seen>\
         <address><street>Quay</street></address>",
        "",
    ];
    let on_name = |kind: &str, more: &[(&str, &str)]| {
        function(&format!(r#"type="{kind}""#), &[&[("Original String", "@NAME")], more].concat())
    };
    let on_rate = |kind: &str, more: &[(&str, &str)]| {
        function(&format!(r#"type="{kind}""#), &[&[("Value", "@RATE")], more].concat())
    };
    let cases = [
        (rule("NAME", "EQUAL", "&quot;Tern&quot;"), "2"),
        (rule("NAME", "NOT_EQUAL", "Heron Cork"), "23"),
        (rule("NAME", "EQUALS", "@CODE"), "13"),
        (rule("NAME", "CONTAINS", "n C"), "1"),
        (rule("NAME", "NOT_CONTAINS", "Cork"), "23"),
        (rule("NAME", "STARTS_WITH", "@CODE"), "13"),
        (rule("TOWN", "IS_EMPTY", ""), "23"),
        (rule("TOWN", "IS_NOT_NULL", ""), "1"),
        (rule("TOWN", "NOT_EQUAL", "Porto"), "23"),
        (rule("STAFF", "GREATER_THAN", "10"), "2"),
        (rule("STAFF", "LESS_THAN", "9.5"), "13"),
        (rule("STAFF", "STARTS_WITH", "1"), "2"),
        (rule("STAFF", "GREATER_THAN", "@RATE"), "1"),
        (rule("STAFF", "EQUAL", "@CODE"), "3"),
        (rule("RATE", "EQUAL", "100"), "2"),
        (rule("RATE", "GREATER_OR_EQUAL", "-2.5"), "12"),
        (rule("OPEN", "EQUAL", "true"), "1"),
        (rule("OPEN", "CONTAINS", "als"), "2"),
        (rule("SEEN", "GREATER_THAN", "2025-01-01T00:00:00Z"), "2"),
        (rule("SEEN", "LESS_THAN", "2025"), "13"),
        (rule(&on_name("StringToUpper", &[]), "EQUAL", "HERON CORK"), "1"),
        (rule(&on_name("StringToLower", &[]), "CONTAINS", "tern"), "2"),
        (rule(&on_name("WhiteSpaceTrim", &[]), "IS_EMPTY", ""), "3"),
        (rule(&on_name("RightTrim", &[("Fix to Length", "5")]), "EQUAL", "Heron"), "1"),
        (rule(&on_name("LeftTrim", &[("Fix to Length", "4")]), "EQUAL", "Cork"), "1"),
        (rule(&on_name("StringAppend", &[("Char to Append", "!")]), "EQUAL", "!"), "3"),
        (rule(&on_name("StringPrepend", &[("Char to Prepend", "!")]), "STARTS_WITH", "!H"), "1"),
        (rule(&on_name("StringRemove", &[("String to Remove", " ")]), "EQUAL", "HeronCork"), "1"),
        (
            rule(
                &on_name("StringReplace", &[("String to Search", "Cork"), ("String to Replace", "@TOWN")]),
                "EQUAL",
                "Heron Porto",
            ),
            "1",
        ),
        (
            rule(
                &function(r#"type="StringConcat" delimiter="-""#, &[("a", "@CODE"), ("b", "@STAFF")]),
                "EQUAL",
                "x-100",
            ),
            "2",
        ),
        (
            rule(
                &function(
                    r#"type="StringSplit" splitBy="Delimiter" delimiter=" ""#,
                    &[("Original String", "@NAME")],
                ),
                "EQUAL",
                "Cork",
            ),
            "1",
        ),
        (
            rule(&function(r#"type="MathAbsoluteValue""#, &[("Original String", "@RATE")]), "EQUAL", "2.5"),
            "1",
        ),
        (rule(&on_rate("MathAdd", &[("Value to Add", "@STAFF")]), "EQUAL", "6.5"), "1"),
        (rule(&on_rate("MathSubtract", &[("Value to Subtract", "-1")]), "GREATER_THAN", "100"), "2"),
        (rule(&on_rate("MathMultiply", &[("Value to Multiply", "2")]), "EQUAL", "-5"), "1"),
        (rule(&on_rate("MathDivide", &[("Value to Divide", "8")]), "EQUAL", "12.5"), "2"),
        (rule(&on_rate("MathFloor", &[]), "EQUAL", "-3"), "1"),
        (rule(&on_rate("MathCeiling", &[]), "EQUAL", "-2"), "1"),
    ];
    let tags: String = cases
        .iter()
        .zip(0..)
        .map(|((rule, _), number)| format!(r#"<tag name="t{number}">{rule}</tag>"#))
        .collect();
    let imported = import(
        FIELDS,
        &format!(r#"<sources><source id="ERP" type="Contribute"/></sources><tags>{tags}</tags>"#),
    );
    check(&imported, "tags:", &["check that LeftTrim", "check that MathSubtract"]);
    let client = Client::of(&imported.yaml, "u1");
    let records = vendors.iter().zip(1..).map(|(fields, id)| {
        assert_eq!(client.send("ERP", &[&format!("<id>{id}</id>{fields}")]), ["CREATED"]);
        (id, client.repo.records("vendor").linked("ERP", &id.to_string()).unwrap())
    });
    let records: Vec<(u8, _)> = records.collect();
    records.iter().for_each(|(_, record)| assert_eq!(record.tag_errors, Default::default()));
    for ((rule, expected), number) in cases.iter().zip(0..) {
        let tagged = records.iter().filter(|(_, record)| record.tags.contains(&format!("t{number}")));
        assert_eq!(tagged.map(|(id, _)| id.to_string()).collect::<String>(), *expected, "{rule}");
    }
}

#[test]
fn a_step_that_cannot_be_translated_is_listed_with_its_cause() {
    let step = |rule: String| format!(r#"<step name="s" type="BUSINESS_RULE">{rule}</step>"#);
    let quoting = rule("NAME", "IS_EMPTY", "")
        .replace("</conditions>", "</conditions><errorMessage>{1} is set</errorMessage>");
    let cases = [
        (
            step(rule(&function(r#"type="CurrentDate""#, &[]), "EQUAL", "x")),
            "the function \"CurrentDate\" has no translation",
        ),
        (step(rule("BRAND", "EQUAL", "x")), "\"BRAND\" holds more than one value"),
        (step(rule("NAME", "LIKE", "x")), "the operator \"LIKE\" is not known"),
        (step(quoting), "does not quote their values"),
        (
            r#"<step id="1" name="Addresses"/>"#.into(),
            "\"Addresses\" is left out: it calls an outside service",
        ),
    ];
    for (step, note) in cases {
        check(&import(FIELDS, &format!("<dataQualitySteps>{step}</dataQualitySteps>")), "fields", &[note]);
    }
}

#[test]
fn a_source_setting_that_cannot_be_translated_lets_nothing_through_unseen() {
    let (sound, unsound) = (rule("STAFF", "GREATER_THAN", "5"), rule("BRAND", "EQUAL", "x"));
    let excluded = |way, within: &str| format!("<{way}><excludedFields>{within}</excludedFields></{way}>");
    let filter = |scope, tag| {
        format!(
            r#"<outbound><sendFilter scope="{scope}"><tags><tag name="{tag}"/></tags></sendFilter></outbound>"#
        )
    };
    let town = r#"<excludedField uniqueId="TOWN"/>"#;
    let cases: &[(_, _, &[_])] = &[
        (
            format!(r#"<inbound><createApproval required="true">{sound}</createApproval></inbound>"#),
            "create: 'staff != null && staff > 5'",
            &[],
        ),
        (
            format!(r#"<inbound><createApproval required="false">{sound}</createApproval></inbound>"#),
            "ERP: {channel: full}",
            &[],
        ),
        (
            format!(r#"<inbound><updateApproval required="true">{unsound}</updateApproval></inbound>"#),
            "update: true",
            &["every such change"],
        ),
        (
            "<inbound><updateApprovalWithBaseValue>true</updateApprovalWithBaseValue></inbound>".into(),
            "ERP",
            &["BaseValue"],
        ),
        ("<entityIdUrl>https://erp.test/{id}</entityIdUrl>".into(), "ERP", &["entityIdUrl"]),
        (
            excluded("inbound", &format!(r#"{town}<excludedField uniqueId="STREET"/>"#)),
            "ignore: [address]",
            &[],
        ),
        (excluded("inbound", town), "ERP: {channel: full}", &["\"TOWN\" is taken from ERP"]),
        (
            excluded("inbound", &format!(r#"<excludedField uniqueId="NAME">{sound}</excludedField>"#)),
            "ERP: {channel: full}",
            &["only always"],
        ),
        (excluded("outbound", town), "exclude: [address]", &["all of address is kept from ERP"]),
        ("<outbound><sendCreates>false</sendCreates></outbound>".into(), "creates: false", &[]),
        (filter("All", "big"), "when: 'staff != null && staff > 5'", &["for creates alone"]),
        (filter("Creates", "small"), "creates: false", &["is sent no new records"]),
    ];
    for (settings, written, notes) in cases {
        let rest = format!(
            r#"<sources><source id="ERP" type="Both">{settings}</source></sources><tags><tag name="big">{sound}</tag></tags>"#
        );
        check(&import(FIELDS, &rest), written, notes);
    }
}

#[test]
fn only_a_change_to_a_watched_member_needs_approval() {
    let watched = r#"<inbound><updateApprovalFields><updateApprovalField uniqueId="TOWN"/></updateApprovalFields></inbound>"#;
    let imported = import(
        FIELDS,
        &format!(r#"<sources><source id="ERP" type="Contribute">{watched}</source></sources>"#),
    );
    let sent = [
        "<name>A</name>",
        "<name>B</name>",
        "<address><street>Quay</street></address>",
        "<address><town>Porto</town></address>",
    ];
    let details = Client::of(&imported.yaml, "u1")
        .send("ERP", &sent.map(|fields| format!("<id>1</id>{fields}")).each_ref().map(String::as_str));
    assert_eq!(details, ["CREATED", "UPDATED", "UPDATED", "REQUIRES_UPDATE_APPROVAL"]);
}

#[test]
fn a_ranked_member_ranks_its_whole_group() {
    let ranking = r#"<uniqueId>TOWN</uniqueId><sourceId rank="10">A</sourceId><sourceId rank="2">B</sourceId><sourceId rank="3">C</sourceId>"#;
    let sources = format!(
        r#"<sources><source id="A"/><source id="B"/><sourceRankings><sourceRanking>{ranking}</sourceRanking></sourceRankings></sources>"#
    );
    check(&import(FIELDS, &sources), "address: [B, A]", &["holds for all of address", "\"C\" is not ranked"]);
}

#[test]
fn a_rule_on_two_fields_of_one_collection_is_left_out() {
    let fields = r#"<fieldGroup name="paper" uniqueId="PAPER" repeatable="true" collectionTag="papers">
        <field name="kind" uniqueId="KIND" type="STRING"/><field name="number" uniqueId="NUMBER" type="STRING"/></fieldGroup>"#;
    let both = ["KIND", "NUMBER"]
        .map(|id| format!("<simpleExpression><fieldUniqueId>{id}</fieldUniqueId></simpleExpression>"))
        .concat();
    let rules = ["AND", "OR"]
        .map(|operator| format!(r#"<matchRule topLevelOperator="{operator}">{both}</matchRule>"#))
        .concat();
    let imported = import(fields, &format!("<matchRules>{rules}</matchRules>"));
    check(
        &imported,
        "match:\n      - [{any: [papers.kind, papers.number]}]",
        &["match rule 1 is left out: it would match where"],
    );
}

#[test]
fn a_rule_that_may_mean_something_else_here_gets_a_note() {
    let fields = format!(
        r#"{FIELDS}<field name="owner" uniqueId="OWNER" type="REFERENCE" referenceUniverseId="u1"/>"#
    );
    let tag = |rule: String| format!(r#"<tags><tag name="t">{rule}</tag></tags>"#);
    let ignoring = r#"<source id="ERP"><inbound><excludedFields><excludedField uniqueId="CODE"/></excludedFields></inbound></source>"#;
    let step = format!(r#"<step name="s" type="BUSINESS_RULE">{}</step>"#, rule("CODE", "IS_NOT_EMPTY", ""));
    let cases = [
        (tag(rule("OWNER", "EQUAL", "an-old-grid")), "records get new IDs"),
        (tag(rule("CODE", "GREATER_THAN", "1000")), "is compared as text"),
        (
            format!("<sources>{ignoring}</sources><dataQualitySteps>{step}</dataQualitySteps>"),
            "sees this field as empty",
        ),
    ];
    for (rest, note) in cases {
        check(&import(&fields, &rest), "fields", &[note]);
    }
}
