//! Follows each client of one hook up to its last reading, and owns up for those that had none.

use std::collections::BTreeMap;

use rdkafka::Statistics;

use super::moment::Moment;
use crate::Client;
use crate::readings::Readings;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Stage {
    #[default]
    Running,
    Read,
    Missed,
}

#[derive(Debug, Default)]
struct Reporter {
    latest: Moment,
    stage: Stage,
}

#[derive(Debug)]
pub(super) struct Reporters {
    client: Client,
    /// By the name that librdkafka gave the client.
    by_name: BTreeMap<String, Reporter>,
    /// A client is known to have bytes to report, but has not yet given its name.
    expected: bool,
    /// This hook's part of the client's figures.
    published: Readings,
}

impl Reporters {
    pub(super) fn new(client: Client) -> Self {
        Self {
            client,
            by_name: BTreeMap::new(),
            expected: false,
            published: Readings::default(),
        }
    }

    pub(super) fn expect_one(&mut self) {
        self.expected = true;
        self.publish(self.count());
    }

    pub(super) fn note(&mut self, report: &Statistics) {
        self.named(&report.name).latest = Moment::of(report);
        self.publish(self.count());
    }

    pub(super) fn has_reported_since(&self, name: &str, moment: Moment) -> bool {
        let reporter = self.by_name.get(name);
        reporter.is_some_and(|reporter| reporter.latest.is_after(moment))
    }

    pub(super) fn finish(&mut self, name: &str, is_read: bool) {
        self.named(name).stage = if is_read { Stage::Read } else { Stage::Missed };
        self.expected = false;
        self.publish(self.count());
    }

    fn named(&mut self, name: &str) -> &mut Reporter {
        self.by_name.entry(name.to_owned()).or_default()
    }

    fn count(&self) -> Readings {
        let at = |stage| self.by_name.values().filter(|r| r.stage == stage).count();
        Readings {
            pending: at(Stage::Running).max(self.expected.into()),
            missed: at(Stage::Missed),
        }
    }

    fn publish(&mut self, readings: Readings) {
        if readings != self.published {
            self.client.replace_readings(self.published, readings);
            self.published = readings;
        }
    }
}

impl Drop for Reporters {
    fn drop(&mut self) {
        let Readings { pending, missed } = self.published;
        self.publish(Readings {
            pending: 0,
            missed: missed + pending,
        });
    }
}
