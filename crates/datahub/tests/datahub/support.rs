use std::{
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicI64, AtomicU64, Ordering::Relaxed},
    },
};

use crosstie_datahub::{Call, Reply, answer, import_models};
use crosstie_hub::{Caller, Deploy, Hub, Options, Repo, Runtime};
use crosstie_model::Moment;

pub const VENDORS: &str = "3b1f7c0e-52aa-4c59-9d10-7e4a1c6b0002";
/// When every test starts, in each of DataHub's spellings. Replies are shown with `NOW` and `US-NOW` for them.
const NOW: &str = "2031-05-09T14:03:22Z";
const US_NOW: &str = "05-09-2031T14:03:22.417+0000";

/// Time stands still, and the second domain's records are `bbbbd-1` and so on. Tests write those as `G1`.
#[derive(Default)]
struct World {
    seconds: AtomicI64,
    drawn: AtomicU64,
}

impl Runtime for World {
    fn now(&self) -> Moment {
        Moment(NOW.parse::<Moment>().unwrap().0 + 417_000 + self.seconds.load(Relaxed) * 1_000_000)
    }

    fn random(&self) -> u64 {
        self.drawn.fetch_add(1, Relaxed) + 1
    }
}

pub fn example(name: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "../../examples/datahub", name].iter().collect()
}

/// A client of one universe.
#[derive(Clone)]
pub struct Client {
    pub repo: Repo,
    pub universe: &'static str,
    world: Arc<World>,
}

/// Runs a test on the example's vendors, in an empty database of each kind.
pub fn on_each_database(test: impl Fn(&Client)) {
    let model = import_models(&["country.xml", "vendor.xml"].map(example), true).unwrap().yaml;
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("hub.db").display().to_string();
    for location in
        [file].into_iter().chain(crosstie_testkit::postgres().map(|server| server.create_database()))
    {
        let client = Client::over(&model, VENDORS, |options| Hub::open(&location, options).unwrap());
        test(&client);
        assert_eq!(client.repo.maintenance().verify().unwrap().faults, [""; 0]);
    }
}

impl Client {
    pub fn of(model: &str, universe: &'static str) -> Self {
        Self::over(model, universe, |options| Hub::in_memory(options).unwrap())
    }

    fn over(model: &str, universe: &'static str, open: impl Fn(Options) -> Hub) -> Self {
        let world = Arc::new(World::default());
        let repo =
            open(Options { runtime: world.clone(), ..Options::default() }).repo("main", Caller::system());
        repo.deployer().deploy(model, Deploy::default()).unwrap();
        Self { repo, universe, world }
    }

    pub fn wait_a_minute(&self) {
        self.world.seconds.fetch_add(60, Relaxed);
    }

    /// The route is a method and a path, within the universe unless it starts with a slash. Nothing is processed.
    pub fn reply(&self, route: &str, body: &[u8]) -> Reply {
        let (method, target) = route.split_once(' ').unwrap();
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let path =
            if path.starts_with('/') { path.into() } else { format!("/universes/{}/{path}", self.universe) };
        let reply =
            answer(&self.repo, &Call { method, base: "https://hub.test/mdm", path: &path, query, body });
        if reply.body.starts_with("<?xml") {
            roxmltree::Document::parse(&reply.body).unwrap_or_else(|error| panic!("{error}: {}", reply.body));
        }
        reply
    }

    /// Expects this status, and lets the hub process what follows.
    #[track_caller]
    pub fn call(&self, route: &str, body: &str, status: u16) -> String {
        let named = |text: &str| {
            let places = (1..10).flat_map(|number| ['/', '>', '"'].map(|before| (before, number)));
            places.fold(text.to_string(), |text, (before, n)| {
                text.replace(&format!("{before}G{n}"), &format!("{before}bbbbd-{n}"))
            })
        };
        let reply = self.reply(&named(route), named(body).as_bytes());
        assert_eq!(reply.status, status, "{route}: {}", reply.body);
        self.repo.hub().repo("main", Caller::system()).work().settle().unwrap();
        let body = reply.body.trim_start_matches(r#"<?xml version="1.0" encoding="UTF-8"?>"#).trim();
        body.replace("bbbbd-", "G").replace(NOW, "NOW").replace(US_NOW, "US-NOW")
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> String {
        self.call(&format!("GET {path}"), "", 200)
    }

    #[track_caller]
    pub fn post(&self, path: &str, body: &str) -> String {
        self.call(&format!("POST {path}"), body, 200)
    }

    /// Sends vendors, and gives each one's `stateDetail`.
    #[track_caller]
    pub fn send(&self, source: &str, vendors: &[&str]) -> Vec<String> {
        texts(&self.post("records?async=false&returnEntities=true", &batch(source, vendors)), "stateDetail")
    }

    /// The fields of a vendor.
    #[track_caller]
    pub fn fields(&self, grid: &str) -> String {
        let record = self.get(&format!("records/{grid}"));
        record.split_once("</id>").unwrap().1.trim_end_matches("</vendor>").into()
    }
}

/// Each is a vendor's children, or the whole element.
pub fn batch(source: &str, vendors: &[&str]) -> String {
    let whole = |one: &&str| {
        if one.starts_with("<vendor") { one.to_string() } else { format!("<vendor>{one}</vendor>") }
    };
    format!(r#"<batch src="{source}">{}</batch>"#, vendors.iter().map(whole).collect::<String>())
}

/// The text of every element of this name.
pub fn texts(xml: &str, name: &str) -> Vec<String> {
    let document = roxmltree::Document::parse(xml).unwrap();
    document
        .descendants()
        .filter(|node| node.has_tag_name(name))
        .map(|node| node.text().unwrap_or_default().into())
        .collect()
}

/// The value of every attribute of this name.
pub fn attributes(xml: &str, name: &str) -> Vec<String> {
    roxmltree::Document::parse(xml)
        .unwrap()
        .descendants()
        .filter_map(|node| node.attribute(name))
        .map(String::from)
        .collect()
}

/// Line breaks and the indentation after them do not count.
#[track_caller]
pub fn assert_xml(found: &str, expected: &str) {
    let joined = expected.lines().map(str::trim).fold(String::new(), |all, line| {
        let gap = if all.ends_with('"') && !line.starts_with(['>', '/']) { " " } else { "" };
        all + gap + line
    });
    assert_eq!(found, joined);
}

#[track_caller]
pub fn assert_says(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}

pub const HERON: &str = "<id>V-1</id><name>Heron</name><vatNumber>PT501</vatNumber>";
pub const TERN: &str = "<id>V-2</id><name>Tern</name>";
pub const NAMELESS: &str = "<id>V-9</id><staff>3</staff>";
