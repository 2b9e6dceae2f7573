//! Each case runs on the stock processor and on this one, and must come out the same.

use std::env;
use std::process::Command;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, RwLock};
use std::time::Duration;

use opentelemetry::InstrumentationScope;
use opentelemetry::logs::{LogRecord, Logger, LoggerProvider};
use opentelemetry_sdk::error::{OTelSdkError, OTelSdkResult};
use opentelemetry_sdk::logs::{
    BatchConfigBuilder, BatchLogProcessor, LogBatch, LogExporter, LogProcessor, SdkLoggerProvider,
};
use otel_logs::{Config, PermitLogProcessor};

const PATIENCE: Duration = Duration::from_secs(60);
const BRIEF: Duration = Duration::from_millis(5);
/// The error of an export whose first record has a body.
const DOWN: Duration = Duration::from_secs(77);

#[derive(Debug, PartialEq)]
enum Call {
    Export(usize),
    Shutdown,
}

/// Reports each call, and then is stuck for as long as `gate` is locked for writing.
#[derive(Debug)]
struct Exporter {
    calls: Sender<Call>,
    gate: Arc<RwLock<()>>,
}

impl Exporter {
    fn enter(&self, call: Call) {
        let _ = self.calls.send(call);
        drop(self.gate.read());
    }
}

impl LogExporter for Exporter {
    async fn export(&self, batch: LogBatch<'_>) -> OTelSdkResult {
        self.enter(Call::Export(batch.iter().count()));
        match batch.iter().next().unwrap().0.body() {
            Some(_) => Err(OTelSdkError::Timeout(DOWN)),
            None => Ok(()),
        }
    }

    // Not `shutdown_with_timeout`, so a processor that calls only that is found out.
    fn shutdown(&self) -> OTelSdkResult {
        self.enter(Call::Shutdown);
        Ok(())
    }
}

struct Case {
    processor: Box<dyn LogProcessor>,
    calls: Receiver<Call>,
    gate: Arc<RwLock<()>>,
}

impl Case {
    fn emit(&self, failing: bool) {
        let logger = SdkLoggerProvider::builder().build().logger("app");
        let mut record = logger.create_log_record();
        if failing {
            record.set_body("fail".into());
        }
        self.processor
            .emit(&mut record, &InstrumentationScope::default());
    }

    fn next_call(&self) -> Call {
        self.calls.recv_timeout(PATIENCE).unwrap()
    }
}

/// With no `batch_size`, each processor takes its default settings.
fn on_both(batch_size: Option<usize>, test: impl Fn(Case)) {
    let (mut stock, mut ours) = (BatchConfigBuilder::default(), Config::default());
    if let Some(size) = batch_size {
        stock = stock
            .with_max_export_batch_size(size)
            .with_scheduled_delay(PATIENCE * 10);
        (ours.max_export_batch_size, ours.scheduled_delay) = (size, PATIENCE * 10);
    }
    let run = |name, start: Box<dyn FnOnce(Exporter) -> Box<dyn LogProcessor>>| {
        println!("{name}");
        let ((sender, calls), gate) = (channel(), Arc::default());
        let processor = start(Exporter {
            calls: sender,
            gate: Arc::clone(&gate),
        });
        test(Case {
            processor,
            calls,
            gate,
        });
    };
    run(
        "stock",
        Box::new(|exporter| {
            Box::new(
                BatchLogProcessor::builder(exporter)
                    .with_batch_config(stock.build())
                    .build(),
            )
        }),
    );
    run(
        "permitq",
        Box::new(move |exporter| Box::new(PermitLogProcessor::new(exporter, ours).unwrap())),
    );
}

#[test]
fn shutdown_calls_the_exporters_plain_shutdown_and_ends_later_calls() {
    on_both(Some(8), |case| {
        case.emit(false);
        case.processor.shutdown_with_timeout(PATIENCE).unwrap();
        assert_eq!(
            Vec::from_iter(case.calls.try_iter()),
            [Call::Export(1), Call::Shutdown]
        );
        for late in [case.processor.force_flush(), case.processor.shutdown()] {
            assert!(
                matches!(late, Err(OTelSdkError::AlreadyShutdown)),
                "{late:?}"
            );
        }
    });
}

#[test]
fn a_slow_exporter_shutdown_times_out() {
    on_both(Some(8), |case| {
        let _stuck = case.gate.write();
        let result = case.processor.shutdown_with_timeout(BRIEF);
        assert!(
            matches!(result, Err(OTelSdkError::Timeout(BRIEF))),
            "{result:?}"
        );
        assert_eq!(case.next_call(), Call::Shutdown);
    });
}

#[test]
fn the_rest_is_exported_after_a_shutdown_has_timed_out() {
    on_both(Some(1), |case| {
        let stuck = case.gate.write();
        case.emit(false);
        assert_eq!(case.next_call(), Call::Export(1));
        case.emit(false);
        case.processor.shutdown_with_timeout(BRIEF).unwrap_err();
        drop(stuck);
        assert_eq!(
            [case.next_call(), case.next_call()],
            [Call::Export(1), Call::Shutdown]
        );
    });
}

#[test]
fn the_exporters_error_reaches_the_caller() {
    on_both(Some(8), |case| {
        case.emit(true);
        let result = case.processor.force_flush();
        assert!(
            matches!(result, Err(OTelSdkError::Timeout(DOWN))),
            "{result:?}"
        );
    });
}

#[test]
fn a_flush_after_a_past_outage_is_ok() {
    on_both(Some(1), |case| {
        // The second export shows that the first has failed.
        for failing in [true, false] {
            case.emit(failing);
            assert_eq!(case.next_call(), Call::Export(1));
        }
        case.processor.force_flush().unwrap();
    });
}

/// Runs the ignored test `name` in a process of its own, with the three variables set to `values`.
fn with_variables(name: &str, values: [&str; 3]) {
    let names = ["MAX_QUEUE_SIZE", "MAX_EXPORT_BATCH_SIZE", "SCHEDULE_DELAY"];
    let output = Command::new(env::current_exe().unwrap())
        .args(["--ignored", "--exact", name])
        .envs(
            names
                .map(|name| format!("OTEL_BLRP_{name}"))
                .into_iter()
                .zip(values),
        )
        .output()
        .unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(printed.contains("1 passed"), "{printed}");
}

fn settings() -> (usize, usize, Duration) {
    let config = Config::default();
    (
        config.max_queue_size,
        config.max_export_batch_size,
        config.scheduled_delay,
    )
}

#[test]
fn the_variables_are_read() {
    with_variables("valid_variables", ["5", "2", "600000"]);
    with_variables("invalid_variables", ["0", "-1", "1s"]);
}

#[test]
#[ignore = "run by the_variables_are_read"]
fn valid_variables() {
    assert_eq!(settings(), (5, 2, Duration::from_secs(600)));
    on_both(None, |case| {
        let stuck = case.gate.write();
        (0..2).for_each(|_| case.emit(false));
        assert_eq!(case.next_call(), Call::Export(2));
        (0..9).for_each(|_| case.emit(false));
        drop(stuck);
        case.processor.force_flush().unwrap();
        assert_eq!(
            Vec::from_iter(case.calls.try_iter()),
            [2, 2, 1].map(Call::Export)
        );
    });
}

#[test]
#[ignore = "run by the_variables_are_read"]
fn invalid_variables() {
    assert_eq!(settings(), (2048, 512, Duration::from_secs(1)));
}
