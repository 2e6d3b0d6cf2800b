//! Reads one record, and tells a record that is gone from a path that is wrong. Both are answered with 404.

use std::{collections::HashSet, ops::ControlFlow};

use crosstie_model::{
    Text,
    flow::{Call, Endpoint, Method, id_in},
};
use serde_json::Value as Json;

use super::{
    HttpConnector,
    answer::{is_blank, refusal_in},
    client::Request,
    locked,
    read::ListPurpose,
    transport::Response,
};
use crate::{Change, Fault, Row, Write};

/// Several are kept, because any one of them may have been deleted since the read.
const MAX_SAMPLE_IDS: usize = 3;
/// A record that was merged twice redirects twice.
const MAX_REDIRECTS: usize = 5;

/// Records that are known to exist. If `reread` finds none of those that the latest read showed, its path is
/// wrong, and its 404s prove nothing.
#[derive(Default)]
pub(super) struct KnownRecords {
    ids: Vec<Text>,
    /// This is `None` until `reread` has found some record, or has missed all of `ids`.
    reread_works: Option<bool>,
    /// This is read when a delete is first answered with 404.
    live_ids: Option<LiveIds>,
}

/// The IDs of the live records in a complete read.
struct LiveIds {
    ids: HashSet<String>,
    is_whole: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Presence {
    There,
    Gone,
    Unknown,
}

impl KnownRecords {
    pub fn note(&mut self, endpoint: &Endpoint, item: &Json) {
        if self.ids.len() < MAX_SAMPLE_IDS {
            self.ids.extend(live_id(endpoint, item));
        }
    }

    /// Call this after a create, whose record is in no earlier read.
    pub fn forget_live_ids(&mut self) {
        self.live_ids = None;
    }
}

fn live_id(endpoint: &Endpoint, item: &Json) -> Option<Text> {
    endpoint.id.exact_id(item).filter(|_| endpoint.is_deleted(item) != Ok(true)).map(Text::from)
}

/// A list may pad an ID, or spell a GUID in capitals, where the answer to a create did not.
fn comparable(id: &str) -> String {
    id.trim().to_ascii_lowercase()
}

impl HttpConnector {
    /// Reads one record, and returns `None` only if it is gone. The result may be another record, into which
    /// this one was merged.
    pub(super) fn reread(&self, write: &Write) -> Result<Option<Row>, Fault> {
        let Some(call) = &self.calls.reread else {
            return Err(Fault::Misconfigured("there is no reread call".into()));
        };
        let row = self.read_record(call, write)?;
        if row.is_some() {
            locked(&self.known_records).reread_works = Some(true);
        } else if self.reread_works(call, write)? == Some(false) {
            return Err(Fault::Refused(format!(
                "{} {}: it finds none of the records that the read has just shown, so it cannot tell that one is gone. \
                 Check reread",
                call.method.as_str(),
                call.url
            )));
        }
        Ok(row)
    }

    /// Whether `reread` shows that the record is gone, in a way that a wrong path would not.
    pub(super) fn is_known_gone(&self, write: &Write) -> bool {
        let Some(call) = &self.calls.reread else { return false };
        // A call whose URL names no record cannot say by a 404 that it is gone, but only within its answer.
        self.reread(write) == Ok(None)
            && (call.url.holes().next().is_none() || locked(&self.known_records).reread_works == Some(true))
    }

    /// Tries `reread` on records that are known to exist. Returns `None` if there is none to try.
    fn reread_works(&self, call: &Call, missed: &Write) -> Result<Option<bool>, Fault> {
        let mut known_records = locked(&self.known_records);
        if known_records.reread_works.is_none()
            && call.holes().iter().all(|hole| self.values(None, &[]).names_row(hole))
        {
            for id in known_records.ids.clone().into_iter().filter(|id| Some(id) != missed.id()) {
                let is_found = self
                    .read_record(call, &Write { change: Change::Update(id), ..missed.clone() })?
                    .is_some();
                if is_found {
                    known_records.reread_works = Some(true);
                    return Ok(Some(true));
                }
            }
            let has_tried = known_records.ids.iter().any(|id| Some(id) != missed.id());
            known_records.reread_works = has_tried.then_some(false);
        }
        Ok(known_records.reread_works)
    }

    fn read_record(&self, call: &Call, write: &Write) -> Result<Option<Row>, Fault> {
        let mut request = self.client.request(call, self.values(Some(write), &[]))?;
        // A server that compresses an answer weakens or changes its ETag, and no `If-Match` would hold.
        request.headers.push(("Accept-Encoding".into(), "identity".into()));
        request.takes_redirects = call.method == Method::Get;
        let mut response = self.client.send(&request)?;
        if call.url.holes().next().is_some() && self.client.says_record_is_gone(&request, &response) {
            return Ok(None);
        }
        for _ in 0..MAX_REDIRECTS {
            let Some(url) = response.redirect().and_then(|target| request.on_same_origin(&target)) else {
                break;
            };
            request.url = url;
            response = self.client.send(&request)?;
        }
        let body = self.body_of(call, &request, &response)?;
        let Some(fields) = self.record_in(call, &body, write).map_err(|cause| {
            Fault::Refused(format!(
                "{}: it answered {}, {cause}",
                request.label,
                self.client.describe(&response)
            ))
        })?
        else {
            return Ok(None);
        };
        let in_field = self.calls.etag.as_ref().and_then(|etag| etag.only(&fields)).and_then(id_in);
        Ok(Some(Row { etag: in_field.or(response.header("etag")).map(String::from), fields }))
    }

