//! The ways in which a list ends, and their look-alikes that hide items.

use std::ops::ControlFlow;

use crosstie_connect::{Fault, ReadSummary};
use crosstie_testkit::{Reply, WebServer};
use serde_json::{Value as Json, json};

use crate::support::{Place, assert_says};

/// Reads pages that are numbered from one. The last answer is given for any later page.
fn read(paging: &str, answers: Vec<(u16, Json)>) -> Result<(usize, ReadSummary), Fault> {
    let server = WebServer::start(move |call| {
        let number = call.parameter("p").map_or(1, |number| number.parse().unwrap());
        let (status, body) = &answers[number.min(answers.len()) - 1];
        Reply::new(*status, if body.is_null() { String::new() } else { body.to_string() })
    });
    let connector =
        Place::default().http(&server.url, "", &format!("get: /t, items: $.items, page: {paging}"));
    let mut count = 0;
    let mut summary = connector.read(None, &mut |_| {
        count += 1;
        ControlFlow::Continue(())
    })?;
    summary.cut_short.take().map_or(Ok((count, summary)), |cause| Err(Fault::Refused(cause)))
}

fn count(answers: Vec<(u16, Json)>) -> Result<usize, Fault> {
    read("{number: p, first: 1}", answers).map(|(count, _)| count)
}

fn with((status, mut page): (u16, Json), name: &str, value: impl Into<Json>) -> (u16, Json) {
    page[name] = value.into();
    (status, page)
}

fn page(ids: &[u8]) -> (u16, Json) {
    (200, json!({"page": 1, "items": ids.iter().map(|id| json!({"id": id})).collect::<Json>()}))
}

#[test]
fn a_read_may_end_with_no_content_with_no_list_or_with_its_last_page_again() {
    for end in [(204, Json::Null), (304, Json::Null), (200, json!({})), (200, json!({"page": 3})), page(&[3])]
    {
        assert_eq!(count(vec![page(&[1, 2]), page(&[3]), end.clone()]), Ok(3), "{end:?}");
    }
    assert_eq!(count(vec![page(&[1, 2]), page(&[3, 4])]), Ok(4));
    let signed = |page| with(page, "app", "My Sync App");
    assert_eq!(count(vec![signed(page(&[1, 2])), signed((200, json!({})))]), Ok(2));
    for empty in [
        (200, json!({"kind": "tasks#tasks"})),
        (204, Json::Null),
        (200, json!({})),
        (200, json!({"total": 0})),
    ] {
        assert_eq!(count(vec![empty]), Ok(0));
    }
}

#[test]
fn an_answer_that_may_hide_items_is_no_end() {
    for (answers, words) in [
        (vec![page(&[1, 2])], "repeats an earlier page"),
        (vec![page(&[1, 2]), page(&[3, 4]), page(&[1, 2])], "repeats an earlier page"),
        (vec![with(page(&[1, 2]), "has_more", true), (204, Json::Null)], "there is more"),
        (vec![with(page(&[1, 2]), "total_count", 3), (200, json!({}))], "there is more"),
        (vec![(304, Json::Null)], "304"),
        (vec![(200, json!({"results": [{"id": 1}]}))], "no list at $.items"),
        (vec![(200, json!({"status": "busy"}))], "no list at $.items"),
        (vec![page(&[1, 2]), (200, json!({"error": "timeout"}))], "no list at $.items"),
        (vec![page(&[1, 2]), (200, json!({"page": "please try again"}))], "no list at $.items"),
    ] {
        assert_says(count(answers), &[words]);
    }
}

#[test]
fn an_end_that_a_failure_could_look_like_is_unsure() {
    let is_unsure = |second: &[u8], end| {
        let pages = vec![with(page(&[1, 2]), "next", 2), with(page(second), "next", 3), end];
        read("{cursor: $.next, param: p}", pages).unwrap().1.is_unsure
    };
    for end in [(204, Json::Null), (200, json!({}))] {
        assert!(is_unsure(&[3, 4], end.clone()) && !is_unsure(&[3], end));
    }
    assert!(is_unsure(&[3, 4], page(&[3, 4])) && !is_unsure(&[3, 4], page(&[])));
}
