//! Asks the API server what stands in the way of a `Plugin`: rights that an account lacks, and CRDs that differ.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow};
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::crds::{Carried, Difference, Rival, Severity};
use super::spec::{Spec, digest_of};
use super::webhooks::{is_for_webhooks, needs_as_object};
use crate::preflight::{denied, installed_crd, missing_rights};
use crate::rbac::Needs;
use crate::refusal::transient;
use crate::settings::user_of;
use crate::{Loaded, Settings};
use bulkhead_capability::Rule;
use bulkhead_runtime::cluster::{Client, Error, ErrorKind, Key, Request, Resource, Target, Verb};

/// How often to look whether something that was wrong has been put right.
const POLL: Duration = Duration::from_secs(3);
/// How often to look again at what was right. Each right costs a request.
const CRD_INTERVAL: Duration = Duration::from_secs(60);
const RIGHTS_INTERVAL: Duration = Duration::from_secs(300);
/// Of each account's missing rights, how many a poll asks about.
const MOST_POLLED: usize = 4;

#[derive(Clone, PartialEq)]
pub(crate) struct Findings {
    /// Or why they are not known.
    pub(super) rights: Result<Missing, String>,
    pub(super) crds: Vec<Difference>,
}

impl Findings {
    /// Whether the plugin's account is worth its webhooks, if that is known.
    pub fn permits_webhooks(&self) -> Option<bool> {
        self.rights.as_ref().ok().map(|missing| !missing.account.iter().any(is_for_webhooks))
    }
}

/// The rules that each of the two accounts needs and lacks.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Missing {
    pub host: Vec<Rule>,
    pub account: Vec<Rule>,
}

pub(crate) enum Verdict {
    Stop(anyhow::Error),
    /// What it lacked is there now.
    Restart,
}

/// Gives the other plugins that run with the CRD of a name.
type Rivals = Box<dyn Fn(&str) -> Vec<Rival> + Send + Sync>;

pub(crate) struct Reviewer {
    client: Client,
    /// For its name and age, which never change.
    spec: Arc<Spec>,
    rivals: Rivals,
    /// The version that was last kept out, and why.
    obstacle: Mutex<Option<(Loaded, Vec<Difference>)>>,
}

impl Reviewer {
    pub fn new(client: Client, spec: Arc<Spec>, rivals: Rivals) -> Self {
        Self { client, spec, rivals, obstacle: Mutex::default() }
    }

    /// Refuses a version whose CRD is another's, and one that would replace `before` without the CRDs that it needs.
    pub async fn admit(&self, loaded: &Loaded, before: Option<&Settings>) -> Result<()> {
        let differences = self.differences(loaded).await.map_err(transient)?;
        let is_upgrade = before.is_some_and(|before| digest_of(before) != digest_of(&loaded.settings));
        let Some(cause) = cause(&differences, if is_upgrade { Severity::Outdated } else { Severity::Contested }) else {
            return Ok(());
        };
        *self.obstacle.lock() = Some((loaded.clone(), differences));
        Err(cause)
    }

    /// Completes when the CRDs that kept the last version out are no longer as they were.
    pub async fn obstacle_changed(&self) {
        let obstacle = self.obstacle.lock().take();
        let Some((loaded, before)) = obstacle else { return std::future::pending().await };
        loop {
            sleep(POLL).await;
            if self.differences(&loaded).await.is_ok_and(|now| now != before) {
                return;
            }
        }
    }

    /// Reviews a running version again and again, and publishes what it finds.
    pub async fn follow(&self, loaded: &Loaded, publish: impl Fn(Findings)) -> Verdict {
        let all_rivals = || loaded.crd_names.iter().map(|crd| (self.rivals)(crd)).collect::<Vec<_>>();
        let mut rivals = all_rivals();
        let mut crds = self.differences(loaded).await.unwrap_or_default();
        let mut crds_read = Instant::now();
        let mut rights = self.missing(loaded).await;
        let mut rights_read = Instant::now();
        loop {
            if let Some(cause) = cause(&crds, Severity::Contested) {
                return Verdict::Stop(cause);
            }
            publish(Findings { rights: rights.clone(), crds: crds.clone() });
            let was_hindered = is_hindered(&rights, &crds);
            sleep(POLL).await;

            let rivals_before = std::mem::replace(&mut rivals, all_rivals());
            if rivals != rivals_before || has_outdated(&crds) || crds_read.elapsed() > CRD_INTERVAL {
                crds = self.differences(loaded).await.unwrap_or(crds);
                crds_read = Instant::now();
            }
            if rights_read.elapsed() > RIGHTS_INTERVAL || self.has_gained(loaded, &rights).await {
                rights = self.missing(loaded).await;
                rights_read = Instant::now();
            }
            if was_hindered && !is_hindered(&rights, &crds) {
                return Verdict::Restart;
            }
        }
    }

