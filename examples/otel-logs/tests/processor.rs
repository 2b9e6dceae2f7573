//! The processor behind a real `SdkLoggerProvider`.

#[path = "../../../tests/support/allocations.rs"]
mod allocations;

use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, RwLock};
use std::thread;
use std::time::Duration;

use opentelemetry::logs::{AnyValue, LogRecord, Logger, LoggerProvider};
use opentelemetry::{Context, InstrumentationScope, Key};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::{OTelSdkError, OTelSdkResult};
use opentelemetry_sdk::logs::{
    LogBatch, LogExporter, LogProcessor, SdkLogRecord, SdkLoggerProvider,
};
use otel_logs::{Config, PermitLogProcessor};

#[global_allocator]
static ALLOCATOR: allocations::Counting = allocations::Counting(std::alloc::System);

const PATIENCE: Duration = Duration::from_secs(60);
/// A record with one of these bodies makes its export fail or panic.
const FAIL: i64 = -1;
const PANIC: i64 = -2;

#[derive(Debug, PartialEq)]
enum Call {
    Resource(String),
    Export(Vec<i64>),
    Shutdown,
}

#[derive(Debug)]
struct Exporter {
    calls: Sender<Call>,
    gate: Arc<RwLock<()>>,
}

impl LogExporter for Exporter {
    async fn export(&self, batch: LogBatch<'_>) -> OTelSdkResult {
        assert!(Context::is_current_telemetry_suppressed());
        let bodies = Vec::from_iter(batch.iter().map(|(record, scope)| {
            assert_eq!((scope.name(), record.attributes_iter().count()), ("app", 1));
            match record.body() {
                Some(AnyValue::Int(body)) => *body,
                other => panic!("the body changed to {other:?}"),
            }
        }));
        let _ = self.calls.send(Call::Export(bodies.clone()));
        drop(self.gate.read());
        match bodies[0] {
            FAIL => Err(OTelSdkError::InternalFailure("no collector".into())),
            PANIC => panic!("a broken exporter"),
            _ => Ok(()),
        }
    }

    fn shutdown_with_timeout(&self, _: Duration) -> OTelSdkResult {
        let _ = self.calls.send(Call::Shutdown);
        Ok(())
    }

    fn set_resource(&mut self, resource: &Resource) {
        let service = resource.get(&Key::new("service.name")).unwrap();
        let _ = self.calls.send(Call::Resource(service.to_string()));
    }
}

fn exporter() -> (Exporter, Receiver<Call>, Arc<RwLock<()>>) {
    let (calls, received) = channel();
    let exporter = Exporter {
        calls,
        gate: Arc::default(),
    };
    let gate = Arc::clone(&exporter.gate);
    (exporter, received, gate)
}

fn sizes(max_queue_size: usize, max_export_batch_size: usize) -> Config {
    Config {
        max_queue_size,
        max_export_batch_size,
        scheduled_delay: Duration::MAX,
    }
}

fn provider(processor: PermitLogProcessor<Exporter>) -> SdkLoggerProvider {
    SdkLoggerProvider::builder()
        .with_resource(Resource::builder_empty().with_service_name("shop").build())
        .with_log_processor(processor)
        .build()
}

fn record(provider: &SdkLoggerProvider, body: i64) -> SdkLogRecord {
    let mut record = provider.logger("app").create_log_record();
    record.set_body(body.into());
    record.add_attribute("owned", body.to_string());
    record
}

fn emit(provider: &SdkLoggerProvider, bodies: impl IntoIterator<Item = i64>) {
    let logger = provider.logger("app");
    for body in bodies {
        logger.emit(record(provider, body));
    }
}

/// Emits with no provider in between, since a provider turns every error into one kind.
fn emit_to(processor: &impl LogProcessor, body: i64) -> u64 {
    let mut record = record(&SdkLoggerProvider::builder().build(), body);
    let scope = InstrumentationScope::builder("app").build();
    let ((), usage) = allocations::measure(|| processor.emit(&mut record, &scope));
    usage.allocations
}

#[test]
fn the_exporter_sees_the_resource_then_batches_then_one_shutdown() {
    let (exporter, calls, _) = exporter();
    let provider = provider(PermitLogProcessor::new(exporter, sizes(8, 2)).unwrap());
    emit(&provider, 1..=3);
    provider.force_flush().unwrap();
    emit(&provider, [4]);
    provider.shutdown().unwrap();
    let expected = [
        Call::Resource("shop".into()),
        Call::Export(vec![1, 2]),
        Call::Export(vec![3]),
        Call::Export(vec![4]),
        Call::Shutdown,
    ];
    assert_eq!(Vec::from_iter(calls.try_iter()), expected);
}

#[test]
fn a_lone_record_leaves_after_the_scheduled_delay() {
    let (exporter, calls, _) = exporter();
    let config = Config {
        scheduled_delay: Duration::from_millis(5),
        ..Config::default()
    };
    let processor = PermitLogProcessor::new(exporter, config).unwrap();
    emit_to(&processor, 1);
    assert_eq!(calls.recv_timeout(PATIENCE), Ok(Call::Export(vec![1])));
}

