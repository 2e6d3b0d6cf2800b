use std::{
    collections::HashMap,
    ops::ControlFlow,
    path::Path,
    sync::{Arc, Mutex},
    time::Duration,
};

use crosstie_connect::{
    Change, ConnectionContext, ConnectionStore, Connections, Connector, Fault, Needs, Write,
};
use crosstie_model::{DomainId, Model, Numbering, flow::Endpoint};
use serde_json::Value as Json;

#[derive(Default)]
pub struct Memory {
    calls: Mutex<u64>,
    pub sealed: Mutex<Option<Vec<u8>>>,
}

impl ConnectionStore for Memory {
    fn spend_call(&self, _: &str, budget: u64) -> Result<bool, String> {
        let mut calls = self.calls.lock().unwrap();
        *calls += 1;
        Ok(*calls <= budget)
    }

    fn book_calls(&self, _: &str, _: Duration) -> Result<Duration, String> {
        Ok(Duration::ZERO)
    }

    fn renew_sealed(
        &self,
        _: &str,
        renew: &mut dyn FnMut(Option<Vec<u8>>) -> Option<Vec<u8>>,
    ) -> Result<(), String> {
        let mut sealed = self.sealed.lock().unwrap();
        *sealed = renew(sealed.clone()).or(sealed.take());
        Ok(())
    }
}

/// What a connector is opened in.
#[derive(Default)]
pub struct Place {
    pub environment: HashMap<String, String>,
    pub store: Arc<Memory>,
}

/// The endpoint of a hub flow, whose source is given as a model would give it.
pub fn endpoint(connection: &str, with: &str, source: &str) -> Endpoint {
    model(connection, with, source).flows[0].as_hub().unwrap().with.clone()
}

pub fn model(connection: &str, with: &str, source: &str) -> Model {
    let text = format!(
        "domains: {{things: {{sources: {{it: {{{source}}}}}}}}}
connections: {{it: {connection}}}
flows: {{it: {{domain: things, with: {{connection: it, {with}}}}}}}"
    );
    Model::parse(&text, &Numbering::default(), &mut || DomainId(1))
        .unwrap_or_else(|errors| panic!("{errors}"))
}

impl Place {
    pub fn with<const N: usize>(variables: [(&str, &str); N]) -> Self {
        Self {
            environment: variables.map(|(name, value)| (name.into(), value.into())).into(),
            ..Self::default()
        }
    }

    pub fn try_open(
        &self,
        folder: &Path,
        endpoint: &Endpoint,
        needs: Needs,
    ) -> Result<Box<dyn Connector>, Fault> {
        let variables = self.environment.clone();
        let environment = Arc::new(move |name: &str| variables.get(name).cloned());
        let surroundings = ConnectionContext {
            folder: folder.into(),
            environment,
            store: self.store.clone(),
            limits: Default::default(),
        };
        let connector = Connections::new(surroundings).open(endpoint, needs)?;
        connector.check().map(|()| connector)
    }

    /// For reading and writing.
    pub fn open(&self, folder: &Path, connection: &str, with: &str) -> Box<dyn Connector> {
        let needs = Needs { read: Some(vec!["id".into()]), written: Some(Vec::new()), ..Needs::default() };
        self.try_open(folder, &endpoint(connection, with, ""), needs).unwrap()
    }

    pub fn http(&self, url: &str, settings: &str, with: &str) -> Box<dyn Connector> {
        self.open(Path::new(""), &format!("{{http: {{base_url: '{url}', {settings}}}}}"), with)
    }
}

pub fn write(change: Change, key: &str, payload: Json) -> Write {
    Write {
        change,
        key: key.into(),
        idempotency_key: format!("once-{}", key.len()).into(),
        item: payload.clone(),
        payload,
        as_read: None,
    }
}

pub fn read(connector: &dyn Connector) -> Result<Vec<Json>, Fault> {
    let mut items = Vec::new();
    let read = connector.read(None, &mut |item| {
        items.push(item);
        ControlFlow::Continue(())
    });
    read.map(|_| items)
}

#[track_caller]
pub fn assert_says<T: std::fmt::Debug>(result: Result<T, Fault>, parts: &[&str]) {
    let text = result.unwrap_err().to_string();
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}
