//! What deploying a model means for its subscriptions.

use std::{collections::BTreeSet, sync::Arc};

use crosstie_engine::subscription::{Enquiry, ImportPlan, ImportProblem, Selection};
use crosstie_model::{DomainId, Import, Model, ModelErrors, ModelProblem, Subscription, Text};

use super::lock_position;
use crate::{Caller, Deployed, Error, Forbidden, Repo, Result, storage::RepoTransaction};

/// The subscriptions that are new, or that ask for more or for other things than before.
fn declared<'m>(earlier: &Model, later: &'m Model) -> impl Iterator<Item = &'m Subscription> {
    let is_known = |new: &Subscription| {
        earlier.subscription_named(&new.name).is_some_and(|old| new.asks_the_same_as(old))
    };
    later.subscriptions.iter().filter(move |new| !is_known(new))
}

/// Within one hub a subscription reads its publisher without a token. Declaring it is what grants that access, so the
/// caller must be an admin of both repositories.
pub(crate) fn check_authority(repo: &Repo, earlier: &Model, later: &Model) -> Result<()> {
    let mut local = declared(earlier, later).filter(|subscription| subscription.remote.is_none());
    match local.find(|subscription| !repo.caller.grant.covers(&subscription.publisher)) {
        None => Ok(()),
        Some(Subscription { name, publisher, .. }) => Err(Forbidden::Publisher {
            token: repo.caller.name.clone(),
            publisher: publisher.clone(),
            subscription: name.clone(),
        }
        .into()),
    }
}

/// Checks the subscriptions that a model declares against their publishers, and returns warnings. It runs before the
/// deployment takes its locks, so that no writer has to wait for another hub's answer.
pub(crate) fn check_subscriptions(repo: &Repo, text: &str) -> Result<Vec<String>> {
    let deployed = repo
        .model()
        .map(Some)
        .or_else(|error| if let Error::NoRepository(_) = error { Ok(None) } else { Err(error) })?;
    let (empty, mut tag) = (Model::empty(), 0);
    let mut scratch_tag = || {
        tag += 1;
        DomainId(tag)
    };
    let later = Model::parse(text, empty.numbering(), &mut scratch_tag).map_err(Error::InvalidModel)?;
    let earlier = deployed.as_ref().map_or(&empty, |deployed| &deployed.model);
    check_authority(repo, earlier, &later)?;
    let (mut errors, mut warnings) = (Vec::new(), Vec::new());
    for subscription in declared(earlier, &later) {
        if let Some(import_cycle) = import_cycle(repo, &later, subscription) {
            errors.push(import_cycle);
            continue;
        }
        let enquiry = Enquiry::of(subscription, Selection::Records(Vec::new()), 1);
        match repo.hub.publisher_of(subscription).and_then(|publisher| publisher.extract(&enquiry)) {
            Ok(extract) => {
                let ImportPlan { problems, warnings: unused, .. } =
                    ImportPlan::new(&later, subscription, &extract);
                warnings.extend(unused);
                problems.into_iter().for_each(|problem| match problem {
                    ImportProblem::Model(problem) => errors.push(problem),
                    ImportProblem::Access(problem) => warnings.push(problem),
                });
            }

            Err(error @ Error::Publisher(_)) => {
                warnings.push(
                    subscription.location.problem(error.to_string(), "Its names are checked once it can."),
                );
            }
            Err(error) => return Err(error),
        }
    }
    ModelErrors::of(errors).map_or(Ok(()), |errors| Err(Error::InvalidModel(errors)))?;
    Ok(warnings.iter().map(ToString::to_string).collect())
}

/// Finds an import that leads back to its own domain. Its records would come in again as new ones, without end.
fn import_cycle(repo: &Repo, later: &Model, subscription: &Subscription) -> Option<ModelProblem> {
    if subscription.remote.is_some() {
        return None;
    }
    let leads_back = |import: &&Import| {
        let home = (
            Text::from(repo.name()),
            later.domain(import.into).map(|domain| domain.name.clone()).unwrap_or_default(),
        );
        let (mut seen, mut frontier) =
            (BTreeSet::new(), vec![(subscription.publisher.clone(), import.from.clone())]);
        while let Some(upstream @ (name, domain)) = &frontier.pop() {
            let other: Option<Arc<Deployed>> = repo.hub.repo(name, Caller::system()).model().ok();
            let model = if name.as_str() == repo.name() {
                Some(later)
            } else {
                other.as_ref().map(|other| &other.model)
            };
            frontier.extend(
                model
                    .filter(|_| seen.insert(upstream.clone()))
                    .into_iter()
                    .flat_map(|model| publishers_of(model, domain)),
            );
        }
        seen.contains(&home)
    };
    let import = subscription.imports.iter().find(leads_back)?;
    Some(import.location.problem(
        "this would import the domain's own records into it, directly or by other subscriptions",
        "Let data flow one way.",
    ))
}

/// The repositories and domains of this hub that a domain imports from.
fn publishers_of<'m>(model: &'m Model, domain: &str) -> impl Iterator<Item = (Text, Text)> + use<'m> {
    let into = model.domain_named(domain).map(|domain| domain.id);
    let local = model.subscriptions.iter().filter(|subscription| subscription.remote.is_none());
    local.flat_map(move |subscription| {
        let imports = subscription.imports.iter().filter(move |import| Some(import.into) == into);
        imports.map(|import| (subscription.publisher.clone(), import.from.clone()))
    })
}

/// Forgets the progress of the imports whose links are being removed, so that they start again. `is_kept` says which
/// imports are not affected.
pub(crate) fn retire_imports(
    tx: &mut RepoTransaction<'_>,
    subscription: &Subscription,
    is_kept: impl Fn(&Import) -> bool,
) -> Result<()> {
    if subscription.imports.iter().all(&is_kept) {
        return Ok(());
    }
    lock_position(tx, subscription)?;
    let repo = tx.repo();
    let mut position = tx.position(&repo.name, subscription.source)?;
    position.retain_imports(|from| subscription.import_from(from).is_some_and(&is_kept));
    Ok(tx.put_position(&repo.name, subscription.source, &position)?)
}
