//! The writer. Its output is hashed to decide whether nodes must be replaced, so its bytes must never change; that is
//! why it does not use a YAML library.

use serde_json::{Map, Number, Value};

use crate::style::{self, Style};

/// Readers look only 1024 characters ahead for the colon of a key that has no `?`.
const MAX_SIMPLE_KEY_BYTES: usize = 1000;

/// Writes one document in block style, with keys in byte order, no `---` and a final line break.
///
/// No line is folded. A string is unquoted unless a YAML 1.1 or 1.2 reader could mistake it, so `${V:=""}` survives
/// for later text substitution. Equal values give equal bytes, in every version of this crate.
pub fn to_string(value: &Value) -> String {
    let mut writer = Writer(String::new());
    match value {
        Value::String(text) => {
            writer.one_line(text, style::of(text));
            writer.0.push('\n');
        }
        _ => writer.node(value, 0),
    }
    writer.0
}

struct Writer(String);

impl Writer {
    /// Continues the current line with `value` and ends it. Further lines start at column `indent`.
    fn node(&mut self, value: &Value, indent: usize) {
        match value {
            Value::Object(fields) if !fields.is_empty() => return self.mapping(fields, indent),
            Value::Array(items) if !items.is_empty() => return self.sequence(items, indent),
            Value::String(text) => match style::of(text) {
                Style::Literal => return self.literal(text, indent),
                style => self.one_line(text, style),
            },
            Value::Object(_) => self.0.push_str("{}"),
            Value::Array(_) => self.0.push_str("[]"),
            Value::Number(value) => self.0.push_str(&number(value)),
            Value::Bool(value) => self.0.push_str(if *value { "true" } else { "false" }),
            Value::Null => self.0.push_str("null"),
        }
        self.0.push('\n');
    }

    fn mapping(&mut self, fields: &Map<String, Value>, indent: usize) {
        // Any crate in a build can turn on the `serde_json` feature that keeps insertion order.
        let mut fields: Vec<_> = fields.iter().collect();
        fields.sort_unstable_by_key(|(key, _)| *key);
        for (key, value) in fields {
            self.indent(indent);
            self.key(key, indent);
            let (separator, indent) = match value {
                Value::Object(fields) if !fields.is_empty() => ('\n', indent + 2),
                Value::Array(items) if !items.is_empty() => ('\n', indent),
                _ => (' ', indent + 2),
            };
            self.0.push(separator);
            self.node(value, indent);
        }
    }

    fn key(&mut self, key: &str, indent: usize) {
        let start = self.0.len();
        self.one_line(key, style::of(key));
        if self.0.len() - start > MAX_SIMPLE_KEY_BYTES {
            self.0.insert_str(start, "? ");
            self.0.push('\n');
            self.indent(indent);
        }
        self.0.push(':');
    }

    fn sequence(&mut self, items: &[Value], indent: usize) {
        for item in items {
            self.indent(indent);
            self.0.push_str("- ");
            self.node(item, indent + 2);
        }
    }

    fn literal(&mut self, text: &str, indent: usize) {
        self.0.push_str(if text.starts_with([' ', '\t', '\n']) { "|2" } else { "|" });
        self.0.push_str(if text.ends_with('\n') { "\n" } else { "-\n" });
        for line in text.split_terminator('\n') {
            if !line.is_empty() {
                self.indent(indent);
                self.0.push_str(line);
            }
            self.0.push('\n');
        }
    }

    fn one_line(&mut self, text: &str, style: Style) {
        match style {
            Style::Plain => self.0.push_str(text),
            Style::SingleQuoted => self.0.extend(["'", &text.replace('\'', "''"), "'"]),
            Style::DoubleQuoted | Style::Literal => {
                self.0.push('"');
                for c in text.chars() {
                    match c {
                        '"' | '\\' => self.0.extend(['\\', c]),
                        '\n' => self.0.push_str("\\n"),
                        '\r' => self.0.push_str("\\r"),
                        '\t' => self.0.push_str("\\t"),
                        _ if style::is_printable(c) => self.0.push(c),
                        _ => self.0.push_str(&format!("\\u{:04X}", u32::from(c))),
                    }
                }
                self.0.push('"');
            }
        }
    }

    /// Indents the current line, unless a `- ` has started it.
    fn indent(&mut self, columns: usize) {
        if self.0.ends_with('\n') {
            self.0.extend(std::iter::repeat_n(' ', columns));
        }
    }
}

