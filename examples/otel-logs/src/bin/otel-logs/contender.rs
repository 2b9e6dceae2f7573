//! The three processors, each behind a real `SdkLoggerProvider`.

use std::hint::black_box;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, RwLock};
use std::time::Duration;

use opentelemetry::InstrumentationScope;
use opentelemetry::logs::{LogRecord, Logger, LoggerProvider, Severity};
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::logs::{
    BatchConfigBuilder, BatchLogProcessor, LogBatch, LogExporter, LogProcessor, SdkLogRecord,
    SdkLogger, SdkLoggerProvider,
};
use otel_logs::{Config, PermitLogProcessor};
use permitq::Counts;

/// The defaults, spelled out so that no `OTEL_BLRP_*` variable can change the contest.
pub const CONFIG: Config = Config {
    max_queue_size: 2048,
    max_export_batch_size: 512,
    scheduled_delay: Duration::from_secs(1),
};

#[derive(Clone, Copy)]
pub enum Contender {
    Nothing,
    Stock,
    Permitq,
}

impl Contender {
    pub const ALL: [Self; 3] = [Self::Nothing, Self::Stock, Self::Permitq];

    pub fn name(self) -> &'static str {
        match self {
            Self::Nothing => "does nothing",
            Self::Stock => "stock",
            Self::Permitq => "permitq",
        }
    }

    pub fn start(self) -> Pipeline {
        let (sink, config) = (Sink::default(), CONFIG);
        let mut counts: Option<Box<dyn Fn() -> Counts>> = None;
        let builder = SdkLoggerProvider::builder();
        let provider = match self {
            Self::Nothing => builder.with_log_processor(Nothing),
            Self::Stock => {
                let config = BatchConfigBuilder::default()
                    .with_max_queue_size(config.max_queue_size)
                    .with_max_export_batch_size(config.max_export_batch_size)
                    .with_scheduled_delay(config.scheduled_delay);
                let stock = BatchLogProcessor::builder(sink.clone());
                builder.with_log_processor(stock.with_batch_config(config.build()).build())
            }
            Self::Permitq => {
                let processor =
                    PermitLogProcessor::new(sink.clone(), config).expect("the defaults are valid");
                counts = Some(Box::new(processor.counts()));
                builder.with_log_processor(processor)
            }
        }
        .build();
        Pipeline {
            logger: provider.logger("checkout"),
            provider,
            sink,
            counts,
        }
    }
}

pub struct Pipeline {
    logger: SdkLogger,
    provider: SdkLoggerProvider,
    pub sink: Sink,
    counts: Option<Box<dyn Fn() -> Counts>>,
}

impl Pipeline {
    /// Emits `count` records, each with five owned string attributes.
    pub fn emit(&self, count: u64) {
        for _ in 0..count {
            let mut record = self.logger.create_log_record();
            record.set_severity_number(Severity::Info);
            record.set_body("order placed".into());
            for key in ["order", "customer", "region", "currency", "channel"] {
                record.add_attribute(key, black_box("a value of some length").to_owned());
            }
            self.logger.emit(record);
        }
    }

    pub fn flush(&self) {
        self.provider.force_flush().expect("the sink never fails");
    }

    /// Shuts down, and returns how many records were exported.
    pub fn finish(self) -> u64 {
        self.provider.shutdown().expect("the sink never fails");
        let exported = self.sink.records.load(Relaxed);
        if let Some(counts) = self.counts {
            assert_eq!(counts().admitted, exported, "an admitted record was lost");
        }
        exported
    }
}

/// An exporter that only counts. It is stuck while `gate` is locked for writing.
#[derive(Clone, Debug, Default)]
pub struct Sink {
    pub gate: Arc<RwLock<()>>,
    records: Arc<AtomicU64>,
}

impl LogExporter for Sink {
    async fn export(&self, batch: LogBatch<'_>) -> OTelSdkResult {
        drop(self.gate.read());
        self.records.fetch_add(batch.iter().count() as u64, Relaxed);
        Ok(())
    }
}

#[derive(Debug)]
struct Nothing;

impl LogProcessor for Nothing {
    fn emit(&self, record: &mut SdkLogRecord, _: &InstrumentationScope) {
        black_box(record);
    }

    fn force_flush(&self) -> OTelSdkResult {
        Ok(())
    }
}
