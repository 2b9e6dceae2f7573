//! The processor behind the real OTLP/HTTP exporter, which sends to a receiver on the loopback interface.

use std::thread;
use std::time::Duration;

use opentelemetry::logs::{LogRecord, Logger, LoggerProvider};
use opentelemetry_http::{Bytes, HttpClient, HttpError, Request, Response};
use opentelemetry_otlp::{LogExporter, WithExportConfig, WithHttpConfig};
use opentelemetry_proto::tonic::collector::logs::v1::ExportLogsServiceRequest;
use opentelemetry_proto::tonic::common::v1::{AnyValue, any_value::Value};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::logs::SdkLoggerProvider;
use otel_logs::{Config, PermitLogProcessor};
use prost::Message;

const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Debug)]
struct Client(ureq::Agent);

#[async_trait::async_trait]
impl HttpClient for Client {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let (head, mut body) = self.0.run(request.map(Vec::from))?.into_parts();
        Ok(Response::from_parts(head, body.read_to_vec()?.into()))
    }
}

/// A provider, and the receiver that it sends to.
struct Pipeline {
    provider: SdkLoggerProvider,
    receiver: tiny_http::Server,
}

impl Pipeline {
    fn start() -> Self {
        let receiver = tiny_http::Server::http("127.0.0.1:0").unwrap();
        let agent = ureq::Agent::config_builder()
            .proxy(None)
            .http_status_as_error(false);
        let exporter = LogExporter::builder()
            .with_http()
            .with_endpoint(format!("http://{}/v1/logs", receiver.server_addr()))
            .with_http_client(Client(agent.build().into()))
            .build()
            .unwrap();
        let config = Config {
            max_queue_size: 2048,
            max_export_batch_size: 512,
            scheduled_delay: Duration::MAX,
        };
        let provider = SdkLoggerProvider::builder()
            .with_resource(Resource::builder_empty().with_service_name("shop").build())
            .with_log_processor(PermitLogProcessor::new(exporter, config).unwrap())
            .build();
        Self { provider, receiver }
    }

    fn emit(&self, bodies: impl IntoIterator<Item = i64>) {
        let logger = self.provider.logger("checkout");
        for body in bodies {
            let mut record = logger.create_log_record();
            record.set_body(body.into());
            logger.emit(record);
        }
    }

    /// Answers one request with `status`. Returns the bodies of its records.
    fn receive(&self, status: u16) -> Vec<i64> {
        let mut request = self.receiver.recv_timeout(PATIENCE).unwrap().unwrap();
        assert_eq!(request.url(), "/v1/logs");
        let mut bytes = Vec::new();
        request.as_reader().read_to_end(&mut bytes).unwrap();
        request.respond(tiny_http::Response::empty(status)).unwrap();

        let message = ExportLogsServiceRequest::decode(&bytes[..]).unwrap();
        let [logs] = &message.resource_logs[..] else {
            panic!("expected one resource");
        };
        let service = &logs.resource.as_ref().unwrap().attributes[0];
        assert_eq!(value(&service.value), &Value::StringValue("shop".into()));
        let records = logs.scope_logs.iter().flat_map(|scope| &scope.log_records);
        Vec::from_iter(records.map(|record| match value(&record.body) {
            Value::IntValue(body) => *body,
            other => panic!("the body changed to {other:?}"),
        }))
    }

    /// Runs `call`, and answers the request that it causes.
    fn during(
        &self,
        status: u16,
        call: fn(&SdkLoggerProvider) -> OTelSdkResult,
    ) -> (OTelSdkResult, Vec<i64>) {
        thread::scope(|scope| {
            let received = scope.spawn(|| self.receive(status));
            (call(&self.provider), received.join().unwrap())
        })
    }
}

fn value(any: &Option<AnyValue>) -> &Value {
    any.as_ref().unwrap().value.as_ref().unwrap()
}

#[test]
fn every_record_arrives_in_order_with_its_resource() {
    let pipeline = Pipeline::start();
    pipeline.emit(0..1100);
    let full = [pipeline.receive(200), pipeline.receive(200)];
    assert_eq!(full, [0..512, 512..1024].map(Vec::from_iter));
    let (result, rest) = pipeline.during(200, |provider| provider.shutdown_with_timeout(PATIENCE));
    result.unwrap();
    assert_eq!(rest, Vec::from_iter(1024..1100));
}

#[test]
fn a_rejection_reaches_the_caller_and_the_next_flush_is_clean() {
    let pipeline = Pipeline::start();
    pipeline.emit([1]);
    let error = pipeline
        .during(400, SdkLoggerProvider::force_flush)
        .0
        .unwrap_err();
    assert!(error.to_string().contains("400"), "{error}");
    pipeline.emit([2]);
    let (result, received) = pipeline.during(200, SdkLoggerProvider::force_flush);
    result.unwrap();
    assert_eq!(received, [2]);
}
