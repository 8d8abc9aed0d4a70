//! The host's log, which adds the plugin, controller, key, trigger and reconcile id to each line.
//!
//! ```no_run
//! # use bulkhead_sdk::log;
//! # let (name, count) = ("web", 3);
//! log::info!("scaled {name}");
//! log::debug!(deployment = name, replicas = count; "scaled");
//! ```

pub use crate::wit::log::{Level, enabled, write};

#[doc(hidden)]
#[macro_export]
macro_rules! __log {
    ($level:ident, $($field:ident = $value:expr),+; $($message:tt)+) => {
        if $crate::log::enabled($crate::log::Level::$level) {
            let fields = [$((stringify!($field).to_owned(), $value.to_string())),+];
            $crate::log::write($crate::log::Level::$level, &format!($($message)+), &fields);
        }
    };
    ($level:ident, $($message:tt)+) => {
        if $crate::log::enabled($crate::log::Level::$level) {
            $crate::log::write($crate::log::Level::$level, &format!($($message)+), &[]);
        }
    };
}

macro_rules! levels {
    ($dollar:tt $($name:ident $exported:ident $level:ident),+) => {$(
        #[doc(hidden)]
        #[macro_export]
        macro_rules! $exported {
            ($dollar($dollar line:tt)+) => { $crate::__log!($level, $dollar($dollar line)+) };
        }
        #[doc = concat!("Logs a line at the ", stringify!($name), " level, with optional `field = value;` pairs first.")]
        #[doc(inline)]
        pub use $exported as $name;
    )+};
}
levels!($ error __error Error, warn __warn Warn, info __info Info, debug __debug Debug, trace __trace Trace);
