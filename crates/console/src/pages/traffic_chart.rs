//! The overview's bar chart of entities received and requests delivered, by the hour.

use crosstie_hub::view::HourOfTraffic;
use maud::{Markup, html};

use crate::{context::PageContext, format::number, ui::widgets::empty};

const LEFT: u64 = 56;
const TOP: u64 = 10;
const HEIGHT: u64 = 170;
const HOUR_WIDTH: u64 = 20;

pub(super) fn draw(context: &PageContext, hours: &[HourOfTraffic]) -> Markup {
    let peak = hours.iter().map(|hour| hour.received.max(hour.delivered)).max().unwrap_or(0);
    if peak == 0 {
        return empty("No traffic", "Nothing has been received or delivered in the last day.");
    }
    let (ceiling, floor) = (round_above(peak), TOP + HEIGHT);
    let right = LEFT + HOUR_WIDTH * hours.len() as u64;
    let bar = |class: &str, x: u64, count: u64| {
        let height = (count * HEIGHT).div_ceil(ceiling);
        html! { @if count > 0 { rect.(class) x=(x) y=(floor - height) width="8" height=(height) rx="1.5" {} } }
    };
    let total = |count: fn(&HourOfTraffic) -> u64| number(hours.iter().map(count).sum::<u64>());
    let day = context.url(&["batches"]).with_any("since", hours.first().map(|hour| &hour.since));
    html! {
        svg.chart viewBox=(format!("0 0 {} {}", right + 8, floor + 24)) role="group" aria-label="Entities received and requests delivered, by the hour" {
            @for level in [0, ceiling / 2, ceiling] {
                @let y = floor - level * HEIGHT / ceiling;
                line x1=(LEFT) x2=(right) y1=(y) y2=(y) {}
                text x=(LEFT - 6) y=(y + 4) text-anchor="end" { (number(level)) }
            }
            @for (hour, index) in hours.iter().zip(0..) {
                @let (x, clock) = (LEFT + index * HOUR_WIDTH, hour.since.get(11..16).unwrap_or_default());
                @if index % 4 == 3 { text x=(x + HOUR_WIDTH / 2) y=(floor + 17) text-anchor="middle" { (clock) } }
                @if hour.received + hour.delivered > 0 {
                    a href=(context.url(&["batches"]).with("since", &hour.since).with("until", &hour.until)) {
                        title { "From " (clock) " UTC: " (number(hour.received)) " received, " (number(hour.quarantined)) " of them quarantined, " (number(hour.delivered)) " delivered" }
                        (bar("received", x + 1, hour.received)) (bar("quarantined", x + 1, hour.quarantined)) (bar("delivered", x + 10, hour.delivered))
                    }
                }
            }
        }
        p.legend {
            a.key.received href=(day) { (total(|hour| hour.received)) " received" }
            a.key.quarantined href=(day.clone().with("outcome", "quarantined")) { (total(|hour| hour.quarantined)) " quarantined" }
            a.key.delivered href=(context.url(&["sources"])) { (total(|hour| hour.delivered)) " delivered" }
            span { "Hours are UTC" }
        }
    }
}

/// Rounds up to one of 2, 4, 6, 8, 10, 20, 40 and so on, so that the line at half height has a round label
/// too.
fn round_above(peak: u64) -> u64 {
    peak.next_multiple_of(2 * 10_u64.pow(peak.ilog10()))
}
