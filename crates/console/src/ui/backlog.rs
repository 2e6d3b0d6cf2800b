//! Groups the hub's backlogs as the overview's tiles and the tabs of Waiting show them, and links to each
//! list.

use crosstie_hub::{
    Queue,
    view::{Age, Backlog, BacklogKind},
};
use crosstie_model::{Domain, Source};

use crate::{context::PageContext, ui::widgets::Tone, url::Url};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum BacklogGroup {
    Quarantined,
    Held,
    Pending,
    Failed,
    Conflicts,
    Disputed,
    Queued,
}

impl BacklogGroup {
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

    /// Its name in a URL, its label, and its colour.
    fn details(self) -> (&'static str, &'static str, Tone) {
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
        self.details().0
    }

    pub fn name(self) -> &'static str {
        self.details().1
    }

    pub fn tone(self) -> Tone {
        self.details().2
    }

    pub fn among(self, backlogs: &[Backlog]) -> impl Iterator<Item = &Backlog> + Clone {
        backlogs.iter().filter(move |backlog| Self::of(backlog) == self)
    }

    pub fn count(self, backlogs: &[Backlog]) -> u64 {
        self.among(backlogs).map(|backlog| backlog.count).sum()
    }

    pub fn url(self, context: &PageContext) -> Url {
        context.url(&if self == Self::Quarantined {
            vec!["quarantine"]
        } else {
            vec!["waiting", self.code()]
        })
    }
}

pub(crate) fn oldest<'b>(backlogs: impl Iterator<Item = &'b Backlog>) -> Option<Age> {
    backlogs.filter_map(|backlog| backlog.age).max_by(|a, b| a.seconds().total_cmp(&b.seconds()))
}

pub(crate) fn is_between(backlog: &Backlog, domain: &Domain, source: &Source) -> bool {
    backlog.domain == *domain.name && backlog.source.as_deref() == Some(&source.name)
}

pub(crate) fn list_url(context: &PageContext, backlog: &Backlog) -> Url {
    let (domain, source) = (&backlog.domain, backlog.source.as_ref());
    let list = match backlog.kind {
        BacklogKind::Quarantine => context.url(&["quarantine", domain]),
        BacklogKind::Batches => context.url(&["batches"]).with("domain", domain),
        BacklogKind::Requests(queue) => {
            BacklogGroup::of(backlog).url(context).with("domain", domain).with("state", queue)
        }
        _ => BacklogGroup::of(backlog).url(context).with("domain", domain),
    };
    list.with_any("source", source)
}

/// Tells a backlog from the others of its group, as in "contacts to erp".
pub(crate) fn label_of(backlog: &Backlog) -> String {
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
