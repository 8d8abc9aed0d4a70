//! From a request of the API server to the handler that answers it.
//!
//! A failure is never answered with a verdict, so that the webhook's failure policy decides.

use std::sync::Arc;
use std::time::Duration;

use bulkhead_budget::{Buffer, Reservation};
use http::{Method, Request, StatusCode};
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use prometheus::IntGauge;
use tokio::time::{Instant, timeout_at};

use crate::route::{Purpose, Route};
use crate::routes::Routes;
use bulkhead_capability::webhook::{
    Admission, AdmissionRequest, ConversionReview, LARGEST_REVIEW, Review, Reviewed, Verdict, WebhookRule, WebhookType,
};

/// The API server waits no longer for any webhook.
const LONGEST_TIMEOUT: Duration = Duration::from_secs(30);
/// A smaller review is not worth counting in the memory budget.
const SMALLEST_COUNTED: usize = 64 << 10;
/// The host holds a review as it came, as it is read, and as it is answered.
const COPIES: usize = 3;

pub enum Reply {
    Review(Vec<u8>),
    Error(StatusCode, String),
}

struct Failure {
    message: String,
    reply: Reply,
}

impl Failure {
    fn new(status: StatusCode, message: impl ToString) -> Self {
        Self { message: message.to_string(), reply: Reply::Error(status, message.to_string()) }
    }
}

pub async fn answer(routes: &Routes, request: Request<Incoming>) -> Reply {
    let began = Instant::now();
    let versions = routes.find(request.uri().path());
    let Some(newest) = versions.first() else {
        return Reply::Error(StatusCode::NOT_FOUND, "this replica has no such webhook".into());
    };
    if request.method() != Method::POST {
        return Reply::Error(StatusCode::METHOD_NOT_ALLOWED, "a review must be posted".into());
    }
    let _in_flight = InFlight::new(&newest.metrics.in_flight);
    let deadline = began + time_for(newest, request.uri().query());
    let reviewed = async {
        let late = |_| Failure::new(StatusCode::REQUEST_TIMEOUT, "the review did not arrive or find memory in time");
        let (review, _memory) = timeout_at(deadline, read(request.into_body(), newest)).await.map_err(late)??;
        if newest.is_converter() {
            convert(newest, &review, deadline).await
        } else {
            admit(&versions, review, deadline).await
        }
    };
    let reviewed = reviewed.await;
    newest.metrics.latency.observe(began.elapsed().as_secs_f64());
    newest.is_failing.store(reviewed.is_err(), std::sync::atomic::Ordering::Relaxed);
    match reviewed {
        Ok(Reviewed { body, is_denial }) => {
            newest.metrics.answered.inc();
            newest.metrics.denied.inc_by(is_denial.into());
            Reply::Review(body)
        }
        Err(Failure { message, reply }) => {
            newest.metrics.failed.inc();
            *newest.last_failure.lock() = Some(message);
            reply
        }
    }
}

/// A little less than the API server waits, so that it learns why a review failed.
fn time_for(route: &Route, query: Option<&str>) -> Duration {
    let asked = query.and_then(|query| query.strip_prefix("timeout=")?.strip_suffix('s')?.parse().ok());
    let most = match &route.purpose {
        Purpose::Admission { spec, .. } => Duration::from_secs(spec.timeout_seconds.into()),
        Purpose::Conversion { .. } => LONGEST_TIMEOUT,
    };
    let timeout = asked.map_or(most, Duration::from_secs).min(most);
    timeout - (timeout / 5).min(Duration::from_secs(1))
}

