//! `rest`: the check that ends a scenario, in the middle of one.

use anyhow::Result;

use super::action::Action;
use super::arguments::Arguments;
use crate::scenario::rest;
use crate::scenario::stage::Stage;

pub struct Rest;

impl Action for Rest {
    fn parse(arguments: &mut Arguments) -> Result<Self> {
        arguments.no_value().map(|()| Self)
    }

    async fn take(&self, stage: &mut Stage<'_>) -> Result<()> {
        rest::check(stage).await
    }
}
