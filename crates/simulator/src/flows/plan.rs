//! What one seed draws for a `flows` history: three systems with different APIs, and how they misbehave.

use std::{fmt, time::Duration};

use crosstie_hub::Chunking;
use fastrand::Rng;

use super::Misbehaviour;

pub const NAMES: [&str; 3] = ["crm", "erp", "shop"];
/// The fields that make up a key of several parts.
pub const KEY_PARTS: [&str; 2] = ["no", "a"];
pub const ERP: usize = 1;
pub const SHOP: usize = 2;

/// The hub masters accounts and contacts. Orders go from the shop to the ERP by a direct flow.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TableKind {
    Accounts,
    Contacts,
    Orders,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Table {
    pub system: usize,
    pub kind: TableKind,
}

#[derive(Clone, Debug)]
pub struct Plan {
    pub seed: u64,
    /// Each misbehaviour, with the system that has it. Those that concern the hub or every user ignore the system.
    pub misbehaviours: Vec<(Misbehaviour, usize)>,
    pub profiles: [ApiProfile; 3],
    pub kinds: Vec<TableKind>,
    /// The domains have a match rule, on `tag`.
    pub has_rule: bool,
    /// References have `enforce_outgoing`.
    pub enforces: bool,
    pub crash_chance: u8,
    pub chunking: Chunking,
}

/// What one system's API offers, and how it behaves.
#[derive(Clone, Copy, Debug)]
pub struct ApiProfile {
    pub role: Role,
    pub create_recovery: CreateRecovery,
    pub has_key_field: bool,
    /// Its rows can be read one by one, and written on condition.
    pub rereads: bool,
    /// It answers a write with the row. Otherwise it gives only a create's ID.
    pub answers_with_row: bool,
    pub has_modified: bool,
    pub is_incremental: bool,
    /// It pages by offset, so a delete between two pages makes a read pass over a row.
    pub pages_by_offset: bool,
    pub truncation_sign: TruncationSign,
    pub normalization: Option<Normalization>,
    pub sends_full: bool,
    pub width: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Contributes,
    /// It only receives, and gives its rows IDs of its own.
    ReceivesWithOwnIds,
    /// It only receives, and keeps each row under its record's ID.
    ReceivesWithRecordIds,
}

/// What a system offers for settling a create in doubt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CreateRecovery {
    /// A look-up by key, in which a new row shows after this many seconds.
    LookUp(i64),
    Idempotent,
    Nothing,
}

/// How a system's list shows that it has left rows out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TruncationSign {
    Total,
    /// A list that is capped ends on a full page with no paging key.
    FullPage,
    Nothing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Normalization {
    Capitals,
    Shortens,
    DropsPunctuation,
}

impl TableKind {
    pub const ALL: [Self; 3] = [Self::Accounts, Self::Contacts, Self::Orders];

    pub fn name(self) -> &'static str {
        match self {
            Self::Accounts => "accounts",
            Self::Contacts => "contacts",
            Self::Orders => "orders",
        }
    }

    pub fn parent(self) -> Option<Self> {
        match self {
            Self::Accounts => None,
            Self::Contacts => Some(Self::Accounts),
            Self::Orders => Some(Self::Contacts),
        }
    }
}

impl Table {
    pub fn source(self) -> &'static str {
        NAMES[self.system]
    }

    pub fn parent(self) -> Option<Self> {
        self.kind.parent().map(|kind| Self { kind, ..self })
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.source(), self.kind.name())
    }
}

