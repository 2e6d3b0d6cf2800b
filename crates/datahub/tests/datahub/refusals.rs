use crate::support::*;

fn refusal(client: &Client, route: &str, body: impl AsRef<[u8]>) -> (u16, String) {
    let reply = client.reply(route, body.as_ref());
    (reply.status, texts(&reply.body, "message").concat())
}

#[test]
fn a_batch_that_cannot_be_read_is_refused_whole_with_the_place() {
    let after_one = |rest: &str| format!("<batch src=\"ERP\">\n<vendor>{HERON}</vendor>\n{rest}");
    let cases = [
        (String::new(), 400, "line 1, column 1: there is no element"),
        ("[]".into(), 400, "text outside the root"),
        (after_one(""), 400, "line 3, column 1: the document ends within the <batch> of line 1"),
        (after_one("<vendor><name>é</nme></vendor></batch>"), 400, "line 3, column 16: the XML is malformed"),
        (after_one("<vendor><name>A & B</name></vendor></batch>"), 400, "line 3, column 17"),
        (after_one("<vendor><name>1 < 2</name></vendor></batch>"), 400, "line 3, column 17"),
        (after_one("<vendor><name>&nbsp;</name></vendor></batch>"), 400, "no entity &nbsp;"),
        (after_one("<vendor><name>\u{1}</name></vendor></batch>"), 400, "write it as [U+0001]"),
        (after_one("<vendor><name>&#1;</name></vendor></batch>"), 400, "write it as [U+0001]"),
        (after_one(r#"<vendor op="a" op="b"/></batch>"#), 400, "malformed"),
        (after_one("</batch><batch/>"), 400, "second root"),
        (after_one("<Vendor/></batch>"), 400, "line 3: <Vendor> is an entity of unknown type"),
        (
            format!(r#"<!DOCTYPE batch [<!ENTITY e SYSTEM "secret.txt">]>{}"#, batch("ERP", &["&e;"])),
            400,
            "DOCTYPE",
        ),
        ("<vendors/>".into(), 400, "Send a <batch>"),
        ("<batch/>".into(), 400, "has no src"),
        (batch("REPORTS", &[HERON]), 400, "only receives"),
        (batch("TILL", &[HERON]), 404, "no source `TILL`"),
        (batch("*MDM*", &[HERON]), 404, "no source"),
        (batch("ERP", &[HERON, &"<a>".repeat(100_000)]), 413, "depth (32)"),
        (batch("ERP", &[HERON, &format!("<name>{}</name>", "x".repeat(1 << 20))]), 413, "entity_bytes"),
        (batch("ERP", &[HERON, &format!("<id>{}</id>", "x".repeat(1025))]), 413, "id_bytes (1024)"),
    ];
    on_each_database(|client| {
        for (body, status, cause) in &cases {
            let found = refusal(client, "POST records", body);
            assert!(found.0 == *status && found.1.contains(cause), "{cause}: {found:?}");
        }
        assert_eq!(attributes(&client.post("records/updates", "<BatchHistoryQuery/>"), "totalCount"), ["0"]);
    });
}

#[test]
fn a_document_is_read_in_the_encoding_that_it_declares() {
    let text = batch("ERP", &["<id>1</id><name>Garça</name>"]);
    let latin = |prolog: &str| prolog.chars().chain(text.chars()).map(|c| c as u8).collect::<Vec<_>>();
    let spellings = [
        format!(
            "\u{feff}<?xml version='1.0'?>\r\n<!-- sent -->{}",
            text.replace("Garça", "<![CDATA[Gar]]>&#xE7;a")
        )
        .into_bytes(),
        latin(r#"<?xml version="1.0" encoding="ISO-8859-1"?>"#),
        format!(r#"<?xml version="1.0" encoding="utf-16"?>{text}"#).into_bytes(),
        format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
    ];
    on_each_database(|client| {
        for bytes in &spellings {
            assert_eq!(client.reply("POST records?async=false", bytes).status, 202);
            assert_eq!(client.fields("G1"), "<name>Garça</name>");
        }
        assert_says(&refusal(client, "POST records", latin("")).1, "line 1, column 45: this is not UTF-8");
    });
}

#[test]
fn a_path_that_names_nothing_says_so() {
    let cases = [
        ("GET /universes/nothing", 404),
        ("GET /models", 404),
        ("DELETE records/G1/sources/ERP", 404),
        ("PUT records", 405),
        ("GET records/%20", 400),
        ("GET records/sources/ERP/entities/", 400),
        ("POST /universes//records", 400),
        ("GET records/%FF", 400),
        ("POST records/query", 400),
    ];
    on_each_database(|client| {
        for (route, status) in cases {
            assert!(client.call(route, "", status).starts_with("<error><message>"));
        }
    });
}
