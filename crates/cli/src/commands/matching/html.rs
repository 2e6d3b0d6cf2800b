//! Renders the report as one HTML file, with no scripts and no external resources.

use indicatif::HumanCount;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::report::{Example, Report};

const STYLES: &str = "
:root { color-scheme: light dark; font: 15px/1.5 system-ui, sans-serif; --faint: light-dark(#596375, #9da7b7); --accent: light-dark(#1f5fbf, #82b1ff); }
body { max-width: 64rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere; }
h2 { margin-top: 2.2rem; }
table { width: 100%; margin-bottom: 1.2rem; border-collapse: collapse; table-layout: fixed; font-variant-numeric: tabular-nums; }
th, td { padding: 0.25rem 0.6rem; border-bottom: 1px solid #8884; text-align: left; vertical-align: top; }
thead, .faint { color: var(--faint); }
tbody th { font-weight: 500; }
.narrow { width: 11rem; }
.warning { padding: 0.7rem 1rem; border-radius: 8px; background: #f0a82030; }
.warning::first-letter { text-transform: uppercase; }
.against { background: #f0a82022; }
.bar { height: 0.9rem; margin-top: 0.3rem; border-radius: 2px; background: var(--accent); }
.bar.below { background: #8888; }
";

fn bar(share: f32, is_below: bool) -> Markup {
    html! { div.bar.below[is_below] style=(format!("width: {:.1}%", share * 100.0)) {} }
}

fn example(example: &Example) -> Markup {
    html! {
        table {
            thead { tr {
                th.narrow { (format!("{:+.1} bits", example.score)) } @for row in &example.rows { th { bdi { (row) } } }
                th.narrow { (format!("{:+.1} to start with", example.start)) }
            } }
            tbody { @for column in &example.columns { tr.against[column.bits < 0.0] {
                th { (column.name) } @for value in &column.values { td { bdi { (value) } } }
                td { (format!("{:+.1} ", column.bits)) span.faint { (column.agreement) } }
            } } }
        }
    }
}

pub fn render(report: &Report) -> String {
    let max_bits = report.columns.iter().map(|column| column.mean_bits.abs()).fold(0.1, f32::max);
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                title { "Matches in " (report.title) }
                style { (PreEscaped(STYLES)) }
            }
            body {
                h1 { "Matches in " (report.title) }
                @if let Some(warning) = report.warning { p.warning { (warning) "." } }
                p { b { (report.headline()) } " " (report.method_in_words()) }
                @for remark in &report.remarks { p { (remark) } }
                h2 { "What each column gave the average link" }
                table {
                    thead { tr { th.narrow { "Column" } th.narrow { "Present, and equal" } th.narrow { "Bits" } td {} } }
                    tbody {
                        @for column in &report.columns { tr {
                            th { (column.name) } td { (column.percent_present) "%, " (column.percent_equal) "%" }
                            td { (format!("{:+.1}", column.mean_bits)) } td { (bar(column.mean_bits.abs() / max_bits, column.mean_bits < 0.0)) }
                        } }
                        @for column in &report.unused { tr { th { (column.name) } td.faint colspan="3" { "Not used: " (column.reason) } } }
                    }
                }
                h2 { "Pairs by score" }
                p.faint { "A clear result has few pairs near 0. Bars grow with the square root." }
                table {
                    thead { tr { th.narrow { "From" } th.narrow { "Pairs" } td {} } }
                    tbody { @for band in &report.scores { tr {
                        th { (format!("{:+}", band.from)) } td { (HumanCount(band.pairs)) } td { (bar(report.height(band), band.from < 0.0)) }
                    } } }
                }
                @for (title, examples) in [("Just linked", &report.linked), ("Just not linked", &report.not_linked)] {
                    @if !examples.is_empty() { h2 { (title) } @for one in examples { (example(one)) } }
                }
            }
        }
    };
    page.into_string()
}
