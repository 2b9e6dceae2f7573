//! The process that outlives the workers: a listener, a collector and a pool of senders.
//!
//! ```text
//! socket -> listener -> inbox -> collector -> a queue for each service -> delivery -> agent
//!                    segments ---^   `--> spool
//! ```

mod agent;
mod collector;
mod config;
mod delivery;
mod listener;
mod lock;
mod manual;
mod pairs;
mod parcel;
mod payload;
mod pending;
mod report;
mod spool;

use std::io;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use permitq::{MpscQueue, WorkQueue};

use self::agent::Agent;
pub use self::agent::AgentError;
use self::collector::Collector;
pub use self::config::Config;
use self::delivery::Delivery;
use self::listener::Listener;
use self::lock::NameLock;
#[doc(hidden)]
pub use self::manual::ManualDrain;
use self::report::Report;
pub use self::report::{Problem, Stats};
use self::spool::Spool;
use crate::segment::Layout;
use crate::{Name, SegmentError};

/// Socket messages on their way to the collector.
const INBOX_CAPACITY: usize = 1024;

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
    /// The lock file, the spool or the socket could not be created.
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
    listener: Option<JoinHandle<()>>,
    collector: Option<JoinHandle<()>>,
    delivery: Delivery,
    spool: Arc<Spool>,
    _lock: Arc<NameLock>,
}

impl Sidecar {
    /// Returns once offsets are accepted. What the last sidecar of the same name left in shared
    /// memory or in its spool is taken over and sent.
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
        let lock = Arc::new(NameLock::acquire(&config.name)?);
        let (stop, report) = (StopSignal::default(), Arc::new(Report::new(on_problem)));
        let (spool, left) = Spool::open(&config.name, Arc::clone(&report))?;
        let spool = Arc::new(spool);
        // Last stage first. Whatever fails below, the stages already running see their queue close
        // and send or save what they hold.
        let delivery = Delivery::start(
            &config,
            agent,
            Arc::clone(&stop),
            Arc::clone(&spool),
            Arc::clone(&report),
        )
        .map_err(StartError::Thread)?;
        let outbox = delivery.outbox();
        let mut sidecar = Self {
            stop: Arc::clone(&stop),
            report: Arc::clone(&report),
            listener: None,
            collector: None,
            delivery,
            spool: Arc::clone(&spool),
            _lock: Arc::clone(&lock),
        };
        // The inbox closes with its one sender, so the listener ends the collector.
        let inbox = MpscQueue::new(INBOX_CAPACITY);
        let to_inbox = inbox.sender();
        let mut collector = Collector::new(
            &config,
            layout,
            outbox,
            (Arc::clone(&spool), left),
            Arc::clone(&report),
        );
        let created = collector.create_segment();
        sidecar.collector = Some(spawn("dsm-collector", move || collector.run(inbox))?);
        created?;
        let listener = Listener::bind(&config.name, lock, to_inbox, spool, report)?;
        sidecar.listener = Some(spawn("dsm-listener", move || listener.run(&stop))?);
        Ok(sidecar)
    }

    /// The counts so far. Workers' drops arrive with the next drain.
    pub fn stats(&self) -> Stats {
        self.report.stats().clone()
    }

    /// Sends what it can and saves the rest for the next sidecar of this name, removes the segments
    /// and the socket, and returns the final counts.
    pub fn stop(self) -> Stats {
        let report = Arc::clone(&self.report);
        drop(self);
        report.stats().clone()
    }
}

fn spawn<T: Send + 'static>(
    name: &str,
    run: impl FnOnce() -> T + Send + 'static,
) -> Result<JoinHandle<T>, StartError> {
    let thread = thread::Builder::new().name(name.to_owned()).spawn(run);
    thread.map_err(StartError::Thread)
}

impl Drop for Sidecar {
    fn drop(&mut self) {
        let stopped = *self.stop.get_or_init(Instant::now);
        let listened = self.listener.take().map(JoinHandle::join);
        let collected = self.collector.take().map(JoinHandle::join);
        self.delivery.finish(stopped);
        // First too, so that the spool does not pass these drops on to be counted again.
        self.report.announce_drops(Duration::ZERO);
        self.spool.close();
        self.report.announce_drops(Duration::ZERO);
        let panic = listened
            .and_then(Result::err)
            .or(collected.and_then(Result::err));
        if let Some(panic) = panic.filter(|_| !thread::panicking()) {
            std::panic::resume_unwind(panic);
        }
    }
}
