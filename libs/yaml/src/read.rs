//! Builds values from the parser's events, within limits.

use std::{borrow::Cow, collections::BTreeMap};

use granit_parser::{Event, Marker, Parser, ScanError, StrInput};
use serde_json::{Map, Value};

use crate::{
    error::{self, Error, Problem},
    limits::{MAX_ALIAS_BYTES, MAX_BYTES, MAX_DEPTH, MAX_NODES, MAX_REREAD_BYTES},
    respell::respell,
    scalar, split,
};

/// Reads a YAML stream as Kubernetes does, skipping documents that are empty, null or only comments.
///
/// `yes`, `on` and `y` are booleans, `0644` is octal, `2.0` is an integer and timestamps stay text. Keys that are
/// numbers or booleans become strings. Aliases and merge keys are expanded. JSON objects may follow each other with no
/// `---`, and what `kubectl` takes against the rules of YAML 1.2, such as `[-f, -]`, is taken too.
///
/// It departs from `kubectl` in two cases where that would drop a value silently: a duplicate key is an error, and a
/// mapping's own keys win over merged ones even if they come before the `<<`.
pub fn documents(text: &str) -> Result<Vec<Value>, Error> {
    read(text, usize::MAX)
}

/// Like [`documents`], for a text that holds at most one, such as a settings file. With none, the result is null.
pub fn document(text: &str) -> Result<Value, Error> {
    Ok(read(text, 1)?.pop().unwrap_or_default())
}

/// What a text has cost so far.
#[derive(Clone, Copy, Default)]
struct Cost {
    nodes: usize,
    alias_bytes: usize,
    reread_bytes: usize,
}

fn read(text: &str, most: usize) -> Result<Vec<Value>, Error> {
    let text = prepare(text)?;
    let mut cost = Cost::default();
    let mut documents = Vec::new();
    for (lines, piece) in split::pieces(&text) {
        let read = read_piece(piece, most - documents.len(), &mut cost);
        documents.extend(read.map_err(|error| error.after_lines(lines))?);
    }
    Ok(documents)
}

fn read_piece(piece: &str, most: usize, cost: &mut Cost) -> Result<Vec<Value>, Error> {
    let mut piece = Cow::Borrowed(piece);
    loop {
        let mut reader = Reader::new(&piece, *cost);
        let error = match reader.documents(most) {
            Ok(documents) => {
                *cost = reader.cost;
                return Ok(documents);
            }
            Err(error) => error,
        };
        cost.reread_bytes += piece.len();
        let refusal = reader.into_refusal().filter(|_| cost.reread_bytes <= MAX_REREAD_BYTES);
        piece = refusal.and_then(|refusal| respell(&piece, &refusal)).ok_or(error)?.into();
    }
}

fn prepare(text: &str) -> Result<Cow<'_, str>, Error> {
    if text.len() > MAX_BYTES {
        return Err(Problem::TooLarge.at(Marker::new(0, 1, 0)));
    }
    // Files that were joined into one stream each bring their byte order mark.
    let text = text.trim_start_matches('\u{feff}');
    Ok(if text.contains("\n\u{feff}") { text.replace("\n\u{feff}", "\n").into() } else { text.into() })
}

struct Reader<'a> {
    text: &'a str,
    parser: Parser<'a, StrInput<'a>>,
    /// Where the latest event starts.
    place: Marker,
    anchors: BTreeMap<usize, Value>,
    cost: Cost,
    /// The parser's own error, once it has had one.
    refusal: Option<ScanError>,
}

impl<'a> Reader<'a> {
    fn new(text: &'a str, cost: Cost) -> Self {
        let options = granit_parser::options! { emit_comments: false, block_scalar_eof_without_line_feed: true };
        let parser = Parser::new_from_str_with_options(text, options);
        Self { text, parser, place: Marker::new(0, 1, 0), anchors: BTreeMap::new(), cost, refusal: None }
    }

    fn into_refusal(self) -> Option<ScanError> {
        self.refusal
    }

