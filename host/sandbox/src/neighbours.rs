//! Whether more than one plugin has lately wanted the CPU.

use std::time::{Duration, Instant};

/// A plugin counts as a neighbour for this long after it has run.
const LATELY: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Neighbours {
    last: String,
    last_ran: Option<Instant>,
    /// Any plugin but the last.
    other_ran: Option<Instant>,
}

impl Neighbours {
    /// Notes that a plugin runs, and says whether another has lately done so.
    pub fn note(&mut self, plugin: &str, now: Instant) -> bool {
        if self.last != plugin {
            plugin.clone_into(&mut self.last);
            self.other_ran = self.last_ran;
        }
        self.last_ran = Some(now);
        self.other_ran.is_some_and(|ran| now - ran < LATELY)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_call_of_another_plugin_counts_at_once_and_for_a_while() {
        let start = Instant::now();
        let mut neighbours = Neighbours::default();
        let mut has_neighbour = |plugin, second| neighbours.note(plugin, start + Duration::from_secs(second));
        assert!(!has_neighbour("busy", 0) && !has_neighbour("busy", 1));
        assert!(has_neighbour("calm", 2));
        assert!(has_neighbour("busy", 2) && has_neighbour("busy", 11));
        assert!(!has_neighbour("busy", 12));
        assert!(!has_neighbour("calm", 30));
    }
}
