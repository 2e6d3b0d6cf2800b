//! Generates `docs/reference/commands.md` from the definitions that `--help` is made of.

use std::collections::BTreeSet;

use clap::{Arg, ArgAction, Command};

/// What the reader wants to do, and the commands for it, each with the page of the manual that explains it.
const GROUPS: &[(&str, &[(&str, &str)])] = &[
    (
        "Get started",
        &[
            ("demo", "guides/console"),
            ("samples", "start/tutorial"),
            ("init", "guides/from-databases"),
            ("completions", "guides/operations"),
        ],
    ),
    ("Deploy a model", &[("plan", "guides/changing-the-model"), ("apply", "guides/changing-the-model")]),
    (
        "Load and export files",
        &[("load", "guides/files"), ("staging", "guides/staging"), ("export", "guides/files")],
    ),
    (
        "Keep systems in step",
        &[
            ("sync", "guides/flows"),
            ("flows", "guides/flows"),
            ("xref", "guides/direct-flows"),
            ("subscriptions", "guides/subscriptions"),
            ("events", "concepts/events"),
        ],
    ),
    (
        "See what happened",
        &[
            ("status", "guides/monitoring"),
            ("explain", "guides/finding"),
            ("batches", "guides/finding"),
            ("transactions", "guides/finding"),
        ],
    ),
    (
        "Find and correct data",
        &[
            ("records", "guides/finding"),
            ("quarantine", "guides/quarantine"),
            ("conflicts", "guides/stewardship"),
            ("disputes", "guides/channels"),
            ("clear", "guides/erasing"),
        ],
    ),
    ("Find duplicates", &[("dedupe", "guides/learned-matching"), ("learn", "guides/learned-matching")]),
    (
        "Run the hub",
        &[
            ("serve", "guides/operations"),
            ("token", "guides/access"),
            ("audit", "guides/access"),
            ("backup", "guides/operations"),
            ("restore", "guides/operations"),
            ("verify", "guides/operations"),
            ("prune", "guides/operations"),
        ],
    ),
    (
        "Move from Boomi DataHub",
        &[("import-datahub", "guides/from-datahub"), ("load-datahub", "guides/from-datahub")],
    ),
];

/// The subcommands that another page explains than their command's.
const SUBCOMMAND_PAGES: &[(&str, &str)] = &[
    ("records edit", "guides/stewardship"),
    ("records end-date", "guides/stewardship"),
    ("records end-date-all", "guides/stewardship"),
    ("records restore", "guides/stewardship"),
    ("records unlink", "guides/stewardship"),
    ("records merge", "guides/stewardship"),
    ("records split", "guides/stewardship"),
    ("records resend", "guides/stewardship"),
    ("records purge", "guides/erasing"),
    ("flows settle", "concepts/creates"),
];

const INTRODUCTION: &str = "\
<!-- Generated from the doc comments in crates/cli/src. Renew it with: REWRITE=1 cargo test --test binary promises -->

# Commands

This page lists every command of `crosstie`, with its arguments and options. \
`crosstie COMMAND --help` prints the same text, and `crosstie --version` prints the version. \
In a usage line, `<NAME>` is required, `[NAME]` is optional, and `...` marks what can be repeated.

