//! Finds out quickly that another cluster is down, so that no reconcile waits for it.
//!
//! A healthy cluster costs nothing: it is probed only when a request fails or takes unusually long. A probe that is
//! answered shows that the request alone is slow, and the request goes on.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, timeout};

use super::{Backoff, Error, ErrorKind};

/// With four round trips, which is what a new connection takes, this is how long a cluster is usually silent at most.
const USUAL_SILENCE: Duration = Duration::from_millis(100);
/// A cluster is down if a probe takes this much longer than usual.
const LONGEST_SILENCE: Duration = Duration::from_secs(2);
const PROBE_TIMEOUT: Duration = Duration::from_secs(10);
/// A request that stays unanswered has the cluster probed this often.
const PROBE_INTERVAL: Duration = Duration::from_secs(1);
/// When all clusters have to be connected again, each gets about this much time of its own.
const RECONNECT_SLOT: Duration = Duration::from_millis(5);

#[derive(Clone, Debug, PartialEq)]
pub enum Availability {
    /// Its first probe is under way.
    Connecting,
    Up,
    /// A probe is overdue. An answer to anything leads to `Up`, and further silence to `Down`.
    Slow,
    /// It is probed again after a backoff, and gets no other request.
    Down(Error),
    /// Nobody uses it any more, and nothing is sent to it again.
    Closed,
}

impl Availability {
    /// Fails unless a plugin's call may begin.
    pub fn check(&self) -> Result<(), Error> {
        match self {
            Self::Up => Ok(()),
            Self::Connecting => Err(Error::pending("the host is still connecting to it")),
            Self::Slow => Err(Error::pending("it is slow to answer")),
            Self::Down(cause) => Err(cause.clone()),
            Self::Closed => Err(Self::closed()),
        }
    }

    pub(crate) fn closed() -> Error {
        Error::pending("its Secret has changed or gone since it was opened")
    }

    /// Why no request can be sent to it, if none can.
    pub(super) fn outage(&self) -> Option<Error> {
        matches!(self, Self::Down(_) | Self::Closed).then(|| self.check().err()).flatten()
    }
}

pub(super) struct Monitor {
    state: watch::Sender<Availability>,
    doubted: Notify,
    answers: Mutex<Answers>,
    /// All monitors of the host share it, and so can count each other.
    peers: Arc<()>,
}

struct Answers {
    last: Instant,
    /// Of the last probe, or of the quickest request since.
    round_trip: Duration,
}

impl Monitor {
    pub fn new(peers: Arc<()>) -> Self {
        let answers = Mutex::new(Answers { last: Instant::now(), round_trip: Duration::ZERO });
        Self { state: watch::Sender::new(Availability::Connecting), doubted: Notify::new(), answers, peers }
    }

    pub fn subscribe(&self) -> watch::Receiver<Availability> {
        self.state.subscribe()
    }

    pub fn close(&self) {
        self.state.send_replace(Availability::Closed);
    }

    /// A random addition to the wait before the next attempt.
    pub fn spread(&self) -> Duration {
        RECONNECT_SLOT.mul_f64(fastrand::f64() * Arc::strong_count(&self.peers) as f64)
    }

    /// Completes with the reason, once no request can be sent.
    pub async fn outage(&self) -> Error {
        let mut state = self.subscribe();
        let outage = state.wait_for(|state| state.outage().is_some()).await.ok().and_then(|state| state.outage());
        outage.unwrap_or_else(|| Error::new(ErrorKind::Unavailable, "the host is shutting down"))
    }

    /// Runs one exchange unless the cluster is down. If it goes down meanwhile, the exchange fails as `lost`.
    pub async fn attend<T>(
        &self,
        lost: ErrorKind,
        exchange: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        if let Some(outage) = self.state.borrow().outage() {
            return Err(outage);
        }
        let began = Instant::now();
        let result = tokio::select! {
            biased;
            result = exchange => result,
            outage = self.outage() => return Err(Error::new(lost, outage)),
            never = self.doubt_while_silent() => match never {},
        };
        match &result {
            Err(error) if may_show_outage(error) => self.doubted.notify_one(),
            _ => {
                let mut answers = self.answers.lock();
                *answers = Answers { last: Instant::now(), round_trip: answers.round_trip.min(began.elapsed()) };
                self.advance(&Availability::Slow, Availability::Up);
            }
        }
        result
    }

