#![doc = include_str!("../README.md")]

mod config;
mod exporter;

use std::marker::PhantomData;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use opentelemetry::InstrumentationScope;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::{OTelSdkError, OTelSdkResult};
use opentelemetry_sdk::logs::{LogExporter, LogProcessor, SdkLogRecord};
use permitq::{
    BatchWorker, Counts, ExportFailure, MpmcQueue, MpscQueue, Options, Producer, StatsLevel,
    WorkQueue, WorkerError,
};

pub use config::Config;
use exporter::{Entry, Quiet};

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
    /// Holds the latest failure, until a flush or the shutdown returns it.
    failure: MpmcQueue<ExportFailure<OTelSdkError>>,
    shut_down: AtomicBool,
    /// Chosen in `new`, where the exporter is known to be `'static`.
    set_resource: fn(&BatchWorker<Entry>, Resource),
    exporter: PhantomData<fn() -> E>,
}

impl<E: LogExporter + 'static> PermitLogProcessor<E> {
    /// Starts the export thread.
    pub fn new(exporter: E, config: Config) -> Result<Self, BuildError> {
        let counted = Options::new().stats(StatsLevel::counts());
        let failure = MpmcQueue::new(1);
        let latest = failure.clone();
        let worker = BatchWorker::builder(MpscQueue::with_options(config.max_queue_size, counted)?)
            .batch_size(config.max_export_batch_size)
            .max_delay(config.scheduled_delay)
            // In OpenTelemetry, retrying is the exporter's job.
            .retries(0)
            .on_failure(move |_, why| drop(latest.try_push_evicting(why, drop)))
            .drain_after_timeout()
            .thread_name("otel-logs")
            .spawn_exporter(Quiet(exporter))?;
        Ok(Self {
            producer: worker.producer(),
            worker,
            failure,
            shut_down: AtomicBool::new(false),
            set_resource: Quiet::<E>::set_resource,
            exporter: PhantomData,
        })
    }

    /// A reader of the records admitted and refused, to keep when a provider takes the processor.
    pub fn counts(&self) -> impl Fn() -> Counts + Send + Sync + use<E> {
        let producer = self.producer.clone();
        move || producer.read_stats().unwrap_or_default().counts
    }
}

impl<E: LogExporter> LogProcessor for PermitLogProcessor<E> {
    fn emit(&self, record: &mut SdkLogRecord, scope: &InstrumentationScope) {
        // The queue counts a refusal, and the clones never happen.
        let _ = self.producer.try_put(|| (record.clone(), scope.clone()));
    }

    fn force_flush(&self) -> OTelSdkResult {
        if self.shut_down.load(Relaxed) {
            return Err(OTelSdkError::AlreadyShutdown);
        }
        let flushed = self.worker.flush(FLUSH_TIMEOUT);
        flushed.or_else(|error| self.translate(error, FLUSH_TIMEOUT))
    }

    fn shutdown_with_timeout(&self, timeout: Duration) -> OTelSdkResult {
        if self.shut_down.swap(true, Relaxed) {
            return Err(OTelSdkError::AlreadyShutdown);
        }
        let drained = self.worker.shutdown(timeout).map(drop);
        drained.or_else(|error| self.translate(error, timeout))
    }

    fn set_resource(&mut self, resource: &Resource) {
        (self.set_resource)(&self.worker, resource.clone());
    }
}

impl<E> PermitLogProcessor<E> {
    fn translate(&self, error: WorkerError, timeout: Duration) -> OTelSdkResult {
        let cause = match error {
            // A call answers for its own records, not for an outage that came before it.
            WorkerError::Abandoned { items, earlier, .. } if items == earlier => return Ok(()),
            WorkerError::TimedOut { .. } => return Err(OTelSdkError::Timeout(timeout)),
            WorkerError::Abandoned { .. } | WorkerError::HookFailed => {
                self.failure.clone().try_take()
            }
            _ => None,
        };
        Err(match cause {
            Some(ExportFailure::Error(cause) | ExportFailure::Hook(cause)) => cause,
            _ => OTelSdkError::InternalFailure(error.to_string()),
        })
    }
}
