//! Running plugins for a fleet: the `Plugin` resource, signatures, and confinement to namespaces.

mod cosign;
mod crds;
mod life;
mod loading;
mod namespaces;
mod objects;
mod replicas;
mod signatures;
mod stage;