    async fn differences(&self, loaded: &Loaded) -> Result<Vec<Difference>> {
        let mut differences = Vec::new();
        for (name, own) in loaded.crd_names.iter().zip(loaded.manifest.crds()?) {
            let installed = match installed_crd(&self.client, name).await {
                Err(error) if error.kind == ErrorKind::NotFound => None,
                read => Some(read.with_context(|| format!("the host cannot read the CRD {name}"))?),
            };
            let carried = Carried {
                spec: &self.spec,
                namespaces: loaded.settings.namespaces.as_deref(),
                own: &own,
                installed: installed.as_ref(),
                rivals: &(self.rivals)(name),
            };
            differences.extend(carried.differences());
        }
        Ok(differences)
    }

    async fn missing(&self, loaded: &Loaded) -> Result<Missing, String> {
        let Needs { host, account, .. } = needs_as_object(loaded).map_err(|error| error.to_string())?;
        let needed = Missing { host, account: account.map(|(_, rules)| rules).unwrap_or_default() };
        self.still_missing(loaded, &needed).await.map_err(|error| format!("the host cannot review them: {error}"))
    }

    /// Whether one of the first missing rights has been given since.
    async fn has_gained(&self, loaded: &Loaded, rights: &Result<Missing, String>) -> bool {
        let Ok(Missing { host, account }) = rights else { return true };
        let first = |rules: &[Rule]| rules.iter().flat_map(Rule::singles).take(MOST_POLLED).collect();
        let polled = Missing { host: first(host), account: first(account) };
        self.still_missing(loaded, &polled).await.is_ok_and(|still| still.count() < polled.count())
    }

    async fn still_missing(&self, loaded: &Loaded, rules: &Missing) -> Result<Missing> {
        let host = missing_rights(&self.client, None, &rules.host).await?;
        let account = loaded.settings.account()?.context("it has no account")?;
        Ok(Missing { host, account: self.denied_to(&account, &rules.account).await? })
    }

    /// Unlike a review that the account sends, this works before the host may impersonate it.
    async fn denied_to(&self, account: &Key, rules: &[Rule]) -> Result<Vec<Rule>, Error> {
        let reviews = Resource::new("authorization.k8s.io/v1", "SubjectAccessReview", "subjectaccessreviews", false);
        let review = Request::new(Verb::Create, &Target::collection(&reviews, None)?)?;
        let of_namespace = format!("system:serviceaccounts:{}", account.namespace().unwrap_or_default());
        let groups = ["system:serviceaccounts", &of_namespace, "system:authenticated"];
        denied(&self.client, &review, &json!({"user": user_of(account), "groups": groups}), rules).await
    }
}

impl Missing {
    /// Of single rights.
    pub fn count(&self) -> usize {
        self.host.iter().chain(&self.account).map(|rule| rule.singles().len()).sum()
    }
}

fn has_outdated(crds: &[Difference]) -> bool {
    crds.iter().any(|difference| difference.severity >= Severity::Outdated)
}

fn is_hindered(rights: &Result<Missing, String>, crds: &[Difference]) -> bool {
    has_outdated(crds) || rights.as_ref().is_ok_and(|missing| missing.count() > 0)
}

/// Names the differences that are at least this severe.
fn cause(differences: &[Difference], least: Severity) -> Option<anyhow::Error> {
    let severe: Vec<_> = differences.iter().filter(|it| it.severity >= least).map(|it| it.message.as_str()).collect();
    (!severe.is_empty()).then(|| anyhow!("{}", severe.join("; ")))
}
