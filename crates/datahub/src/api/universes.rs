//! What a universe holds, and the state of its sources.

use crosstie_hub::{
    Deployed, Need, Queue, Repo, SourceState,
    view::{DomainStatus, SourceStatus},
};
use crosstie_model::{ApprovalRule, Domain, Source};

use super::{ApiError, ApiResult, Request, channels::format_of, descriptor};
use crate::{dates::HubTime, layout::Layout, xml::Element};

/// Lists the universes that the caller may read.
pub(super) fn all(repo: &Repo, deployed: &Deployed) -> ApiResult {
    let status = repo.monitor().status()?;
    let readable = deployed
        .model
        .domains
        .iter()
        .filter_map(|domain| Some((domain, status.domains.get(domain.name.as_str())?)));
    let universes = readable.map(|(domain, status)| described(repo, deployed, domain, status));
    Ok(Element::new("universes").with_all(universes.collect::<ApiResult<Vec<_>>>()?).into())
}

pub(super) fn one(request: &Request) -> ApiResult {
    request.repo.check(Need::Read { domain: request.domain() })?;
    let status = request.repo.monitor().status()?.domains.remove(request.domain());
    let status = status.ok_or_else(|| ApiError::missing("universe", request.domain()))?;
    Ok(described(request.repo, request.deployed, request.layout.domain, &status)?.into())
}

fn described(repo: &Repo, deployed: &Deployed, domain: &Domain, status: &DomainStatus) -> ApiResult<Element> {
    let sources =
        domain.sources.iter().filter_map(|source| Some((source, status.sources.get(source.name.as_str())?)));
    let counts = sources.clone().map(|(source, status)| {
        let requests =
            |queues: &[Queue]| queues.iter().filter_map(|queue| status.requests.get(queue)).sum::<u64>();
        Ok(Element::new("sourceStats")
            .set("sourceCode", &source.name)
            .set("pendingBatchUpdates", status.queued_batches)
            .set("pendingBatchRecords", repo.intake(&domain.name, &source.name).queued_entities()?)
            .set("pendingChannelDeliveries", requests(&[Queue::Ready, Queue::InFlight, Queue::Failed]))
            .set("undeliverableChannelDeliveries", requests(&[Queue::Held])))
    });
    let stats = Element::new("stats")
        .set("asOf", repo.hub().now().iso_with_milliseconds())
        .set("activeRecords", status.records)
        .set("enddatedRecords", status.end_dated)
        .set("quarantinedRecords", status.quarantined)
        .with_all(counts.collect::<ApiResult<Vec<_>>>()?);
    let layout = Layout::of(domain);
    Ok(Element::new("universe")
        .leaf("id", domain.universe_id())
        // Clients parse the version as a UUID.
        .leaf("version", format!("00000000-0000-4000-8000-{:012}", deployed.version()))
        .leaf("name", &domain.name)
        .with(stats)
        .with(
            Element::new("sources")
                .with_all(sources.map(|(source, status)| attached(domain, source, status))),
        )
        .leaf("layoutid", domain.universe_id())
        .with(descriptor::fields(&layout))
        .leaf("matchid", domain.universe_id())
        .with(descriptor::match_rules(&layout))
        .with(descriptor::quality_steps(domain)))
}

fn attached(domain: &Domain, source: &Source, status: &SourceStatus) -> Element {
    let state = match status.state {
        SourceState::Active => "STRAPPED",
        SourceState::Loading => "STRAPPING",
        SourceState::Paused => "CREATED",
    };
    let channel = source.channel.iter().map(|channel| {
        Element::new("channel")
            .set("id", &source.name)
            .set("primary", true)
            .set("state", state)
            .set("updateType", format_of(channel))
    });
    Element::new("source")
        .set("code", &source.name)
        .set("componentId", &source.name)
        .set("state", state)
        .set("allowContribute", source.contributes)
        .set_some("default", (domain.default_source == Some(source.id)).then_some(true))
        .set_some("requireUpdateApproval", (source.approval.update != ApprovalRule::Never).then_some(true))
        .with_all(channel)
}
