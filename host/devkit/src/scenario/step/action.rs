//! What each kind of step has in common.

use anyhow::Result;

use super::arguments::Arguments;
use crate::scenario::stage::Stage;

pub trait Action: Sized {
    /// Whether it does something for the plugin to answer, as opposed to looking on.
    const ACTS: bool = false;
    /// Whether it is about the objects of one cluster, which the option `cluster` then chooses.
    const HAS_OBJECTS: bool = false;

    /// Finds every mistake that needs no cluster to show.
    fn parse(arguments: &mut Arguments) -> Result<Self>;

    /// A step may be taken many times, so whatever it learns belongs in the stage.
    async fn take(&self, stage: &mut Stage<'_>) -> Result<()>;
}
