//! `sleep`: lets some seconds pass.

use std::time::Duration;

use anyhow::Result;

use super::action::Action;
use super::arguments::Arguments;
use super::arguments::seconds;
use crate::scenario::stage::Stage;

pub struct Sleep(Duration);

impl Action for Sleep {
    fn parse(arguments: &mut Arguments) -> Result<Self> {
        seconds("sleep", &arguments.value()?).map(Self)
    }

    async fn take(&self, stage: &mut Stage<'_>) -> Result<()> {
        stage.sleep(self.0).await
    }
}
