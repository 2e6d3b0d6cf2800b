//! The elements and attributes that the importer knows. Any other gets a note, so that nothing is dropped
//! unnoticed.

use super::{DomainDraft, ROOTS};
use crate::xml::Element;

/// Element names, their attributes, and their children. An element that is not listed may have neither.
const KNOWN: &[(&str, &str, &str)] = &[
    ("fields", "", "field fieldGroup"),
    ("field fieldGroup", FIELD, "value field fieldGroup"),
    ("sources", "", "source sourceRankings"),
    ("source", "id type allowMultipleLinks default sourceId", "entityIdUrl inbound outbound"),
    (
        "inbound",
        "",
        "createApproval updateApproval endDateApproval updateApprovalWithBaseValue earlyChangeDetectionEnabled excludedFields \
         updateApprovalFields",
    ),
    ("createApproval updateApproval endDateApproval", "required", "businessRule"),
    ("updateApprovalWithBaseValue earlyChangeDetectionEnabled", "required", ""),
    ("excludedFields", "", "excludedField"),
    ("updateApprovalFields", "", "updateApprovalField"),
    ("excludedField updateApprovalField", "uniqueId", "businessRule"),
    ("outbound", "", "channelUpdatesFields sendCreates sendFilter excludedFields"),
    ("sendFilter", "scope", "tags"),
    ("tags", "", "tag"),
    ("tag", "name id", "businessRule"),
    ("sourceRankings", "", "sourceRanking"),
    ("sourceRanking", "", "uniqueId sourceId"),
    ("sourceId", "rank", ""),
    ("dataQualitySteps", "", "step"),
    (
        "step",
        "name type id processId sourceCondition fieldCondition",
        "businessRule sources fields processId",
    ),
    ("businessRule", "name", "inputs conditions errorMessage"),
    ("inputs", "", "input"),
    ("input", "key alias type fieldUniqueId name uniqueId default", "function"),
    ("function", "type delimiter value fixToLength splitBy keyName batchSize", "inputs outputs"),
    ("outputs", "", "output"),
    ("output", "name", ""),
    ("conditions conditionGroup", "topLevelOperator operator", "condition conditionGroup"),
    ("condition", "operator", "firstInput secondInput"),
    (
        "firstInput secondInput",
        "type key value outputFieldName outputfieldname",
        "inputType fieldUniqueId fieldUniqueID value",
    ),
    ("recordTitle", "", "titleParameters"),
    ("titleParameters", "", "parameter"),
    ("parameter", "uniqueId staticConstant", ""),
    ("matchRules", "", "matchRule"),
    (
        "matchRule expressionGroup",
        "topLevelOperator operator",
        "simpleExpression advancedExpression expressionGroup",
    ),
    ("simpleExpression", "", "fieldUniqueId fieldUniqueID"),
    ("advancedExpression", "", "ruleOperator similarityAlgorithm tolerance firstInput secondInput"),
];

const MODEL: &str = "id version name fields sources dataQualitySteps recordTitle matchRules tags";
const FIELD: &str = "name uniqueId required repeatable type minLength maxLength regex referenceUniverseId \
    incomingReferenceIntegrity outgoingReferenceIntegrity collectionTag collectionUniqueId identifyBy collectionKeys masked \
    firstMaskCharsCount lastMaskCharsCount";

pub(super) fn note_unknown(draft: &mut DomainDraft, element: &Element) {
    let has = |names: &str, name: &str| names.split(' ').any(|known| known == name);
    let (attributes, children) = match KNOWN.iter().find(|(names, ..)| has(names, &element.name)) {
        Some(&(_, attributes, children)) => (attributes, children),
        None => ("", if ROOTS.contains(&element.name.as_str()) { MODEL } else { "" }),
    };
    for (name, _) in &element.attributes {
        if !has(attributes, name) && !name.starts_with("xmlns") && !name.starts_with("xsi:") {
            draft.note(
                element,
                format!("the attribute {name} of <{}> is not known, and is left out", element.name),
            );
        }
    }
    for child in &element.children {
        match has(children, &child.name) {
            true => note_unknown(draft, child),
            false => draft.note(
                child,
                format!("<{}> is not known within <{}>, and is left out", child.name, element.name),
            ),
        }
    }
}
