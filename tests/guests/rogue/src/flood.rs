//! One import, called over and over.

use serde::Deserialize;

use crate::wit::types::{Cluster, Error, Key, LabelRequirement, LabelTest};
use crate::wit::watches::Watch;
use crate::wit::{cache, client, events, log, metrics, queue};
use crate::{core, describe};

#[derive(Deserialize)]
pub struct Flood {
    of: Import,
    times: u32,
    #[serde(default)]
    namespace: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Import {
    Logs,
    Events,
    Gauges,
    Histograms,
    Watches,
    Keys,
    Requests,
}

impl Flood {
    /// Stops at the first refusal, and says how many calls went through.
    pub fn commit(&self, cluster: &Cluster) -> String {
        let refused = (0..self.times).find_map(|number| Some((number, self.call(cluster, number).err()?)));
        refused.map_or_else(|| "done".into(), |(number, error)| format!("after {number}: {}", describe(&error)))
    }

    fn call(&self, cluster: &Cluster, number: u32) -> Result<(), Error> {
        let name = format!("flood-{number}");
        let key = Key { namespace: Some(self.namespace.clone()), name: name.clone() };
        match self.of {
            Import::Logs => {
                log::write(log::Level::Info, &name, &[]);
                Ok(())
            }
            Import::Events => {
                let subject = events::Subject { kind: core("ConfigMap"), key, uid: None };
                events::emit(cluster, &subject, events::Severity::Normal, "Flood", "")
            }
            Import::Gauges => metrics::report("rogue_gauge", &[name], 1.0),
            Import::Histograms => metrics::report("rogue_histogram", &[name], 1.0),
            Import::Watches => {
                let watch = Watch::new(&name, &core("ConfigMap"));
                watch.set_namespaces(key.namespace.as_slice());
                watch.set_labels(&[LabelRequirement { label: name, test: LabelTest::Present }]);
                cache::add_watch(cluster, watch).map(drop)
            }
            Import::Keys => queue::enqueue("main", &key),
            Import::Requests => client::Request::new(cluster, &core("ConfigMap")).get(&key).map(drop),
        }
    }
}
