//! The number that a step wants: `3`, or a range such as `{$min: 1, $max: 5}`.

use std::fmt::{self, Display};

use serde::Deserialize;

#[derive(Clone, Copy, Deserialize)]
#[serde(untagged, deny_unknown_fields, expecting = "expected a number, or `$min` and `$max`")]
pub enum Amount {
    Exactly(f64),
    Between {
        #[serde(rename = "$min")]
        min: Option<f64>,
        #[serde(rename = "$max")]
        max: Option<f64>,
    },
}

impl Amount {
    pub fn admits(self, actual: f64) -> bool {
        match self {
            // A sum of fractions is seldom exact.
            Self::Exactly(wanted) => (actual - wanted).abs() <= wanted.abs() * 1e-14,
            Self::Between { min, max } => min.is_none_or(|min| min <= actual) && max.is_none_or(|max| actual <= max),
        }
    }
}

impl Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Exactly(wanted) => write!(f, "{wanted}"),
            Self::Between { min: Some(min), max: Some(max) } => write!(f, "between {min} and {max}"),
            Self::Between { min: Some(min), max: None } => write!(f, "at least {min}"),
            Self::Between { min: None, max: Some(max) } => write!(f, "at most {max}"),
            Self::Between { min: None, max: None } => f.write_str("any number"),
        }
    }
}
