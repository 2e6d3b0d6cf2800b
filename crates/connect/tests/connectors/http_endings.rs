//! The ways in which a list ends, and their look-alikes that hide items.

use std::ops::ControlFlow;

use crosstie_connect::Fault;
use crosstie_testkit::{Reply, WebServer};
use serde_json::{Value as Json, json};

use crate::support::{Place, assert_says};

/// Reads pages that are numbered from one. The last answer is given for any later page.
fn count(answers: Vec<(u16, Json)>) -> Result<usize, Fault> {
    let server = WebServer::start(move |call| {
        let number: usize = call.parameter("p").unwrap().parse().unwrap();
        let (status, body) = &answers[number.min(answers.len()) - 1];
        Reply::new(*status, if body.is_null() { String::new() } else { body.to_string() })
    });
    let connector =
        Place::default().http(&server.url, "", "get: /t, items: $.items, page: {number: p, first: 1}");
    let mut count = 0;
    let summary = connector.read(None, &mut |_| {
        count += 1;
        ControlFlow::Continue(())
    })?;
    summary.cut_short.map_or(Ok(count), |cause| Err(Fault::Refused(cause)))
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
    for empty in [(204, Json::Null), (200, json!({})), (200, json!({"total": 0}))] {
        assert_eq!(count(vec![empty]), Ok(0));
    }
}

#[test]
fn an_answer_that_may_hide_items_is_no_end() {
    for (answers, words) in [
        (vec![page(&[1, 2])], "repeats an earlier page"),
        (vec![(304, Json::Null)], "304"),
        (vec![(200, json!({"results": [{"id": 1}]}))], "no list at $.items"),
        (vec![(200, json!({"status": "busy"}))], "no list at $.items"),
        (vec![page(&[1, 2]), (200, json!({"error": "timeout"}))], "no list at $.items"),
        (vec![page(&[1, 2]), (200, json!({"page": "please try again"}))], "no list at $.items"),
    ] {
        assert_says(count(answers), &[words]);
    }
}
