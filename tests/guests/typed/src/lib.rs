//! A test plugin that uses the Rust SDK with types of its own. Its settings choose its controllers.

mod maps;
mod shapes;
mod workloads;

use bulkhead_sdk::prelude::*;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Settings {
    namespace: String,
    mode: Mode,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
enum Mode {
    Shapes,
    Recursive,
    Retag,
    Unlock,
    Census,
    /// With a declared finalizer, on the ConfigMaps of this shard.
    Guard(String),
    /// With a finalizer that only the reconcile function knows of.
    GuardByHand(String),
    /// With a controller for each of the shards `a` and `b`, which declare the same finalizer.
    Siblings,
}

bulkhead_sdk::plugin!(describe);

fn describe(Settings { namespace, mode }: Settings) -> Result<Plugin> {
    let maps = Watch::of::<ConfigMap>().namespaces([&namespace]);
    let controller = match mode {
        Mode::Shapes => return Ok(shapes::plugin(&namespace)),
        Mode::Recursive => return Ok(shapes::plugin(&namespace).crd(shapes::recursive())),
        Mode::Siblings => {
            return Ok(Plugin::new().controller(maps::guard(maps.clone(), "a")).controller(maps::guard(maps, "b")));
        }
        Mode::Retag => workloads::retag(&namespace),
        Mode::Unlock => maps::unlock(maps),
        Mode::Census => maps::census(maps),
        Mode::Guard(shard) => maps::guard(maps, &shard),
        Mode::GuardByHand(shard) => maps::guard_by_hand(maps, &shard),
    };
    Ok(Plugin::new().controller(controller))
}
