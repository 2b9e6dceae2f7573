//! What a sidecar is told before it starts.

use std::path::Path;
use std::time::Duration;
use std::{env, fmt};

use super::agent;
use crate::{Name, TableSizes, hide_credentials};

/// A sidecar's settings.
#[derive(Clone)]
#[non_exhaustive]
pub struct Config {
    /// The name that workers know it by.
    pub name: Name,
    /// The agent, as `http://HOST:PORT` or `unix:///PATH`.
    pub agent_url: String,
    /// The payload's `Service`, where a worker names none: `unnamed-service` by default.
    pub service: String,
    /// Its `Env`, likewise: `none` by default.
    pub env: String,
    /// Its `Version`, which is the service's, likewise: empty by default.
    pub version: String,
    /// The length of a bucket: 10 s by default, as in Datadog's tracers, and a day at most.
    pub bucket: Duration,
    /// The sizes of each pair of shared tables.
    pub tables: TableSizes,
    /// The most services that workers have named to have tables at once: 64 by default. The others
    /// use the socket.
    pub max_services: usize,
    /// The most distinct backlogs to hold from the socket while they wait, for each pair of
    /// tables: 16,384 by default, and never fewer than the table holds.
    pub max_pending_backlogs: usize,
    /// The same for checkpoints, each counted once for each bucket: 1024 by default.
    pub max_pending_checkpoints: usize,
    /// The limit on one request to the agent: 5 s by default.
    pub request_timeout: Duration,
    /// How long [`Sidecar::stop`](crate::Sidecar::stop) goes on retrying a failing agent: 3 s by
    /// default. The last try has a quarter of `request_timeout` more, and at least 1.25 s. Then
    /// `stop` returns, even if the agent hangs.
    pub stop_timeout: Duration,
}

/// Not derived: the agent's URL may hold a password.
impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Config")
            .field("name", &self.name)
            .field("agent_url", &hide_credentials(&self.agent_url))
            .field("service", &self.service)
            .field("env", &self.env)
            .field("version", &self.version)
            .field("bucket", &self.bucket)
            .field("tables", &self.tables)
            .field("max_services", &self.max_services)
            .field("max_pending_backlogs", &self.max_pending_backlogs)
            .field("max_pending_checkpoints", &self.max_pending_checkpoints)
            .field("request_timeout", &self.request_timeout)
            .field("stop_timeout", &self.stop_timeout)
            .finish()
    }
}

/// The last value of `key` in `DD_TAGS`. Commas separate the tags, or spaces if there is no comma.
fn tag(tags: &str, key: &str) -> Option<String> {
    let commas = tags.contains(',');
    let each = tags.rsplit(|c: char| if commas { c == ',' } else { c.is_whitespace() });
    each.filter_map(|tag| tag.split_once(':'))
        .find(|(name, value)| name.trim() == key && !value.trim().is_empty())
        .map(|(_, value)| value.trim().to_owned())
}

impl Config {
    /// The defaults.
    pub fn new(name: Name, agent_url: impl Into<String>) -> Self {
        Self {
            name,
            agent_url: agent_url.into(),
            service: "unnamed-service".to_owned(),
            env: "none".to_owned(),
            version: String::new(),
            bucket: Duration::from_secs(10),
            tables: TableSizes::default(),
            max_services: 64,
            max_pending_backlogs: 16_384,
            max_pending_checkpoints: 1024,
            request_timeout: Duration::from_secs(5),
            stop_timeout: Duration::from_secs(3),
        }
    }

    /// The defaults, with `DD_SERVICE`, `DD_ENV` and `DD_VERSION` where they are set, and else with
    /// `service`, `env` and `version` from `DD_TAGS`.
    ///
    /// Without an `agent_url`, the agent is at `DD_TRACE_AGENT_URL`, else at `DD_AGENT_HOST` and
    /// `DD_TRACE_AGENT_PORT` if either is set, else at `/var/run/datadog/apm.socket` if that exists,
    /// else at `localhost:8126`. An empty URL or variable counts as unset.
    ///
    /// ```no_run
    /// use dsm_backlog::{Config, Sidecar};
    ///
    /// let config = Config::from_env("shop".parse()?, None);
    /// let sidecar = Sidecar::start(config, |problem| eprintln!("{problem}"))?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn from_env(name: Name, agent_url: Option<String>) -> Self {
        let lookup = |name: &str| Some(env::var_os(name)?.to_string_lossy().into_owned());
        Self::from_surroundings(name, agent_url, lookup, Path::exists)
    }

    fn from_surroundings(
        name: Name,
        agent_url: Option<String>,
        lookup: impl Fn(&str) -> Option<String>,
        exists: impl Fn(&Path) -> bool,
    ) -> Self {
        let variable =
            |name: &str| Some(lookup(name)?.trim().to_owned()).filter(|value| !value.is_empty());
        let tags = variable("DD_TAGS").unwrap_or_default();
        let label = |name, key| variable(name).or_else(|| tag(&tags, key));
        let agent_url = agent_url.filter(|url| !url.trim().is_empty());
        let agent_url = agent_url.unwrap_or_else(|| agent::discover(variable, exists));
        let defaults = Self::new(name, agent_url);
        Self {
            service: label("DD_SERVICE", "service").unwrap_or(defaults.service),
            env: label("DD_ENV", "env").unwrap_or(defaults.env),
            version: label("DD_VERSION", "version").unwrap_or(defaults.version),
            ..defaults
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_given_url_wins_and_an_empty_variable_is_unset() {
        let lookup = |name: &str| match name {
            "DD_SERVICE" => Some("shop".to_owned()),
            "DD_VERSION" => Some(" 1.2\n".to_owned()),
            "DD_AGENT_HOST" => Some("agent".to_owned()),
            _ => Some(String::new()),
        };
        let config = |url| Config::from_surroundings("a".parse().unwrap(), url, lookup, |_| true);
        let found = config(None);
        assert_eq!(
            [found.agent_url, found.service, found.env, found.version],
            ["http://agent:8126", "shop", "none", "1.2"]
        );
        assert_eq!(config(Some("given".into())).agent_url, "given");
        assert_eq!(config(Some(" ".into())).agent_url, "http://agent:8126");
    }

    #[test]
    fn tags_are_split_at_commas_or_else_at_spaces() {
        for (tags, env) in [
            ("a:b,env:prod", Some("prod")),
            ("a:b  env:prod c", Some("prod")),
            ("a:b, env: eu prod ,", Some("eu prod")),
            ("env:old,env:eu:1", Some("eu:1")),
            ("env,env:,myenv:a", None),
        ] {
            assert_eq!(tag(tags, "env").as_deref(), env, "{tags}");
        }
    }
}