    fn event(&mut self) -> Result<Event<'a>, Error> {
        let Some(next) = self.parser.next() else { return Ok(Event::StreamEnd) };
        let (event, span) = next.map_err(|error| error::syntax(self.refusal.insert(error), self.text))?;
        self.place = span.start;
        Ok(event)
    }

    /// The documents that are not null, of which there may be `most`.
    fn documents(&mut self, most: usize) -> Result<Vec<Value>, Error> {
        let mut documents = Vec::new();
        loop {
            match self.event()? {
                Event::StreamEnd => return Ok(documents),
                event if event.is_node() => {
                    let place = self.place;
                    match self.node(event, 0)? {
                        Value::Null => {}
                        _ if documents.len() == most => return Err(Problem::SecondDocument.at(place)),
                        document => documents.push(document),
                    }
                }
                _ => self.anchors.clear(),
            }
        }
    }

    /// The value that starts with `event`, inside `depth` lists and mappings.
    fn node(&mut self, event: Event<'a>, depth: usize) -> Result<Value, Error> {
        let place = self.place;
        let here = |problem: Problem| problem.at(place);
        self.cost.nodes += 1;
        if self.cost.nodes > MAX_NODES {
            return Err(here(Problem::TooManyNodes));
        }
        let anchor = event.anchor_id();
        let value = match event {
            Event::Scalar(text, style, _, tag) => scalar::resolve(text, style, tag.as_deref()).map_err(here)?,
            Event::Alias(id) => {
                let anchored = self.anchors.get(&id).ok_or_else(|| here(Problem::Cycle))?;
                charge_copy(anchored, depth, &mut self.cost.alias_bytes).map_err(here)?;
                anchored.clone()
            }
            Event::SequenceStart(..) | Event::MappingStart(..) if depth == MAX_DEPTH => {
                return Err(here(Problem::TooDeep));
            }
            Event::SequenceStart(..) => self.sequence(depth + 1)?,
            Event::MappingStart(..) => self.mapping(depth + 1)?,
            _ => return Err(here(Problem::Syntax(granit_parser::ErrorKind::ExpectedNodeContent))),
        };
        if let Some(id) = anchor {
            charge_copy(&value, depth, &mut self.cost.alias_bytes).map_err(here)?;
            self.anchors.insert(id, value.clone());
        }
        Ok(value)
    }

    fn sequence(&mut self, depth: usize) -> Result<Value, Error> {
        let mut items = Vec::new();
        loop {
            match self.event()? {
                Event::SequenceEnd => return Ok(Value::Array(items)),
                event => items.push(self.item(event, depth)?),
            }
        }
    }

    /// `[system:]` holds a string for Kubernetes, and a mapping for YAML 1.2.
    fn item(&mut self, event: Event<'a>, depth: usize) -> Result<Value, Error> {
        let written = self.place.byte_offset().and_then(|start| self.text.get(start..)).unwrap_or_default();
        let item = self.node(event, depth)?;
        let key = item.as_object().and_then(|fields| fields.keys().next());
        let ends_item = |rest: &str| rest.starts_with(":,") || rest.starts_with(":]");
        let text = key.filter(|key| written.strip_prefix(key.as_str()).is_some_and(ends_item));
        Ok(text.map(|text| format!("{text}:")).map_or(item, Value::String))
    }

    fn mapping(&mut self, depth: usize) -> Result<Value, Error> {
        let mut fields = Map::new();
        let mut merged = Vec::new();
        loop {
            let event = self.event()?;
            if matches!(event, Event::MappingEnd) {
                break;
            }
            let place = self.place;
            let is_merge =
                matches!(&event, Event::Scalar(text, style, _, tag) if scalar::is_merge(text, *style, tag.as_deref()));
            let key = match self.node(event, depth)? {
                Value::String(key) => key,
                Value::Bool(key) => key.to_string(),
                Value::Number(key) => crate::write::number(&key),
                _ => return Err(Problem::Key.at(place)),
            };
            let event = self.event()?;
            let value = self.node(event, depth)?;
            if is_merge {
                merged.push(merge_sources(value).ok_or_else(|| Problem::Merge.at(place))?);
            } else if fields.insert(key, value).is_some() {
                return Err(Problem::DuplicateKey.at(place));
            }
        }
        // Of several `<<` the last one wins, and within the list of one `<<` the first mapping.
        for (key, value) in merged.into_iter().rev().flatten().flatten() {
            fields.entry(key).or_insert(value);
        }
        Ok(Value::Object(fields))
    }
}

fn merge_sources(value: Value) -> Option<Vec<Map<String, Value>>> {
    let sources = if let Value::Array(sources) = value { sources } else { vec![value] };
    sources.into_iter().map(|source| if let Value::Object(fields) = source { Some(fields) } else { None }).collect()
}

