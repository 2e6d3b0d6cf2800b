//! The routes, and which of them a call is for.

use std::borrow::Cow;

use crosstie_hub::{Deployed, EntryAction, Repo};
use percent_encoding::percent_decode_str;

use super::{
    Answer, Call, Refusal, Request, batches, channels, life, matching, outbound, propagation, quarantine,
    records, request::shown, staging, transactions, universes,
};
use crate::layout::Layout;

type Handler = fn(&Request) -> Answer;

/// Each follows `/universes/{universe}`. A word comes before an ID that could stand in its place.
const ROUTES: &[(&str, &str, Handler)] = &[
    ("GET", "", universes::one),
    ("POST", "records", batches::submit),
    ("POST", "records/updates", batches::history),
    ("GET", "records/updates/{batch}", batches::status),
    ("POST", "records/query", records::query),
    ("POST", "records/enddate", life::end_date_many),
    ("POST", "records/enddated", records::end_dated),
    ("POST", "records/enddated/purge", life::purge_many),
    ("GET", "records/sources/{source}/entities/{entity}", records::linked),
    ("POST", "records/sources/{source}/entities/{entity}/restore", life::restore),
    ("GET", "records/{grid}", records::one),
    ("GET", "records/{grid}/history", records::history),
    ("GET", "records/{grid}/meta", records::meta),
    ("POST", "records/{grid}/enddate", life::end_date),
    ("POST", "records/{grid}/purge", life::purge),
    ("DELETE", "records/{grid}/sources/{source}/unlink", life::unlink),
    ("POST", "match", matching::preview),
    ("POST", "sources/{source}/updates", channels::fetch),
    ("POST", "sources/{source}/updates/{update}", channels::fetch),
    ("POST", "sources/{source}/updates/{update}/acknowledge", channels::acknowledge),
    ("POST", "sources/{source}/channels/query", outbound::query),
    ("POST", "sources/{source}/channels/{channel}/updates", channels::fetch),
    ("POST", "sources/{source}/channels/{channel}/updates/{update}", channels::fetch),
    ("POST", "sources/{source}/channels/{channel}/updates/{update}/acknowledge", channels::acknowledge),
    ("POST", "sources/{source}/records/updates", propagation::start),
    ("GET", "sources/{source}/records/updates/{request}", propagation::status),
    ("DELETE", "sources/{source}/records/updates/{request}", propagation::cancel),
    ("POST", "sources/{source}/cancelPendingBatches", batches::cancel),
    ("POST", "sources/{source}/entities/{entity}/swap/{new}", life::swap),
    ("GET", "sources/{source}/staging/{area}/{staged}", staging::one),
    ("POST", "quarantine/query", quarantine::query),
    ("GET", "quarantine/sources/{source}/entities/{entity}", quarantine::one),
    ("POST", "quarantine/sources/{source}/entities/{entity}/reject", REJECT),
    ("POST", "quarantine/sources/{source}/entities/{entity}/delete", DELETE),
    ("POST", "quarantine/sources/{source}/entities/{entity}/createDuplicate", CREATE),
    ("POST", "quarantine/sources/{source}/entities/{entity}/restore", RESTORE),
    ("POST", "quarantine/{transaction}/approve", APPROVE),
    ("POST", "quarantine/{transaction}/reject", REJECT),
    ("POST", "quarantine/{transaction}/delete", DELETE),
    ("POST", "quarantine/{transaction}/createDuplicate", CREATE),
    ("POST", "quarantine/{transaction}/restore", RESTORE),
    ("POST", "staging", staging::query),
    ("POST", "staging/commit", staging::commit),
    ("POST", "staging/resubmit", staging::resubmit),
    ("POST", "staging/delete", staging::delete),
    ("POST", "staging/{area}", batches::submit),
    ("POST", "transactions", transactions::query),
];

const APPROVE: Handler = |request| quarantine::act(request, &EntryAction::Approve, Some("ApprovalResponse"));
const CREATE: Handler =
    |request| quarantine::act(request, &EntryAction::Create, Some("MatchResolveResponse"));
const RESTORE: Handler =
    |request| quarantine::act(request, &EntryAction::Restore, Some("QuarantineRestoreResponse"));
const REJECT: Handler = |request| quarantine::act(request, &EntryAction::Reject, None);
const DELETE: Handler = |request| quarantine::act(request, &EntryAction::Delete, None);

/// The method and the path of each route within a universe.
pub fn routes() -> impl Iterator<Item = (&'static str, &'static str)> {
    ROUTES.iter().map(|&(method, pattern, _)| (method, pattern))
}

pub(super) fn dispatch(repo: &Repo, deployed: &Deployed, call: &Call) -> Answer {
    let decoded =
        call.path.trim_start_matches('/').split('/').map(|segment| percent_decode_str(segment).decode_utf8());
    let decoded: Vec<Cow<str>> = decoded
        .collect::<Result<_, _>>()
        .map_err(|_| Refusal::invalid("the path is not UTF-8. Percent-encode it as that"))?;
    let segments: Vec<&str> = decoded.iter().map(|segment| segment.trim()).collect();
    let (universe, rest) = match segments[..] {
        ["universes"] | ["universes", ""] if call.method == "GET" => return universes::all(repo, deployed),
        ["universes", universe, ref rest @ ..] => (universe, rest),
        _ => return Err(no_route()),
    };
    // A slash at the end is passed over, unless only a blank ID after it makes this a route.
    let spellings = rest.strip_suffix(&[""]).into_iter().chain([rest]);
    let fitting = spellings
        .flat_map(|path| ROUTES.iter().filter_map(move |route| Some((route, parts_of(route.1, path)?))));
    let mut fitting = fitting.peekable();
    let is_known = fitting.peek().is_some();
    let Some((&(_, _, handler), parts)) = fitting.find(|((method, ..), _)| *method == call.method) else {
        return Err(if is_known {
            Refusal::Plain(405, "this route takes another method".into())
        } else {
            no_route()
        });
    };
    if let Some((name, _)) = [("universe", universe)].iter().chain(&parts).find(|(_, value)| value.is_empty())
    {
        return Err(Refusal::invalid(format!("the {name} ID in the path is blank. Give one")));
    }
    let by_id = deployed.model.domains.iter().find(|domain| domain.universe_id() == universe);
    let domain = by_id.or_else(|| deployed.model.domain_named(universe)).ok_or_else(|| {
        Refusal::Plain(
            404,
            format!("there is no universe {}. GET /mdm/universes lists them", shown(universe)),
        )
    })?;
    handler(&Request { repo, deployed, call, layout: Layout::of(domain), parts })
}

fn parts_of<'p>(pattern: &'static str, path: &[&'p str]) -> Option<Vec<(&'static str, &'p str)>> {
    let (expected, mut parts) = (pattern.split_terminator('/'), Vec::new());
    (expected.clone().count() == path.len()).then_some(())?;
    for (expected, &given) in expected.zip(path) {
        match expected.strip_prefix('{') {
            Some(name) => parts.push((name.trim_end_matches('}'), given)),
            None if expected == given => {}
            None => return None,
        }
    }
    Some(parts)
}

fn no_route() -> Refusal {
    Refusal::Plain(404, "the Repository API has no such route, and the Platform API is not served".into())
}
