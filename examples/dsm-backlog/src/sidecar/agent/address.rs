//! Where the agent is: finding its URL as Datadog's tracers do, and reading one.

use std::fmt;
use std::net::Ipv6Addr;
use std::path::Path;

use socket2::SockAddr;
use ureq::http::Uri;

const ROUTE: &str = "/v0.1/pipeline_stats";
const DEFAULT_SOCKET: &str = "/var/run/datadog/apm.socket";

/// The agent's URL, given the variables that are set and the files that exist.
pub(in crate::sidecar) fn discover(
    variable: impl Fn(&str) -> Option<String>,
    exists: impl Fn(&Path) -> bool,
) -> String {
    if let Some(url) = variable("DD_TRACE_AGENT_URL") {
        return url;
    }
    let (host, port) = (variable("DD_AGENT_HOST"), variable("DD_TRACE_AGENT_PORT"));
    if host.is_none() && port.is_none() && exists(Path::new(DEFAULT_SOCKET)) {
        return format!("unix://{DEFAULT_SOCKET}");
    }
    let host = host.as_deref().unwrap_or("localhost");
    let port = port.as_deref().unwrap_or("8126");
    match host.parse::<Ipv6Addr>() {
        Ok(_) => format!("http://[{host}]:{port}"),
        Err(_) => format!("http://{host}:{port}"),
    }
}

#[derive(Clone)]
pub(super) struct Address {
    pub(super) uri: Uri,
    /// The Unix socket to use in place of the URI's host.
    pub(super) socket: Option<SockAddr>,
    /// For messages. It leaves out any password in the URL.
    pub(super) shown: String,
}

/// Not derived: the URI may hold a password.
impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Address").field(&self.shown).finish()
    }
}

impl Address {
    pub(super) fn parse(url: &str) -> Option<Self> {
        let url = url.trim().trim_end_matches('/');
        let url = url.strip_suffix(ROUTE).unwrap_or(url).trim_end_matches('/');
        let (scheme, rest) = url.split_once(':')?;
        if scheme.eq_ignore_ascii_case("unix") {
            let path = rest.strip_prefix("//").unwrap_or(rest);
            return Some(Self {
                socket: Some(
                    SockAddr::unix(path)
                        .ok()
                        .filter(|_| path.starts_with('/'))?,
                ),
                shown: path.to_owned(),
                ..Self::parse("http://localhost")?
            });
        }
        let uri: Uri = [url, ROUTE].concat().parse().ok()?;
        // A `/` in a password ends the authority early, and the user would be taken for the host.
        if uri.path().contains('@') {
            return None;
        }
        let (host, authority) = (uri.host()?, uri.authority()?);
        // The parser takes a port that is out of range for no port at all.
        let port_is_valid = authority.port_u16().is_some() || authority.as_str().ends_with(host);
        let plain = uri.scheme_str() == Some("http") && uri.path().ends_with(ROUTE);
        let shown = format!("{host}:{}", authority.port_u16().unwrap_or(80));
        (plain && port_is_valid && !host.is_empty()).then_some(Self {
            uri,
            socket: None,
            shown,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `variables` is a list of `NAME=VALUE`.
    fn found(variables: &str, socket_exists: bool) -> String {
        let variable = |name: &str| {
            let mut pairs = variables.split(' ').filter_map(|pair| pair.split_once('='));
            Some(pairs.find(|pair| pair.0 == name)?.1.to_owned())
        };
        discover(variable, |_| socket_exists)
    }

    #[test]
    fn the_url_beats_the_host_and_port_which_beat_the_socket() {
        assert_eq!(found("", false), "http://localhost:8126");
        for (variables, url) in [
            ("", "unix:///var/run/datadog/apm.socket"),
            ("DD_AGENT_HOST=agent", "http://agent:8126"),
            ("DD_TRACE_AGENT_PORT=9", "http://localhost:9"),
            (
                "DD_AGENT_HOST=fd::1 DD_TRACE_AGENT_PORT=9",
                "http://[fd::1]:9",
            ),
            ("DD_AGENT_HOST=[fd::1]", "http://[fd::1]:8126"),
            ("DD_AGENT_HOST=a DD_TRACE_AGENT_URL=unix:///b", "unix:///b"),
        ] {
            assert_eq!(found(variables, true), url);
            assert!(Address::parse(url).is_some(), "{url}");
        }
    }

    #[test]
    fn a_host_or_port_that_is_something_else_is_refused() {
        for variables in [
            "DD_AGENT_HOST=agent:8126",
            "DD_AGENT_HOST=http://agent",
            "DD_AGENT_HOST=unix:///a",
            "DD_AGENT_HOST=/a.socket",
            "DD_TRACE_AGENT_PORT=http",
            "DD_TRACE_AGENT_PORT=tcp://agent:8126",
        ] {
            let parsed = Address::parse(&found(variables, false));
            assert!(parsed.is_none(), "{variables}: {parsed:?}");
        }
    }

    #[test]
    fn a_scheme_has_any_case_and_a_socket_needs_no_authority() {
        for url in ["unix:///A/b", "UNIX:///A/b", "unix:/A/b", "Unix:/A/b/"] {
            let socket = Address::parse(url).unwrap().socket.unwrap();
            assert_eq!(socket.as_pathname(), Some(Path::new("/A/b")), "{url}");
        }
        assert_eq!(Address::parse("HTTP://agent:1").unwrap().shown, "agent:1");
        for url in ["unix:a", "unix://a/b", "unix:", "unix:/", "unix:8126"] {
            assert!(Address::parse(url).is_none(), "{url}");
        }
    }

    #[test]
    fn a_password_is_neither_shown_nor_taken_for_a_port() {
        let address = Address::parse("http://me:pw@agent:1").unwrap();
        assert_eq!(format!("{address:?}"), r#"Address("agent:1")"#);
        assert!(Address::parse("http://me:12/34@agent:1").is_none());
    }

    #[test]
    fn the_route_is_added_once() {
        for base in ["http://agent:1", "http://agent:1/proxy"] {
            for end in ["", "/", ROUTE, "/v0.1/pipeline_stats/"] {
                let address = Address::parse(&[base, end].concat()).unwrap();
                assert_eq!(address.uri.to_string(), [base, ROUTE].concat());
            }
        }
    }
}
