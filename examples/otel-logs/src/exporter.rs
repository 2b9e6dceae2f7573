//! An OpenTelemetry exporter as the worker's.

use std::sync::Arc;

use opentelemetry::{Context, InstrumentationScope};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::{OTelSdkError, OTelSdkResult};
use opentelemetry_sdk::logs::{LogBatch, LogExporter, SdkLogRecord};
use permitq::{Batch, BatchWorker, Exporter};

use crate::losses::Losses;

pub(crate) type Entry = (SdkLogRecord, InstrumentationScope);

/// Makes each call with telemetry suppressed, or an exporter's own logs would feed the queue for ever.
pub(crate) struct Quiet<E>(pub(crate) E, pub(crate) Arc<Losses>);

impl<E: LogExporter> Exporter<Entry> for Quiet<E> {
    type Error = OTelSdkError;

    fn export(&mut self, batch: &mut Batch<Entry>) -> OTelSdkResult {
        let _quiet = Context::enter_telemetry_suppressed_scope();
        let borrowed = Vec::from_iter(batch.iter().map(|(record, scope)| (record, scope)));
        futures_executor::block_on(self.0.export(LogBatch::new(&borrowed)))?;
        self.1.succeeded();
        Ok(())
    }

    fn shutdown(&mut self) -> OTelSdkResult {
        let _quiet = Context::enter_telemetry_suppressed_scope();
        self.0.shutdown()
    }
}

impl<E: LogExporter + 'static> Quiet<E> {
    /// Has `worker`, whose exporter is a `Self`, set its resource before the next export.
    pub(crate) fn set_resource(worker: &BatchWorker<Entry>, resource: Resource) {
        // This fails only once there will be no next export.
        let _ = worker.with_exporter(move |exporter: &mut Self| {
            let _quiet = Context::enter_telemetry_suppressed_scope();
            exporter.0.set_resource(&resource);
        });
    }
}
