//! The bundle plugin, with the tests in the work agent's place.

mod crash;
mod hub;
mod life;
mod policy;
mod scale;
mod sweep;
mod upgrade;
