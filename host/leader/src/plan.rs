//! Which replica should hold which plugin.

use std::collections::{BTreeMap, BTreeSet};

/// Evens out the number of plugins on each replica, and moves no more of them than that takes.
///
/// `replicas` gives the plugins that each could run, and `holder` who has one now. A plugin stays with a holder that is
/// not among them until its Lease is free.
pub(crate) fn plan<'a>(
    replicas: &'a BTreeMap<String, BTreeSet<String>>,
    holder: impl Fn(&str) -> Option<&'a str>,
) -> BTreeMap<String, String> {
    let plugins: BTreeSet<&str> = replicas.values().flatten().map(String::as_str).collect();
    let mut places: BTreeMap<_, _> = plugins.iter().filter_map(|plugin| Some((*plugin, holder(plugin)?))).collect();
    let load =
        |places: &BTreeMap<&str, &str>, replica: &str| places.values().filter(|place| **place == replica).count();
    let (free, held): (Vec<&str>, Vec<&str>) = plugins.iter().partition(|plugin| !places.contains_key(**plugin));
    for plugin in free.into_iter().chain(held) {
        let able = replicas.iter().filter(|(_, plugins)| plugins.contains(plugin));
        let Some((least, idlest)) = able.map(|(replica, _)| (load(&places, replica), replica.as_str())).min() else {
            continue;
        };
        if places.get(plugin).is_none_or(|place| replicas.contains_key(*place) && load(&places, place) > least + 1) {
            places.insert(plugin, idlest);
        }
    }
    places.into_iter().map(|(plugin, replica)| (plugin.into(), replica.into())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(prefix: &str, count: usize) -> Vec<String> {
        (0..count).map(|number| format!("{prefix}{number}")).collect()
    }

    #[test]
    fn from_any_start_the_plan_evens_out_and_then_stands() {
        for seed in 0..300 {
            let mut random = fastrand::Rng::with_seed(seed);
            let plugins = names("p", random.usize(1..12));
            let identities = names("r", random.usize(1..5));
            let replicas: BTreeMap<_, _> =
                identities.iter().map(|it| (it.clone(), plugins.iter().cloned().collect())).collect();
            let mut holders: BTreeMap<_, _> = plugins
                .iter()
                .filter_map(|it| Some((it.clone(), identities.get(random.usize(0..5))?.clone())))
                .collect();
            for _ in 0..3 {
                holders = plan(&replicas, |plugin| holders.get(plugin).map(String::as_str));
            }
            let loads: Vec<_> =
                identities.iter().map(|it| holders.values().filter(|holder| *holder == it).count()).collect();
            assert!(
                holders.len() == plugins.len() && loads.iter().max().unwrap() - loads.iter().min().unwrap() <= 1,
                "seed {seed}"
            );
            assert_eq!(plan(&replicas, |plugin| holders.get(plugin).map(String::as_str)), holders, "seed {seed}");
        }
    }

    #[test]
    fn a_plugin_is_never_planned_for_a_replica_that_lacks_it() {
        let replicas =
            BTreeMap::from([("new".into(), names("p", 4).into_iter().collect()), ("old".into(), BTreeSet::new())]);
        assert!(plan(&replicas, |_| Some("new")).values().all(|place| place == "new"));
    }
}
