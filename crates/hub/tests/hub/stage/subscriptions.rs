//! The commands of a story with two repositories.

use crosstie_hub::*;
use datadriven::TestCase;

use super::{Stage, Step};
use crate::shown::record;

/// Stands in a model for the name of the repository that the `given` before it started.
pub const PUBLISHER: &str = "PUBLISHER";

impl Stage {
    pub(super) fn model_in(&self, case: &TestCase) -> String {
        case.input.replace(PUBLISHER, self.other.as_ref().map_or("", Repo::name))
    }

    pub(super) fn at_publisher(&mut self, case: &TestCase) -> String {
        let swap = |stage: &mut Self| std::mem::swap(&mut stage.repo, stage.other.as_mut().unwrap());
        swap(self);
        let text = self.act(case);
        swap(self);
        self.settle(&case.directive);
        self.with_names(text)
    }

    pub(super) fn run_for_subscriptions(&self, step: &Step<'_>) -> Result<Vec<String>> {
        let (repo, all) = (&self.repo, &Paging::all());
        let name = || repo.model().map(|deployed| deployed.subscription_names()).unwrap().remove(0);
        // The publisher's ID for a record has its domain's name in it, as scenarios write it.
        let published =
            |id: &str| PublishedId { domain: id.split('-').next().unwrap().into(), record: self.id(id) };
        Ok(match step.case.directive.as_str() {
            "events" => (repo.publishing().events(all)?.items.iter())
                .map(|one| format!("{} {} v{}", one.kind, one.record, one.version))
                .collect(),
            "relationships" => {
                let query = RelationshipQuery { direction: step.code("direction"), kind: None };
                let found = repo
                    .records(&step.domain)
                    .relationships(&self.id(step.word("record")), &query, all)?
                    .items;
                found.iter().map(|one| format!("{:?} {}", one.direction, record(&one.record))).collect()
            }
            "post" => {
                let events =
                    step.case.input.lines().filter_map(|line| line.split_once(' ')).map(|(kind, id)| {
                        let PublishedId { domain, record } = published(id);
                        PostedEvent { kind: kind.into(), domain, record }
                    });
                let answer = repo.subscription(&name()).post_events(&events.collect::<Vec<_>>())?;
                vec![format!("{} accepted, {} dropped", answer.accepted, answer.dropped)]
            }
            "subscribe" => {
                vec![repo.subscription(&name()).subscribe(&published(step.word("record")))?.message]
            }
            "unsubscribe" => {
                vec![repo.subscription(&name()).unsubscribe(&published(step.word("record")))?.message]
            }
            "why" => repo
                .records(&step.domain)
                .explain(&name(), &self.id(step.word("record")))?
                .subscription
                .into_iter()
                .collect(),
            "subscription" => {
                let view = repo.subscription(&name()).status()?;
                [format!("{:?}, {} behind", view.state, view.lag)]
                    .into_iter()
                    .chain(view.last_error)
                    .collect()
            }
            "graph" => {
                let mut lines = Vec::new();
                for domain in &repo.model()?.model.domains {
                    lines.extend(
                        repo.records(&domain.name)
                            .list(&RecordQuery::default(), all)?
                            .items
                            .iter()
                            .map(record),
                    );
                }
                lines
            }
            other => panic!("there is no command `{other}`"),
        })
    }
}
