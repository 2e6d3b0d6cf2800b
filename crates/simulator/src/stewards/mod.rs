//! Histories in which a steward edits, end-dates, restores, merges, splits and resolves quarantine at random.
//!
//! The steward may merge any two records, so a row no longer stands for one real thing. The truth is therefore kept
//! by row: who wrote which value over which, and which rows and records have ever been joined.

mod check;
mod edits;
mod hub_snapshot;
mod lineage;
mod quarantine;
mod records;
mod systems;

use std::collections::BTreeMap;

use fastrand::Rng;
use hub_snapshot::{HubSnapshot, RecordName};
use lineage::Lineage;
use serde_json::json;

use crate::{
    CheckResult, Tally,
    history::History,
    setup::{Field, Kind, Setup},
    truth::{Thing, Value},
    world::{TRAFFIC_ROLLS, World},
};

const PEOPLE_ROLLS: u8 = 50;

/// What the checker needs to know besides the edits.
#[derive(Default)]
pub struct Stewards {
    records: BTreeMap<RecordName, Thing>,
    lineage: Lineage,
    /// What the steward saw last time, and may still act on.
    earlier: HubSnapshot,
    /// The losing sides of the conflicts that the steward has settled.
    settled: Vec<(Thing, Field, Value)>,
    /// The records that the steward's splits have made.
    split: Vec<Thing>,
    /// The records that the steward has end-dated, if only for a while.
    ended: Vec<Thing>,
    /// The rows that the steward has moved out of an end-dated record. References follow them as in a split.
    moved: Vec<Thing>,
    /// What rows held when users merged them into others.
    left_behind: Vec<(Thing, Field, Value)>,
    /// Rows that may differ from the hub until they are sent again, as they are when the faults stop.
    out_of_sync: Vec<(usize, usize)>,
}

pub fn draw_setup(rng: &mut Rng) -> Setup {
    let mut setup = Setup::draw(rng);
    for profile in &mut setup.systems {
        // Without times, the echo of a delete cannot be told from a new delete. Without IDs in acknowledgements,
        // the hub cannot tell which row a create made.
        (profile.keeps_time, profile.names_creates, profile.undeletes) = (true, true, rng.u8(..4) > 0);
        // A steward may merge or link a create's echo before the hub knows that it is one. Its tidied values would
        // then spread, through no fault of the hub's.
        profile.tidies_creates = false;
        for kind in Kind::ALL {
            let source = &mut setup.model["domains"][kind.name()]["sources"][profile.name];
            if rng.u8(..4) == 0 {
                source["approval"] =
                    json!({"create": rng.bool(), "update": rng.bool(), "delete": rng.bool()});
            }
            if rng.u8(..8) == 0 {
                source["multiple_links"] = json!(true);
            }
            if rng.u8(..8) == 0 {
                source["restores"] = json!(false);
            }
        }
    }
    setup
}

impl History for World<'_, Stewards> {
    fn step(&mut self, rng: &mut Rng) -> CheckResult {
        let channel @ (system, kind) = self.begin_step(rng);
        match rng.u8(..PEOPLE_ROLLS + TRAFFIC_ROLLS) {
            0..8 if self.systems[system].live_rows().count() < 3 || rng.u8(..3) == 0 => {
                self.create(channel, rng)
            }
            0..24 => self.edit(system, rng)?,
            24 => self.delete(system, rng),
            25..27 => self.merge_rows(system, rng),
            27..39 => self.act_on_record(kind, rng)?,
            39..42 => self.settle_conflict(rng)?,
            42..48 => self.resolve_entry(rng)?,
            48 => self.resolve_all(kind, rng)?,
            49 => drop(self.calm_round()?),
            roll => self.move_traffic(roll - PEOPLE_ROLLS, channel, rng)?,
        }
        Ok(())
    }

    fn finish(&mut self) -> CheckResult {
        for (system, index) in std::mem::take(&mut self.rules.out_of_sync) {
            self.systems[system].rows[index].changed_at = self.tick();
        }
        self.heal(|world| {
            Ok(world.calm_round()? | world.clear_quarantine()?
                || world.retry_failed()?
                || world.release_orphans()?
                || world.resend_emptied_references()?)
        })?;
        self.check()
    }

    fn into_results(self) -> (Tally, Vec<String>) {
        (self.tally, self.trace)
    }
}
