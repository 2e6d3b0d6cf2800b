//! The manual is true: its walk-throughs run, and its other commands, its YAML and its links can be read.

use std::{
    fs,
    path::{Path, PathBuf},
};

use regex::Regex;

use crate::support::*;

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn pages() -> Vec<(PathBuf, String)> {
    let within = |folder: PathBuf| fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let docs = within(root().join("docs")).filter(|path| path.is_dir()).flat_map(within);
    let others = ["README.md", "ARCHITECTURE.md", "examples/README.md"].map(|name| root().join(name));
    let files = docs.chain(others).filter(|file| file.extension().is_some_and(|extension| extension == "md"));
    files.map(|file| (file.clone(), fs::read_to_string(file).unwrap())).collect()
}

/// Each fenced block's language and text, without the indentation that it has in a list.
fn blocks(page: &str) -> Vec<(String, String)> {
    let fence = Regex::new(r"(?ms)^( *)```(\w+)\n(.*?)^ *```$").unwrap();
    let block = |found: regex::Captures| {
        let lines =
            found[3].lines().map(|line| format!("{}\n", line.strip_prefix(&found[1]).unwrap_or(line)));
        (found[2].to_string(), lines.collect())
    };
    fence.captures_iter(page).map(block).collect()
}

/// Returns standard output.
#[track_caller]
fn run_script(project: &Project, script: &str) -> String {
    let program = Path::new(env!("CARGO_BIN_EXE_crosstie")).parent().unwrap();
    let mut shell = project.program("/bin/sh", ["-ec", script]);
    let output = shell.env("PATH", format!("{}:/usr/bin:/bin", program.display())).output().unwrap();
    assert!(output.status.success(), "{script}{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Runs a page's commands in order. A block of text after some has lines that start lines of their output.
#[track_caller]
fn follow(project: &Project, page: &str) {
    let without_tags =
        |text: &str| Regex::new(r"\b[b-z&&[^eiouy]]{5}-").unwrap().replace_all(text, "tag-").into_owned();
    let mut printed = String::new();
    for (language, text) in blocks(&fs::read_to_string(root().join(page)).unwrap()) {
        match language.as_str() {
            "sh" if text == "crosstie serve\n" => {
                assert_eq!(project.serve().client.ok("GET /health", "")["status"], "ok")
            }
            "sh" => printed = without_tags(&run_script(project, &text)),
            _ => {
                for expected in without_tags(&text).lines() {
                    assert!(
                        printed.lines().any(|line| line.starts_with(expected)),
                        "{expected:?} is not in:\n{printed}"
                    );
                }
            }
        }
    }
    project.run("verify");
}

#[test]
fn the_tutorial_goes_as_it_says() {
    follow(&Project::empty(), "docs/start/tutorial.md");
}

#[test]
fn the_first_example_of_the_readme_runs() {
    let (project, readme) = (Project::empty(), fs::read_to_string(root().join("README.md")).unwrap());
    let (_, script) = blocks(&readme).into_iter().find(|(_, text)| text.contains("crosstie init")).unwrap();
    assert_says(&run_script(&project, &script), &["matched by email", "erp-contacts"]);
}

#[test]
fn the_move_from_datahub_goes_as_it_says() {
    let (project, example) = (Project::empty(), root().join("examples/datahub/."));
    assert!(project.program("/bin/cp", ["-R", example.to_str().unwrap(), "."]).status().unwrap().success());
    follow(&project, "docs/guides/from-datahub.md");
    assert_eq!(project.json("status")["domains"]["vendor"]["sources"]["SHOP"]["links"], 2);
}

/// Each is run where there is no database and no file, so it may fail, but not as a wrong call.
#[test]
fn every_command_in_the_manual_is_one_that_the_program_has() {
    let mut count = 0;
    for (file, page) in pages() {
        let scripts = blocks(&page).into_iter().filter(|(language, _)| language == "sh");
        for line in scripts
            .flat_map(|(_, text)| text.replace("\\\n", "").lines().map(String::from).collect::<Vec<_>>())
        {
            let Some(call) = line.strip_prefix("crosstie ").or(line.strip_prefix("cargo run -- ")) else {
                continue;
            };
            let mut words = shlex::split(call).unwrap();
            words.truncate(
                words.iter().position(|word| [">", "|"].contains(&word.as_str())).unwrap_or(words.len()),
            );
            // These would reach for another host, or for a port that is not this test's.
            words
                .iter_mut()
                .filter(|word| word.starts_with("postgres://"))
                .for_each(|url| *url = "other.db".into());
            words.extend(["serve", "demo"].contains(&words[0].as_str()).then(|| "--help".into()));
            let project = Project::empty();
            let output = project
                .program(env!("CARGO_BIN_EXE_crosstie"), words.iter().map(String::as_str))
                .output()
                .unwrap();
            let said = String::from_utf8_lossy(&output.stderr);
            assert!(matches!(output.status.code(), Some(0 | 1)), "{}: {line}: {said}", file.display());
            count += 1;
        }
    }
    assert!(count > 50, "{count}");
}

#[test]
fn all_yaml_and_json_in_the_manual_can_be_read_and_a_whole_model_deployed() {
    let mut models = 0;
    for (file, page) in pages() {
        for (_, text) in
            blocks(&page).into_iter().filter(|(language, _)| language == "yaml" || language == "json")
        {
            let read: Result<Vec<_>, _> = granit_parser::Parser::new_from_str(&text).collect();
            assert!(read.is_ok(), "{}: {text}{:?}", file.display(), read.err());
            if text.starts_with("domains:") || text.starts_with("retention:") {
                let project = Project::empty();
                project.write("crosstie.yaml", &text);
                project.run("plan");
                models += 1;
            }
        }
    }
    assert!(models > 2, "{models}");
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let link = Regex::new(r"\]\(([^):#]*)(?:#([^)]*))?\)").unwrap();
    let anchor = |heading: &str| {
        heading.to_lowercase().replace(' ', "-").replace(|c: char| !c.is_alphanumeric() && c != '-', "")
    };
    for (file, page) in pages() {
        for found in link.captures_iter(&page) {
            let target = if found[1].is_empty() { file.clone() } else { file.with_file_name(&found[1]) };
            let has_heading = |wanted: regex::Match| {
                let text = fs::read_to_string(&target).unwrap();
                text.lines()
                    .filter_map(|line| line.strip_prefix('#')?.split_once(' '))
                    .any(|(_, heading)| anchor(heading) == wanted.as_str())
            };
            assert!(
                target.exists() && found.get(2).is_none_or(has_heading),
                "{}: {}",
                file.display(),
                &found[0]
            );
        }
    }
}