    async fn doubt_while_silent(&self) -> std::convert::Infallible {
        let usual = self.usual_silence();
        let mut delay = usual;
        loop {
            sleep(delay).await;
            if self.answers.lock().last.elapsed() >= usual {
                self.doubted.notify_one();
            }
            delay = (delay * 2).min(PROBE_INTERVAL);
        }
    }

    /// Probes whenever there is a doubt. While the cluster is down, what `hurry` returns cuts the backoff short.
    pub async fn run<Probe, Hurry>(&self, probe: impl Fn() -> Probe, hurry: impl Fn() -> Hurry)
    where
        Probe: Future<Output = Result<(), Error>>,
        Hurry: Future<Output = ()>,
    {
        let mut backoff = Backoff::default();
        loop {
            let hurry = hurry();
            let mut result = self.time(probe()).await;
            // One connection may break, or one server behind a load balancer may stop, while the cluster is fine.
            if result.is_err() && matches!(*self.state.borrow(), Availability::Up | Availability::Slow) {
                result = self.time(probe()).await;
            }
            match result {
                Ok(()) => {
                    self.set(Availability::Up);
                    backoff.reset();
                    sleep(USUAL_SILENCE).await;
                    self.doubted.notified().await;
                }
                Err(cause) => {
                    self.set(Availability::Down(cause));
                    _ = timeout(backoff.next(None) + self.spread(), hurry).await;
                }
            }
        }
    }

    async fn time(&self, probe: impl Future<Output = Result<(), Error>>) -> Result<(), Error> {
        let began = Instant::now();
        tokio::select! {
            biased;
            result = timeout(PROBE_TIMEOUT, probe) => result.unwrap_or_else(|_| Err(no_answer()))?,
            never = self.judge_silence() => match never {},
        }
        // The probe that ends an outage may have waited for that.
        let round_trip = began.elapsed().min(USUAL_SILENCE * 4);
        *self.answers.lock() = Answers { last: Instant::now(), round_trip };
        Ok(())
    }

    /// It counts its own steps, so that a pause of the host's is not taken for the cluster's.
    async fn judge_silence(&self) -> std::convert::Infallible {
        let usual = self.usual_silence();
        let mut silence = Duration::ZERO;
        loop {
            let since = Instant::now();
            sleep(USUAL_SILENCE).await;
            silence = if self.answers.lock().last > since { Duration::ZERO } else { silence + USUAL_SILENCE };
            if silence >= usual + LONGEST_SILENCE {
                self.advance(&Availability::Slow, Availability::Down(no_answer()));
            } else if silence >= usual {
                self.advance(&Availability::Up, Availability::Slow);
            }
        }
    }

    fn usual_silence(&self) -> Duration {
        USUAL_SILENCE + 4 * self.answers.lock().round_trip
    }

    fn advance(&self, from: &Availability, to: Availability) {
        self.set_if(|state| state == from, to);
    }

    fn set(&self, new: Availability) {
        self.set_if(|state| *state != Availability::Closed, new);
    }

    fn set_if(&self, applies: impl FnOnce(&Availability) -> bool, new: Availability) {
        self.state.send_if_modified(|state| {
            let is_change = applies(state) && *state != new;
            if is_change {
                *state = new;
            }
            is_change
        });
    }
}

fn no_answer() -> Error {
    Error::new(ErrorKind::Unavailable, "it does not answer")
}

/// A load balancer with nothing behind it answers too.
fn may_show_outage(error: &Error) -> bool {
    match error.code {
        0 => matches!(error.kind, ErrorKind::Unavailable | ErrorKind::OutcomeUnknown),
        code => matches!(code, 401 | 502..=504) || error.kind == ErrorKind::KindNotServed,
    }
}

#[cfg(test)]
mod tests {
    use std::future::pending;
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    use tokio_util::task::AbortOnDropHandle;

    use super::*;

    struct Watched {
        monitor: Arc<Monitor>,
        hangs: watch::Sender<bool>,
        probes: Arc<AtomicUsize>,
        _task: AbortOnDropHandle<()>,
    }

