//! Pairs the columns of two files that `dedupe` compares.

use std::collections::HashSet;

use crosstie_connect::files::TextTable;
use crosstie_match::each_word;

const SAMPLE_ROWS: usize = 5000;
/// Two columns can be paired if they share more than this fraction of the words of the one with fewer words.
const MIN_OVERLAP: f64 = 0.2;

/// A column to compare, which may have another name and position in each file.
pub struct AlignedColumn {
    pub name: String,
    /// Its index in the first file and in the second.
    pub indexes: [Option<usize>; 2],
}

fn words(table: &TextTable, column: usize) -> HashSet<String> {
    let mut words = HashSet::new();
    for row in table.rows.iter().step_by(table.rows.len().div_ceil(SAMPLE_ROWS).max(1)) {
        each_word(&row[column], &mut |word| words.extend([word.to_string()]));
    }
    words
}

/// Pairs columns by name, and the rest by how many words they share. A column with no partner is kept by
/// itself.
pub fn align(
    first: &TextTable,
    second: Option<&TextTable>,
    is_ignored: impl Fn(&TextTable, usize) -> bool,
) -> Vec<AlignedColumn> {
    let wanted = |table: &TextTable| {
        (0..table.columns.len()).filter(|&index| !is_ignored(table, index)).collect::<Vec<_>>()
    };
    let own =
        |index: usize| AlignedColumn { name: first.columns[index].clone(), indexes: [Some(index), None] };
    let mut aligned: Vec<_> = wanted(first).into_iter().map(own).collect();
    let Some(second) = second else { return aligned };
    let mut unpaired = wanted(second);
    for column in &mut aligned {
        column.indexes[1] = second.column_named(&column.name).filter(|index| unpaired.contains(index));
        unpaired.retain(|&index| Some(index) != column.indexes[1]);
    }
    let theirs: Vec<_> = unpaired.iter().map(|&index| (index, words(second, index))).collect();
    let mut candidates = Vec::new();
    for (ours, column) in aligned.iter().enumerate() {
        let [Some(index), None] = column.indexes else { continue };
        let own = words(first, index);
        for (index, other) in &theirs {
            let shared = own.intersection(other).count() as f64;
            if shared > MIN_OVERLAP * own.len().min(other.len()) as f64 {
                candidates.push((shared / own.len().max(other.len()) as f64, ours, *index));
            }
        }
    }
    candidates.sort_by(|a, b| b.0.total_cmp(&a.0));
    for (_, ours, index) in candidates {
        if aligned[ours].indexes[1].is_none() && unpaired.contains(&index) {
            aligned[ours].indexes[1] = Some(index);
            aligned[ours].name += &format!(" / {}", second.columns[index]);
            unpaired.retain(|&other| other != index);
        }
    }
    aligned.extend(
        unpaired
            .into_iter()
            .map(|index| AlignedColumn { name: second.columns[index].clone(), indexes: [None, Some(index)] }),
    );
    aligned
}
