//! Crosstie's rules, as functions from a working set to changes.
//!
//! An [`Engine`] lives for one chunk of work. It asks its [`Facts`] for whole sets of what it needs,
//! decides, and hands back [`Changes`] for its caller to commit or to throw away. It knows no SQL,
//! HTTP, clock or randomness, so the same facts and the same input always give the same changes.

mod access;
mod cascade;
mod cross_references;
mod cycles;
mod engine;
mod facts;
mod feed;
pub mod flow;
mod inbound;
mod index;
mod lists;
mod matching;
mod merge;
mod migration;
mod outbound;
mod provisional_conflicts;
mod quality;
mod references;
mod state;
mod steward;
pub mod subscription;
mod survivorship;
mod verify;
mod wakeups;
mod words;
mod working_set;

pub use access::{Grant, Need, Role, Session, Token, TokenState};
pub use cross_references::SourceEntity;
pub use engine::Engine;
pub use facts::{Changes, EngineError, Facts};
pub use inbound::{Entity, HeldBack, MatchHit, MatchPreview, score_against};
pub use index::{EntityKey, IndexKey, LinkRow, Probe, Queue, RequestRow, Space};
pub use matching::{CommonValue, CommonValueCounter, Likeness, RowOrigin, Sampler, has_sketches};
pub use migration::{Loss, convert_record, is_kept, rekeyed_tombstone};
pub use outbound::{
    ChangePreview, CycleMember, FetchFilter, Receipt, Refused, RequestAction, Written, cycles_of_deletes,
};
pub use quality::by_name;
pub use references::{AwaitedTarget, references_in};
pub use state::*;
pub use steward::{ActionBlocked, ActionError, EntryAction, Erasure, InvalidAction, QuotedText};
pub use verify::Derived;
pub use words::{Posting, Stem, WordChanges, WordPage, Words};
