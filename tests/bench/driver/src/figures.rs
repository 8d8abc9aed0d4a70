//! The figures that are reported, and Bulkhead's targets for them.

use serde::Serialize;

use crate::contender::Contender::{self, Bulkhead, ControllerRuntime, ControllerRuntimeApart, Kube};
use crate::samples::Metric::{self, *};
use crate::samples::{Samples, Spread};

/// A name, Bulkhead's metric, what that is divided by, and the most that the result should be.
type Target = (&'static str, Metric, Option<(Metric, Contender)>, f64);

const fn against(name: &'static str, metric: Metric, peer: Contender, most: f64) -> Target {
    (name, metric, Some((metric, peer)), most)
}

/// A cost that is to grow in step with the work.
const fn grows(name: &'static str, among_many: Metric, among_few: Metric) -> Target {
    (name, among_many, Some((among_few, Bulkhead)), 1.1)
}

const TARGETS: &[Target] = &[
    against("settled anonymous memory ÷ five processes", SettledAnonymousMb, ControllerRuntimeApart, 0.05),
    against("settled anonymous memory", SettledAnonymousMb, ControllerRuntime, 0.25),
    against("settled resident memory", SettledMb, ControllerRuntime, 0.40),
    against("peak anonymous memory, warm start", StartPeakAnonymousMb, ControllerRuntime, 0.30),
    against("peak resident memory, warm start", StartPeakMb, ControllerRuntime, 0.30),
    against("peak resident memory, through a relist", RelistPeakMb, ControllerRuntime, 0.50),
    against("start to ready", ReadySeconds, ControllerRuntime, 1.0),
    against("CPU per converged object", ConvergeCpuMicroseconds, ControllerRuntime, 0.45),
    against("CPU per converged object ÷ kube-rs", ConvergeCpuMicroseconds, Kube, 1.10),
    against("the API server's CPU per converged object", ServerCpuMicroseconds, ControllerRuntime, 1.0),
    against("writes per converged object", Writes, ControllerRuntime, 1.0),
    against("reconciles per converged object", Reconciles, ControllerRuntime, 1.0),
    against("200 clusters, anonymous memory", ClustersAnonymousMb, ControllerRuntime, 0.25),
    against("a review, p99", ReviewP99Microseconds, ControllerRuntime, 1.0),
    against("CPU per review", ReviewCpuMicroseconds, ControllerRuntime, 0.7),
    against("a list through conversion", ConvertedListMilliseconds, ControllerRuntime, 1.0),
    grows("converging an object, many ÷ few", ManyCpuMicroseconds, FewCpuMicroseconds),
    grows("starting with one, many ÷ few", ManyStartMicroseconds, FewStartMicroseconds),
    grows("listing one again, many ÷ few", ManyRelistMicroseconds, FewRelistMicroseconds),
    grows("memory per object, many ÷ few", ManyBytes, FewBytes),
    grows("time to ready per selector, many ÷ few", ManySelectorsSeconds, FewSelectorsSeconds),
    grows("CPU per selector, many ÷ few", ManySelectorsCpu, FewSelectorsCpu),
    grows("making a large child, many ÷ few", ManyChildrenCreateMilliseconds, FewChildrenCreateMilliseconds),
    grows("a repair, per large child, many ÷ few", ManyChildrenRepairMilliseconds, FewChildrenRepairMilliseconds),
    ("writes on a restart", RestartWrites, None, 0.0),
    ("one more idle plugin, anonymous MB", FurtherPluginAnonymousMb, None, 0.15),
    ("one more object's metadata, bytes", FurtherMetadataBytes, None, 400.0),
    against("Go: CPU per converged object", GoConvergeCpuMicroseconds, ControllerRuntime, 1.5),
    against("Go: CPU per mapped event", GoMappedCpuMicroseconds, ControllerRuntimeApart, 2.0),
    against("Go: anonymous memory ÷ five processes", GoSettledAnonymousMb, ControllerRuntimeApart, 0.25),
    ("Go: a component, MB", GoComponentMb, None, 40.0),
    ("Go: compiling it, CPU seconds", GoCompileCpuSeconds, None, 40.0),
];

pub const MEASUREMENTS: &[(&str, Metric)] = &[
    ("fleet: settled resident memory, MB", SettledMb),
    ("fleet: of that, backed by no file, MB", SettledAnonymousMb),
    ("fleet: peak at a warm start, MB", StartPeakMb),
    ("fleet: the same, backed by no file, MB", StartPeakAnonymousMb),
    ("fleet: peak through a relist, MB", RelistPeakMb),
    ("fleet: start to ready, s", ReadySeconds),
    ("fleet: CPU for a start, s", StartCpuSeconds),
    ("fleet: CPU for a relist, s", RelistCpuSeconds),
    ("converge: CPU per object, µs", ConvergeCpuMicroseconds),
    ("converge: the API server's CPU per object, µs", ServerCpuMicroseconds),
    ("converge: wall time, s", ConvergeSeconds),
    ("converge: peak memory, MB", ConvergeMb),
    ("converge: writes per object", Writes),
    ("converge: reconciles per object", Reconciles),
    ("converge: writes on a restart", RestartWrites),
    ("churn: edit to write, p50, ms", ToWriteP50Milliseconds),
    ("churn: edit to write, p99, ms", ToWriteP99Milliseconds),
    ("churn: the server's time for that write, p50, ms", WriteP50Milliseconds),
    ("churn: the server's time for that write, p99, ms", WriteP99Milliseconds),
    ("churn: edit to changed child, p50, ms", ToChildP50Milliseconds),
    ("churn: edit to changed child, p99, ms", ToChildP99Milliseconds),
    ("churn: the server's garbage collections", ServerCollections),
    ("churn: CPU per edit, µs", ChurnCpuMicroseconds),
    ("after idleness: edit to write, ms", AfterIdlenessMilliseconds),
    ("density: one controller, MB", OnePluginMb),
    ("density: ten, MB", TenPluginsMb),
    ("density: all, MB", MostPluginsMb),
    ("density: each one past ten, MB", FurtherPluginMb),
    ("density: of that, backed by no file, MB", FurtherPluginAnonymousMb),
    ("growth: CPU per object of few, µs", FewCpuMicroseconds),
    ("growth: CPU per object of many, µs", ManyCpuMicroseconds),
    ("growth: CPU to start with an object of few, µs", FewStartMicroseconds),
    ("growth: CPU to start with an object of many, µs", ManyStartMicroseconds),
    ("growth: CPU to list an object of few again, µs", FewRelistMicroseconds),
    ("growth: CPU to list an object of many again, µs", ManyRelistMicroseconds),
    ("growth: memory per object of few, bytes", FewBytes),
    ("growth: memory per object of many, bytes", ManyBytes),
    ("growth: one more object's metadata, bytes", FurtherMetadataBytes),
    ("selectors: time to ready per plugin of few, s", FewSelectorsSeconds),
    ("selectors: time to ready per plugin of many, s", ManySelectorsSeconds),
    ("selectors: CPU per plugin of few, s", FewSelectorsCpu),
    ("selectors: CPU per plugin of many, s", ManySelectorsCpu),
    ("selectors: the API server's CPU per plugin of few, s", FewSelectorsServerCpu),
    ("selectors: the API server's CPU per plugin of many, s", ManySelectorsServerCpu),
    ("selectors: memory per plugin of few, MB", FewSelectorsMb),
    ("selectors: memory per plugin of many, MB", ManySelectorsMb),
    ("fan-out: CPU to make a child of few, ms", FewChildrenCreateMilliseconds),
    ("fan-out: CPU to make a child of many, ms", ManyChildrenCreateMilliseconds),
    ("fan-out: CPU for one repair, per child of few, ms", FewChildrenRepairMilliseconds),
    ("fan-out: CPU for one repair, per child of many, ms", ManyChildrenRepairMilliseconds),
    ("clusters: memory backed by no file, MB", ClustersAnonymousMb),
    ("clusters: open descriptors", ClustersDescriptors),
    ("webhooks: a review, p50, µs", ReviewP50Microseconds),
    ("webhooks: a review, p99, µs", ReviewP99Microseconds),
    ("webhooks: CPU per review, µs", ReviewCpuMicroseconds),
    ("webhooks: a list through conversion, ms", ConvertedListMilliseconds),
    ("webhooks: CPU per converted object, µs", ConversionCpuMicroseconds),
    ("Go: CPU per converged object, µs", GoConvergeCpuMicroseconds),
    ("Go: CPU per event that is mapped through an index, µs", GoMappedCpuMicroseconds),
    ("Go: the fleet's settled resident memory, MB", GoSettledMb),
    ("Go: of that, backed by no file, MB", GoSettledAnonymousMb),
    ("Go: a component, MB", GoComponentMb),
    ("Go: compiling it, CPU seconds", GoCompileCpuSeconds),
];

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Figure {
    pub name: &'static str,
    pub is_ratio: bool,
    /// A ratio is taken within each round.
    rounds: Vec<f64>,
    #[serde(flatten)]
    pub spread: Spread,
    pub target: f64,
    /// By the median; but what must never happen, in every round.
    pub met: bool,
}

/// Those that have been measured.
pub fn figures(samples: &Samples) -> Vec<Figure> {
    let figure = |(name, metric, divisor, target): Target| {
        let mut rounds = samples.of(metric, Bulkhead);
        if let Some((metric, contender)) = divisor {
            rounds = rounds.iter().zip(samples.of(metric, contender)).map(|(ours, theirs)| ours / theirs).collect();
        }
        let spread = Spread::of(rounds.clone())?;
        let met = if target == 0.0 { spread.most } else { spread.median } <= target;
        Some(Figure { name, is_ratio: divisor.is_some(), rounds, spread, target, met })
    };
    TARGETS.iter().copied().filter_map(figure).collect()
}