/// Adds to `bytes` what a copy of `value` would take, and refuses one that would break a limit.
fn charge_copy(value: &Value, depth: usize, bytes: &mut usize) -> Result<(), Problem> {
    // Fixed figures, so that the host and a 32-bit plugin accept the same texts.
    const NODE_BYTES: usize = 32;
    const MAP_BYTES: usize = 512;

    *bytes += NODE_BYTES;
    match value {
        Value::Array(_) | Value::Object(_) if depth == MAX_DEPTH => return Err(Problem::TooDeep),
        Value::Array(items) => items.iter().try_for_each(|item| charge_copy(item, depth + 1, bytes))?,
        Value::Object(fields) => {
            *bytes += MAP_BYTES;
            for (key, field) in fields {
                *bytes += NODE_BYTES + key.len();
                charge_copy(field, depth + 1, bytes)?;
            }
        }
        Value::String(text) => *bytes += text.len(),
        _ => {}
    }
    if *bytes > MAX_ALIAS_BYTES { Err(Problem::TooManyAliases) } else { Ok(()) }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn refusal(text: &str) -> String {
        documents(text).unwrap_err().to_string()
    }

    #[test]
    fn scalars_mean_what_they_mean_to_kubernetes() {
        for (text, value) in [
            ("[y, Yes, ON, n, no, Off, oN]", json!([true, true, true, false, false, false, "oN"])),
            ("[0644, 0o17, 0x1F, -0b11, 1_000, +7, 089]", json!([420, 15, 31, -3, 1000, 7, 89])),
            ("[1.5, .5, 2.0, 1e3, 1e30, -0.0]", json!([1.5, 0.5, 2, 1000, 1e30, 0])),
            ("[18446744073709551615, -9223372036854775808]", json!([u64::MAX, i64::MIN])),
            ("[~, null, 'null', \"1\"]", json!([null, null, "null", "1"])),
            ("[!!str 1, !!int '1', !custom 1, !!binary aGk=]", json!(["1", 1, "1", "hi"])),
            ("a: |\n  no final break", json!({"a": "no final break"})),
        ] {
            assert_eq!(document(text), Ok(value), "{text}");
        }
    }

    #[test]
    fn timestamps_and_near_numbers_stay_text() {
        for text in ["2024-01-02", "2024-01-02T03:04:05Z", "1:30", "1.2.3", "1e999", "0x", "-inf", "+-1", "10m", "._1"]
        {
            assert_eq!(document(text), Ok(text.into()));
        }
    }

    #[test]
    fn keys_become_strings() {
        assert_eq!(
            document("{80: a, on: b, 1.5: c, 0x10: d}"),
            Ok(json!({"80": "a", "true": "b", "1.5": "c", "16": "d"}))
        );
    }

    #[test]
    fn own_keys_win_over_merged_ones_and_earlier_sources_over_later() {
        let text = "- &a {p: 1, q: 1}\n- &b {q: 2, r: 2}\n- {p: 0, <<: [*a, *b], '<<': kept}";
        assert_eq!(document(text).unwrap()[2], json!({"p": 0, "q": 1, "r": 2, "<<": "kept"}));
    }

    #[test]
    fn spellings_that_only_yaml_1_2_forbids_mean_what_they_mean_to_kubectl() {
        for (text, value) in [
            ("a: 'b'# c\nd: [e]#f\ng: |#h\n  i#j\n", json!({"a": "b", "d": ["e"], "g": "i#j\n"})),
            ("a:\n  b:\n  |\n   c\n  d:\n  >-\n    e\n", json!({"a": {"b": "c\n", "d": "e"}})),
            ("a:\n  b: [\n\tc,\n\t\t'd\te'\n\t]\n", json!({"a": {"b": ["c", "d\te"]}})),
            ("[-f, -, {a: -}, '[-]', b:, c: , d:]", json!(["-f", "-", {"a": "-"}, "[-]", "b:", {"c": null}, "d:"])),
            (r#"["it\'s \\' \"", it\'s]"#, json!([r#"it's \' ""#, r"it\'s"])),
            ("a: &k b\n*k: {*k: c}\n", json!({"a": "b", "b": {"b": "c"}})),
            ("a: |\n    \n  # b\nc: d", json!({"a": "", "c": "d"})),
            ("{<<: {a: 1, b: 1}, !!merge <<: {a: 2}}", json!({"a": 2, "b": 1})),
            ("{\"a\": \"\x7f\"}", json!({"a": "\x7f"})),
        ] {
            assert_eq!(document(text), Ok(value), "{text}");
        }
    }

    #[test]
    fn what_kubectl_refuses_too_is_refused_at_its_own_line() {
        for (text, line) in [("a:\n  b: []\n\tc: 2", 3), ("a: [-]\n---\nb: \"\\' \\q\"", 3), ("{}\n{}\n{\"a\": @}", 3)]
        {
            assert_eq!(documents(text).unwrap_err().line(), line, "{text}");
        }
    }

    #[test]
    fn json_objects_need_no_separator() {
        let text =
            "{\"a\": 1}{\"a\": 2}\n{\n\t\"a\": 3\n}\n---#b\na: 4\n...\n%YAML 1.1\n---\na: 5\n---\n{\"a\": 6}\na: 7";
        assert_eq!(documents(text), Ok((1..=7).map(|a| json!({"a": a})).collect()));
    }

    #[test]
    fn respelling_is_limited() {
        let with_room =
            |bytes| read_piece("[-,-]", 1, &mut Cost { reread_bytes: MAX_REREAD_BYTES - bytes, ..Cost::default() });
        assert!(with_room(12).is_ok() && with_room(11).is_err());
    }

    #[test]
    fn byte_order_marks_crlf_and_empty_documents_change_nothing() {
        let text =
            "\u{feff}# head\r\n---\r\n---\r\na: |\r\n  b\r\n  c\r\n...\r\n--- # note\r\n\u{feff}{d: 1}\r\n---\r\n";
        assert_eq!(documents(text), Ok(vec![json!({"a": "b\nc\n"}), json!({"d": 1})]));
        assert_eq!(documents(""), Ok(vec![]));
        assert_eq!(document("# nothing"), Ok(Value::Null));
    }

    #[test]
    fn a_second_document_is_refused_where_one_is_expected() {
        assert_eq!(document("a: 1\n---\n---\nb: 2\n").unwrap_err().line(), 4);
    }

    #[test]
    fn errors_give_the_place_and_never_the_text() {
        for (text, start) in [
            ("hunter2: 1\nhunter2: 2", "line 2, column 1: duplicate key"),
            ("a: 1\n---\nb: @hunter2", "line 3, column 4: this character"),
            ("a: *hunter2", "line 1, column 4: "),
            ("a: &hunter2 [*hunter2]", "line 1, column 14: an alias cannot"),
            ("a: {{hunter2}}", "line 1, column 5: a key must"),
            ("<<: hunter2", "line 1, column 1: `<<` takes"),
            ("a: !!int hunter2", "line 1, column 10: the value does not fit"),
            ("a: -.inf", "line 1, column 4: JSON has no"),
            ("a: 1\n\0hunter2: 2", "line 2, column 1: "),
        ] {
            let message = refusal(text);
            assert!(message.starts_with(start) && !message.contains("hunter2") && !message.contains('@'), "{message}");
        }
    }

    #[test]
    fn leftovers_from_a_web_page_are_named() {
        assert!(refusal("```yaml\na: 1\n```").starts_with("line 1, column 1: a Markdown code fence"));
        assert!(refusal("a:\u{a0}1\nb: 2").contains("no-break space"));
    }

    #[test]
    fn alias_bombs_are_refused() {
        let levels = (0..12).map(|n| format!("- &a{} [{}]\n", n + 1, format!("*a{n}, ").repeat(9)));
        assert!(refusal(&format!("- &a0 x\n{}", levels.collect::<String>())).contains("aliases expand"));
        let long = format!("- &a {}\n{}", "x".repeat(1 << 16), "- *a\n".repeat(1 << 10));
        assert!(refusal(&long).contains("aliases expand"));
    }

    #[test]
    fn nesting_is_limited_also_through_aliases() {
        let nest = |depth, inner| format!("{}{inner}{}", "[".repeat(depth), "]".repeat(depth));
        assert!(documents(&nest(MAX_DEPTH, "")).is_ok());
        let aliased = format!("- &a {}\n- {}", nest(60, ""), nest(60, "*a"));
        for text in [nest(MAX_DEPTH + 1, ""), nest(100_000, ""), "- ".repeat(100_000), aliased] {
            assert!(refusal(&text).contains("nested deeper"));
        }
    }

    #[test]
    fn size_is_limited() {
        assert!(refusal(&" ".repeat(MAX_BYTES + 1)).contains("64 MiB"));
        let mut nearly_full = Reader::new("[a, b]", Cost { nodes: MAX_NODES - 2, ..Cost::default() });
        assert!(nearly_full.documents(1).unwrap_err().to_string().starts_with("line 1, column 5: the text has more"));
    }
}
