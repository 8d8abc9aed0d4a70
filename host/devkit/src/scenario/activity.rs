//! Tells from a series of looks at the host's status when its plugins have settled.
//!
//! They have settled once the host has had nothing to do for a while, but for what their timers start. A timer counts
//! only if it is long enough, and only if all that follows from it comes to an end. So this is told the time by the
//! status, and its tests need no clock.

use std::collections::{HashMap, HashSet};

use jiff::{SignedDuration, Timestamp};

use bulkhead_telemetry::status::{ClusterStatus, ControllerStatus, PastReconcile, Status};

/// A key that asks to run again sooner than this is spinning.
const SHORTEST_TIMER: SignedDuration = SignedDuration::from_millis(100);

/// How sure to be.
#[derive(Clone, Copy)]
pub struct Calm {
    /// For how long nothing may happen.
    pub lasting: SignedDuration,
    /// Timers that are due within this time from the first look are waited for, since they may start anything.
    pub timers_within: SignedDuration,
}

impl Calm {
    pub const BRIEF: Self = Self { lasting: SignedDuration::from_millis(200), timers_within: SignedDuration::ZERO };
    pub const STEADY: Self = Self { lasting: SignedDuration::from_secs(1), ..Self::BRIEF };
    pub const THOROUGH: Self = Self { timers_within: SignedDuration::from_secs(5), ..Self::STEADY };
}

/// A reconcile that has ended.
#[derive(Clone, Debug)]
pub struct Run {
    pub plugin: String,
    pub controller: String,
    pub key: String,
    pub trigger: String,
    /// The delay that it asked for, if it succeeded.
    pub requeue: Option<SignedDuration>,
    began: Timestamp,
    ended: Timestamp,
    next: Option<Timestamp>,
}

impl Run {
    fn of(plugin: &str, controller: &str, past: &PastReconcile) -> Self {
        let took = SignedDuration::try_from_secs_f64(past.seconds).unwrap_or_default();
        Self {
            plugin: plugin.into(),
            controller: controller.into(),
            key: past.key.clone(),
            trigger: past.trigger.clone(),
            requeue: past.next.filter(|_| past.result == "requeued").map(|next| next.duration_since(past.ended)),
            began: past.ended.checked_sub(took).unwrap_or(past.ended),
            ended: past.ended,
            next: past.next,
        }
    }

    pub fn label(&self) -> String {
        format!("{}/{} {}", self.plugin, self.controller, self.key)
    }

    fn is_on_timer(&self) -> bool {
        matches!(self.trigger.as_str(), "requeue" | "retry")
    }
}

pub struct Activity {
    calm: Calm,
    /// All that the status has shown, also from before the first look.
    pub runs: Vec<Run>,
    ids: HashSet<String>,
    /// The latest run of each key.
    latest: HashMap<String, Run>,
    /// The first run since the host was last seen idle.
    first_of_burst: Option<Run>,
    /// Timers that are due before this are waited for. It is set at the first look.
    horizon: Option<Timestamp>,
    /// It lies ahead while a timer is waited for.
    calm_since: Timestamp,
    /// What has last kept the plugins from settling.
    disturbance: String,
}

impl Activity {
    pub fn new(calm: Calm) -> Self {
        Self {
            calm,
            runs: Vec::new(),
            ids: HashSet::new(),
            latest: HashMap::new(),
            first_of_burst: None,
            horizon: None,
            calm_since: Timestamp::MIN,
            disturbance: "it has only just been looked at".into(),
        }
    }

    /// Takes in one more look, and says whether the plugins have settled.
    pub fn has_settled(&mut self, status: &Status) -> bool {
        let now = status.time;
        let is_first_look = self.horizon.is_none();
        self.horizon.get_or_insert(now + self.calm.timers_within);
        for run in self.new_runs(status) {
            self.note(run, now);
        }
        if is_first_look {
            self.first_of_burst = None;
            self.calm_since = self.calm_since.max(now);
        }

        let mut controllers =
            status.plugins.iter().flat_map(|plugin| plugin.controllers.iter().map(move |it| (plugin, it)));
        if let Some((plugin, busy)) = controllers.find(|(_, controller)| is_busy(controller)) {
            self.disturbance = match (&self.first_of_burst, self.runs.last()) {
                (Some(_), Some(last)) => keeps_running(last),
                _ => format!("{}/{} has keys that are running or queued", plugin.name, busy.name),
            };
            return false;
        }
        if let Some(cluster) = status.plugins.iter().flat_map(|plugin| &plugin.clusters).find(|it| is_opening(it)) {
            self.disturb(format!("the cluster {} is still being opened", cluster.name), now);
            return false;
        }
        if let Some(first) = self.first_of_burst.take().filter(|first| !first.is_on_timer()) {
            self.disturb(keeps_running(&first), now);
        }
        now.duration_since(self.calm_since) >= self.calm.lasting
    }

    /// Why they have not.
    pub fn disturbance(&self) -> &str {
        &self.disturbance
    }

    fn new_runs(&mut self, status: &Status) -> Vec<Run> {
        let mut runs = Vec::new();
        for plugin in &status.plugins {
            for controller in &plugin.controllers {
                let new = controller.activity.recent.iter().filter(|past| self.ids.insert(past.id.clone()));
                runs.extend(new.map(|past| Run::of(&plugin.name, &controller.name, past)));
            }
        }
        runs.sort_by_key(|run| run.began);
        runs
    }

