//! The model, and the plan that stands between an edit and its taking effect.

use crosstie_hub::{Deploy, Need, view::Plan};
use maud::{Markup, html};

use crate::{
    frame::Section,
    reply::{Reply, Result, Trouble},
    visit::Visit,
    widgets::{card, hidden, tick_box},
};

fn digest(text: &str) -> String {
    blake3::hash(text.as_bytes()).to_string()
}

pub(crate) fn show(visit: &Visit) -> Result {
    page(visit, None)
}

fn page(visit: &Visit, plan: Option<&Plan>) -> Result {
    let deployed = visit.repo.model_to_show()?;
    let screen = Section::Model.screen("Model");
    if !visit.may(Need::Admin) {
        let lead = html! { "Version " (deployed.version()) ". Only an admin can change it." };
        return screen.lead(lead).showing(html! { pre.card { (deployed.text) } });
    }
    let (text, base) = (
        visit.form.typed("text").unwrap_or(&deployed.text),
        visit.form.parsed("base")?.unwrap_or(deployed.version()),
    );
    screen.lead(html! { "Version " (deployed.version()) ". Edit it, and read the plan before you apply it." }).showing(html! {
        form.stack method="post" {
            (visit.proof()) (hidden("base", base))
            @if let Some(plan) = plan { (hidden("planned", digest(text))) (card("The plan", steps(visit, plan))) }
            @if base != deployed.version() {
                details { summary { "Version " (deployed.version()) " was applied while you edited. Read it" } pre.card { (deployed.text) } }
                (tick_box("Replace that version with mine", "overrule", visit.form.has("overrule")))
            }
            textarea.source name="text" rows="28" spellcheck="false" wrap="off" aria-label="The model, in YAML" { "\n" (text) }
            div.row { button.primary[plan.is_none()] name="do" value="plan" { "Plan" } span.hint { "A plan changes nothing." } }
        }
    })
}

fn steps(visit: &Visit, plan: &Plan) -> Markup {
    html! {
        div.stack {
            @if plan.changes.is_empty() { p { "It works as the present model does." } }
            ul { @for change in &plan.changes { li { (visit.prose(change)) } } }
            @for warning in &plan.warnings { p.banner.warn { (visit.prose(warning)) } }
            @if !plan.losses.is_empty() {
                div.banner.bad { b { "This loses data" } ul { @for loss in &plan.losses { li { (visit.prose(loss)) } } } }
                (tick_box("Drop that data for good", "allow_data_loss", false))
            }
            div { button.primary name="do" value="apply" { "Apply" } }
        }
    }
}

pub(crate) fn act(visit: &Visit) -> Result {
    let text = visit.form.typed("text").unwrap_or_default();
    let base = if visit.form.has("overrule") {
        Some(visit.deployed.version())
    } else {
        visit.form.parsed("base")?
    };
    let deploy = |how| visit.repo.deployer().over_version(base.unwrap_or(0)).deploy(text, how);
    let plan = deploy(Deploy { dry_run: true, allow_data_loss: false })?;
    let allow_data_loss = visit.form.has("allow_data_loss");
    if visit.pressed() == "apply" {
        let objection = if visit.form.get("planned") != Some(&digest(text)) {
            "the model was edited after its plan was made, so nothing was applied. Here is the new plan"
        } else if !plan.losses.is_empty() && !allow_data_loss {
            "this loses data, so nothing was applied. Tick the box to allow it"
        } else {
            let applied = deploy(Deploy { dry_run: false, allow_data_loss })?;
            return Reply::done(visit.here.clone(), format!("Version {} is in effect", applied.version));
        };
        visit.refuse(Trouble::invalid(objection));
    }
    page(visit, Some(&plan))
}