pub(crate) fn number(number: &Number) -> String {
    let Some(float) = number.as_f64().filter(|_| number.is_f64()) else { return number.to_string() };
    if float == 0.0 || (1e-6..1e15).contains(&float.abs()) {
        return float.to_string();
    }
    // YAML 1.1 takes an exponent only with a sign, and only after a decimal point.
    let scientific = format!("{float:e}");
    let (mantissa, exponent) = scientific.split_once('e').unwrap_or((&scientific, "0"));
    let point = if mantissa.contains('.') { "" } else { ".0" };
    let sign = if exponent.starts_with('-') { "" } else { "+" };
    format!("{mantissa}{point}e{sign}{exponent}")
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;
    use serde_json::json;

    use super::*;

    /// A change to the expected text changes users' configuration hashes, and so replaces their nodes.
    #[test]
    fn the_bytes_never_change() {
        let value = json!({
            "numbers": [1, -2, 0.5, 2.0, 1e30, 1.5e-9],
            "a10": {"list": [{"b": null, "a": [[true, false], []]}, {}]},
            "a9": ["one\n\n  two\n", " indented\nno break", "blank\n\n", "tab\t\"\\\r\u{1}", "it's: so", "é"],
            "Z": "",
            "on": "*",
        });
        let expected = r#"Z: ""
a10:
  list:
  - a:
    - - true
      - false
    - []
    b: null
  - {}
a9:
- |
  one

    two
- |2-
   indented
  no break
- "blank\n\n"
- "tab\t\"\\\r\u0001"
- 'it''s: so'
- é
numbers:
- 1
- -2
- 0.5
- 2
- 1.0e+30
- 1.5e-9
"on": '*'
"#;
        assert_eq!(to_string(&value), expected);
    }

    #[test]
    fn strings_that_some_reader_takes_for_another_type_are_quoted() {
        let texts =
            "true on N ~ NULL 0644 089 0o7 0xFFFFFFFFFFFFFFFFFF 1_0 1e3 1e999 .5 -.inf .NaN 1:30 2024-01-02 = <<";
        for text in texts.split(' ').chain(["2001-12-14 21:59:43.10 -5"]) {
            assert_eq!(to_string(&text.into()), format!("\"{text}\"\n"));
        }
    }

    #[test]
    fn other_strings_are_neither_quoted_nor_folded() {
        let long = "word ${V} ".repeat(50) + "end";
        for text in [r#"${R:=""}"#, "--addr=${A:=:8443}", "1${N}", ":${PORT}", "-f", "10m", "a#b", "a[0], {b}", &long] {
            assert_eq!(to_string(&json!({"key": text})), format!("key: {text}\n"));
        }
    }

    fn random_string(rng: &mut Rng) -> String {
        const PIECES: &str = " / /\n/\n/\t/\r/-/---/.../:/?/#/'/\"/\\/|/>/[/}/,/&/*/!/%/@/0/1/9/./_/e/x/b/+/a/on/null/~/<</\
                              ${V}/é/🦀/\0/\u{85}/\u{a0}/\u{2028}/\u{feff}";
        let pieces: Vec<_> = PIECES.split('/').collect();
        let text: String = (0..rng.usize(..6)).map(|_| pieces[rng.usize(..pieces.len())]).collect();
        text.repeat(if rng.u8(..) == 0 { 400 } else { 1 })
    }

    fn random_value(rng: &mut Rng, depth: u8) -> Value {
        match rng.u8(..if depth == 0 { 8 } else { 16 }) {
            0 => rng.choice([Value::Null, true.into(), false.into(), u64::MAX.into()]).unwrap(),
            1 => rng.i64(..).into(),
            // Whole floats in the range of integers come back as integers.
            2 => Some(f64::from_bits(rng.u64(..))).filter(|float| float.fract() != 0.0 || float.abs() > 1e20).into(),
            3..8 => random_string(rng).into(),
            8..12 => (0..rng.u8(..4)).map(|_| random_value(rng, depth - 1)).collect(),
            _ => (0..rng.u8(..4)).map(|_| (random_string(rng), random_value(rng, depth - 1))).collect(),
        }
    }

    #[test]
    fn whatever_is_written_is_read_back_alone_or_in_a_stream() {
        let mut rng = Rng::with_seed(1);
        for _ in 0..5000 {
            let value = random_value(&mut rng, 4);
            let text = to_string(&value);
            assert_eq!(crate::document(&text).as_ref(), Ok(&value), "{text}");
            assert_eq!(crate::document(&format!("---\n{text}\n---\n")), Ok(value), "{text}");
        }
    }
}
