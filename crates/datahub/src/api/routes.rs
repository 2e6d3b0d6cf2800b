//! The routes, and which of them a call is for.

use std::borrow::Cow;

use crosstie_hub::{Deployed, EntryAction, Repo};
use percent_encoding::percent_decode_str;

use super::{
    ApiError, ApiResult, Call, Request, batches, channels, lifecycle, matching, outbound, propagation,
    quarantine, records, request::quoted, staging, transactions, universes,
};
use crate::layout::Layout;

type Handler = fn(&Request) -> ApiResult;

/// Each path follows `/universes/{universe}`. The first match wins, so a fixed segment must be listed before
/// a parameter that would also match it.
const ROUTES: &[(&str, &str, Handler)] = &[
    ("GET", "", universes::one),
    ("POST", "records", batches::submit),
    ("POST", "records/updates", batches::history),
    ("GET", "records/updates/{batch}", batches::status),
    ("POST", "records/query", records::query),
    ("POST", "records/enddate", lifecycle::end_date_many),
    ("POST", "records/enddated", records::end_dated),
    ("POST", "records/enddated/purge", lifecycle::purge_many),
    ("GET", "records/sources/{source}/entities/{entity}", records::linked),
    ("POST", "records/sources/{source}/entities/{entity}/restore", lifecycle::restore),
    ("GET", "records/{grid}", records::one),
    ("GET", "records/{grid}/history", records::history),
    ("GET", "records/{grid}/meta", records::meta),
    ("POST", "records/{grid}/enddate", lifecycle::end_date),
    ("POST", "records/{grid}/purge", lifecycle::purge),
    ("DELETE", "records/{grid}/sources/{source}/unlink", lifecycle::unlink),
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
    ("POST", "sources/{source}/entities/{entity}/swap/{new}", lifecycle::swap),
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

pub(super) fn dispatch(repo: &Repo, deployed: &Deployed, call: &Call) -> ApiResult {
    let decoded =
        call.path.trim_start_matches('/').split('/').map(|segment| percent_decode_str(segment).decode_utf8());
    let decoded: Vec<Cow<str>> = decoded
        .collect::<Result<_, _>>()
        .map_err(|_| ApiError::invalid("the path is not UTF-8. Percent-encode it as that"))?;
    let segments: Vec<&str> = decoded.iter().map(|segment| segment.trim()).collect();
    let (universe, rest) = match segments[..] {
        ["universes"] | ["universes", ""] if call.method == "GET" => return universes::all(repo, deployed),
        ["universes", universe, ref rest @ ..] => (universe, rest),
        _ => return Err(no_route()),
    };
    // Try the path without a trailing slash first. Then try it as it is, so that a blank last ID is reported
    // as such.
    let spellings = rest.strip_suffix(&[""]).into_iter().chain([rest]);
    let fitting = spellings
        .flat_map(|path| ROUTES.iter().filter_map(move |route| Some((route, match_path(route.1, path)?))));
    let mut fitting = fitting.peekable();
    let is_known = fitting.peek().is_some();
    let Some((&(_, _, handler), path_params)) = fitting.find(|((method, ..), _)| *method == call.method)
    else {
        return Err(if is_known {
            ApiError::Plain(405, "this route takes another method".into())
        } else {
            no_route()
        });
    };
    if let Some((name, _)) =
        [("universe", universe)].iter().chain(&path_params).find(|(_, value)| value.is_empty())
    {
        return Err(ApiError::invalid(format!("the {name} ID in the path is blank. Give one")));
    }
    let by_id = deployed.model.domains.iter().find(|domain| domain.universe_id() == universe);
    let domain = by_id.or_else(|| deployed.model.domain_named(universe)).ok_or_else(|| {
        ApiError::Plain(
            404,
            format!("there is no universe {}. GET /mdm/universes lists them", quoted(universe)),
        )
    })?;
    handler(&Request { repo, deployed, call, layout: Layout::of(domain), path_params })
}

fn match_path<'p>(pattern: &'static str, path: &[&'p str]) -> Option<Vec<(&'static str, &'p str)>> {
    let (expected, mut path_params) = (pattern.split_terminator('/'), Vec::new());
    (expected.clone().count() == path.len()).then_some(())?;
    for (expected, &given) in expected.zip(path) {
        match expected.strip_prefix('{') {
            Some(name) => path_params.push((name.trim_end_matches('}'), given)),
            None if expected == given => {}
            None => return None,
        }
    }
    Some(path_params)
}

fn no_route() -> ApiError {
    ApiError::Plain(404, "the Repository API has no such route, and the Platform API is not served".into())
}
