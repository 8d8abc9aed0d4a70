//! Plugins that misbehave. Each misdeed costs only its own reconcile, and has a readable cause.

mod floods;
pub mod handmade;
mod idling;
mod loading;
mod memory;
pub mod stage;
mod time;
mod traps;
mod winch;