impl ApiProfile {
    fn draw(rng: &mut Rng) -> Self {
        let create_recovery = [
            CreateRecovery::LookUp(0),
            CreateRecovery::LookUp(30),
            CreateRecovery::Idempotent,
            CreateRecovery::Nothing,
        ][rng.usize(..4)];
        Self {
            role: Role::Contributes,
            create_recovery,
            has_key_field: matches!(create_recovery, CreateRecovery::LookUp(_)) || rng.u8(..3) == 0,
            rereads: rng.u8(..3) > 0,
            answers_with_row: rng.u8(..3) > 0,
            has_modified: rng.u8(..4) > 0,
            is_incremental: rng.bool(),
            pages_by_offset: rng.bool(),
            truncation_sign: [TruncationSign::Total, TruncationSign::FullPage, TruncationSign::Nothing]
                [rng.usize(..3)],
            normalization: None,
            sends_full: rng.u8(..4) == 0,
            width: rng.usize(1..4),
        }
    }

    /// The value as this system would store it.
    pub fn tidied(&self, value: &str) -> String {
        match self.normalization {
            None => value.into(),
            Some(Normalization::Capitals) => value.to_uppercase(),
            Some(Normalization::Shortens) => value.chars().take(6).collect(),
            Some(Normalization::DropsPunctuation) => value.replace('-', ""),
        }
    }

    /// Gives the system other means, where its list shows no sign of leaving rows out. Only asking for a row by its
    /// ID or its key can then show that it is there.
    fn provide_for_silent_list(&mut self) {
        self.rereads = true;
        if self.create_recovery == CreateRecovery::Nothing {
            self.create_recovery = CreateRecovery::Idempotent;
        }
    }
}

impl Plan {
    pub fn draw(rng: &mut Rng, only: Option<Misbehaviour>) -> Self {
        let mut drawn = only.map_or_else(|| Misbehaviour::draw(rng), |only| vec![only]);
        drawn.retain(|&one| one != Misbehaviour::None);
        let mut profiles = NAMES.map(|_| ApiProfile::draw(rng));
        // A hub that is lost cannot learn what a system holds if that is never read, so such histories have none.
        let may_only_receive = !drawn.iter().any(|one| one.loses_the_hub());
        let has_receiver =
            may_only_receive && rng.u8(..if drawn == [Misbehaviour::RenameFlows] { 2 } else { 4 }) == 0;
        if has_receiver {
            let has_own_ids = rng.bool();
            profiles[SHOP].role =
                if has_own_ids { Role::ReceivesWithOwnIds } else { Role::ReceivesWithRecordIds };
            (profiles[SHOP].has_key_field, profiles[SHOP].rereads) = (has_own_ids, false);
        }
        let kinds = match rng.bool() {
            _ if drawn.is_empty() && !has_receiver => TableKind::ALL.to_vec(),
            true => vec![TableKind::Accounts, TableKind::Contacts],
            false => vec![TableKind::Contacts],
        };
        let contributors = if has_receiver { 2 } else { 3 };
        let systems = (rng.usize(..contributors)..).map(|system| system % contributors);
        // With one part to a chunk, no timer decides where a commit falls.
        let chunking = Chunking {
            part_entities: [1, 3, 500][rng.usize(..3)],
            part_bytes: 1 << 20,
            chunk_parts: 1,
            chunk_time: Duration::MAX,
            shared_chunk_time: Duration::MAX,
            longest_commit: Duration::ZERO,
            cascade: [2, 10_000][rng.usize(..2)],
        };
        let mut plan = Self {
            seed: rng.u64(..),
            misbehaviours: drawn.into_iter().zip(systems).collect(),
            profiles,
            kinds,
            has_rule: rng.bool(),
            enforces: rng.bool(),
            crash_chance: rng.u8(..4),
            chunking,
        };
        for (misbehaviour, system) in plan.misbehaviours.clone() {
            plan.provide_for(misbehaviour, system, rng);
            if has_receiver && matches!(misbehaviour, Misbehaviour::Cascade | Misbehaviour::RefuseQuietly) {
                plan.misbehaviours.push((misbehaviour, SHOP));
                // Nothing else shows that a system which is never read has refused a write.
                plan.profiles[SHOP].rereads |= misbehaviour == Misbehaviour::RefuseQuietly;
            }
        }
        plan
    }