    fn record_in(&self, call: &Call, body: &Json, write: &Write) -> Result<Option<Json>, &'static str> {
        const NO_RECORD: &str = "which holds no record. Check reread and its answer";
        let found = match &call.answer {
            Some(path) if path.get(body).is_some_and(Json::is_null) || path.meets_empty_list(body) => {
                // GraphQL also gives null for a record that the user may not see, and then says so in
                // `errors`.
                let is_about_absence =
                    |error: &String| error.to_lowercase().replace('_', " ").contains("not found");
                return match refusal_in(body, false).filter(|error| !is_about_absence(error)) {
                    Some(_) => Err("which does not show that the record is gone"),
                    None => Ok(None),
                };
            }
            Some(path) => path.all(body).ok_or(NO_RECORD)?,
            None => vec![body],
        };
        let mut records: Vec<_> = found.into_iter().map(|record| self.unwrapped(record.clone())).collect();
        if records.len() > 1 {
            records.retain(|record| self.endpoint.id.id(record) == write.id().map(|id| id.trim()));
        }
        let is_record = |record: &Json| {
            self.endpoint.id.id(record).is_some()
                || record.is_object() && !is_blank(record) && refusal_in(record, false).is_none()
        };
        records.pop().filter(is_record).map(Some).ok_or(NO_RECORD)
    }

    /// Judges a 404 or 410 in answer to an update or a delete. The result is `Gone` only if that is what the
    /// answer shows.
    pub(super) fn not_found(
        &self,
        call: &Call,
        write: &Write,
        request: &Request,
        response: &Response,
    ) -> Fault {
        let id = write.id().unwrap_or(&write.key);
        let said = format!("{}: for `{id}` it answered {}", request.label, self.client.describe(response));
        // `POST /customers/delete` has one path for every record, so its 404 may be about the path.
        let is_about_record =
            call.url.holes().next().is_some() && self.client.says_record_is_gone(request, response);
        match self.presence(write, id) {
            Err(fault) if fault.stops_the_flow() => fault,
            Err(fault) => {
                Fault::Refused(format!("{said}, and it is not known whether the record is gone ({fault})"))
            }
            Ok(Presence::There) if !self.endpoint.lag.is_zero() => Fault::Refused(format!(
                "{said}, but the record is still found. If that goes on after the flow's lag, check the call's path"
            )),
            Ok(Presence::There) => {
                Fault::Refused(format!("{said}, but the record is still there. Check the call's path"))
            }
            Ok(Presence::Unknown) if !is_about_record => Fault::Refused(format!(
                "{said}, which does not show that the record is gone. Check base_url and the call's path"
            )),
            Ok(Presence::Gone | Presence::Unknown) => Fault::Gone(said),
        }
    }

    /// Finds out whether the record exists, by the cheapest means that the endpoint has.
    fn presence(&self, write: &Write, id: &Text) -> Result<Presence, Fault> {
        let is_this = |record: &Json| {
            live_id(&self.endpoint, record).is_some_and(|live| comparable(&live) == comparable(id))
        };
        if self.calls.reread.is_some() {
            match self.reread(write)? {
                Some(row) if is_this(&row.fields) || self.endpoint.id.id(&row.fields).is_none() => {
                    return Ok(Presence::There);
                }
                _ if locked(&self.known_records).reread_works == Some(true) => return Ok(Presence::Gone),
                _ => {}
            }
        }
        // An update fails whether or not the record is gone, so it is not worth more calls. A delete or a
        // deactivation would count as made if it is gone, so that must be checked.
        if matches!(write.change, Change::Update(_))
            && self.endpoint.deactivate.as_ref() != Some(&write.payload)
        {
            return Ok(Presence::Unknown);
        }
        let Some(read) = &self.calls.read else {
            // A record that existed before the flow linked it has no key, so finding none by key proves
            // nothing.
            let is_found = self.look_up(write)?.is_some_and(|found| found.iter().any(is_this));
            return Ok(if is_found { Presence::There } else { Presence::Unknown });
        };
        let mut known_records = locked(&self.known_records);
        let live_ids = match &mut known_records.live_ids {
            Some(live_ids) => live_ids,
            unread => {
                let mut ids = HashSet::new();
                let gap = self.each_once(read, None, ListPurpose::Listing, &mut |item| {
                    ids.extend(live_id(&self.endpoint, &item).map(|id| comparable(&id)));
                    ControlFlow::Continue(())
                })?;
                unread.insert(LiveIds { ids, is_whole: gap.is_none() })
            }
        };
        Ok(match live_ids.ids.contains(&comparable(id)) {
            true => Presence::There,
            false if live_ids.is_whole && self.endpoint.deletes_missing => Presence::Gone,
            false => Presence::Unknown,
        })
    }
}
