//! A database of any kind, which takes one script for all kinds.

use crosstie_testkit::Server;
use regex::{Captures, Regex};
use rusqlite::{Connection, types::ValueRef};

use crate::support::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Postgres,
    MariaDb,
    Sqlite,
}

/// The words of a script that each kind spells in its own way, in the order of `Kind`.
const TYPES: [(&str, [&str; 3]); 11] = [
    (
        "SERIAL_KEY",
        ["serial primary key", "integer auto_increment primary key", "integer primary key autoincrement"],
    ),
    ("BYTES", ["bytea", "longblob", "blob"]),
    ("MOMENT", ["timestamp(0)", "datetime", "datetime"]),
    ("INSTANT", ["timestamptz(0)", "timestamp", "datetime"]),
    ("SINGLE", ["real", "float", "real"]),
    ("DOCUMENT", ["jsonb", "json", "text"]),
    ("GUID", ["uuid", "char(36)", "text"]),
    ("RATING", ["rating", "enum('G', 'PG', 'R')", "text"]),
    ("FEATURES", ["text[]", "set('Trailers', 'Deleted Scenes')", "text"]),
    ("FROM_HEX", ["from_hex", "unhex", "unhex"]),
    ("TO_HEX", ["to_hex", "hex", "hex"]),
];
const POSTGRES_FUNCTIONS: &str = "
    create function from_hex(text) returns bytea language sql return decode($1, 'hex');
    create function to_hex(bytea) returns text language sql return upper(encode($1, 'hex'));";

pub struct System {
    pub kind: Kind,
    pub url: String,
    place: Place,
}

enum Place {
    Server(&'static Server),
    File(Connection),
}

impl System {
    /// `None` if the kind's server is not installed.
    pub fn new(project: &Project, name: &str, kind: Kind, script: &str) -> Option<Self> {
        let on = |server: &'static Server| (server.create_database(), Place::Server(server));
        let (url, place) = match kind {
            Kind::Postgres => on(crosstie_testkit::postgres()?),
            Kind::MariaDb => on(crosstie_testkit::mariadb()?),
            Kind::Sqlite => {
                let file = Connection::open(project.path(&format!("{name}.db"))).unwrap();
                file.execute_batch("pragma foreign_keys = on; pragma synchronous = off").unwrap();
                (format!("sqlite:{name}.db"), Place::File(file))
            }
        };
        let system = Self { kind, url, place };
        system.run(&format!("{}\n{script}", if kind == Kind::Postgres { POSTGRES_FUNCTIONS } else { "" }));
        Some(system)
    }

    /// A line such as `Postgres Sqlite: SQL` is only for those kinds. In SQLite, `unit_price` is `UnitPrice`.
    fn spelt(&self, script: &str) -> String {
        let (own, mark) = (
            format!("{:?}", self.kind),
            Regex::new(r"^\s*((?:Postgres ?|MariaDb ?|Sqlite ?)+): (.*)").unwrap(),
        );
        let lines = script.lines().filter_map(|line| match mark.captures(line) {
            Some(found) => found[1].contains(&own).then(|| found[2].to_owned()),
            None => Some(line.to_owned()),
        });
        let mut script = Vec::from_iter(lines).join("\n");
        if self.kind == Kind::Sqlite {
            let capital = |word: &str| word[..1].to_uppercase() + &word[1..];
            let name = |found: &Captures| found[0].split('_').map(capital).collect::<String>();
            script = Regex::new(r"\b[a-z]+(_[a-z]+)+\b").unwrap().replace_all(&script, name).into_owned();
        }
        TYPES
            .iter()
            .fold(script, |script, (word, spellings)| script.replace(word, spellings[self.kind as usize]))
    }

    #[track_caller]
    pub fn run(&self, script: &str) {
        match &self.place {
            Place::Server(server) => server.execute_in(&self.url, &self.spelt(script)),
            Place::File(file) => file.execute_batch(&self.spelt(script)).unwrap(),
        }
    }

    /// Each row as its cells with `|` between them, in sorted order.
    #[track_caller]
    pub fn rows(&self, query: &str) -> Vec<String> {
        let cell = |value: ValueRef| match value {
            ValueRef::Null => "NULL".into(),
            ValueRef::Integer(number) => number.to_string(),
            ValueRef::Real(number) => number.to_string(),
            ValueRef::Text(text) | ValueRef::Blob(text) => String::from_utf8_lossy(text).into_owned(),
        };
        let mut rows: Vec<String> = match &self.place {
            Place::Server(server) => server
                .printed_by(&self.url, &self.spelt(query))
                .lines()
                .map(|line| line.replace('\t', "|"))
                .collect(),
            Place::File(file) => {
                let mut statement = file.prepare(&self.spelt(query)).unwrap();
                let width = statement.column_count();
                let row = |row: &rusqlite::Row| {
                    Ok(Vec::from_iter((0..width).map(|at| cell(row.get_ref_unwrap(at)))).join("|"))
                };
                statement.query_map([], row).unwrap().map(Result::unwrap).collect()
            }
        };
        rows.sort();
        rows
    }
}

/// Two databases, `one` and `two`, in a project of their own.
pub struct Pair {
    pub project: Project,
    pub one: System,
    pub two: System,
}

impl Pair {
    pub fn new((first, second): (Kind, Kind), one: &str, two: &str) -> Option<Self> {
        let project = Project::empty();
        let (one, two) =
            (System::new(&project, "one", first, one)?, System::new(&project, "two", second, two)?);
        Some(Self { project, one, two })
    }

    pub fn of_files(one: &str, two: &str) -> Self {
        Self::new((Kind::Sqlite, Kind::Sqlite), one, two).unwrap()
    }

    pub fn init_line(&self) -> String {
        format!("init --force --connect one={} --connect two={}", self.one.url, self.two.url)
    }

    pub fn model(&self) -> String {
        std::fs::read_to_string(self.project.path("crosstie.yaml")).unwrap()
    }

    /// Runs the four commands, and returns what `init` said.
    #[track_caller]
    pub fn connect(&self) -> String {
        let said = self.project.run(&self.init_line());
        println!("{:?} and {:?}:\n{}", self.one.kind, self.two.kind, self.model());
        self.project.run("apply");
        self.project.run("sync --dry-run");
        self.sync();
        said
    }

    /// One run must be enough. So a second writes nothing, and nothing waits for a steward.
    #[track_caller]
    pub fn sync(&self) {
        self.project.run("sync");
        let again = self.project.run("sync");
        assert!(
            !Regex::new(r"(?m)^[^(\n]*(created|updated|deleted|deferred)").unwrap().is_match(&again),
            "{again}"
        );
        for (domain, _) in self.project.json("status")["domains"].as_object().unwrap() {
            assert_says(&self.project.run(&format!("quarantine list {domain}")), &["There are none"]);
        }
    }

    /// The rows of these queries, which must be the same in both databases.
    #[track_caller]
    pub fn agreed(&self, queries: &[&str]) -> Vec<Vec<String>> {
        let rows = |system: &System| Vec::from_iter(queries.iter().map(|query| system.rows(query)));
        assert_eq!(rows(&self.one), rows(&self.two), "{:?} and {:?}", self.one.kind, self.two.kind);
        rows(&self.one)
    }
}
