//! What a chunk has yet to look at again, and how much of that it may still do.

use std::{collections::BTreeMap, ops::RangeBounds};

use crate::{IndexKey, Probe, working_set::IndexPage};

/// How many records and entries one chunk looks at again, unless its caller says otherwise.
const DEFAULT_BUDGET: usize = 10_000;

/// No item is dropped: one that is not handed out stays under a wake-up, for a later chunk.
pub(crate) struct Wakeups {
    /// For each index key, the item above which to go on.
    due: BTreeMap<IndexKey, i64>,
    budget: usize,
}

impl Default for Wakeups {
    fn default() -> Self {
        Self { due: BTreeMap::new(), budget: DEFAULT_BUDGET }
    }
}

impl Wakeups {
    pub fn set_budget(&mut self, budget: usize) {
        self.budget = budget.max(1);
    }

    pub fn budget(&self) -> usize {
        self.budget
    }

    /// Has all the key's items looked at, even those that an earlier wake-up has passed.
    pub fn wake(&mut self, key: IndexKey) {
        self.due.insert(key, 0);
    }

    /// Goes on from where an earlier chunk stopped, unless this chunk has woken the key itself.
    pub fn resume(&mut self, probe: Probe) {
        self.due.entry(probe.key).or_insert(probe.after);
    }

    /// Takes out the wake-ups in a range, or none if the budget is spent. Each must then go to [`Self::spend`].
    pub fn take(&mut self, range: impl RangeBounds<IndexKey>) -> Vec<Probe> {
        if self.budget == 0 {
            return Vec::new();
        }
        self.due.extract_if(range, |_, _| true).map(|(key, after)| Probe { key, after }).collect()
    }

    /// Returns as many of the probe's items as the budget allows, and keeps a wake-up for the rest.
    pub fn spend(&mut self, probe: Probe, mut page: IndexPage) -> Vec<i64> {
        if page.items.len() > self.budget {
            page.items.truncate(self.budget);
            page.more_after = Some(page.items.last().copied().unwrap_or(probe.after));
        }
        self.budget -= page.items.len();
        self.due.extend(page.more_after.map(|after| (probe.key, after)));
        page.items
    }

    pub fn remaining(&self) -> impl Iterator<Item = Probe> {
        self.due.iter().map(|(&key, &after)| Probe { key, after })
    }
}
