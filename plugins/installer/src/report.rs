//! What a pass found and did, and the conditions that follow from it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::time::Duration;

use bulkhead_sdk::conditions::{self, Condition};

const PROGRESSING: &str = "InstallerControllerProgressing";
const AVAILABLE: &str = "InstallerControllerAvailable";
const DEGRADED: &str = "InstallerControllerDegraded";

/// Notes quote names and errors of any length, and the ClusterOperator must stay writable.
const MAX_NOTE_BYTES: usize = 2 << 10;
const MAX_MESSAGE_BYTES: usize = 64 << 10;

const COMPONENT: &str = "component ";

/// Why a pass is not the last one, from worst to mildest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// Only other input cures it.
    Invalid,
    Transient,
    /// The platform or the image list is not there yet.
    MissingInput,
    NotReady,
}

#[derive(Default)]
pub struct Report {
    notes: BTreeSet<(Severity, String)>,
    /// Whether each component is ready, by ID.
    pub readiness: BTreeMap<String, bool>,
    /// The reason and message of each event to emit.
    pub events: Vec<(&'static str, String)>,
    /// When a step is due that no event will announce.
    pub next_step: Option<Duration>,
}

impl Report {
    /// Notes a problem or a wait, as one line.
    pub fn note(&mut self, severity: Severity, subject: &str, cause: impl Display) {
        let note = format!("{subject}: {cause}");
        let kept = &note[..note.floor_char_boundary(MAX_NOTE_BYTES)];
        let ellipsis = if kept.len() < note.len() { "..." } else { "" };
        self.notes.insert((severity, kept.replace(char::is_control, " ") + ellipsis));
    }

    /// Notes a problem or a wait of a component, which counts as not ready until it is said to be.
    pub fn component(&mut self, severity: Severity, id: &str, cause: impl Display) {
        self.readiness.entry(id.into()).or_insert(false);
        self.note(severity, &format!("{COMPONENT}{id}"), cause);
    }

    pub fn ready(&mut self, id: &str) {
        self.readiness.insert(id.into(), true);
    }

    pub fn event(&mut self, reason: &'static str, message: String) {
        self.events.push((reason, message));
    }

    pub fn go_on_after(&mut self, delay: Duration) {
        self.next_step = Some(self.next_step.map_or(delay, |other| other.min(delay)));
    }

    pub fn has_problems(&self) -> bool {
        matches!(self.worst(), Some(Severity::Invalid | Severity::Transient))
    }

    /// Whether there is neither a problem nor anything to wait for.
    pub fn is_settled(&self) -> bool {
        self.notes.is_empty()
    }

    fn worst(&self) -> Option<Severity> {
        self.notes.first().map(|(severity, _)| *severity)
    }

    /// The notes, worst first.
    pub fn message(&self) -> String {
        let mut bytes = 0;
        let fits = |note: &&str| {
            bytes += note.len() + 1;
            bytes <= MAX_MESSAGE_BYTES
        };
        let shown: Vec<_> = self.notes.iter().map(|(_, note)| &**note).take_while(fits).collect();
        match self.notes.len() - shown.len() {
            0 => shown.join("\n"),
            more => format!("{}\nand {more} more", shown.join("\n")),
        }
    }

    /// The conditions to set. Availability is left as it was unless the pass has shown it either way.
    pub fn conditions(&self) -> Vec<Condition> {
        const FINE: &str = "AsExpected";
        let (reason, progressing, available) = match self.worst() {
            Some(Severity::Invalid) => ("NonRetryableError", false, Some(false)),
            Some(Severity::Transient) => ("EphemeralError", true, None),
            Some(Severity::MissingInput) => ("WaitingOnExternal", true, None),
            Some(Severity::NotReady) => ("Progressing", true, None),
            None => (FINE, false, Some(true)),
        };
        let explained = |type_, holds| Condition::new(type_, holds, reason, self.message());
        let degraded =
            if self.has_problems() { explained(DEGRADED, true) } else { Condition::new(DEGRADED, false, FINE, "") };
        let available = available.map(|holds| explained(AVAILABLE, holds));
        [explained(PROGRESSING, progressing), degraded].into_iter().chain(available).collect()
    }
}

/// The conditions that `kubectl get clusteroperators` shows, which repeat the installer's own among `conditions`.
pub fn summary(conditions: &[Condition]) -> Vec<Condition> {
    let repeat = |own, type_: &str| {
        let Condition { status, reason, message, .. } = conditions::find(conditions, own)?.clone();
        Some(Condition { type_: type_.into(), status, reason, message, ..Condition::default() })
    };
    let never_available = || Some(Condition { status: "False".into(), ..repeat(PROGRESSING, "Available")? });
    let available = repeat(AVAILABLE, "Available").or_else(never_available);
    [available, repeat(PROGRESSING, "Progressing"), repeat(DEGRADED, "Degraded")].into_iter().flatten().collect()
}

/// The IDs of the components that an earlier report's conditions name.
pub fn components_named(conditions: &[Condition]) -> impl Iterator<Item = &str> {
    let lines = conditions::find(conditions, PROGRESSING).into_iter().flat_map(|it| it.message.lines());
    lines.filter_map(|line| Some(line.strip_prefix(COMPONENT)?.split_once(": ")?.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_worst_note_decides_the_conditions() {
        let mut report = Report::default();
        let states = |report: &Report| {
            Vec::from_iter(report.conditions().iter().map(|it| format!("{}/{}", it.status, it.reason))).join(" ")
        };
        assert_eq!(states(&report), "False/AsExpected False/AsExpected True/AsExpected");
        for (severity, progressing_degraded_available) in [
            (Severity::NotReady, "True/Progressing False/AsExpected"),
            (Severity::MissingInput, "True/WaitingOnExternal False/AsExpected"),
            (Severity::Transient, "True/EphemeralError True/EphemeralError"),
            (Severity::Invalid, "False/NonRetryableError True/NonRetryableError False/NonRetryableError"),
        ] {
            report.note(severity, "subject", "cause");
            assert_eq!(states(&report), progressing_degraded_available);
        }
    }

    #[test]
    fn the_summary_repeats_the_conditions_and_is_not_available_before_its_original_is() {
        let states = |conditions: &[Condition]| {
            Vec::from_iter(summary(conditions).iter().map(|it| format!("{} {}/{}", it.type_, it.status, it.reason)))
        };
        let mut report = Report::default();
        let mut conditions = report.conditions();
        report.note(Severity::NotReady, "subject", "cause");
        let waiting = ["Available False/Progressing", "Progressing True/Progressing", "Degraded False/AsExpected"];
        assert_eq!(states(&report.conditions()), waiting);
        conditions.splice(..2, report.conditions());
        assert_eq!(states(&conditions), ["Available True/AsExpected", waiting[1], waiting[2]]);
    }

    #[test]
    fn the_message_has_one_line_for_each_note_with_the_worst_first() {
        let mut report = Report::default();
        report.component(Severity::NotReady, "legacy:a", "waits");
        report.note(Severity::Transient, "image b", "refused:\ncomponent c: no");
        assert_eq!(report.message(), "image b: refused: component c: no\ncomponent legacy:a: waits");
        assert_eq!(Vec::from_iter(components_named(&report.conditions())), ["legacy:a"]);
    }

    #[test]
    fn the_message_is_bounded() {
        let mut report = Report::default();
        (0..100).for_each(|n| report.note(Severity::Invalid, &format!("image {n}"), "é".repeat(5000)));
        let message = report.message();
        assert!(message.len() < MAX_MESSAGE_BYTES + 20 && message.ends_with("é...\nand 69 more"));
    }
}
