//! The quarantine, grouped by cause.

use std::collections::BTreeMap;

use crosstie_hub::Cause;
use maud::html;

use crate::{
    context::PageContext,
    format::number,
    navigation::Section,
    reply::{PageResult, Screen},
    ui::{
        causes::describe_cause,
        widgets::{Tone, badge, empty},
    },
};

pub(crate) fn show(context: &PageContext) -> PageResult {
    let status = context.repo.monitor().status()?;
    let mut causes: BTreeMap<Cause, Vec<_>> = BTreeMap::new();
    for (domain, counts) in &status.domains {
        for (source, counts) in &counts.sources {
            counts
                .quarantined
                .iter()
                .for_each(|(&cause, &count)| causes.entry(cause).or_default().push((domain, source, count)));
        }
    }
    let lead =
        html! { "Entities that the hub would not take as they came. Nothing of them has reached a record." };
    Screen::new(Section::Quarantine, "Quarantine").lead(lead).with_body(html! {
        div #live .stack data-live {
            @if causes.is_empty() { (empty("Nothing is in quarantine", "An entity that is invalid, or may be a duplicate, will wait here for a steward.")) }
            @for (&cause, groups) in &causes {
                @let (heading, advice) = describe_cause(cause);
                section.card.cause {
                    div {
                        h2 { (heading) " " (badge(Tone::Warn, number(groups.iter().map(|group| group.2).sum::<u64>()))) }
                        p.hint { (advice) }
                    }
                    ul.groups { @for &(domain, source, count) in groups {
                        li data-row { a href=(context.url(&["quarantine", domain]).with("cause", cause).with("source", source)) { span { (domain) " from " (source) } " " b { (number(count)) } } }
                    } }
                }
            }
        }
        p.hint {
            "Resolved entries:"
            @for (index, domain) in status.domains.keys().enumerate() { (if index == 0 { " " } else { ", " }) a href=(context.url(&["quarantine", domain]).with("state", "resolved")) { (domain) } }
        }
    })
}
