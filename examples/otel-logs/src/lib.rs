#![doc = include_str!("../README.md")]

mod config;
mod exporter;
mod losses;

use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use opentelemetry::InstrumentationScope;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::{OTelSdkError, OTelSdkResult};
use opentelemetry_sdk::logs::{LogExporter, LogProcessor, SdkLogRecord};
use permitq::{
    BatchWorker, Counts, MpscQueue, Options, Producer, Refused, StatsLevel, WorkerError,
};

pub use config::Config;
use exporter::{Entry, Quiet};
use losses::Losses;

/// `force_flush` takes no timeout. This is the stock processor's.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(5);

/// Why a processor could not be made.
#[derive(Debug, thiserror::Error)]
pub enum BuildError {
    /// `max_queue_size` is out of range.
    #[error("max_queue_size: {0}")]
    Queue(#[from] permitq::CapacityError),
    /// `max_export_batch_size` is zero, or the thread would not start.
    #[error(transparent)]
    Worker(#[from] permitq::WorkerBuildError),
}

/// A batching `LogProcessor` that copies a record only once it has a place for it.
#[derive(Debug)]
pub struct PermitLogProcessor<E> {
    producer: Producer<Entry>,
    worker: BatchWorker<Entry>,
    losses: Arc<Losses>,
    shut_down: AtomicBool,
    /// Chosen in `new`, where the exporter is known to be `'static`.
    set_resource: fn(&BatchWorker<Entry>, Resource),
    exporter: PhantomData<fn() -> E>,
}

impl<E: LogExporter + 'static> PermitLogProcessor<E> {
    /// Starts the export thread.
    pub fn new(exporter: E, config: Config) -> Result<Self, BuildError> {
        let counted = Options::new().stats(StatsLevel::counts());
        let losses = Arc::<Losses>::default();
        let on_worker = Arc::clone(&losses);
        let worker = BatchWorker::builder(MpscQueue::with_options(config.max_queue_size, counted)?)
            .batch_size(config.max_export_batch_size)
            .max_delay(config.scheduled_delay)
            // In OpenTelemetry, retrying is the exporter's job.
            .retries(0)
            .on_failure(move |records, why| on_worker.failed(records.len(), why))
            .drain_after_timeout()
            .thread_name("otel-logs")
            .spawn_exporter(Quiet(exporter, Arc::clone(&losses)))?;
        Ok(Self {
            producer: worker.producer(),
            worker,
            losses,
            shut_down: AtomicBool::new(false),
            set_resource: Quiet::<E>::set_resource,
            exporter: PhantomData,
        })
    }

    /// A reader of the counts, to keep when a provider takes the processor. `abandoned` is the records
    /// whose export failed, and `processed` those exported or being exported.
    pub fn counts(&self) -> impl Fn() -> Counts + Send + Sync + use<E> {
        let (producer, losses) = (self.producer.clone(), Arc::clone(&self.losses));
        move || {
            let abandoned = losses.abandoned();
            let mut counts = producer.read_stats().unwrap_or_default().counts;
            // To the queue, whatever the worker took is processed.
            counts.processed = counts.processed.saturating_sub(abandoned);
            counts.abandoned = abandoned;
            counts
        }
    }
}

impl<E: LogExporter> LogProcessor for PermitLogProcessor<E> {
    fn emit(&self, record: &mut SdkLogRecord, scope: &InstrumentationScope) {
        // The queue counts a refusal, and the clones never happen.
        if let Err(why) = self.producer.try_put(|| (record.clone(), scope.clone())) {
            self.losses.refused(why == Refused::Closed);
        }
    }

    fn force_flush(&self) -> OTelSdkResult {
        if self.shut_down.load(Relaxed) {
            return Err(OTelSdkError::AlreadyShutdown);
        }
        self.wait(FLUSH_TIMEOUT, || self.worker.flush(FLUSH_TIMEOUT))
    }

    fn shutdown_with_timeout(&self, timeout: Duration) -> OTelSdkResult {
        if self.shut_down.swap(true, Relaxed) {
            return Err(OTelSdkError::AlreadyShutdown);
        }
        self.wait(timeout, || {
            let drained = self.worker.shutdown(timeout).map(drop);
            let refused = self
                .producer
                .read_stats()
                .unwrap_or_default()
                .counts
                .refused_full;
            losses::log_shutdown(
                refused,
                matches!(drained, Err(WorkerError::TimedOut { .. })),
            );
            drained
        })
    }

    fn set_resource(&mut self, resource: &Resource) {
        (self.set_resource)(&self.worker, resource.clone());
    }
}

impl<E> PermitLogProcessor<E> {
    /// Runs a flush or the shutdown, and gives its result in the SDK's terms.
    fn wait(
        &self,
        timeout: Duration,
        call: impl FnOnce() -> Result<(), WorkerError>,
    ) -> OTelSdkResult {
        let abandoned = self.losses.abandoned();
        let Err(error) = call() else { return Ok(()) };
        let cause = match error {
            // As in the stock processor, an outage that has passed is not this call's failure.
            WorkerError::Abandoned { .. } if self.losses.ended_before(abandoned) => return Ok(()),
            WorkerError::Abandoned { .. } | WorkerError::HookFailed => self.losses.take_cause(),
            WorkerError::TimedOut { .. } => Some(OTelSdkError::Timeout(timeout)),
            _ => None,
        };
        Err(cause.unwrap_or_else(|| OTelSdkError::InternalFailure(error.to_string())))
    }
}
