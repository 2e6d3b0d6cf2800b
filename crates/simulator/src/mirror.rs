//! A warehouse that only receives, and keeps each record under the record's own ID.

use std::collections::{BTreeMap, BTreeSet};

use crosstie_hub::{
    Acknowledgement, Op, Paging, RecordQuery,
    view::{JsonFields, RequestView},
};
use serde_json::{Value as Json, json};

use crate::{
    CheckResult,
    setup::{Field, Kind},
    truth::item_of,
    world::{Rules, World},
};

pub const MIRROR: &str = "warehouse";

#[derive(Default)]
pub struct Mirror {
    rows: BTreeMap<String, (Kind, JsonFields)>,
    /// The IDs of the rows that it has had. A delete may overtake a reference on the other domain's channel.
    known: BTreeSet<String>,
    /// The keys of the requests that it has carried out, so that it ignores a repeated one.
    written: BTreeSet<String>,
}

impl Mirror {
    fn write(&mut self, kind: Kind, request: &RequestView) -> CheckResult {
        let id = request.entity_id.clone().ok_or("the warehouse was sent a request with no ID")?;
        for field in [Field::Parent, Field::Partner] {
            let named = request.fields.get(field.name()).and_then(|shown| item_of(shown).as_str());
            if named.is_some_and(|target| !self.known.contains(target)) {
                return Err(format!("the warehouse was sent a dangling reference: {}", json!(request)));
            }
        }
        match (request.op, self.rows.get_mut(&id)) {
            (Op::Create | Op::Restore, None) => {
                self.known.insert(id.clone());
                self.rows.insert(id, (kind, request.fields.clone()));
            }
            (Op::Update, Some((_, row))) => row.extend(request.fields.clone()),
            (Op::Delete, Some(_)) => drop(self.rows.remove(&id)),
            _ => return Err(format!("the warehouse cannot carry out {}", json!(request))),
        }
        Ok(())
    }
}

impl<R: Rules> World<'_, R> {
    /// Has the warehouse fetch a delivery and carry it out, and returns whether there was one. If it does not
    /// acknowledge, the delivery stays in flight until the next time.
    pub fn feed_mirror(&mut self, kind: Kind, limit: usize, acknowledges: bool) -> CheckResult<bool> {
        if !self.setup.has_mirror {
            return Ok(false);
        }
        let fetched = self.node.call_until_done(|repo| repo.channel(kind.name(), MIRROR).fetch(limit))?;
        let Some(delivery) = fetched.delivery else { return Ok(false) };
        for request in &fetched.requests {
            if self.mirror.written.insert(request.key.clone()) {
                self.trace.push(format!(
                    "{MIRROR} takes {} {} {}",
                    request.op,
                    request.record,
                    json!(request.fields)
                ));
                self.tally.count("requests: to a source that only receives", 1);
                self.mirror.write(kind, request)?;
            }
        }
        if acknowledges {
            self.trace.push(format!("{MIRROR} acknowledges {delivery}"));
            let answer = Acknowledgement { delivery, results: Vec::new() };
            self.node.call(|repo| repo.channel(kind.name(), MIRROR).acknowledge(answer))?;
        }
        Ok(true)
    }

    /// Checks that the warehouse has each live record as the hub does, and nothing else.
    pub fn check_mirror(&self) -> CheckResult {
        for kind in Kind::ALL.into_iter().filter(|_| self.setup.has_mirror) {
            let live = self
                .node
                .call_until_done(|repo| {
                    repo.records(kind.name()).list(&RecordQuery::default(), &Paging::all())
                })?
                .items;
            let rows = self.mirror.rows.values().filter(|(of, _)| *of == kind).count();
            if rows != live.len() {
                return Err(format!("the warehouse has {rows} {}, and the hub {}", kind.name(), live.len()));
            }
            for record in live {
                let (_, row) =
                    self.mirror.rows.get(&record.id).ok_or(format!("the warehouse lacks {}", record.id))?;
                for name in Field::ALL.map(Field::name).into_iter().chain(["name"]) {
                    let [theirs, golden] =
                        [row, &record.fields].map(|of| item_of(of.get(name).unwrap_or(&Json::Null)));
                    if theirs != golden.get("record").unwrap_or(golden) && !self.names_deleted(golden) {
                        return Err(format!(
                            "{name} of {} is {theirs} in the warehouse, and {golden} in the hub",
                            record.id
                        ));
                    }
                }
            }
        }
        Ok(())
    }
}
