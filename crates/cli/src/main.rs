//! The command line: a thin client of the service layer.

mod arguments;
mod commands;
mod output;
mod wording;

use std::{io, process::ExitCode};

use clap::Parser;
use crosstie_model::without_passwords;

use crate::arguments::Arguments;

/// Entities are read on one thread and freed on another, which the system's allocator does slowly.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let Arguments { command, global } = match Arguments::try_parse() {
        Ok(arguments) => arguments,
        Err(error) => return refuse_usage(&error),
    };
    match commands::run(command, &global) {
        Ok(()) => ExitCode::SUCCESS,
        // Whoever was reading, such as `head`, has seen enough.
        Err(error)
            if error
                .downcast_ref()
                .is_some_and(|error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            output::note(without_typed_passwords(format!("error: {}", wording::worded(&error))));
            ExitCode::FAILURE
        }
    }
}

/// A usage error quotes the argument that it did not expect, which may be a connection string.
fn refuse_usage(error: &clap::Error) -> ExitCode {
    let message = error.to_string();
    let safe = without_passwords(&message);
    if !error.use_stderr() || safe == message {
        error.exit();
    }
    output::note(safe);
    ExitCode::from(2)
}

/// So does an error about a file, where a connection string was typed in place of its name.
fn without_typed_passwords(message: String) -> String {
    let typed = std::env::args_os().filter_map(|argument| argument.into_string().ok());
    typed.fold(message, |message, argument| {
        let value = argument
            .split_once('=')
            .filter(|_| argument.starts_with("--"))
            .map_or(&*argument, |(_, value)| value);
        message.replace(value, &without_passwords(value))
    })
}
