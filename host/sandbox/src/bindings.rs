//! The bindings generated from the WIT contract.

wasmtime::component::bindgen!({
    path: "../../wit",
    world: "plugin",
    imports: {
        "bulkhead:controller/cache.get": async | trappable,
        "bulkhead:controller/cache.unindexed": async | trappable,
        "bulkhead:controller/cache.set-index-values": async | trappable,
        "bulkhead:controller/cache.add-watch": async | trappable,
        "bulkhead:controller/cache.[method]query.fetch": async | trappable,
        "bulkhead:controller/client.[method]request.get": async | trappable,
        "bulkhead:controller/client.[method]request.list-page": async | trappable,
        "bulkhead:controller/client.[method]request.create": async | trappable,
        "bulkhead:controller/client.[method]request.update": async | trappable,
        "bulkhead:controller/client.[method]request.patch": async | trappable,
        "bulkhead:controller/client.[method]request.apply": async | trappable,
        "bulkhead:controller/client.[method]request.ensure": async | trappable,
        "bulkhead:controller/client.[method]request.delete": async | trappable,
        "bulkhead:controller/oci.[method]source.open": async | trappable,
        "bulkhead:controller/oci.[method]image.list-directory": async | trappable,
        "bulkhead:controller/oci.[method]image.read-file": async | trappable,
        "bulkhead:controller/events": async | trappable,
        "bulkhead:controller/inbox": async | trappable,
        "bulkhead:controller/metrics": async | trappable,
        "bulkhead:controller/queue": async | trappable,
        "bulkhead:controller/verbosity": async | trappable,
        default: trappable,
    },
    exports: { default: async },
    with: {
        "bulkhead:controller/types.cluster": crate::handles::Cluster,
        "bulkhead:controller/run.context": crate::handles::Context,
        "bulkhead:controller/watches.watch": crate::handles::Watch,
        "bulkhead:controller/manifest.controller": crate::handles::Controller,
        "bulkhead:controller/manifest.manifest": crate::handles::Manifest,
        "bulkhead:controller/cache.query": crate::handles::Query,
        "bulkhead:controller/client.request": crate::handles::Request,
        "bulkhead:controller/oci.source": crate::handles::ImageSource,
        "bulkhead:controller/oci.image": crate::handles::Image,
    },
});

pub use self::bulkhead::controller as wit;
