//! What a seed decides before anything happens: the model's options, and how each system behaves.

use std::time::Duration;

use crosstie_hub::Chunking;
use fastrand::Rng;
use serde_json::{Value as Json, json};

use crate::{
    mirror::MIRROR,
    truth::{Author, Edit},
};

/// The two domains.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Accounts,
    Contacts,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Field {
    City,
    Note,
    /// Refers to its own kind.
    Parent,
    /// Refers to the other kind, so that cycles cross domains too.
    Partner,
}

impl Kind {
    pub const ALL: [Self; 2] = [Self::Accounts, Self::Contacts];

    pub fn name(self) -> &'static str {
        ["accounts", "contacts"][self as usize]
    }
}

impl Field {
    pub const ALL: [Self; 4] = [Self::City, Self::Note, Self::Parent, Self::Partner];

    pub fn name(self) -> &'static str {
        ["city", "note", "parent", "partner"][self as usize]
    }

    /// Whether the field is a list, in the histories that have lists.
    pub fn may_be_list(self) -> bool {
        matches!(self, Self::Note | Self::Partner)
    }

    pub fn target(self, of: Kind) -> Option<Kind> {
        match self {
            Self::City | Self::Note => None,
            Self::Parent => Some(of),
            Self::Partner => Some(Kind::ALL[1 - of as usize]),
        }
    }
}

/// How one system behaves.
#[derive(Clone, Copy, Debug)]
pub struct SystemProfile {
    pub name: &'static str,
    /// It sends times of change, as `_at` in entities and `at` in acknowledgements. A system without times has to
    /// send each export at once, since the hub could not put delayed ones in order.
    pub keeps_time: bool,
    /// It says under which ID it made a create.
    pub names_creates: bool,
    /// It refuses a write that would overwrite an edit which the hub has not heard of.
    pub guards_edits: bool,
    /// It can bring a deleted row back under its old ID.
    pub undeletes: bool,
    pub clock: Clock,
    pub tidying: Tidying,
    /// It tidies a new row too, and not only one that it has already.
    pub tidies_creates: bool,
    /// Some fields are lists. The model decides that, so it is the same for all systems.
    pub has_lists: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Clock {
    True,
    HoursBehind,
    YearAhead,
    /// It is right, except that now and then one edit is stamped a century ahead.
    Leaping,
}

/// Whether a system turns the cities that it is sent into capitals.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tidying {
    Never,
    /// Its acknowledgements have `stored`.
    Openly,
    Silently,
}

pub struct Setup {
    pub seed: u64,
    pub model: Json,
    pub systems: Vec<SystemProfile>,
    /// Whether the hub can tell that two systems' rows are one thing.
    pub matches: bool,
    /// Whether a warehouse, which only receives, is attached too.
    pub has_mirror: bool,
    pub chunking: Chunking,
    /// The chance of a crash at each point around a commit, in percent.
    pub crash_chance: u8,
}

