//! What a record's page shares with the pages below it.

use crosstie_hub::view::RecordView;
use crosstie_model::Domain;

use crate::{context::PageContext, navigation::Section, reply::Screen, ui::record_names::title_of};

/// The screen of a page below a record, with breadcrumbs that lead back to it.
pub(super) fn screen_under(
    context: &PageContext,
    domain: &Domain,
    record: &RecordView,
    title: impl Into<String>,
) -> Screen {
    let screen = Screen::new(Section::Records, title)
        .breadcrumb(&domain.name, context.url(&["records", &domain.name]));
    screen.breadcrumb(title_of(domain, record), context.url(&["record", &record.id]))
}

/// Names a link in a URL, as `crm/C7`. It can be split at its first slash, since a source's name has none.
pub(super) fn link_name(source: &str, entity_id: &str) -> String {
    format!("{source}/{entity_id}")
}