    impl Watched {
        fn start(hangs: bool) -> Self {
            let monitor = Arc::new(Monitor::new(Arc::default()));
            let hangs = watch::Sender::new(hangs);
            let probes = Arc::new(AtomicUsize::new(0));
            let probe = {
                let hangs = hangs.clone();
                let probes = probes.clone();
                move || {
                    probes.fetch_add(1, Relaxed);
                    let hangs = *hangs.borrow();
                    async move { if hangs { pending().await } else { Ok(()) } }
                }
            };
            let running = monitor.clone();
            let task = tokio::spawn(async move { running.run(probe, pending).await });
            Self { monitor, hangs, probes, _task: AbortOnDropHandle::new(task) }
        }

        async fn reaches(&self, wanted: impl Fn(&Availability) -> bool) -> Duration {
            let began = Instant::now();
            timeout(Duration::from_secs(60), self.monitor.subscribe().wait_for(wanted)).await.unwrap().unwrap();
            began.elapsed()
        }

        async fn write(&self, takes: Duration) -> Result<(), Error> {
            let exchange = async {
                sleep(takes).await;
                Ok(())
            };
            self.monitor.attend(ErrorKind::OutcomeUnknown, exchange).await
        }
    }

    const HOUR: Duration = Duration::from_secs(3600);

    #[tokio::test(start_paused = true)]
    async fn a_healthy_cluster_is_probed_once() {
        let cluster = Watched::start(false);
        cluster.reaches(|state| *state == Availability::Up).await;
        cluster.write(Duration::from_millis(20)).await.unwrap();
        sleep(HOUR).await;
        assert_eq!(cluster.probes.load(Relaxed), 1);
    }

    #[tokio::test(start_paused = true)]
    async fn a_slow_request_to_a_healthy_cluster_goes_on_and_holds_up_no_other() {
        let cluster = Watched::start(false);
        cluster.reaches(|state| *state == Availability::Up).await;
        let state = cluster.monitor.subscribe();
        cluster.write(Duration::from_secs(30)).await.unwrap();
        assert!(!state.has_changed().unwrap());
        assert!(cluster.probes.load(Relaxed) < 40);
    }

    #[tokio::test(start_paused = true)]
    async fn a_hang_is_noticed_within_moments_and_then_costs_no_time_until_it_ends() {
        let cluster = Watched::start(false);
        cluster.reaches(|state| *state == Availability::Up).await;
        cluster.hangs.send_replace(true);
        let began = Instant::now();
        let (write, slow_after) = tokio::join!(cluster.write(HOUR), cluster.reaches(|it| *it == Availability::Slow));
        assert_eq!(write.unwrap_err().kind, ErrorKind::OutcomeUnknown);
        assert!(slow_after <= Duration::from_millis(300) && began.elapsed() <= Duration::from_millis(2500));

        let began = Instant::now();
        assert_eq!(cluster.write(HOUR).await.unwrap_err().kind, ErrorKind::Unavailable);
        assert_eq!(began.elapsed(), Duration::ZERO);
        sleep(HOUR).await;
        cluster.hangs.send_replace(false);
        assert!(cluster.reaches(|state| *state == Availability::Up).await <= Duration::from_secs(26));
    }

    #[tokio::test(start_paused = true)]
    async fn a_cluster_that_never_answered_is_pending_and_then_down() {
        let cluster = Watched::start(true);
        assert!(cluster.monitor.subscribe().borrow().check().unwrap_err().is_pending());
        assert_eq!(cluster.reaches(|state| matches!(state, Availability::Down(_))).await, PROBE_TIMEOUT);
    }

    #[test]
    fn the_more_clusters_there_are_the_further_their_reconnects_are_spread() {
        let peers = Arc::<()>::default();
        let monitors: Vec<_> = (0..500).map(|_| Monitor::new(peers.clone())).collect();
        let early = monitors.iter().filter(|monitor| monitor.spread() < Duration::from_millis(250)).count();
        assert!(early < 150, "{early}");
        assert!(Monitor::new(Arc::default()).spread() <= RECONNECT_SLOT);
    }
}
