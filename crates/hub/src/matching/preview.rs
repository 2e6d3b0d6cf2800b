//! Which records entities would be taken for, each as if it came alone.

use crosstie_engine::{Entity, MatchHit, MatchPreview, Need};
use crosstie_model::{FieldPath, RawEntity};

use super::Matching;
use crate::{
    Result,
    view::{MatchHitView, MatchPreviewView, RecordView},
};

impl Matching<'_> {
    pub fn preview(&self, source: &str, entities: &[RawEntity]) -> Result<Vec<MatchPreviewView>> {
        let (mut tx, deployed) = self.repo.read(Need::Read { domain: self.domain })?;
        let (domain, source) = deployed.contributor(self.domain, source)?;
        self.repo.check_may_write(domain, entities)?;
        let masker = self.repo.masker(&deployed.model, domain);
        let is_shown = |path: &FieldPath| domain.field(path.field).is_some_and(|field| !masker.hides(field));
        let show = |MatchHit { record, is_taken, mut likenesses }| {
            likenesses.retain(|likeness| is_shown(&likeness.against));
            MatchHitView { record: RecordView::of(masker, &record), is_taken, likenesses }
        };
        let mut engine = tx.engine(domain)?;
        let views = entities.iter().map(|raw| {
            let MatchPreview { is_linked, rule, hits, problem } =
                engine.preview_match(domain, source, &Entity::read(domain, source, raw.clone()))?;
            Ok(MatchPreviewView {
                is_linked,
                rule: rule.map(|rule| rule.to_string()),
                hits: hits.into_iter().map(show).collect(),
                problem: problem.map(|problem| (problem.cause, masker.message(&problem))),
            })
        });
        views.collect()
    }
}