/// Only the memory budget bounds a conversion, which may be of a whole list.
async fn read(mut body: Incoming, route: &Route) -> Result<(String, Option<Buffer>), Failure> {
    let largest = if route.is_converter() { usize::MAX } else { LARGEST_REVIEW };
    let too_large = || Failure::new(StatusCode::PAYLOAD_TOO_LARGE, format!("the review is over {} MiB", largest >> 20));
    let announced = usize::try_from(body.size_hint().lower()).ok().filter(|it| *it <= largest).ok_or_else(too_large)?;
    let mut bytes = Vec::with_capacity(announced.min(SMALLEST_COUNTED));
    let mut memory = None;
    while let Some(frame) = body.frame().await {
        let frame = frame.map_err(|error| Failure::new(StatusCode::BAD_REQUEST, error))?;
        let Some(data) = frame.data_ref() else { continue };
        let size = bytes.len() + data.len();
        if size > largest {
            return Err(too_large());
        }
        if size >= SMALLEST_COUNTED {
            let memory = memory.get_or_insert_with(|| Buffer::new(&Reservation::new(&route.account)));
            memory.reach(size * COPIES).await.map_err(|it| Failure::new(StatusCode::SERVICE_UNAVAILABLE, it))?;
        }
        bytes.extend_from_slice(data);
    }
    let text =
        String::from_utf8(bytes).map_err(|_| Failure::new(StatusCode::BAD_REQUEST, "the review is not UTF-8"))?;
    Ok((text, memory))
}

/// During an upgrade, what is registered may be the rules of any of the versions.
async fn admit(versions: &[Arc<Route>], review: String, deadline: Instant) -> Result<Reviewed, Failure> {
    let request = Arc::new(AdmissionRequest::parse(review).map_err(|it| Failure::new(StatusCode::BAD_REQUEST, it))?);
    let has_rule = |route: &Route, fits: &dyn Fn(&WebhookRule) -> bool| {
        route.matches().iter().flat_map(|it| it.rules_for(&request)).any(fits)
    };
    let in_this_version =
        |rule: &WebhookRule| rule.api_versions.iter().any(|it| it == "*" || *it == request.resource.version);
    let mut fitting = versions.iter().filter(|route| has_rule(route, &in_this_version));
    let route = fitting.clone().find(|route| route.handler.waiting().is_none()).or_else(|| fitting.next());

    if let Some(route) = route
        && let Purpose::Admission { spec, .. } = &route.purpose
        && (spec.reviews_finalizers || !request.changes_only_finalizers)
    {
        let review = Review::Admission(Admission::new(route.name.clone(), spec.type_, request.clone()));
        return route
            .handler
            .review(review, deadline)
            .await
            .map_err(|it| Failure::new(StatusCode::INTERNAL_SERVER_ERROR, it));
    }
    if route.is_none() && versions.iter().any(|route| has_rule(route, &|_| true)) {
        return Err(Failure::new(StatusCode::SERVICE_UNAVAILABLE, "the plugin takes another version of this kind"));
    }
    // Unless it changes only finalizers, it is a request that the plugin does not ask for, or may no longer see.
    Ok(Admission::new(Arc::default(), WebhookType::Validator, request.clone()).respond(&Verdict::Allow))
}

async fn convert(route: &Route, review: &str, deadline: Instant) -> Result<Reviewed, Failure> {
    let mut review = ConversionReview::parse(review).map_err(|it| Failure::new(StatusCode::BAD_REQUEST, it))?;
    let convert = |conversion| async move {
        // A long list would otherwise keep the thread from every other review.
        tokio::task::consume_budget().await;
        route.handler.review(Review::Conversion(conversion), deadline).await.map(|reviewed| reviewed.body)
    };
    match review.respond(&route.name, convert).await {
        Ok(response) => Ok(Reviewed { body: response.into(), is_denial: false }),
        Err(message) => Err(Failure { reply: Reply::Review(review.fail(&message).into()), message }),
    }
}

/// Counts a review until it ends, or its client hangs up.
struct InFlight<'a>(&'a IntGauge);

impl<'a> InFlight<'a> {
    fn new(gauge: &'a IntGauge) -> Self {
        gauge.inc();
        Self(gauge)
    }
}

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        self.0.dec();
    }
}
