//! Deleting the works that no owner names.
//!
//! Works are listed before owners, both from the API server. An owner stores a name before its work exists, so a listed
//! work that is in use is always named in the later list.

use std::collections::BTreeMap;
use std::time::Duration;

use bulkhead_sdk::prelude::*;

use crate::owner::{ClusterSpec, NodePoolSpec, Owner, Scope};
use crate::settings::Settings;
use crate::work::{SCOPE_LABEL, Work};

pub const ORPHANS_DELETED: Metric =
    Metric::counter("bundle_orphans_deleted_total", "ManifestWorks deleted because no Cluster or NodePool named them.");

const SCOPES: [&str; 2] = [ClusterSpec::NAME, NodePoolSpec::NAME];

/// The UIDs of works, by name.
type Suspects = BTreeMap<Key, String>;

pub fn run(cx: &Context, settings: &Settings) -> Result<Action> {
    let pause = Duration::from_secs(settings.orphan_sweep_seconds);
    let page_size = settings.page_size.try_into().unwrap_or(u32::MAX);
    let swept = find_orphans(cx, page_size).and_then(|orphans| delete_all(cx, &orphans));
    swept.map(|()| Action::RequeueAfter(pause)).map_err(|error| error.retry_within(pause))
}

/// Fails unless every page of every list has arrived.
fn find_orphans(cx: &Context, page_size: u32) -> Result<Suspects> {
    let works = cx.api::<Metadata<Work>>().metadata_only().labels(Selector::new().one_of(SCOPE_LABEL, SCOPES));
    let mut suspects = Suspects::new();
    for page in works.page_size(page_size).pages() {
        let works = page.context("listing manifestworks")?.into_iter().map(|work| work.metadata);
        suspects.extend(works.filter(is_sweepable).map(|work| (work.key(), work.uid)));
    }
    clear_named::<ClusterSpec>(cx, page_size, &mut suspects)?;
    clear_named::<NodePoolSpec>(cx, page_size, &mut suspects)?;
    Ok(suspects)
}

fn clear_named<S: Scope>(cx: &Context, page_size: u32, suspects: &mut Suspects) -> Result<()> {
    for page in cx.api::<Owner<S>>().page_size(page_size).pages() {
        let owners = page.context(format_args!("listing {}", S::PLURAL))?;
        for key in owners.iter().filter_map(|owner| owner.status.work_key()) {
            suspects.remove(&key);
        }
    }
    Ok(())
}

/// Tries each, and returns the first failure.
fn delete_all(cx: &Context, orphans: &Suspects) -> Result<()> {
    let mut outcome = Ok(());
    for (key, uid) in orphans {
        outcome = outcome.and(delete(cx, key, uid).context(format_args!("deleting the orphan {key}")));
    }
    outcome
}

fn delete(cx: &Context, key: &Key, uid: &str) -> Result<(), ApiError> {
    let api = cx.api::<Metadata<Work>>();
    // Losing its label since the list makes a work's owner drop its name, and yet puts it out of bounds.
    let work = api.clone().metadata_only().get(key)?.map(|work| work.metadata);
    if let Some(work) = work.filter(|work| work.uid == uid && is_sweepable(work))
        && api.delete(&work)?
    {
        ORPHANS_DELETED.report(&[], 1.0);
        log::info!(work = key; "deleted an orphaned work");
    }
    Ok(())
}

fn is_sweepable(work: &ObjectMeta) -> bool {
    !work.is_deleting() && work.label(SCOPE_LABEL).is_some_and(|scope| SCOPES.contains(&scope))
}
