//! Fits a matcher for a domain. Nothing is stored: it takes effect once it is deployed in a model.

use crosstie_engine::{Entity, Need, RowOrigin, Sampler};
use crosstie_match::{Learned, Sample, Step, learn};
use crosstie_model::{LearnedRule, RawEntity};

use super::Matching;
use crate::{Error, Invalid, NameKind, Result, storage::walk};

/// What to learn from.
#[derive(Default)]
pub struct LearningOptions<'t> {
    /// The entities of sample files. Without any, it is those that the domain has, with its stewards' decisions.
    pub files: Vec<Vec<RawEntity>>,
    /// Whose spelling the files have. By default the first source that contributes.
    pub source: Option<&'t str>,
    pub ignored_fields: &'t [String],
    /// Whether each source, or each file, is free of duplicates.
    pub across_sources: bool,
}

pub struct LearningResult {
    pub rule: LearnedRule,
    pub learned: Learned,
    pub sample: Sample,
    /// One for each of the sample's rows.
    pub origins: Vec<RowOrigin>,
}

impl Matching<'_> {
    pub fn learn(&self, options: LearningOptions, progress: &dyn Fn(Step)) -> Result<LearningResult> {
        let (mut tx, deployed) = self.repo.read(Need::Admin)?;
        let domain = deployed.domain(self.domain)?;
        let mut inputs = domain.inputs();
        for name in options.ignored_fields {
            let is_named = |input: &str| {
                input.strip_prefix(name.as_str()).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
            };
            if !domain.inputs().iter().any(|input| is_named(&input.name)) {
                return Err(Error::unknown_name(
                    NameKind::MatcherInput,
                    name,
                    domain.inputs().iter().map(|input| input.name.as_str()),
                ));
            }
            inputs.retain(|input| !is_named(&input.name));
        }
        let mut sampler = Sampler::new(domain, &inputs);
        if options.files.is_empty() {
            walk(&mut tx, domain.id, |_, records, entries| {
                records.iter().for_each(|record| sampler.add_record(record));
                entries.iter().for_each(|entry| sampler.add_entry(entry));
                Ok(())
            })?;
        }
        drop(tx);
        for (file, group) in options.files.into_iter().zip(0..=u8::MAX) {
            let first =
                domain.sources.iter().find(|source| source.contributes).map_or("", |source| &source.name);
            let (_, source) = deployed.contributor(&domain.name, options.source.unwrap_or(first))?;
            file.into_iter()
                .for_each(|raw| sampler.add_entity(group, source.id, &Entity::read(domain, source, raw)));
        }
        let (mut sample, origins) = sampler.finish();
        sample.across_sources = options.across_sources;
        sample.secret_inputs = (0..inputs.len()).filter(|&input| inputs[input].masked).collect();
        let Some(learned) = learn(&sample, progress) else {
            return Err(Invalid::TooFewRows {
                domain: domain.name.clone(),
                across_sources: sample.across_sources,
            }
            .into());
        };
        let stored = learned.fit.matcher.clone().for_storage();
        Ok(LearningResult { rule: LearnedRule::new(stored, inputs), learned, sample, origins })
    }
}
