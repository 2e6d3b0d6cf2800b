//! Shows the model, and lets an admin edit it, see the plan, and apply it.

use crosstie_hub::{Deploy, Need, view::Plan};
use maud::{Markup, html};

use crate::{
    context::PageContext,
    error::PageError,
    navigation::Section,
    reply::{PageResult, Reply, Screen},
    ui::widgets::{card, checkbox, hidden},
};

fn digest(text: &str) -> String {
    blake3::hash(text.as_bytes()).to_string()
}

pub(crate) fn show(context: &PageContext) -> PageResult {
    page(context, None)
}

fn page(context: &PageContext, plan: Option<&Plan>) -> PageResult {
    let deployed = context.repo.model_to_show()?;
    let screen = Screen::new(Section::Model, "Model");
    if !context.may(Need::Admin) {
        let lead = html! { "Version " (deployed.version()) ". Only an admin can change it." };
        return screen.lead(lead).with_body(html! { pre.card { (deployed.text) } });
    }
    let (text, base) = (
        context.form.typed("text").unwrap_or(&deployed.text),
        context.form.parsed("base")?.unwrap_or(deployed.version()),
    );
    screen.lead(html! { "Version " (deployed.version()) ". Edit it, and read the plan before you apply it." }).with_body(html! {
        form.stack method="post" {
            (context.csrf_field()) (hidden("base", base))
            @if let Some(plan) = plan { (hidden("planned", digest(text))) (card("The plan", steps(context, plan))) }
            @if base != deployed.version() {
                details { summary { "Version " (deployed.version()) " was applied while you edited. Read it" } pre.card { (deployed.text) } }
                (checkbox("Replace that version with mine", "overrule", context.form.has("overrule")))
            }
            textarea.source name="text" rows="28" spellcheck="false" wrap="off" aria-label="The model, in YAML" { "\n" (text) }
            div.row { button.primary[plan.is_none()] name="do" value="plan" { "Plan" } span.hint { "A plan changes nothing." } }
        }
    })
}

fn steps(context: &PageContext, plan: &Plan) -> Markup {
    html! {
        div.stack {
            @if plan.changes.is_empty() { p { "It works as the present model does." } }
            ul { @for change in &plan.changes { li { (context.linked_sentence(change)) } } }
            @for warning in &plan.warnings { p.banner.warn { (context.linked_sentence(warning)) } }
            @if !plan.losses.is_empty() {
                div.banner.bad { b { "This loses data" } ul { @for loss in &plan.losses { li { (context.linked_sentence(loss)) } } } }
                (checkbox("Drop that data for good", "allow_data_loss", false))
            }
            div { button.primary name="do" value="apply" { "Apply" } }
        }
    }
}

pub(crate) fn act(context: &PageContext) -> PageResult {
    let text = context.form.typed("text").unwrap_or_default();
    let base = if context.form.has("overrule") {
        Some(context.deployed.version())
    } else {
        context.form.parsed("base")?
    };
    let deploy = |how| context.repo.deployer().over_version(base.unwrap_or(0)).deploy(text, how);
    let plan = deploy(Deploy { dry_run: true, allow_data_loss: false })?;
    let allow_data_loss = context.form.has("allow_data_loss");
    if context.pressed_button() == "apply" {
        let objection = if context.form.get("planned") != Some(&digest(text)) {
            "the model was edited after its plan was made, so nothing was applied. Here is the new plan"
        } else if !plan.losses.is_empty() && !allow_data_loss {
            "this loses data, so nothing was applied. Tick the box to allow it"
        } else {
            let applied = deploy(Deploy { dry_run: false, allow_data_loss })?;
            return Reply::done(
                context.page_url.clone(),
                format!("Version {} is in effect", applied.version),
            );
        };
        context.show_error(PageError::invalid(objection));
    }
    page(context, Some(&plan))
}
