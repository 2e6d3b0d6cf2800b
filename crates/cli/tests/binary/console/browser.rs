//! Headless Chromium, in the words that a steward would use.

use crosstie_testkit::ChromeDriver;
use fantoccini::{
    Client, ClientBuilder, Locator,
    actions::{InputSource, KeyAction, KeyActions},
    elements::Element,
};
use hyper_util::client::legacy::connect::HttpConnector;
use serde_json::Value as Json;
use tokio::runtime::Runtime;

use crate::support::{assert_says, eventually};

pub const ENTER: char = '\u{e007}';

pub struct Browser {
    client: Client,
    runtime: Runtime,
    _driver: ChromeDriver,
}

impl Browser {
    pub fn launch() -> Option<Self> {
        let (driver, runtime) = (ChromeDriver::launch()?, Runtime::new().unwrap());
        let mut builder = ClientBuilder::new(HttpConnector::new());
        builder.capabilities(driver.capabilities.as_object().unwrap().clone());
        Some(Self {
            client: runtime.block_on(builder.connect(&driver.url)).unwrap(),
            runtime,
            _driver: driver,
        })
    }

    pub fn open(&self, url: &str) {
        self.runtime.block_on(self.client.goto(url)).unwrap();
    }

    pub fn evaluate(&self, expression: &str) -> Json {
        self.runtime
            .block_on(self.client.execute(&format!("return {expression}"), Vec::new()))
            .unwrap_or_default()
    }

    /// With every run of white space as one space.
    pub fn text(&self) -> String {
        let text = self.evaluate("document.querySelector('main').innerText");
        text.as_str().unwrap_or_default().split_whitespace().collect::<Vec<_>>().join(" ")
    }

    #[track_caller]
    pub fn sees(&self, parts: &[&str]) {
        assert_says(&self.text(), parts);
    }

    /// Without loading the page again.
    #[track_caller]
    pub fn comes_to_see(&self, part: &str) {
        eventually(|| self.text().contains(part).then_some(()));
    }

    #[track_caller]
    fn find(&self, path: &str) -> Element {
        match self.runtime.block_on(self.client.find(Locator::XPath(path))) {
            Ok(element) => element,
            Err(error) => panic!("{path}: {error}, in: {}", self.text()),
        }
    }

    /// Does something that leads to another page, and waits for that.
    #[track_caller]
    pub fn leaving(&self, act: impl FnOnce()) {
        self.evaluate("window.isLeft = true");
        act();
        eventually(|| {
            (self.evaluate("!window.isLeft && document.readyState == 'complete'") == true).then_some(())
        });
    }

    /// The link or button, perhaps within the row that has some text.
    #[track_caller]
    fn control(&self, row: Option<&str>, label: &str) -> Element {
        let within = row.map(|text| format!("//tr[contains(., '{text}')]")).unwrap_or_default();
        self.find(&format!(
            "{within}//*[self::a or self::button][text()[normalize-space() = '{label}'] or *[. = '{label}']]"
        ))
    }

    #[track_caller]
    pub fn click(&self, label: &str) {
        let control = self.control(None, label);
        self.leaving(|| self.runtime.block_on(control.click()).unwrap());
    }

    #[track_caller]
    pub fn click_beside(&self, row: &str, label: &str) {
        let control = self.control(Some(row), label);
        self.leaving(|| self.runtime.block_on(control.click()).unwrap());
    }

    /// Returns the question that was asked.
    #[track_caller]
    pub fn confirm_beside(&self, row: &str, label: &str) -> String {
        let (control, mut question) = (self.control(Some(row), label), String::new());
        self.leaving(|| {
            self.runtime.block_on(control.click()).unwrap();
            question = self.runtime.block_on(self.client.get_alert_text()).unwrap();
            self.runtime.block_on(self.client.accept_alert()).unwrap();
        });
        question
    }

    #[track_caller]
    fn named(&self, name: &str) -> Element {
        self.find(&format!("//*[@name = '{name}']"))
    }

    /// A file box takes a path.
    #[track_caller]
    pub fn fill(&self, name: &str, text: &str) {
        let control = self.named(name);
        self.runtime.block_on(async { control.clear().await.and(control.send_keys(text).await) }).unwrap();
    }

    #[track_caller]
    pub fn choose(&self, name: &str, value: &str) {
        self.runtime.block_on(self.named(name).select_by_value(value)).unwrap();
    }

    /// A box that sends its form as soon as it is ticked.
    #[track_caller]
    pub fn tick(&self, label: &str) {
        let tick = self.find(&format!("//label[normalize-space() = '{label}']/input"));
        self.leaving(|| self.runtime.block_on(tick.click()).unwrap());
    }

    #[track_caller]
    pub fn value_of(&self, name: &str) -> String {
        self.runtime.block_on(self.named(name).prop("value")).unwrap().unwrap()
    }

    pub fn press(&self, keys: &[char]) {
        let strokes = keys.iter().fold(KeyActions::new("keyboard".into()), |strokes, &value| {
            strokes.then(KeyAction::Down { value }).then(KeyAction::Up { value })
        });
        self.runtime.block_on(self.client.perform_actions(strokes)).unwrap();
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        self.runtime.block_on(self.client.clone().close()).ok();
    }
}
