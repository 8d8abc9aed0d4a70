//! The component's exports, built from the plugin's one function.

use std::cell::OnceCell;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use crate::json::without_position;
use crate::wit::manifest::Manifest;
use crate::wit::reviews;
use crate::wit::run::{self, Failure, Outcome};
use crate::{Action, Error, Plugin, Result, log, wit};

/// Makes this crate a plugin.
///
/// The argument is a `fn(Settings) -> Result<Plugin>`, where `Settings` is any `Deserialize + JsonSchema` type that
/// holds the `config` of the plugin's settings file. An error refuses the plugin at load. The function runs once for
/// each instance, so it must give the same result each time.
#[macro_export]
macro_rules! plugin {
    ($describe:path) => {
        #[allow(unsafe_code, dead_code, reason = "generated exports, which exist only in WebAssembly")]
        const _: () = {
            use $crate::bindings::bulkhead::controller::{manifest::Manifest, reviews, run};

            struct BulkheadExports;

            impl $crate::bindings::exports::bulkhead::controller::reconciler::Guest for BulkheadExports {
                fn describe(manifest: &Manifest) -> ::std::result::Result<(), ::std::string::String> {
                    $crate::__private::describe(
                        $describe,
                        env!("CARGO_PKG_VERSION"),
                        env!("CARGO_PKG_DESCRIPTION"),
                        manifest,
                    )
                }

                fn reconcile(context: &run::Context) -> run::Outcome {
                    $crate::__private::reconcile($describe, context)
                }
            }

            impl $crate::__private::reviewer::exports::bulkhead::controller::reviewer::Guest for BulkheadExports {
                fn admit(admission: &reviews::Admission) -> reviews::Verdict {
                    $crate::__private::admit($describe, admission)
                }

                fn convert(
                    conversion: &reviews::Conversion,
                ) -> ::std::result::Result<::std::vec::Vec<u8>, ::std::string::String> {
                    $crate::__private::convert($describe, conversion)
                }
            }

            #[cfg(target_family = "wasm")]
    $crate::__private::reviewer::export_reviewer!(BulkheadExports with_types_in $crate::__private::reviewer);
            #[cfg(target_family = "wasm")]
    $crate::bindings::export!(BulkheadExports with_types_in $crate::bindings);
        };
    };
}

/// Implements the `describe` export.
pub fn describe<S: DeserializeOwned + JsonSchema>(
    build: fn(S) -> Result<Plugin>,
    version: &str,
    description: &str,
    manifest: &Manifest,
) -> Result<(), String> {
    log_panics();
    manifest.set_version(version);
    manifest.set_description(description);
    manifest.set_settings_schema(schemars::schema_for!(S).as_value().to_string().as_bytes());
    load(build).and_then(|plugin| plugin.declare(manifest)).map_err(|error| error.to_string())
}

/// Implements the `reconcile` export.
pub fn reconcile<S: DeserializeOwned>(build: fn(S) -> Result<Plugin>, context: &run::Context) -> Outcome {
    outcome(loaded(build).and_then(|plugin| plugin.reconcile(context)))
}

/// Implements the `admit` export.
pub fn admit<S: DeserializeOwned>(build: fn(S) -> Result<Plugin>, admission: &reviews::Admission) -> reviews::Verdict {
    let verdict = loaded(build).and_then(|plugin| plugin.admit(admission));
    verdict.unwrap_or_else(|error| reviews::Verdict::Fail(error.message))
}

/// Implements the `convert` export.
pub fn convert<S: DeserializeOwned>(
    build: fn(S) -> Result<Plugin>,
    conversion: &reviews::Conversion,
) -> Result<Vec<u8>, String> {
    loaded(build).and_then(|plugin| plugin.convert(conversion)).map_err(|error| error.message)
}

/// The plugin, which is built at the instance's first call and lasts as long as the instance.
fn loaded<S: DeserializeOwned>(build: fn(S) -> Result<Plugin>) -> Result<&'static Plugin> {
    thread_local! {
        static PLUGIN: OnceCell<Result<&'static Plugin>> = const { OnceCell::new() };
    }
    let first = || {
        log_panics();
        load(build).map(|plugin| &*Box::leak(Box::new(plugin)))
    };
    PLUGIN.with(|plugin| plugin.get_or_init(first).clone())
}

fn load<S: DeserializeOwned>(build: fn(S) -> Result<Plugin>) -> Result<Plugin> {
    let config = wit::config::get();
    let settings = serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_slice(&config));
    let settings = settings.map_err(|error| {
        let cause = without_position(error.inner());
        Error::msg(format!("{}: {cause}", error.path()).trim_start_matches(".: "))
    })?;
    build(settings).map(Plugin::complete)
}

fn outcome(result: Result<Action>) -> Outcome {
    let millis = |delay: std::time::Duration| u64::try_from(delay.as_micros().div_ceil(1000)).unwrap_or(u64::MAX);
    match result {
        Ok(Action::Done) => Outcome::Done,
        Ok(Action::RequeueAfter(delay)) => Outcome::RequeueAfter(millis(delay)),
        Err(error) if error.terminal => Outcome::Terminal(error.message),
        Err(error) => Outcome::Retry(Failure { message: error.message, max_delay: error.max_delay.map(millis) }),
    }
}

fn log_panics() {
    std::panic::set_hook(Box::new(|panic| log::error!("{}", panic.to_string().replacen(":\n", ": ", 1))));
}
