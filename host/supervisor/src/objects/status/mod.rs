//! The `status` of a `Plugin`, made from the reports of all replicas.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::crds::Severity;
use super::report::{Local, Report, State};
use super::review::{Findings, Missing};
use super::spec::{Agreed, Wanted};
use bulkhead_capability::Rule;
use bulkhead_capability::log::cut;

const ADVICE: &str = "`bulkhead manifests` prints all that it needs";
const LONGEST_LIST: usize = 4096;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Status {
    observed_generation: i64,
    state: State,
    /// Of the version that runs, as is the digest.
    #[serde(skip_serializing_if = "Option::is_none")]
    version: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    digest: Option<String>,
    #[serde(flatten)]
    pub agreed: Agreed,
    replicas: Vec<Replica>,
    conditions: Vec<Condition>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Replica {
    name: String,
    state: State,
    #[serde(skip_serializing_if = "Option::is_none")]
    digest: Option<String>,
    #[serde(skip_serializing_if = "String::is_empty")]
    message: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Condition {
    r#type: String,
    status: String,
    reason: String,
    message: String,
    observed_generation: i64,
    last_transition_time: String,
}

/// What is known of one object at one time.
pub(super) struct Observation<'a> {
    pub wanted: Option<Wanted>,
    /// That of the writer, whose name is `identity`.
    pub local: &'a Local,
    pub identity: &'a str,
    /// Those of the other live replicas, some of which may not have heard of the object yet.
    pub others: BTreeMap<&'a str, Option<&'a Report>>,
}

impl Status {
    /// The same as before, unless something has changed that is worth a write.
    pub fn next(&self, seen: &Observation<'_>, now: jiff::Timestamp) -> Self {
        let local = seen.local;
        let generation = local.report.generation;
        let replicas = seen.replicas();
        let is_under_review = local.running.is_some() && local.findings.is_none();
        let is_settling = is_under_review || replicas.iter().any(|replica| replica.state == State::Loading);
        let trouble =
            [State::Refused, State::Waiting].into_iter().find(|state| replicas.iter().any(|it| it.state == *state));
        let state = trouble.unwrap_or(if is_settling { State::Loading } else { local.report.state });
        let wanted = seen.wanted.clone().or(self.agreed.wanted.clone());

        // A replica that starts is no news of the plugin.
        let is_as_before = state == State::Loading || state == self.state;
        if is_settling && is_as_before && self.observed_generation == generation && self.agreed.wanted == wanted {
            return self.clone();
        }
        let of_findings: Vec<_> = local.findings.iter().flat_map(|it| [permitted(it), crds_ready(it)]).collect();
        let ready = match (state, of_findings.iter().find(|condition| condition.status == "False")) {
            (State::Refused, _) => condition("Ready", Some(false), "Refused", seen.message(&replicas, state)),
            (State::Paused, _) => condition("Ready", Some(true), "Paused", String::new()),
            (_, Some(failed)) => Condition { r#type: "Ready".into(), ..failed.clone() },
            (State::Waiting, _) => condition("Ready", Some(false), "Waiting", seen.message(&replicas, state)),
            (State::Loading, _) => condition("Ready", Some(false), "Loading", "not every replica runs it yet".into()),
            (State::Running | State::DryRun, _) => condition("Ready", Some(true), &format!("{state:?}"), String::new()),
        };
        let dated = |new: Condition| {
            let same = self.conditions.iter().find(|old| old.r#type == new.r#type && old.status == new.status);
            let since = same.map_or_else(|| format!("{now:.0}"), |old| old.last_transition_time.clone());
            Condition { observed_generation: generation, last_transition_time: since, ..new }
        };
        Self {
            observed_generation: generation,
            state,
            version: local.version.clone().filter(|version| !version.is_empty()),
            digest: local.report.digest.clone(),
            agreed: Agreed { wanted, last_good: local.running.clone().or(self.agreed.last_good.clone()) },
            replicas,
            conditions: [ready].into_iter().chain(of_findings).map(dated).collect(),
        }
    }
}

impl Observation<'_> {
    fn replicas(&self) -> Vec<Replica> {
        let own = &self.local.report;
        let mut reports = self.others.clone();
        reports.insert(self.identity, Some(own));
        let describe = |(name, report): (&str, Option<&Report>)| {
            let mut replica = Replica { name: name.into(), ..Replica::default() };
            if let Some(report) = report.filter(|report| report.uid == own.uid) {
                replica.digest = report.digest.clone();
                if report.generation == own.generation {
                    replica.state = report.state;
                    replica.message = report.message.clone();
                }
            }
            replica
        };
        reports.into_iter().map(describe).collect()
    }

    /// Why replicas are in this state, and which of them if it is not all.
    fn message(&self, replicas: &[Replica], state: State) -> String {
        let troubled: Vec<_> = replicas.iter().filter(|replica| replica.state == state).collect();
        let first = troubled.first().map_or("", |replica| &replica.message);
        let message = if first == self.local.report.message { &self.local.message } else { first };
        if replicas.iter().all(|replica| replica.state == state || replica.state == State::Loading) {
            return message.into();
        }
        let names: Vec<_> = troubled.iter().map(|replica| replica.name.as_str()).collect();
        format!("on {}: {message}", names.join(", "))
    }
}

fn permitted(findings: &Findings) -> Condition {
    let Missing { host, account } = match &findings.rights {
        Ok(missing) => missing,
        Err(cause) => return condition("Permitted", None, "ReviewFailed", cause.clone()),
    };
    let lacks = |whose: &str, rules: &[Rule]| {
        let list = rules.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
        (!rules.is_empty()).then(|| format!("{whose} account lacks [{}]; ", cut(&list, LONGEST_LIST)))
    };
    let lacks: String = [lacks("the host's", host), lacks("the plugin's", account)].into_iter().flatten().collect();
    if lacks.is_empty() {
        return condition("Permitted", Some(true), "Permitted", lacks);
    }
    condition("Permitted", Some(false), "MissingRights", lacks + ADVICE)
}

fn crds_ready(findings: &Findings) -> Condition {
    let differences = findings.crds.iter().map(|it| it.message.as_str()).collect::<Vec<_>>().join("; ");
    let differences = cut(&differences, LONGEST_LIST);
    if findings.crds.iter().all(|it| it.severity == Severity::Remark) {
        return condition("CRDsReady", Some(true), "Installed", differences.into());
    }
    condition("CRDsReady", Some(false), "CRDsOutdated", format!("{differences}; {ADVICE}"))
}

fn condition(name: &str, holds: Option<bool>, reason: &str, message: String) -> Condition {
    let status = holds.map_or("Unknown", |holds| if holds { "True" } else { "False" });
    Condition { r#type: name.into(), status: status.into(), reason: reason.into(), message, ..Condition::default() }
}
