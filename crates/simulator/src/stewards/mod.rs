//! Histories in which a steward edits, end-dates, restores, merges, splits and resolves quarantine at random.
//! No row is one real thing here, so the truth is kept by row: who wrote what over what, and which rows and
//! records have ever been one.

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

/// What must be remembered besides the edits.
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
        // Without these, the echo of a delete cannot be told from a new one, nor which row a create made.
        (profile.keeps_time, profile.names_creates, profile.undeletes) = (true, true, rng.u8(..4) > 0);
        // A steward may merge or place a create's echo before the hub knows it for one, and so choose its values.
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
