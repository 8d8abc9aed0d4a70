//! The format in which a Cluster API provider's image carries its manifests. `manifests-gen` writes it and the
//! `installer` plugin reads it.
//!
//! ```text
//! /capi-operator-manifests/
//!   default/                    one directory per profile
//!     metadata.yaml
//!     manifests.yaml
//!     manifests-summary.yaml    optional
//! ```
#![deny(missing_docs)]

mod metadata;
mod object;

pub use metadata::{Metadata, MetadataError, NAME_RULE, is_provider_name};
pub use object::{ObjectId, ObjectIdError};

/// The directory of an image whose subdirectories are profiles.
pub const PROFILES_DIR: &str = "/capi-operator-manifests";
/// The file of a profile that holds its [`Metadata`].
pub const METADATA_FILE: &str = "metadata.yaml";
/// The file of a profile that holds its objects, as a YAML stream with `${...}` variables.
pub const MANIFESTS_FILE: &str = "manifests.yaml";
/// The optional file of a profile that lists its objects for reviewers.
pub const SUMMARY_FILE: &str = "manifests-summary.yaml";
/// The annotation that, set to `"true"`, has OpenShift's service CA fill in an object's `caBundle` fields.
pub const INJECT_CA_BUNDLE: &str = "service.beta.openshift.io/inject-cabundle";
