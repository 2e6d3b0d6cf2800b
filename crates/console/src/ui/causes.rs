//! What the console says about each cause of a quarantine entry.

use crosstie_hub::Cause;

/// A cause's heading, and what a steward usually does about it.
pub(crate) fn describe_cause(cause: Cause) -> (&'static str, &'static str) {
    match cause {
        Cause::PossibleDuplicate => (
            "Possible duplicate",
            "It matches a record that has an entity of the same source. Link it if they are the same, or create a record.",
        ),
        Cause::PossibleMatch => (
            "Possible match",
            "It is like a record, but not enough to be sure. Link it if they are the same, or create a record.",
        ),
        Cause::MultipleMatches => {
            ("Several matches", "It matches more than one record. Link it to the right one, or merge them.")
        }
        Cause::IdReused => (
            "ID may be reused",
            "Its ID stood for another record until now. Link it to the record that it is, or create one.",
        ),
        Cause::UnknownOrigin => (
            "Made by another hub",
            "It may be a copy that another hub made, or this one before it was restored. Link it to its record, or create one.",
        ),
        Cause::RepeatedId => (
            "Repeated ID",
            "An earlier row has the same ID and other values. Give this one an ID of its own, or resubmit it to take its values.",
        ),
        Cause::ApprovalRequired => {
            ("Needs approval", "Approve the change, or reject it and have it undone at its source.")
        }
        Cause::InvalidValue => ("Invalid value", "A value does not fit its field. Correct it, and resubmit."),
        Cause::RequiredField => ("Required field missing", "Fill the field in, and resubmit."),
        Cause::QualityRule => ("Fails a quality rule", "Correct the value, and resubmit."),
        Cause::UnknownField => ("Unknown field", "Clear the field or add it to the model, and resubmit."),
        Cause::MissingId => ("No ID", "Give it the ID that it has at its source, and resubmit."),
        Cause::ReferenceUnknown => (
            "Unknown reference",
            "It goes on by itself once what it refers to arrives. If that never will, correct the reference.",
        ),
        Cause::MatchReferenceUnknown => {
            ("Unknown reference in a match rule", "It is matched by itself once what it refers to arrives.")
        }
        Cause::OutrankedReference => (
            "Outranked reference",
            "A more trusted source has set this reference. Correct the entity, or reject it.",
        ),
        Cause::RecordEndDated => {
            ("Record is end-dated", "Restore the record, create a new one, or reject the change.")
        }
        Cause::LinkConflict => (
            "Link conflict",
            "A create was acknowledged with the ID of another record's entity. Merge the two if they are the same.",
        ),
    }
}
