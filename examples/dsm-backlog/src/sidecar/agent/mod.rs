//! The HTTP client, and what its failures mean for a payload.

mod address;
mod container;
mod unix;

use std::io::Read;
use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use ureq::SendBody;

use self::address::Address;
pub(super) use self::address::discover;
use super::payload::{LANG, TRACER_VERSION};
use super::{Config, StartError};

/// How much of the body of a refusal is kept.
const MAX_WORDS_BYTES: u64 = 256;
/// How long a request takes to notice that it is no longer wanted.
const POLL: Duration = Duration::from_millis(20);

/// Why the agent did not accept a payload.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum AgentError {
    /// The request did not arrive, or not all of it.
    #[error("cannot reach the agent: {0}")]
    Unreachable(String),
    /// The request may have arrived, but no answer did.
    #[error("no answer from the agent: {0}")]
    NoAnswer(String),
    /// It answered with this status.
    #[error("the agent answered {0}{hint}", hint = if *.0 == 404 { ": it is too old for Data Streams Monitoring, or its URL is wrong" } else { "" })]
    Status(u16),
}

impl AgentError {
    pub(super) fn is_temporary(&self) -> bool {
        matches!(
            self,
            Self::Unreachable(_) | Self::NoAnswer(_) | Self::Status(408 | 429 | 500..)
        )
    }

    /// The agent is a proxy, and these two statuses say that it had no good answer either.
    pub(super) fn may_have_arrived(&self) -> bool {
        matches!(self, Self::NoAnswer(_) | Self::Status(502 | 504))
    }
}

pub(super) struct Failure {
    pub(super) error: AgentError,
    /// How the body of the answer began. Empty if there was none.
    pub(super) words: String,
}

impl From<AgentError> for Failure {
    fn from(error: AgentError) -> Self {
        let words = String::new();
        Self { error, words }
    }
}

#[derive(Clone)]
pub(super) struct Agent {
    http: ureq::Agent,
    address: Address,
    container_headers: Vec<(&'static str, String)>,
}

impl Agent {
    pub(super) fn new(config: &Config) -> Result<Self, StartError> {
        let url = &config.agent_url;
        let address = Address::parse(url)
            .ok_or_else(|| StartError::AgentUrl(crate::hide_credentials(url)))?;
        let http = ureq::Agent::config_builder()
            .timeout_global(Some(config.request_timeout))
            // A kept connection that went stale would look like a lost answer.
            .max_idle_connections(0)
            .http_status_as_error(false)
            .max_redirects(0)
            .proxy(None)
            .build();
        Ok(Self {
            http: match &address.socket {
                Some(socket) => unix::client(http, socket.clone()),
                None => http.into(),
            },
            address,
            container_headers: container::headers(Path::new("/")),
        })
    }

    /// Waits for the answer until `give_up` says otherwise. A request cannot be interrupted, so it
    /// has a thread of its own, which is then left to reach its time-out.
    pub(super) fn post(&self, body: Vec<u8>, give_up: impl Fn() -> bool) -> Result<(), Failure> {
        let (agent, (answer, answered)) = (self.clone(), mpsc::channel());
        (thread::Builder::new().name("dsm-request".into()))
            .spawn(move || answer.send(agent.request(&body)))
            .map_err(|error| AgentError::Unreachable(error.to_string()))?;
        loop {
            match answered.recv_timeout(POLL) {
                Ok(outcome) => return outcome,
                Err(RecvTimeoutError::Timeout) if !give_up() => {}
                Err(_) => return Err(AgentError::NoAnswer("gave up waiting".into()).into()),
            }
        }
    }

    fn request(&self, body: &[u8]) -> Result<(), Failure> {
        let mut request = (self.http.post(&self.address.uri))
            .header("Content-Type", "application/msgpack")
            .header("Content-Encoding", "gzip")
            .header("Datadog-Meta-Lang", LANG)
            .header("Datadog-Meta-Tracer-Version", TRACER_VERSION)
            .header("Content-Length", body.len());
        for (name, value) in &self.container_headers {
            request = request.header(*name, value);
        }
        let mut unsent = body;
        let cause = |error| format!("{}: {error}", self.address.shown);
        match request.send(SendBody::from_reader(&mut unsent)) {
            Ok(response) if response.status().is_success() => Ok(()),
            Ok(response) => {
                let error = AgentError::Status(response.status().as_u16());
                let (body, mut start) = (response.into_body().into_reader(), Vec::new());
                // The status is the answer, even if its body is cut short.
                let _ = body.take(MAX_WORDS_BYTES).read_to_end(&mut start);
                let words = String::from_utf8_lossy(&start).trim().to_owned();
                Err(Failure { error, words })
            }
            Err(error) if !unsent.is_empty() => Err(AgentError::Unreachable(cause(error)).into()),
            Err(error) => Err(AgentError::NoAnswer(cause(error)).into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader};
    use std::net::TcpListener;

    use super::*;

    #[test]
    fn a_request_carries_the_containers_headers() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let mut agent = Agent::new(&Config::new(crate::testing::unique_name(), url)).unwrap();
        agent.container_headers = vec![("Datadog-Container-ID", "abc".to_owned())];
        assert!(agent.post(Vec::new(), || true).is_err());
        let mut lines = BufReader::new(listener.accept().unwrap().0).lines();
        assert!(lines.any(|line| line.unwrap() == "datadog-container-id: abc"));
    }
}
