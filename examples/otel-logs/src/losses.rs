//! Counts and logs what is lost, under the stock processor's event names.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use opentelemetry::{Context, otel_error, otel_warn};
use opentelemetry_sdk::error::OTelSdkError;
use permitq::ExportFailure;

#[derive(Debug, Default)]
pub(crate) struct Losses {
    abandoned: AtomicU64,
    /// Whether the last export failed.
    failing: AtomicBool,
    /// The latest error, until a flush or the shutdown returns it.
    cause: Mutex<Option<OTelSdkError>>,
    warned_full: AtomicBool,
    warned_closed: AtomicBool,
}

impl Losses {
    pub(crate) fn succeeded(&self) {
        self.failing.store(false, Relaxed);
    }

    pub(crate) fn failed(&self, records: usize, why: ExportFailure<OTelSdkError>) {
        self.abandoned.fetch_add(records as u64, Relaxed);
        self.failing.store(true, Relaxed);
        // Through a log bridge, each failure would otherwise queue a record that fails in its turn.
        let _quiet = Context::enter_telemetry_suppressed_scope();
        let (in_export, error) = match &why {
            ExportFailure::Error(error) => (true, error.to_string()),
            ExportFailure::Hook(error) => (false, error.to_string()),
            other => (records > 0, other.to_string()),
        };
        *self.cause.lock().unwrap() = match why {
            ExportFailure::Error(cause) | ExportFailure::Hook(cause) => Some(cause),
            _ => None,
        };
        if in_export {
            otel_error!(name: "BatchLogProcessor.ExportError", error = error.as_str(), records = records);
        } else {
            otel_error!(name: "BatchLogProcessor.Shutdown.Error", error = error.as_str());
        }
    }

    pub(crate) fn abandoned(&self) -> u64 {
        self.abandoned.load(Relaxed)
    }

    /// Whether the last export succeeded, and none has failed since the count was `abandoned`.
    pub(crate) fn ended_before(&self, abandoned: u64) -> bool {
        self.abandoned() == abandoned && !self.failing.load(Relaxed)
    }

    pub(crate) fn take_cause(&self) -> Option<OTelSdkError> {
        self.cause.lock().unwrap().take()
    }

    /// Warns of the first refusal of each kind.
    #[inline]
    pub(crate) fn refused(&self, closed: bool) {
        let warned = if closed {
            &self.warned_closed
        } else {
            &self.warned_full
        };
        // The load keeps emitters from contending for the flag while the queue is full.
        if !warned.load(Relaxed) && !warned.swap(true, Relaxed) {
            warn_of_refusal(closed);
        }
    }
}

#[cold]
fn warn_of_refusal(closed: bool) {
    let _quiet = Context::enter_telemetry_suppressed_scope();
    if closed {
        otel_warn!(
            name: "BatchLogProcessor.Emit.AfterShutdown",
            message = "A record was emitted after the shutdown, and dropped. Later ones are only counted."
        );
    } else {
        otel_warn!(
            name: "BatchLogProcessor.LogDroppingStarted",
            message = "The queue is full, so a record was dropped. The shutdown logs the total."
        );
    }
}

pub(crate) fn log_shutdown(refused_full: u64, timed_out: bool) {
    let _quiet = Context::enter_telemetry_suppressed_scope();
    if refused_full > 0 {
        otel_warn!(
            name: "BatchLogProcessor.LogsDropped",
            dropped_logs_count = refused_full,
            message = "Records were dropped because the queue was full."
        );
    }
    if timed_out {
        otel_error!(name: "BatchLogProcessor.Shutdown.Timeout", message = "The shutdown timed out.");
    }
}
