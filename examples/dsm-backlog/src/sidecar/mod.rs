//! The process that outlives the workers: three threads joined by two queues.
//!
//! ```text
//! socket -> listener -> inbox -> collector -> outbox -> delivery -> agent
//!                    segments ---^
//! ```

mod agent;
mod collector;
mod config;
mod delivery;
mod listener;
mod lock;
mod manual;
mod pairs;
mod payload;
mod pending;
mod report;

use std::io;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use permitq::{BatchWorker, MpscQueue, WorkQueue};

use self::agent::Agent;
pub use self::agent::AgentError;
use self::collector::Collector;
pub use self::config::Config;
use self::delivery::Delivery;
use self::listener::Listener;
use self::lock::NameLock;
#[doc(hidden)]
pub use self::manual::ManualDrain;
use self::payload::Batch;
use self::report::Report;
pub use self::report::{Problem, Stats};
use crate::segment::Layout;
use crate::{Name, SegmentError};

/// Socket messages on their way to the collector.
const INBOX_CAPACITY: usize = 1024;
/// Batches waiting behind the one being sent. While every place is taken, nothing is drained.
const OUTBOX_CAPACITY: usize = 3;

/// Why a sidecar did not start.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StartError {
    /// The agent's URL is not one that the sidecar can post to.
    #[error("the agent URL {0:?} is not of the form http://HOST:PORT or unix:///PATH")]
    AgentUrl(String),
    /// Another live sidecar of this user has the name.
    #[error("a sidecar named {0} is already running")]
    AlreadyRunning(Name),
    /// The tables could not be created.
    #[error("cannot create the tables: {0}")]
    Segment(#[from] SegmentError),
    /// The lock file or the socket could not be created.
    #[error("cannot create {}: {error}", path.display())]
    File {
        /// Which one.
        path: PathBuf,
        /// The system's answer.
        error: io::Error,
    },
    /// The system refused a thread.
    #[error("cannot start a thread: {0}")]
    Thread(io::Error),
}

/// Set once, to the time of the request to stop.
type StopSignal = Arc<OnceLock<Instant>>;

/// A running sidecar. Dropping it is [`stop`](Self::stop).
#[derive(Debug)]
pub struct Sidecar {
    stop: StopSignal,
    report: Arc<Report>,
    threads: Vec<JoinHandle<()>>,
    delivery: Option<BatchWorker<Batch>>,
    _lock: NameLock,
}

impl Sidecar {
    /// Returns once offsets are accepted. What a crashed sidecar of the same name left in shared
    /// memory is taken over and sent.
    ///
    /// `on_problem` runs on the sidecar's threads and must not block. It hears of the 1st, 2nd, 4th,
    /// 8th… problem of each kind, of one that differs from the last (up to ten a minute), of the
    /// agent's recovery, and of new drops once in a bucket's time. If it panics, the sidecar
    /// carries on.
    ///
    /// # Errors
    /// If the configuration is invalid, the name is taken or the system refuses a resource.
    pub fn start(
        config: Config,
        on_problem: impl Fn(&Problem) + Send + Sync + 'static,
    ) -> Result<Self, StartError> {
        let agent = Agent::new(&config)?;
        let layout = Layout::new(config.bucket, config.tables)?;
        let mut sidecar = Self {
            stop: StopSignal::default(),
            report: Arc::new(Report::new(on_problem)),
            threads: Vec::new(),
            delivery: None,
            _lock: NameLock::acquire(&config.name)?,
        };
        let (stop, report) = (Arc::clone(&sidecar.stop), Arc::clone(&sidecar.report));
        let (inbox, outbox) = (
            MpscQueue::new(INBOX_CAPACITY),
            MpscQueue::new(OUTBOX_CAPACITY),
        );
        // Each queue has one sender and closes with it, so each stage ends the next.
        let (to_inbox, to_outbox) = (inbox.sender(), outbox.sender());

        // Last stage first. Whatever fails below, the stages already running see their queue close
        // and send what they hold.
        let delivery = Delivery::new(&config, agent, Arc::clone(&stop), Arc::clone(&report));
        sidecar.delivery = Some(delivery.spawn(outbox).map_err(StartError::Thread)?);
        let mut collector = Collector::new(&config, layout, to_outbox, Arc::clone(&report));
        let created = collector.create_segment();
        sidecar.spawn("dsm-collector", move || collector.run(inbox))?;
        created?;
        let listener = Listener::bind(&config.name, to_inbox, report)?;
        sidecar.spawn("dsm-listener", move || listener.run(&stop))?;
        Ok(sidecar)
    }

    /// The counts so far. Workers' drops arrive with the next drain.
    pub fn stats(&self) -> Stats {
        self.report.stats().clone()
    }

    /// Sends everything, removes the segment and the socket, and returns the final counts.
    pub fn stop(self) -> Stats {
        let report = Arc::clone(&self.report);
        drop(self);
        report.stats().clone()
    }

    fn spawn(&mut self, name: &str, run: impl FnOnce() + Send + 'static) -> Result<(), StartError> {
        let thread = thread::Builder::new().name(name.to_owned()).spawn(run);
        self.threads.push(thread.map_err(StartError::Thread)?);
        Ok(())
    }
}

impl Drop for Sidecar {
    fn drop(&mut self) {
        self.stop.get_or_init(Instant::now);
        let panics: Vec<_> = self
            .threads
            .drain(..)
            .filter_map(|thread| thread.join().err())
            .collect();
        // The collector has closed the outbox, and this waits until it is empty.
        self.delivery = None;
        self.report.announce_drops(Duration::ZERO);
        if let Some(panic) = panics.into_iter().next().filter(|_| !thread::panicking()) {
            std::panic::resume_unwind(panic);
        }
    }
}
