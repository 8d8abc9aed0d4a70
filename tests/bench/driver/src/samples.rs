//! What has been measured: one value for each round.

use std::cell::RefCell;
use std::collections::BTreeMap;

use serde::Serialize;

use crate::contender::Contender;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Metric {
    SettledMb,
    SettledAnonymousMb,
    StartPeakMb,
    StartPeakAnonymousMb,
    RelistPeakMb,
    ReadySeconds,
    StartCpuSeconds,
    RelistCpuSeconds,
    ConvergeCpuMicroseconds,
    ServerCpuMicroseconds,
    ConvergeSeconds,
    ConvergeMb,
    Writes,
    Reconciles,
    RestartWrites,
    ToWriteP50Milliseconds,
    ToWriteP99Milliseconds,
    WriteP50Milliseconds,
    WriteP99Milliseconds,
    ToChildP50Milliseconds,
    ToChildP99Milliseconds,
    ChurnCpuMicroseconds,
    ServerCollections,
    AfterIdlenessMilliseconds,
    OnePluginMb,
    TenPluginsMb,
    MostPluginsMb,
    FurtherPluginMb,
    FurtherPluginAnonymousMb,
    FurtherMetadataBytes,
    FewCpuMicroseconds,
    ManyCpuMicroseconds,
    FewStartMicroseconds,
    ManyStartMicroseconds,
    FewRelistMicroseconds,
    ManyRelistMicroseconds,
    FewBytes,
    ManyBytes,
    FewSelectorsSeconds,
    ManySelectorsSeconds,
    FewSelectorsCpu,
    ManySelectorsCpu,
    FewSelectorsServerCpu,
    ManySelectorsServerCpu,
    FewSelectorsMb,
    ManySelectorsMb,
    FewChildrenCreateMilliseconds,
    ManyChildrenCreateMilliseconds,
    FewChildrenRepairMilliseconds,
    ManyChildrenRepairMilliseconds,
    ClustersAnonymousMb,
    ClustersDescriptors,
    ReviewP50Microseconds,
    ReviewP99Microseconds,
    ReviewCpuMicroseconds,
    ConvertedListMilliseconds,
    ConversionCpuMicroseconds,
    GoConvergeCpuMicroseconds,
    GoMappedCpuMicroseconds,
    GoSettledMb,
    GoSettledAnonymousMb,
    GoComponentMb,
    GoCompileCpuSeconds,
}

#[derive(Default, Serialize)]
pub struct Samples(RefCell<BTreeMap<Metric, BTreeMap<Contender, Vec<f64>>>>);

impl Samples {
    pub fn add(&self, metric: Metric, contender: Contender, value: f64) {
        eprintln!("  {:<32} {:<38} {value:.3}", format!("{metric:?}"), contender.label());
        self.0.borrow_mut().entry(metric).or_default().entry(contender).or_default().push(value);
    }

    pub fn of(&self, metric: Metric, contender: Contender) -> Vec<f64> {
        self.0.borrow().get(&metric).and_then(|all| all.get(&contender)).cloned().unwrap_or_default()
    }
}

/// A figure over the rounds.
#[derive(Clone, Copy, Serialize)]
pub struct Spread {
    pub median: f64,
    pub least: f64,
    pub most: f64,
}

impl Spread {
    pub fn of(mut values: Vec<f64>) -> Option<Self> {
        values.sort_by(f64::total_cmp);
        let least = *values.first()?;
        let most = *values.last()?;
        Some(Self { median: values[(values.len() - 1) / 2].midpoint(values[values.len() / 2]), least, most })
    }
}