#[test]
fn a_refused_record_is_counted_and_allocates_nothing() {
    let (exporter, calls, gate) = exporter();
    let processor = PermitLogProcessor::new(exporter, sizes(1, 1)).unwrap();
    let stuck = gate.write();
    emit_to(&processor, 1);
    assert_eq!(calls.recv_timeout(PATIENCE), Ok(Call::Export(vec![1])));
    assert!(emit_to(&processor, 2) > 0);
    emit_to(&processor, 3); // The first refusal of each kind is logged.
    assert_eq!(emit_to(&processor, 3), 0);
    drop(stuck);
    processor.shutdown().unwrap();
    emit_to(&processor, 4);
    assert_eq!(emit_to(&processor, 4), 0);

    let counts = processor.counts()();
    let counted = (counts.admitted, counts.refused_full, counts.refused_closed);
    assert_eq!(counted, (2, 2, 2));
    let rest = [Call::Export(vec![2]), Call::Shutdown];
    assert_eq!(Vec::from_iter(calls.try_iter()), rest);
}

#[test]
fn every_admitted_record_is_exported_though_shutdown_races_the_emitters() {
    let (exporter, calls, _) = exporter();
    let processor = PermitLogProcessor::new(exporter, sizes(64, 16)).unwrap();
    let counts = processor.counts();
    let provider = provider(processor);
    thread::scope(|scope| {
        for _ in 0..3 {
            let (provider, logger, counts) = (&provider, provider.logger("app"), &counts);
            scope.spawn(move || {
                while counts().refused_closed == 0 {
                    logger.emit(record(provider, 1));
                }
            });
        }
        while counts().admitted < 500 {
            thread::yield_now();
        }
        provider.shutdown_with_timeout(PATIENCE).unwrap();
    });
    let exported = calls.try_iter().map(|call| match call {
        Call::Export(bodies) => bodies.len() as u64,
        _ => 0,
    });
    assert_eq!(exported.sum::<u64>(), counts().admitted);
}

#[test]
fn a_failure_or_a_panic_is_reported_and_later_records_still_leave() {
    let (exporter, calls, _) = exporter();
    let processor = PermitLogProcessor::new(exporter, sizes(8, 8)).unwrap();
    let gave_up = |result: OTelSdkResult| result.unwrap_err().to_string().contains("gave up 1");
    emit_to(&processor, PANIC);
    assert!(gave_up(processor.force_flush()));
    emit_to(&processor, 1);
    processor.force_flush().unwrap();
    emit_to(&processor, FAIL);
    let error = processor.shutdown().unwrap_err();
    assert!(error.to_string().contains("no collector"), "{error}");
    let again = processor.shutdown();
    assert!(matches!(again, Err(OTelSdkError::AlreadyShutdown)));

    let mut expected = Vec::from([PANIC, 1, FAIL].map(|body| Call::Export(vec![body])));
    expected.push(Call::Shutdown);
    assert_eq!(Vec::from_iter(calls.try_iter()), expected);
}

#[test]
fn exports_that_failed_before_the_call_are_counted_and_fail_it() {
    for call in [LogProcessor::force_flush, LogProcessor::shutdown] {
        let processor = PermitLogProcessor::new(exporter().0, sizes(8, 2)).unwrap();
        let counts = processor.counts();
        for body in [1, 2, PANIC, 3, FAIL, 4] {
            emit_to(&processor, body);
        }
        let started = std::time::Instant::now();
        while counts().abandoned < 4 {
            assert!(started.elapsed() < PATIENCE, "{:?}", counts());
            thread::yield_now();
        }
        let error = call(&processor).unwrap_err();
        assert!(error.to_string().contains("no collector"), "{error}");
        let counts = counts();
        assert_eq!(
            (counts.admitted, counts.processed, counts.abandoned),
            (6, 2, 4)
        );
    }
}

#[test]
fn shutdown_times_out_with_the_exporter_stuck() {
    let (exporter, calls, gate) = exporter();
    let processor = PermitLogProcessor::new(exporter, sizes(8, 1)).unwrap();
    let _stuck = gate.write();
    emit_to(&processor, 1);
    assert_eq!(calls.recv_timeout(PATIENCE), Ok(Call::Export(vec![1])));
    let timeout = Duration::from_millis(5);
    let result = processor.shutdown_with_timeout(timeout);
    assert!(matches!(result, Err(OTelSdkError::Timeout(after)) if after == timeout));
    let flushed = processor.force_flush();
    assert!(matches!(flushed, Err(OTelSdkError::AlreadyShutdown)));
}

#[test]
fn bad_sizes_are_named() {
    let error = |config| PermitLogProcessor::new(exporter().0, config).unwrap_err();
    assert!(error(sizes(0, 1)).to_string().contains("max_queue_size"));
    assert!(error(sizes(1, 0)).to_string().contains("batch_size"));
}

#[test]
fn the_processor_is_under_150_lines() {
    assert!(include_str!("../src/lib.rs").lines().count() < 150);
}
