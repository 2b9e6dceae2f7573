//! The events that each processor logs. One test, since the subscriber is the whole process's.

use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, Mutex, RwLock};
use std::time::Duration;

use opentelemetry::logs::{Logger, LoggerProvider};
use opentelemetry::{Context, InstrumentationScope};
use opentelemetry_sdk::error::{OTelSdkError, OTelSdkResult};
use opentelemetry_sdk::logs::{
    BatchConfigBuilder, BatchLogProcessor, LogBatch, LogExporter, LogProcessor, SdkLoggerProvider,
};
use otel_logs::{Config, PermitLogProcessor};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::layer::{self, Layer, SubscriberExt};

const PATIENCE: Duration = Duration::from_secs(60);

/// Each warning's or error's name, level and fields, and whether telemetry was suppressed.
static EVENTS: Mutex<Vec<(&str, Level, String, bool)>> = Mutex::new(Vec::new());

struct Keep;

impl<S: Subscriber> Layer<S> for Keep {
    fn on_event(&self, event: &Event<'_>, _: layer::Context<'_, S>) {
        let (name, level) = (event.metadata().name(), *event.metadata().level());
        let quiet = Context::is_current_telemetry_suppressed();
        if level <= Level::WARN {
            EVENTS
                .lock()
                .unwrap()
                .push((name, level, format!("{event:?}"), quiet));
        }
    }
}

/// Fails every export, once `gate` lets it.
#[derive(Debug)]
struct Down {
    entered: Sender<()>,
    gate: Arc<RwLock<()>>,
}

impl LogExporter for Down {
    async fn export(&self, _: LogBatch<'_>) -> OTelSdkResult {
        let _ = self.entered.send(());
        drop(self.gate.read());
        Err(OTelSdkError::InternalFailure("no collector".into()))
    }
}

/// Has two exports fail, two records refused and one come late. Returns the events, sorted.
fn outage<P: LogProcessor>(
    start: impl FnOnce(Down) -> P,
) -> Vec<(&'static str, Level, String, bool)> {
    let ((entered, exporting), gate) = (channel(), Arc::default());
    let processor = start(Down {
        entered,
        gate: Arc::clone(&gate),
    });
    let mut record = SdkLoggerProvider::builder()
        .build()
        .logger("app")
        .create_log_record();
    let mut emit = || processor.emit(&mut record, &InstrumentationScope::default());
    let stuck = gate.write();
    emit();
    exporting.recv_timeout(PATIENCE).unwrap();
    (0..3).for_each(|_| emit());
    drop(stuck);
    let _ = processor.shutdown_with_timeout(PATIENCE);
    emit();
    let mut events = std::mem::take(&mut *EVENTS.lock().unwrap());
    events.sort();
    events
}

#[test]
fn losses_are_logged_as_the_stock_processor_logs_them() {
    tracing::subscriber::set_global_default(tracing_subscriber::registry().with(Keep)).unwrap();
    let stock = outage(|exporter| {
        let config = BatchConfigBuilder::default()
            .with_max_queue_size(1)
            .with_max_export_batch_size(1)
            .with_scheduled_delay(PATIENCE);
        BatchLogProcessor::builder(exporter)
            .with_batch_config(config.build())
            .build()
    });
    let config = Config {
        max_queue_size: 1,
        max_export_batch_size: 1,
        scheduled_delay: PATIENCE,
    };
    let ours = outage(|exporter| PermitLogProcessor::new(exporter, config).unwrap());

    let expected = [
        ("Emit.AfterShutdown", Level::WARN, "after"),
        ("ExportError", Level::ERROR, "no collector"),
        ("ExportError", Level::ERROR, "no collector"),
        ("LogDroppingStarted", Level::WARN, "full"),
        ("LogsDropped", Level::WARN, "dropped_logs_count: 2"),
    ];
    for events in [&stock, &ours] {
        assert_eq!(events.len(), expected.len(), "{events:?}");
        for (event, (name, level, text)) in events.iter().zip(expected) {
            assert_eq!(
                (event.0, event.1),
                (&*format!("BatchLogProcessor.{name}"), level)
            );
            assert!(event.2.contains(text), "{event:?}");
        }
    }
    assert!(
        ours.iter().all(|event| event.3),
        "a bridge would queue one of {ours:?}"
    );
}
