//! Which records entities would be taken for, each as if it came alone.

use crosstie_engine::{Entity, MatchHit, MatchPreview, Need};
use crosstie_model::{FieldPath, RawEntity};

use crate::{
    Repo, Result,
    view::{HitView, ProspectView, RecordView},
};

impl Repo {
    pub fn prospects(&self, domain: &str, source: &str, entities: &[RawEntity]) -> Result<Vec<ProspectView>> {
        let (mut tx, deployed) = self.reading(Need::Read { domain })?;
        let (domain, source) = deployed.contributor(domain, source)?;
        self.check_may_write(domain, entities)?;
        let lens = self.lens(&deployed.model, domain);
        let is_shown = |path: &FieldPath| domain.field(path.field).is_some_and(|field| !lens.hides(field));
        let show = |MatchHit { record, is_taken, mut likenesses }| {
            likenesses.retain(|likeness| is_shown(&likeness.against));
            HitView { record: RecordView::of(lens, &record), is_taken, likenesses }
        };
        let mut engine = self.engine(&mut tx, &deployed.model, domain)?;
        let views = entities.iter().map(|raw| {
            let MatchPreview { is_linked, rule, hits, problem } =
                engine.preview_match(domain, source, &Entity::read(domain, source, raw.clone()))?;
            Ok(ProspectView {
                is_linked,
                rule: rule.map(|rule| rule.to_string()),
                hits: hits.into_iter().map(show).collect(),
                problem: problem.map(|problem| (problem.cause, lens.message(&problem))),
            })
        });
        views.collect()
    }
}
