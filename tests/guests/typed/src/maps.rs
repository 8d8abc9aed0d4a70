//! Controllers of ConfigMaps.

use bulkhead_sdk::prelude::*;

const FINALIZER: &str = "test.bulkhead.dev/guard";

/// Removes the only key that its watch keeps.
pub fn unlock(maps: Watch) -> Controller {
    let unlock = |cx: &Context, mut map: ConfigMap| {
        cx.api().edit(&mut map, |map| map.data.clear())?;
        Ok(Action::Done)
    };
    Controller::of_watch("unlock", maps.keep(["data.lock"]), unlock).may::<ConfigMap>(&[Verb::Patch])
}

/// Counts the objects of a whole watch by their metadata.
pub fn census(maps: Watch) -> Controller {
    let count = |cx: &Context| {
        log::info!("counted {} maps", cx.cache::<Metadata<ConfigMap>>().all()?.len());
        Ok(Action::Done)
    };
    Controller::new("census", count).watch(maps).key(Key::named("all"))
}

pub fn guard(maps: Watch, shard: &str) -> Controller {
    let maps = maps.labels(Selector::new().is("shard", shard));
    Controller::of_watch(&format!("guard-{shard}"), maps, |_, map| apply(map))
        .with_finalizer(FINALIZER, |_, map| clean_up(map))
}

#[allow(deprecated, reason = "plugins of the first release use it")]
pub fn guard_by_hand(maps: Watch, shard: &str) -> Controller {
    let maps = maps.labels(Selector::new().is("shard", shard));
    let reconcile = |cx: &Context, map| cx.api().with_finalizer(map, FINALIZER, apply, clean_up);
    Controller::of_watch("guard", maps, reconcile).may::<ConfigMap>(&[Verb::Patch])
}

fn apply(map: ConfigMap) -> Result<Action> {
    assert!(map.metadata.has_finalizer(FINALIZER));
    Ok(Action::Done)
}

fn clean_up(map: &mut ConfigMap) -> Result<Action> {
    log::info!("cleaned up after {} with {:?}", map.metadata.name, map.data.values());
    Ok(Action::Done)
}
