//! The kinds of thing that wait, as the console groups them, and where each is listed.

use crosstie_hub::{
    Queue,
    view::{Age, Backlog, BacklogKind},
};
use crosstie_model::{Domain, Source};

use crate::{url::Url, visit::Visit, widgets::Tone};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Pile {
    Quarantined,
    Held,
    Pending,
    Failed,
    Conflicts,
    Disputed,
    Queued,
}

impl Pile {
    pub const ALL: [Self; 7] = [
        Self::Quarantined,
        Self::Held,
        Self::Pending,
        Self::Failed,
        Self::Conflicts,
        Self::Disputed,
        Self::Queued,
    ];

    pub fn of(backlog: &Backlog) -> Self {
        match backlog.kind {
            BacklogKind::Quarantine => Self::Quarantined,
            BacklogKind::Requests(Queue::Held) => Self::Held,
            BacklogKind::Requests(Queue::Failed) => Self::Failed,
            BacklogKind::Requests(_) | BacklogKind::Batches => Self::Queued,
            BacklogKind::PendingReferences => Self::Pending,
            BacklogKind::Conflicts => Self::Conflicts,
            BacklogKind::Disputes => Self::Disputed,
        }
    }

    /// Its part of an address, its name, and how much it matters.
    fn entry(self) -> (&'static str, &'static str, Tone) {
        match self {
            Self::Quarantined => ("quarantined", "Quarantined", Tone::Warn),
            Self::Held => ("held", "Held", Tone::Warn),
            Self::Pending => ("pending", "Pending", Tone::Warn),
            Self::Failed => ("failed", "Failed", Tone::Bad),
            Self::Conflicts => ("conflicts", "Conflicts", Tone::Warn),
            Self::Disputed => ("disputed", "Disputed", Tone::Warn),
            Self::Queued => ("queued", "Queued", Tone::Busy),
        }
    }

    pub fn code(self) -> &'static str {
        self.entry().0
    }

    pub fn name(self) -> &'static str {
        self.entry().1
    }

    pub fn tone(self) -> Tone {
        self.entry().2
    }

    pub fn among(self, backlogs: &[Backlog]) -> impl Iterator<Item = &Backlog> + Clone {
        backlogs.iter().filter(move |backlog| Self::of(backlog) == self)
    }

    pub fn count(self, backlogs: &[Backlog]) -> u64 {
        self.among(backlogs).map(|backlog| backlog.count).sum()
    }

    pub fn url(self, visit: &Visit) -> Url {
        visit.url(&if self == Self::Quarantined { vec!["quarantine"] } else { vec!["waiting", self.code()] })
    }
}

pub(crate) fn oldest<'b>(backlogs: impl Iterator<Item = &'b Backlog>) -> Option<Age> {
    backlogs.filter_map(|backlog| backlog.age).max_by(|a, b| a.seconds().total_cmp(&b.seconds()))
}

pub(crate) fn is_between(backlog: &Backlog, domain: &Domain, source: &Source) -> bool {
    backlog.domain == *domain.name && backlog.source.as_deref() == Some(&source.name)
}

pub(crate) fn list_of(visit: &Visit, backlog: &Backlog) -> Url {
    let (domain, source) = (&backlog.domain, backlog.source.as_ref());
    let list = match backlog.kind {
        BacklogKind::Quarantine => visit.url(&["quarantine", domain]),
        BacklogKind::Batches => visit.url(&["batches"]).with("domain", domain),
        BacklogKind::Requests(queue) => {
            Pile::of(backlog).url(visit).with("domain", domain).with("state", queue)
        }
        _ => Pile::of(backlog).url(visit).with("domain", domain),
    };
    list.with_any("source", source)
}

/// Which of its pile it is, as in "contacts to erp".
pub(crate) fn place_of(backlog: &Backlog) -> String {
    let (domain, source) = (&backlog.domain, backlog.source.as_deref().unwrap_or_default());
    match backlog.kind {
        BacklogKind::Quarantine => format!("{domain} from {source}"),
        BacklogKind::Batches => format!("batches of {domain} from {source}"),
        BacklogKind::Requests(Queue::InFlight) => format!("{domain} to {source}, in flight"),
        BacklogKind::Requests(Queue::AwaitingLink) => format!("{domain} to {source}, awaiting an ID"),
        BacklogKind::Requests(_) => format!("{domain} to {source}"),
        _ => domain.clone(),
    }
}
