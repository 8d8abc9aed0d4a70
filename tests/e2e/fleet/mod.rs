//! Running plugins for a fleet: the `Plugin` resource, signatures, and confinement to namespaces.

mod cosign;
mod crds;
mod life;
mod loading;
mod namespaces;
mod objects;
mod outside;
mod replicas;
mod signatures;
pub mod stage;