All commands share [some options](#options-of-every-command) and their [exit statuses](#exit-statuses).
";

const VARIABLES_AND_STATUSES: &str = "
An option that is given overrides its environment variable. Two variables hold secrets, and have no option:

| variable | meaning |
| --- | --- |
| `CROSSTIE_TOKEN` | An admin token that `serve` accepts without storing it. See [Access](../guides/access.md). |
| `CROSSTIE_SECRET_KEY` | The key that encrypts stored OAuth refresh tokens. See [HTTP](http.md). |

## Exit statuses

| status | meaning |
| --- | --- |
| 0 | The command did its work, even if some entities were quarantined. |
| 1 | It failed. This includes a `sync` in which not everything went through, and a `verify` that found faults. |
| 2 | It was called wrongly, such as with an unknown option. Nothing was done. |
";

pub fn page() -> String {
    let mut program = crosstie::definition().disable_help_subcommand(true);
    program.build();
    let grouped = GROUPS.iter().flat_map(|(_, commands)| *commands).map(|(name, _)| *name);
    let defined = program.get_subcommands().map(Command::get_name);
    assert_eq!(BTreeSet::from_iter(grouped), BTreeSet::from_iter(defined), "put each command in GROUPS");

    let (mut contents, mut sections) = (String::new(), String::new());
    for (group, commands) in GROUPS {
        contents += &format!("\n**{group}**\n\n");
        sections += &format!("\n## {group}\n");
        for (name, guide) in *commands {
            let command = program.find_subcommand(name).unwrap();
            contents += &list_item(name, command);
            sections += &section(name, command, guide);
        }
    }
    let shared = table(program.get_arguments().filter(|argument| argument.is_global_set()));
    format!(
        "{INTRODUCTION}{contents}\n## Options of every command\n{shared}{VARIABLES_AND_STATUSES}{sections}"
    )
}

/// `path` is what the user types after `crosstie`, such as `records list`.
fn list_item(path: &str, command: &Command) -> String {
    let about = command.get_about().unwrap_or_else(|| panic!("`{path}` has no help"));
    format!("- [`{path}`](#crosstie-{}): {}\n", path.replace(' ', "-"), sentence(about))
}

fn section(path: &str, command: &Command, guide: &str) -> String {
    let guide = SUBCOMMAND_PAGES.iter().find(|(known, _)| *known == path).map_or(guide, |(_, page)| page);
    let level = if path.contains(' ') { "####" } else { "###" };
    let about = command.get_long_about().or(command.get_about()).unwrap().to_string();
    let about = about.split("\n\n").map(sentence).collect::<Vec<_>>().join("\n\n");
    let aliases: String =
        command.get_visible_aliases().map(|name| format!(" Its alias is `{name}`.")).collect();
    let usage = command.clone().render_usage().to_string().replace("Usage: ", "").replace("\n       ", "\n");
    let mut text = format!(
        "\n{level} crosstie {path}\n\n{about}{aliases} See [{}](../{guide}.md).\n\n```text\n{usage}\n```\n",
        title_of(guide)
    );
    text += &table(command.get_arguments().filter(|one| !one.is_global_set() && one.get_id() != "help"));
    let subcommands = || command.get_subcommands().map(|one| (format!("{path} {}", one.get_name()), one));
    if command.has_subcommands() {
        text.push('\n');
        text.extend(subcommands().map(|(path, one)| list_item(&path, one)));
        text.extend(subcommands().map(|(path, one)| section(&path, one, guide)));
    }
    text
}

fn title_of(guide: &str) -> String {
    let path = format!("{}/../../docs/{guide}.md", env!("CARGO_MANIFEST_DIR"));
    let page = std::fs::read_to_string(&path).expect(&path);
    page.lines().find_map(|line| line.strip_prefix("# ")).expect(&path).into()
}

/// Positional arguments come first. There is no table if there are no arguments.
fn table<'a>(arguments: impl Iterator<Item = &'a Arg>) -> String {
    let mut arguments: Vec<_> = arguments.collect();
    if arguments.is_empty() {
        return String::new();
    }
    arguments.sort_by_key(|argument| !argument.is_positional());
    let rows: String = arguments.into_iter().map(row).collect();
    format!("\n| argument | meaning | default |\n| --- | --- | --- |\n{rows}")
}

fn row(argument: &Arg) -> String {
    let help = argument.get_help().unwrap_or_else(|| panic!("`{argument}` has no help")).to_string();
    // A default that is not one fixed value is described at the end of the help.
    let (help, described) = help.split_once(" [default: ").unwrap_or((&help, ""));
    let (mut meaning, mut default) = (sentence(help), described.trim_end_matches(']').to_string());
    if !matches!(argument.get_action(), ArgAction::SetTrue) {
        let values = argument.get_possible_values();
        let values: Vec<_> = values.iter().map(|value| format!("`{}`", value.get_name())).collect();
        if !values.is_empty() {
            meaning += &format!(" One of {}.", values.join(", "));
        }
        default.extend(argument.get_default_values().iter().map(|value| format!("`{}`", value.display())));
    }
    meaning.extend(argument.get_env().map(|name| format!(" Environment variable: `{}`.", name.display())));
    format!("| `{argument}` | {} | {default} |\n", meaning.replace('|', "\\|"))
}

/// Help texts end without a full stop.
fn sentence(text: impl ToString) -> String {
    format!("{}.", text.to_string().trim_end_matches('.'))
}
