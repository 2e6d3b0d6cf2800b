//! Which column of one file is which of another.

use std::collections::HashSet;

use crosstie_connect::files::TextTable;
use crosstie_match::each_word;

const ROWS_LOOKED_AT: usize = 5000;
/// Of the smaller column's words, the other has at least this share.
const LEAST_OVERLAP: f64 = 0.2;

/// One column of the rows that are matched.
pub struct Aligned {
    pub name: String,
    /// Where each file has it.
    pub places: [Option<usize>; 2],
}

fn words(table: &TextTable, column: usize) -> HashSet<String> {
    let mut words = HashSet::new();
    for row in table.rows.iter().step_by(table.rows.len().div_ceil(ROWS_LOOKED_AT).max(1)) {
        each_word(&row[column], &mut |word| words.extend([word.to_string()]));
    }
    words
}

/// By name, and then by the words that they hold. One that finds no partner stands alone.
pub fn align(
    first: &TextTable,
    second: Option<&TextTable>,
    is_ignored: impl Fn(&TextTable, usize) -> bool,
) -> Vec<Aligned> {
    let wanted = |table: &TextTable| {
        (0..table.columns.len()).filter(|&place| !is_ignored(table, place)).collect::<Vec<_>>()
    };
    let own = |place: usize| Aligned { name: first.columns[place].clone(), places: [Some(place), None] };
    let mut aligned: Vec<_> = wanted(first).into_iter().map(own).collect();
    let Some(second) = second else { return aligned };
    let mut free = wanted(second);
    for column in &mut aligned {
        column.places[1] = second.column_named(&column.name).filter(|place| free.contains(place));
        free.retain(|&place| Some(place) != column.places[1]);
    }
    let theirs: Vec<_> = free.iter().map(|&place| (place, words(second, place))).collect();
    let mut offers = Vec::new();
    for (ours, column) in aligned.iter().enumerate() {
        let [Some(place), None] = column.places else { continue };
        let own = words(first, place);
        for (place, other) in &theirs {
            let shared = own.intersection(other).count() as f64;
            if shared > LEAST_OVERLAP * own.len().min(other.len()) as f64 {
                offers.push((shared / own.len().max(other.len()) as f64, ours, *place));
            }
        }
    }
    offers.sort_by(|a, b| b.0.total_cmp(&a.0));
    for (_, ours, place) in offers {
        if aligned[ours].places[1].is_none() && free.contains(&place) {
            aligned[ours].places[1] = Some(place);
            aligned[ours].name += &format!(" / {}", second.columns[place]);
            free.retain(|&other| other != place);
        }
    }
    aligned.extend(
        free.into_iter()
            .map(|place| Aligned { name: second.columns[place].clone(), places: [None, Some(place)] }),
    );
    aligned
}
