//! `ensure` against a real API server: whose an object is, what stands in its way, and when it is at rest.

mod ownership;
mod property;
mod repair;
mod requests;
mod setup;
mod text;
