//! Translates the hub's outcomes, causes and resolutions into DataHub's keywords.

use crosstie_hub::{Cause, Nuance, Outcome, Resolution, view::ResultView};
use crosstie_model::Similarity;

/// DataHub's name for the source of a change that a person made.
const MANUAL: &str = "*MDM*";
const STEWARD: &str = "_steward";

pub(crate) const OUTCOMES: &[&str] =
    &["CREATED", "UPDATED", "DELETED", "LINKED", "LINKED_WITH_UPDATE", "NOOP"];

pub(crate) const CAUSES: &[&str] = &[
    "PARSE_FAILURE",
    "ENRICH_ERROR",
    "REQUIRED_FIELD",
    "FIELD_FORMAT_ERROR",
    "DUPLICATE_KEY",
    "POSSIBLE_DUPLICATE",
    "MULTIPLE_MATCHES",
    "AMBIGUOUS_MATCH",
    "MATCH_REFERENCE_UNKNOWN",
    "REFERENCE_UNKNOWN",
    "RECORD_ALREADY_ENDDATED",
    "REQUIRES_APPROVAL",
    "REQUIRES_UPDATE_APPROVAL",
    "REQUIRES_END_DATE_APPROVAL",
    "REQUIRES_UPDATE_WITH_BASE_VALUE_APPROVAL",
    "INCORPORATE_ERROR",
];

pub(crate) const RESOLUTIONS: &[&str] = &[
    "SUPERSEDED",
    "INCORPORATE_SUCCESS",
    "GRID_DELETED",
    "RESTORED",
    "USER_APPROVED",
    "USER_REJECTED",
    "USER_IGNORE",
    "USER_MATCHED",
    "USER_SELECTIVE_MERGED",
    "USER_REPLAY",
    "USER_REPLAY_WITH_EDITS",
    "USER_RETRIED_ENRICHMENT",
    "USER_IGNORED_ENRICHMENT",
];

pub(crate) fn cause(cause: Cause, nuance: Option<Nuance>) -> &'static str {
    match (cause, nuance) {
        (Cause::MissingId | Cause::UnknownField, _) => "PARSE_FAILURE",
        (Cause::RequiredField, _) | (Cause::InvalidValue, Some(Nuance::MissingKey)) => "REQUIRED_FIELD",
        (Cause::InvalidValue, Some(Nuance::RepeatedKey)) => "DUPLICATE_KEY",
        (Cause::InvalidValue, _) => "FIELD_FORMAT_ERROR",
        (Cause::PossibleDuplicate | Cause::UnknownOrigin, _) => "POSSIBLE_DUPLICATE",
        (Cause::MultipleMatches, _) => "MULTIPLE_MATCHES",
        (Cause::PossibleMatch, _) => "AMBIGUOUS_MATCH",
        (Cause::MatchReferenceUnknown, _) => "MATCH_REFERENCE_UNKNOWN",
        (Cause::ReferenceUnknown | Cause::OutrankedReference, _) => "REFERENCE_UNKNOWN",
        (Cause::RecordEndDated, _) => "RECORD_ALREADY_ENDDATED",
        (Cause::LinkConflict | Cause::IdReused | Cause::RepeatedId, _) => "INCORPORATE_ERROR",
        (Cause::QualityRule, _) => "ENRICH_ERROR",
        (Cause::ApprovalRequired, Some(Nuance::OfUpdate)) => "REQUIRES_UPDATE_APPROVAL",
        (Cause::ApprovalRequired, Some(Nuance::OfDelete)) => "REQUIRES_END_DATE_APPROVAL",
        (Cause::ApprovalRequired, _) => "REQUIRES_APPROVAL",
    }
}

/// An entity's `state` and `stateDetail`.
pub(crate) fn state(
    outcome: Outcome,
    why: Option<Cause>,
    nuance: Option<Nuance>,
) -> (&'static str, &'static str) {
    let detail = match outcome {
        Outcome::Quarantined => {
            return ("QUARANTINED", why.map_or("INCORPORATE_ERROR", |why| cause(why, nuance)));
        }
        Outcome::Created => "CREATED",
        Outcome::Linked if nuance == Some(Nuance::ChangedValues) => "LINKED_WITH_UPDATE",
        Outcome::Linked => "LINKED",
        Outcome::Updated => "UPDATED",
        Outcome::EndDated | Outcome::Merged => "DELETED",
        Outcome::Unchanged | Outcome::Rejected | Outcome::Unlinked | Outcome::Ignored | Outcome::Stale => {
            "NOOP"
        }
    };
    ("COMPLETED", detail)
}

pub(crate) fn state_of(result: &ResultView) -> (&'static str, &'static str) {
    state(result.outcome, result.cause, result.nuance)
}

pub(crate) fn resolution(how: Resolution, cause: Cause) -> &'static str {
    match (how, cause) {
        (Resolution::Superseded, _) => "SUPERSEDED",
        (Resolution::Deleted, _) => "USER_IGNORE",
        (Resolution::Approved, _) => "USER_APPROVED",
        (Resolution::Rejected, _) => "USER_REJECTED",
        (Resolution::Resubmitted, Cause::RecordEndDated) => "RESTORED",
        (
            Resolution::Resubmitted,
            Cause::PossibleDuplicate | Cause::MultipleMatches | Cause::PossibleMatch,
        ) => "USER_MATCHED",
        (Resolution::Resubmitted, cause) if cause.ends_by_itself() => "INCORPORATE_SUCCESS",
        (Resolution::Resubmitted, _) => "USER_REPLAY",
    }
}

pub(crate) fn method(method: Similarity) -> &'static str {
    match method {
        Similarity::JaroWinkler => "jarowinkler",
        Similarity::Levenshtein => "levenshtein",
        Similarity::Bigram => "bigram",
        Similarity::Trigram => "trigram",
        Similarity::Soundex => "soundex",
    }
}

/// DataHub's name for a source. None stands for the hub itself.
pub(crate) fn source(name: Option<&str>) -> &str {
    name.filter(|&name| name != STEWARD).unwrap_or(MANUAL)
}

pub(crate) fn hub_source(name: &str) -> &str {
    if name == MANUAL { STEWARD } else { name }
}

/// Turns the label of a tag, a model or a source into a name that is valid in the hub.
pub(crate) fn hub_name(label: &str) -> String {
    let words = label
        .split(|c: char| !c.is_ascii_alphanumeric() && c != '-' && c != '_')
        .filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("_").trim_start_matches('_').chars().take(64).collect()
}