    /// Adds the settings that the misbehaviour needs, and those without which no hub could notice it.
    fn provide_for(&mut self, misbehaviour: Misbehaviour, system: usize, rng: &mut Rng) {
        use Misbehaviour::*;
        let profile = &mut self.profiles[system];
        match misbehaviour {
            ReuseIds if rng.u8(..3) > 0 => (self.has_rule, profile.has_key_field) = (true, true),
            Renumber | Reload | Merge | MergeInto => {
                // If a shifted page hid the row's new ID, the hub would see only that the old one is gone, which
                // looks like a delete.
                profile.pages_by_offset = false;
                self.has_rule |= matches!(misbehaviour, Reload | Merge);
                profile.has_key_field |= misbehaviour == Renumber && !self.has_rule;
            }
            // Without `reread`, a row whose key may have changed is looked for in the list, which must not skip it.
            EditKeys => profile.pages_by_offset &= profile.rereads,
            EnterAgain => self.has_rule = true,
            Cascade => self.kinds = vec![TableKind::Accounts, TableKind::Contacts],
            Archive => profile.rereads = true,
            CapList if profile.truncation_sign == TruncationSign::Nothing => {
                profile.provide_for_silent_list()
            }
            SkipRows if profile.truncation_sign != TruncationSign::Total => profile.provide_for_silent_list(),
            Tidy => {
                profile.normalization = rng.choice([
                    Normalization::Capitals,
                    Normalization::Shortens,
                    Normalization::DropsPunctuation,
                ]);
            }
            ClockBehind | ClockAhead | ClockGoesBack => profile.has_modified |= !profile.is_incremental,
            RestoreHub | NewHub | NewHubWithoutRules => {
                self.has_rule = misbehaviour != NewHubWithoutRules;
                for profile in &mut self.profiles {
                    profile.pages_by_offset = false;
                    profile.has_key_field |= !self.has_rule;
                }
            }
            _ => {}
        }
    }

    pub fn has(&self, misbehaviour: Misbehaviour) -> bool {
        self.misbehaviours.iter().any(|(drawn, _)| *drawn == misbehaviour)
    }

    pub fn has_in(&self, system: usize, misbehaviour: Misbehaviour) -> bool {
        self.misbehaviours.contains(&(misbehaviour, system))
    }

    /// Whether the table's IDs are made of a number that the system gives, and of the field `a`.
    pub fn has_key_of_parts(&self, table: Table) -> bool {
        self.has_in(table.system, Misbehaviour::EditKeys)
    }

    pub fn hub_kinds(&self) -> impl Iterator<Item = TableKind> + use<> {
        self.kinds.clone().into_iter().filter(|&kind| kind != TableKind::Orders)
    }

    /// The tables in which things of this kind belong.
    pub fn tables_of(&self, kind: TableKind) -> impl Iterator<Item = Table> + use<> {
        (if kind == TableKind::Orders { ERP..=SHOP } else { 0..=SHOP })
            .map(move |system| Table { system, kind })
    }

    /// The tables that a flow writes to. Each flow is named for one.
    pub fn destinations(&self) -> Vec<Table> {
        let tables = self.kinds.iter().flat_map(|&kind| self.tables_of(kind));
        tables.filter(|table| table.kind != TableKind::Orders || table.system == ERP).collect()
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (misbehaviour, system) in &self.misbehaviours {
            writeln!(f, "Misbehaviour: {misbehaviour} ({})", NAMES[*system])?;
        }
        NAMES
            .iter()
            .zip(&self.profiles)
            .try_for_each(|(name, profile)| writeln!(f, "{name}: {profile:?}"))?;
        writeln!(f, "Layout: {:?}", self.layout())?;
        let Self { kinds, has_rule, enforces, chunking, .. } = self;
        writeln!(
            f,
            "{kinds:?}, match by tag: {has_rule}, enforce_outgoing: {enforces}, part_entities: {}, cascade: {}",
            chunking.part_entities, chunking.cascade
        )
    }
}
