//! Shows how far the learning of a matcher has come.

use std::{
    io::{IsTerminal, stderr},
    time::Duration,
};

use crosstie_match::Step;
use indicatif::ProgressBar;

use crate::output::note;

/// On a terminal each step replaces the one before. In a log, each is a line of its own.
pub fn with_progress<T>(work: impl FnOnce(&dyn Fn(Step)) -> T) -> T {
    let spinner = ProgressBar::new_spinner();
    spinner.enable_steady_tick(Duration::from_millis(100));
    let done = work(&|step| {
        let doing = match step {
            Step::Preparing => "Reading the columns",
            Step::Comparing => "Comparing pairs to learn from",
            Step::Weighing => "Learning the weights",
            Step::Scoring => "Scoring and grouping",
            Step::ReadingText => "Trying each row as one text",
        };
        if stderr().is_terminal() { spinner.set_message(doing) } else { note(doing) }
    });
    spinner.finish_and_clear();
    done
}
