//! Lets a subscription reach a publisher in another hub, through that hub's JSON API.

use std::{
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use crosstie_connect::{CallTimeout, Environment, HubClient};
use crosstie_hub::{Enquiry, Error, Extract, Paging, Publisher, Remotes, Result, view::EventPage};
use crosstie_model::{RemoteHub, shortened};
use serde::{Deserialize, de::DeserializeOwned};

/// Keeps each hub's connections open from one turn to the next.
pub struct HttpRemotes {
    environment: Environment,
    peers: Mutex<Vec<(RemoteHub, Arc<HubClient>)>>,
}

impl HttpRemotes {
    pub fn with_environment(environment: Environment) -> Self {
        Self { environment, peers: Mutex::default() }
    }
}

impl Default for HttpRemotes {
    fn default() -> Self {
        Self::with_environment(Arc::new(|name| std::env::var(name).ok()))
    }
}

impl Remotes for HttpRemotes {
    fn open(&self, remote: &RemoteHub, repo: &str) -> Result<Arc<dyn Publisher>> {
        let mut peers = self.peers.lock().unwrap_or_else(PoisonError::into_inner);
        let peer = match peers.iter().find(|(known, _)| known == remote) {
            Some((_, peer)) => peer.clone(),
            None => {
                let peer = HubClient::new(remote, self.environment.clone());
                let peer = Arc::new(peer.map_err(|fault| Error::Publisher(fault.to_string()))?);
                peers.push((remote.clone(), peer.clone()));
                peer
            }
        };
        Ok(Arc::new(RemoteRepo { peer, name: repo.into() }))
    }
}

struct RemoteRepo {
    peer: Arc<HubClient>,
    name: String,
}

#[derive(Deserialize)]
struct Problem {
    code: String,
    detail: String,
}

impl RemoteRepo {
    fn call<T: DeserializeOwned>(
        &self,
        route: &str,
        query: &[(&str, String)],
        body: Option<&str>,
        call_timeout: CallTimeout,
    ) -> Result<T> {
        let (status, answer) = self
            .peer
            .call(&["v1", "repos", &self.name, route], query, body, call_timeout)
            .map_err(Error::Publisher)?;
        // The URL may lead to some other server, whose answer could hold anything, so it is not quoted.
        let strange = || {
            Error::Publisher(format!(
                "it answered {status}, and not as Crosstie does. Check that url is its hub's address"
            ))
        };
        if status == 200 {
            return serde_json::from_slice(&answer).map_err(|_| strange());
        }
        Err(match serde_json::from_slice(&answer) {
            Ok(Problem { code, .. }) if code == Error::CursorExpired.code() => Error::CursorExpired,
            Ok(Problem { detail, .. }) => Error::Publisher(format!(
                "it answered {status}: {}",
                shortened(&self.peer.redact(&detail), 500)
            )),
            Err(_) => strange(),
        })
    }
}

impl Publisher for RemoteRepo {
    fn events(&self, paging: &Paging, patience: Duration) -> Result<EventPage> {
        let mut query = vec![("wait", patience.as_secs_f64().to_string())];
        query.extend(paging.cursor.clone().map(|cursor| ("cursor", cursor)));
        query.extend(paging.limit.map(|limit| ("limit", limit.to_string())));
        self.call("events", &query, None, CallTimeout::Short)
    }

    fn extract(&self, enquiry: &Enquiry) -> Result<Extract> {
        let call_timeout = if enquiry.selection.is_empty() || enquiry.limit == 1 {
            CallTimeout::Short
        } else {
            CallTimeout::Long
        };
        self.call("extract", &[], Some(&serde_json::json!(enquiry).to_string()), call_timeout)
    }
}
