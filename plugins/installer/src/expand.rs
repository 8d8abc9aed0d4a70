//! Expands the shell-like `${...}` variables of a manifest's text, within limits.

mod pattern;
#[cfg(test)]
mod tests;

use bulkhead_yaml::MAX_BYTES;

use self::pattern::{Extent, Side};

/// The deepest nesting of `${...}`.
const MAX_DEPTH: usize = 32;

/// Why a text cannot be expanded. It never quotes the text, which may hold a Secret.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("line {line}: {problem}")]
pub struct Error {
    line: usize,
    problem: Problem,
}

#[derive(Debug, PartialEq, thiserror::Error)]
enum Problem {
    #[error("this `${{` starts no known form of variable; write `$${{` to keep it as text")]
    Malformed,
    #[error("variables are nested deeper than the limit of {MAX_DEPTH} levels")]
    TooDeep,
    #[error("expanding variables takes more than the limit of {} MiB", MAX_BYTES >> 20)]
    TooLarge,
    #[error("a substring of a variable cuts a character in two; its offsets count bytes")]
    SplitCharacter,
}

/// Expands `text` once, from left to right. `value_of` gives the empty string for an unset variable.
pub fn expand<'a>(text: &'a str, value_of: &'a dyn Fn(&str) -> &'a str) -> Result<String, Error> {
    let mut expander = Expander { rest: text, value_of, open: Vec::new(), budget: MAX_BYTES };
    expander.text_until(&[]).map_err(|problem| {
        let unread = expander.open.last().copied().unwrap_or(expander.rest.len());
        Error { line: text[..text.len() - unread].matches('\n').count() + 1, problem }
    })
}

struct Expander<'a> {
    rest: &'a str,
    value_of: &'a dyn Fn(&str) -> &'a str,
    /// How much text was unread at each `${` that is not closed yet.
    open: Vec<usize>,
    /// Bytes that may still be written or compared. Results that are thrown away count too, which bounds the time.
    budget: usize,
}

impl<'a> Expander<'a> {
    /// Expands up to the first of `stops` outside a nested variable, or to the end. If the stops include a
    /// backslash, it stops nothing, and `\/` stands for a slash.
    fn text_until(&mut self, stops: &[char]) -> Result<String, Problem> {
        // Growing a text of many MiB would take three times its size.
        let capacity = if stops.is_empty() { MAX_BYTES.min(2 * self.rest.len()) } else { 0 };
        let mut text = String::with_capacity(capacity);
        loop {
            let plain = self.take_while(|c| c != '$' && !stops.contains(&c));
            self.spend(plain.len())?;
            text.push_str(plain);
            if self.rest.starts_with("${") {
                text.push_str(&self.variable()?);
                continue;
            }
            let escapes = [("$$", '$'), ("$", '$'), ("\\/", '/'), ("\\", '\\')];
            let Some((_, meaning)) = escapes.into_iter().find(|(written, _)| self.eat(written)) else {
                return Ok(text);
            };
            self.spend(1)?;
            text.push(meaning);
        }
    }

    fn variable(&mut self) -> Result<String, Problem> {
        self.open.push(self.rest.len());
        if self.open.len() > MAX_DEPTH {
            return Err(Problem::TooDeep);
        }
        self.expect("${")?;
        let wants_length = self.eat("#");
        let name = self.take_while(|c| c.is_ascii_alphanumeric() || c == '_');
        if name.is_empty() {
            return Err(Problem::Malformed);
        }
        let value = (self.value_of)(name);
        self.spend(value.len().max(1))?;
        let result = if wants_length { value.len().to_string() } else { self.operation(value)? };
        self.expect("}")?;
        self.open.pop();
        Ok(result)
    }

    /// Applies to `value` whatever stands between the name and the closing brace.
    fn operation(&mut self, value: &str) -> Result<String, Problem> {
        // An operator comes before any that it starts with.
        const OPERATORS: [&str; 18] =
            [":=", ":-", ":?", ":+", "=", ":", "^^", "^", ",,", ",", "##", "#", "%%", "%", "//", "/#", "/%", "/"];
        let (first, others) = value.split_at(value.chars().next().map_or(0, char::len_utf8));
        match OPERATORS.into_iter().find(|operator| self.eat(operator)) {
            None => Ok(value.into()),
            Some(":=" | ":-" | ":?" | ":+" | "=") => {
                let default = self.text_until(&['}'])?;
                Ok(if value.is_empty() { default } else { value.into() })
            }
            Some(":") => self.substring(value),
            Some("^^") => Ok(value.to_uppercase()),
            Some("^") => Ok(first.to_uppercase() + others),
            Some(",,") => Ok(value.to_lowercase()),
            Some(",") => Ok(first.to_lowercase() + others),
            Some("##") => self.trim(value, Side::Start, Extent::Longest),
            Some("#") => self.trim(value, Side::Start, Extent::Shortest),
            Some("%%") => self.trim(value, Side::End, Extent::Longest),
            Some("%") => self.trim(value, Side::End, Extent::Shortest),
            Some(replacing) => self.replace(value, replacing),
        }
    }

    fn substring(&mut self, value: &str) -> Result<String, Problem> {
        let start = self.number()?;
        let length = if self.eat(":") { self.number()? } else { usize::MAX };
        let bytes = value.bytes().skip(start).take(length).collect();
        String::from_utf8(bytes).map_err(|_| Problem::SplitCharacter)
    }

    fn trim(&mut self, value: &str, side: Side, extent: Extent) -> Result<String, Problem> {
        let pattern = self.operand(&['}'])?;
        self.spend(value.len().saturating_mul(pattern.len()))?;
        Ok(pattern::trim(value, &pattern, side, extent).into())
    }

    fn replace(&mut self, value: &str, operator: &str) -> Result<String, Problem> {
        let old = self.operand(&['}', '\\', '/'])?;
        self.expect("/")?;
        let new = self.text_until(&['}', '\\'])?;
        let replaced = match operator {
            _ if old.is_empty() => None,
            "/#" => value.strip_prefix(&old).map(|tail| new + tail),
            "/%" => value.strip_suffix(&old).map(|head| [head, &new].concat()),
            "//" => {
                self.spend(value.matches(&old).count().saturating_mul(new.len()))?;
                Some(value.replace(&old, &new))
            }
            _ => Some(value.replacen(&old, &new, 1)),
        };
        Ok(replaced.unwrap_or_else(|| value.into()))
    }

    /// Like [`text_until`](Self::text_until), where something must be written.
    fn operand(&mut self, stops: &[char]) -> Result<String, Problem> {
        let unread = self.rest.len();
        let text = self.text_until(stops)?;
        if self.rest.len() == unread { Err(Problem::Malformed) } else { Ok(text) }
    }

    fn number(&mut self) -> Result<usize, Problem> {
        match self.take_while(|c| c.is_ascii_digit()) {
            "" => Err(Problem::Malformed),
            digits => Ok(digits.parse().unwrap_or(usize::MAX)),
        }
    }

    fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> &'a str {
        let taken;
        (taken, self.rest) = self.rest.split_at(self.rest.find(|c| !wanted(c)).unwrap_or(self.rest.len()));
        taken
    }

    fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, prefix: &str) -> Result<(), Problem> {
        self.eat(prefix).then_some(()).ok_or(Problem::Malformed)
    }

    fn spend(&mut self, bytes: usize) -> Result<(), Problem> {
        self.budget = self.budget.checked_sub(bytes).ok_or(Problem::TooLarge)?;
        Ok(())
    }
}
