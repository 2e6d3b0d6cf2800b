//! How references join domains to each other.

use std::collections::{BTreeMap, BTreeSet};

use crate::{Domain, DomainId, Field, FieldType};

type Edges = BTreeMap<DomainId, BTreeSet<DomainId>>;

/// Fills in each domain's `referrers`, `descendants`, `group` and `in_cycle`.
pub(crate) fn join(domains: &mut [Domain]) {
    let (mut outgoing, mut incoming) = (Edges::new(), Edges::new());
    for domain in &*domains {
        for target in targets(&domain.fields) {
            outgoing.entry(domain.id).or_default().insert(target);
            incoming.entry(target).or_default().insert(domain.id);
        }
    }
    for domain in domains {
        domain.referrers = incoming.get(&domain.id).into_iter().flatten().copied().collect();
        domain.descendants = reachable(domain.id, &[&incoming]).into_iter().collect();
        domain.in_cycle = domain.descendants.contains(&domain.id);
        let mut group = reachable(domain.id, &[&outgoing, &incoming]);
        group.insert(domain.id);
        domain.group = group.into_iter().collect();
    }
}

fn targets(fields: &[Field]) -> Vec<DomainId> {
    let of_field = |field: &Field| match &field.kind {
        FieldType::Reference(reference) => reference.target.into_iter().collect(),
        FieldType::Group { members, .. } => targets(members),
        _ => Vec::new(),
    };
    fields.iter().flat_map(of_field).collect()
}

/// The domains that can be reached from `start`. That includes `start` itself only if a cycle leads back to
/// it.
fn reachable(start: DomainId, directions: &[&Edges]) -> BTreeSet<DomainId> {
    let mut seen = BTreeSet::new();
    let mut frontier = vec![start];
    while let Some(domain) = frontier.pop() {
        let neighbours = directions.iter().filter_map(|edges| edges.get(&domain)).flatten();
        frontier.extend(neighbours.filter(|&&next| seen.insert(next)));
    }
    seen
}