    fn note(&mut self, run: Run, now: Timestamp) {
        let previous = self.latest.insert(run.label(), run.clone());
        let timer = previous.and_then(|previous| Some(previous.next?.duration_since(previous.ended)));
        if let Some(timer) = timer.filter(|timer| run.is_on_timer() && *timer < SHORTEST_TIMER) {
            self.disturb(format!("{} keeps running again after {timer:#}", run.label()), now);
        }
        if let Some(next) = run.next.filter(|next| Some(*next) < self.horizon) {
            self.calm_since = self.calm_since.max(next);
        }
        if self.first_of_burst.as_ref().is_none_or(|first| run.began < first.began) {
            self.first_of_burst = Some(run.clone());
        }
        self.runs.push(run);
    }

    fn disturb(&mut self, disturbance: String, now: Timestamp) {
        self.disturbance = disturbance;
        self.calm_since = self.calm_since.max(now);
    }
}

/// The keys of a controller that waits, as for a CRD, do not run.
fn is_busy(controller: &ControllerStatus) -> bool {
    controller.running > 0 || (controller.queued > 0 && controller.waiting.is_none())
}

/// The keys that wait for it are neither running nor queued.
fn is_opening(cluster: &ClusterStatus) -> bool {
    let is_filling = cluster.caches.iter().any(|cache| !cache.filled && cache.problem.is_none());
    cluster.state == "connecting" || (cluster.state == "up" && is_filling)
}

fn keeps_running(run: &Run) -> String {
    format!("{} keeps running, triggered by {}", run.label(), run.trigger)
}

#[cfg(test)]
pub mod tests {
    use super::*;
    use bulkhead_telemetry::status::PluginStatus;

    /// Its key, its trigger, when it began, how long it took and its timer, in milliseconds.
    type Planned = (&'static str, &'static str, i64, i64, Option<i64>);

    fn at(milliseconds: i64) -> Timestamp {
        Timestamp::from_millisecond(milliseconds).unwrap()
    }

    fn past(&(key, trigger, began, took, timer): &Planned) -> PastReconcile {
        let past = serde_json::json!({
            "id": format!("{key}{began}"),
            "key": key,
            "trigger": trigger,
            "result": if timer.is_some() { "requeued" } else { "done" },
            "ended": at(began + took),
            "seconds": took as f64 / 1000.0,
            "next": timer.map(|timer| at(began + took + timer)),
        });
        serde_json::from_value(past).unwrap()
    }

    pub fn run(controller: &str, trigger: &'static str, timer: Option<i64>) -> Run {
        Run::of("greeter", controller, &past(&("k", trigger, 0, 1, timer)))
    }

    fn status(plan: &[Planned], now: i64) -> Status {
        let running = plan.iter().filter(|(_, _, began, took, _)| (*began..began + took).contains(&now)).count();
        let recent: Vec<_> = plan.iter().filter(|(_, _, began, took, _)| began + took <= now).map(past).collect();
        let controller = serde_json::json!({
            "name": "main", "queued": 0, "running": running, "reconciles": 0, "errors": 0,
            "perSecond": 0, "failingKeys": 0, "failing": [], "recent": recent[recent.len().saturating_sub(20)..],
        });
        let controllers = vec![serde_json::from_value(controller).unwrap()];
        let plugin = PluginStatus { name: "greeter".into(), controllers, ..PluginStatus::default() };
        let status =
            serde_json::json!({"version": "", "time": at(now), "unready": [], "plugins": [plugin], "caches": []});
        serde_json::from_value(status).unwrap()
    }

    /// When it settles, or why it has not after ten seconds.
    fn settling(plan: impl IntoIterator<Item = Planned>) -> Result<i64, String> {
        let mut plan: Vec<_> = plan.into_iter().collect();
        plan.sort_by_key(|(_, _, began, took, _)| began + took);
        let mut activity = Activity::new(Calm::THOROUGH);
        let settled = (0..10_000).step_by(50).find(|now| activity.has_settled(&status(&plan, *now)));
        settled.ok_or(activity.disturbance)
    }

    fn every(period: i64, (key, trigger, first, took, timer): Planned) -> impl Iterator<Item = Planned> {
        (first..11_000).step_by(period as usize).map(move |began| (key, trigger, began, took, timer))
    }

    #[test]
    fn a_plugin_settles_a_second_after_its_last_run() {
        assert_eq!(settling([]), Ok(1000));
        assert_eq!(settling([("a", "start", 0, 300, None), ("a", "Shop a", 900, 90, Some(60_000))]), Ok(2000));
    }

    #[test]
    fn a_loop_of_changes_never_settles_however_slow_its_runs_are() {
        for (period, took) in [(7, 5), (700, 5), (3010, 3000)] {
            let why = settling(every(period, ("a", "Shop a", 0, took, None))).unwrap_err();
            assert!(why.starts_with("greeter/main "), "{why}");
        }
    }

    #[test]
    fn timers_and_what_follows_from_them_do_not_count() {
        let heartbeat = every(310, ("a", "requeue", 10, 10, Some(300)));
        let follower = every(310, ("b", "Shop a", 15, 10, None));
        assert!(settling(heartbeat.chain(follower)).is_ok());
    }

    #[test]
    fn a_very_short_timer_is_a_hot_loop() {
        let why = settling(every(31, ("a", "requeue", 0, 1, Some(30)))).unwrap_err();
        assert!(why.starts_with("greeter/main a keeps running"), "{why}");
    }

    #[test]
    fn a_periodic_key_hides_no_loop_beside_it() {
        let heartbeat = every(210, ("a", "requeue", 0, 10, Some(200)));
        assert!(settling(heartbeat.chain(every(90, ("b", "Shop b", 3, 20, None)))).is_err());
    }

    #[test]
    fn a_loop_that_a_timer_starts_later_is_waited_for() {
        let before = [("a", "start", -10, 5, Some(3000)), ("a", "requeue", 2995, 5, None)];
        assert!(settling(before.into_iter().chain(every(7, ("a", "Shop a", 3001, 5, None)))).is_err());
    }
}
