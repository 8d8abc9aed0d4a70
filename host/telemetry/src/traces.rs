//! A span for each reconcile and each host call, exported over OTLP when the usual `OTEL_*` variables ask for it.

use std::sync::OnceLock;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, ensure};
use opentelemetry::trace::{Status, TraceContextExt, Tracer, TracerProvider};
use opentelemetry::{Context, KeyValue};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{SdkTracer, SdkTracerProvider, SpanData, SpanExporter};
use parking_lot::Mutex;

const WARNING_INTERVAL: Duration = Duration::from_secs(300);

static TRACER: OnceLock<SdkTracer> = OnceLock::new();

/// Sends the spans that are left when it is dropped.
pub struct Exporter(SdkTracerProvider);

impl Exporter {
    /// None unless the environment asks for traces.
    pub fn from_environment() -> Result<Option<Self>> {
        let variable = |name: &str| std::env::var(format!("OTEL_{name}")).ok().filter(|value| !value.is_empty());
        let of_traces =
            |name| variable(&format!("EXPORTER_OTLP_TRACES_{name}")).or(variable(&format!("EXPORTER_OTLP_{name}")));
        let wanted = variable("TRACES_EXPORTER")
            .map_or(of_traces("ENDPOINT").is_some(), |all| all.split(',').any(|it| it == "otlp"));
        if !wanted || variable("SDK_DISABLED").is_some_and(|disabled| disabled.eq_ignore_ascii_case("true")) {
            return Ok(None);
        }
        let protocol = of_traces("PROTOCOL").unwrap_or("http/protobuf".into());
        ensure!(
            protocol == "http/protobuf",
            "OTEL_EXPORTER_OTLP_PROTOCOL is {protocol}, and only http/protobuf is supported"
        );

        let exporter =
            opentelemetry_otlp::SpanExporter::builder().with_http().build().context("cannot export traces")?;
        let exporter = Reporting { exporter, warned: Mutex::default() };
        let is_named = variable("SERVICE_NAME").is_some()
            || variable("RESOURCE_ATTRIBUTES").is_some_and(|it| it.contains("service.name="));
        let resource = if is_named { Resource::builder() } else { Resource::builder().with_service_name("bulkhead") };
        let provider =
            SdkTracerProvider::builder().with_batch_exporter(exporter).with_resource(resource.build()).build();
        _ = TRACER.set(provider.tracer("bulkhead"));
        Ok(Some(Self(provider)))
    }
}

impl Drop for Exporter {
    fn drop(&mut self) {
        _ = self.0.shutdown();
    }
}

/// Logs that spans are lost, which the SDK keeps to itself.
#[derive(Debug)]
struct Reporting {
    exporter: opentelemetry_otlp::SpanExporter,
    warned: Mutex<Option<Instant>>,
}

impl SpanExporter for Reporting {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let outcome = self.exporter.export(batch).await;
        let mut warned = self.warned.lock();
        if let Err(error) = &outcome
            && warned.is_none_or(|at| at.elapsed() >= WARNING_INTERVAL)
        {
            *warned = Some(Instant::now());
            tracing::warn!(%error, "cannot deliver traces: check the collector and OTEL_EXPORTER_OTLP_ENDPOINT");
        }
        outcome
    }

    fn shutdown_with_timeout(&self, timeout: Duration) -> OTelSdkResult {
        self.exporter.shutdown_with_timeout(timeout)
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.exporter.set_resource(resource);
    }
}

/// It costs nothing while traces are off.
#[derive(Clone)]
pub struct Span(Option<Context>);

impl Span {
    /// Starts a trace.
    pub fn root<const N: usize>(name: &'static str, attributes: impl FnOnce() -> [(&'static str, String); N]) -> Self {
        Self(TRACER.get().map(|tracer| {
            let attributes = attributes().map(|(key, value)| KeyValue::new(key, value));
            Context::new().with_span(
                tracer.span_builder(name).with_attributes(attributes).start_with_context(tracer, &Context::new()),
            )
        }))
    }

    #[must_use]
    pub fn child(&self, name: &'static str) -> Self {
        Self(
            TRACER
                .get()
                .zip(self.0.as_ref())
                .map(|(tracer, parent)| parent.with_span(tracer.start_with_context(name, parent))),
        )
    }

    pub fn end(self, error: Option<&str>) {
        if let Some(context) = self.0 {
            error.into_iter().for_each(|error| context.span().set_status(Status::error(error.to_owned())));
            context.span().end();
        }
    }
}
