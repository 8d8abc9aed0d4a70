//! `stop`, `start` and `restart`: of the host.

use anyhow::Result;

use super::action::Action;
use super::arguments::Arguments;
use crate::scenario::stage::Stage;

pub struct Stop;

impl Action for Stop {
    fn parse(arguments: &mut Arguments) -> Result<Self> {
        arguments.no_value().map(|()| Self)
    }

    async fn take(&self, stage: &mut Stage) -> Result<()> {
        stage.host.stop().await
    }
}

pub struct Start;

impl Action for Start {
    fn parse(arguments: &mut Arguments) -> Result<Self> {
        arguments.no_value().map(|()| Self)
    }

    async fn take(&self, stage: &mut Stage) -> Result<()> {
        stage.start_host().await
    }
}

pub struct Restart;

impl Action for Restart {
    fn parse(arguments: &mut Arguments) -> Result<Self> {
        arguments.no_value().map(|()| Self)
    }

    async fn take(&self, stage: &mut Stage) -> Result<()> {
        stage.host.stop().await?;
        stage.start_host().await
    }
}
