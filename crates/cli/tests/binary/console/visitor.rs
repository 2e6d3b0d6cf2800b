//! A client of the console that runs no script and follows no redirect.

use ureq::{Agent, http::Response};

use crate::support::Node;

pub struct Visitor {
    server: String,
    agent: Agent,
    pub cookie: String,
    pub proof: String,
}

pub struct Answer(Response<String>);

impl Answer {
    pub fn status(&self) -> u16 {
        self.0.status().as_u16()
    }

    pub fn header(&self, name: &str) -> &str {
        self.0.headers().get(name).map_or("", |value| value.to_str().unwrap())
    }

    pub fn text(&self) -> &str {
        self.0.body()
    }

    /// The value of a hidden input.
    #[track_caller]
    pub fn carries(&self, name: &str) -> String {
        let rest = self
            .text()
            .split_once(&format!("name=\"{name}\" value=\""))
            .unwrap_or_else(|| panic!("{}", self.text()))
            .1;
        rest.split('"').next().unwrap().replace("&amp;", "&")
    }
}

impl Visitor {
    pub fn stranger(node: &Node) -> Self {
        // The server closes a connection whose request it has refused unread.
        let config = Agent::config_builder()
            .max_idle_connections(0)
            .http_status_as_error(false)
            .proxy(None)
            .max_redirects(0);
        Self {
            server: node.client.0.clone(),
            agent: config.build().new_agent(),
            cookie: String::new(),
            proof: String::new(),
        }
    }

    #[track_caller]
    pub fn with_token(node: &Node, token: &str) -> Self {
        let mut visitor = Self::stranger(node);
        visitor.keep_session(&visitor.post("/console/sign-in", &[("token", token)]));
        visitor
    }

    #[track_caller]
    pub fn keep_session(&mut self, answer: &Answer) {
        self.cookie = answer.header("set-cookie").split(';').next().unwrap().into();
        self.proof = self.get("/console?all=true").carries("_proof");
    }

    /// A path without a leading slash is a page of the repository `main`.
    fn url(&self, path: &str) -> String {
        format!("{}{}{path}", self.server, if path.starts_with('/') { "" } else { "/console/main/" })
    }

    pub fn get(&self, path: &str) -> Answer {
        read(self.agent.get(self.url(path)).header("cookie", &self.cookie).call())
    }

    pub fn post(&self, path: &str, form: &[(&str, &str)]) -> Answer {
        self.post_with(("accept", "text/html"), path, form)
    }

    pub fn post_with(&self, (name, value): (&str, &str), path: &str, form: &[(&str, &str)]) -> Answer {
        let request = self.agent.post(self.url(path)).header("cookie", &self.cookie).header(name, value);
        read(request.send_form(form.iter().copied().chain([("_proof", self.proof.as_str())])))
    }

    pub fn upload(&self, form: &[(&str, &str)], file: &str, bytes: &[u8]) -> Answer {
        let part = |name: &str| format!("--edge\r\nContent-Disposition: form-data; name={name}\r\n\r\n");
        let fields = form.iter().copied().chain([("_proof", self.proof.as_str())]);
        let head: String =
            fields.map(|(name, value)| format!("{}{value}\r\n", part(&format!("\"{name}\"")))).collect();
        let body = [
            (head + &part(&format!("\"file\"; filename=\"{file}\""))).as_bytes(),
            bytes,
            b"\r\n--edge--\r\n",
        ]
        .concat();
        let request = self.agent.post(self.url("load")).header("cookie", &self.cookie);
        read(request.content_type("multipart/form-data; boundary=edge").send(body))
    }
}

fn read(response: Result<Response<ureq::Body>, ureq::Error>) -> Answer {
    Answer(response.unwrap().map(|mut body| body.read_to_string().unwrap()))
}
