//! The command line. A command parses its options, calls the hub, and prints the result.
//!
//! The modules depend one way: `output` and `wording`, then `options`, then `commands`.

mod commands;
mod options;
mod output;
mod wording;

use std::{io, process::ExitCode};

use clap::{CommandFactory, Parser};
use crosstie_model::without_passwords;

use crate::commands::Arguments;

/// Every command and option, from which the manual's reference is generated.
pub fn definition() -> clap::Command {
    Arguments::command()
}

/// Runs the command that this process was started with.
pub fn run() -> ExitCode {
    let Arguments { command, global } = match Arguments::try_parse() {
        Ok(arguments) => arguments,
        Err(error) => return report_usage_error(&error),
    };
    match commands::run(command, &global) {
        Ok(()) => ExitCode::SUCCESS,
        // The reader of our output, such as `head`, has closed it because it has seen enough.
        Err(error)
            if error
                .downcast_ref()
                .is_some_and(|error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            output::note(without_typed_passwords(format!("error: {}", wording::error_message(&error))));
            ExitCode::FAILURE
        }
    }
}

/// A usage error quotes the argument that it did not expect. That may be a connection string, so its password
/// is removed first.
fn report_usage_error(error: &clap::Error) -> ExitCode {
    let message = error.to_string();
    let safe = without_passwords(&message);
    if !error.use_stderr() || safe == message {
        error.exit();
    }
    output::note(safe);
    ExitCode::from(2)
}

/// Removes the password from any argument that the message quotes. A connection string that was typed in
/// place of a file's name would otherwise be printed whole.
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