impl Setup {
    pub fn draw(rng: &mut Rng) -> Self {
        let matches = rng.u8(..4) > 0;
        let names = &["crm", "erp", "shop", "desk"][..if rng.u8(..5) == 0 { 4 } else { 3 }];
        let (has_lists, has_mirror) = (rng.u8(..4) == 0, rng.u8(..4) == 0);
        let profile = |&name| SystemProfile {
            name,
            keeps_time: rng.u8(..4) > 0,
            names_creates: !matches || rng.u8(..4) > 0,
            guards_edits: rng.bool(),
            undeletes: true,
            clock: [Clock::HoursBehind, Clock::YearAhead, Clock::Leaping]
                .get(rng.usize(..8))
                .copied()
                .unwrap_or(Clock::True),
            tidying: [Tidying::Openly, Tidying::Silently]
                .get(rng.usize(..8))
                .copied()
                .unwrap_or(Tidying::Never),
            tidies_creates: true,
            has_lists,
        };
        let systems = names.iter().map(profile).collect();
        let mut model = json!({});
        for kind in Kind::ALL {
            let domain = &mut model["domains"][kind.name()];
            domain["fields"]["name"] = json!("text");
            for field in Field::ALL {
                domain["fields"][field.name()] = field.target(kind).map_or(json!({"type": "text"}), |to| {
                    let (incoming, outgoing) = (rng.u8(..3) == 0, rng.u8(..3) == 0);
                    json!({"type": "reference", "to": to.name(), "enforce_incoming": incoming, "enforce_outgoing": outgoing})
                });
                if has_lists && field.may_be_list() {
                    domain["fields"][field.name()]["list"] = json!(true);
                }
                if rng.u8(..4) == 0 {
                    let mut ranking = names.to_vec();
                    rng.shuffle(&mut ranking);
                    domain["rankings"][field.name()] = json!(ranking[..rng.usize(1..=names.len())]);
                }
            }
            if matches {
                domain["match"] = json!([["name"]]);
            }
            for name in names {
                domain["sources"][name] =
                    json!({"channel": if rng.u8(..3) == 0 { "full" } else { "changed" }});
            }
            if has_mirror {
                domain["sources"][MIRROR] = json!({"channel": "changed", "contributes": false});
            }
        }
        let chunking = Chunking {
            part_entities: rng.usize(1..6),
            part_bytes: 1 << 20,
            chunk_parts: rng.usize(1..4),
            chunk_time: Duration::MAX,
            shared_chunk_time: Duration::MAX,
            longest_commit: Duration::ZERO,
            cascade: [1, 3, 1000][rng.usize(..3)],
        };
        let seed = rng.u64(..);
        draw_preferences(&mut model, names, &mut Rng::with_seed(!seed));
        Self { seed, model, systems, matches, has_mirror, chunking, crash_chance: [0, 5, 20][rng.usize(..3)] }
    }

    /// The rank of an edit's author for its field. Lower is more trusted. Without a ranking, all are equal.
    pub fn rank(&self, edit: &Edit) -> usize {
        let ranking = self.model["domains"][edit.thing.kind.name()]["rankings"][edit.field.name()].as_array();
        let index = ranking.and_then(|ranking| match edit.author {
            Author::User(system) => ranking.iter().position(|name| name == self.systems[system].name),
            Author::Steward => Some(0),
        });
        index.unwrap_or(usize::MAX)
    }

    /// Where an edit's author stands in the field's `prefer`, and then in the domain's. Lower is preferred.
    pub fn preference(&self, edit: &Edit) -> [usize; 2] {
        let (domain, name) = (&self.model["domains"][edit.thing.kind.name()], self.name_of(edit.author));
        [&domain["fields"][edit.field.name()]["prefer"], &domain["prefer"]].map(|list| {
            list.as_array().and_then(|list| list.iter().position(|one| one == name)).unwrap_or(usize::MAX)
        })
    }

    pub fn name_of(&self, author: Author) -> &'static str {
        match author {
            Author::User(system) => self.systems[system].name,
            Author::Steward => "a steward",
        }
    }
}

/// Gives some domains and some fields a `prefer`. It has a generator of its own, so that the rest of a seed's setup
/// does not depend on it.
fn draw_preferences(model: &mut Json, names: &[&str], rng: &mut Rng) {
    let prefer = |owner: &mut Json, rng: &mut Rng| {
        let mut names = names.to_vec();
        rng.shuffle(&mut names);
        owner["prefer"] = json!(names[..rng.usize(1..=names.len())]);
    };
    if rng.bool() {
        return;
    }
    for kind in Kind::ALL {
        let domain = &mut model["domains"][kind.name()];
        if rng.u8(..3) > 0 {
            prefer(domain, rng);
        }
        for field in Field::ALL {
            if rng.u8(..4) == 0 {
                prefer(&mut domain["fields"][field.name()], rng);
            }
        }
    }
}
