//! The names of a new project, which take the place of the example's.

use anyhow::{Result, ensure};

const EXAMPLE_KIND: &str = "Greeting";
/// A type cannot have one of these names, although no example's source has it.
const RESERVED: [&str; 5] = ["False", "None", "Resource", "Self", "True"];

pub struct Names {
    plugin: String,
    group: String,
    kind: String,
}

impl Names {
    pub fn new(plugin: &str, group: Option<&str>, kind: Option<&str>) -> Result<Self> {
        // The name goes into a file name, a package name and an API group.
        ensure!(
            is_label(plugin) && plugin.starts_with(|c: char| c.is_ascii_lowercase()) && plugin.len() <= 50,
            "{plugin:?} cannot name a plugin: use up to 50 lower-case letters, digits and inner hyphens, starting with a letter"
        );
        let group = group.map_or_else(|| format!("{plugin}.example.com"), str::to_owned);
        ensure!(
            group.contains('.') && group.split('.').all(is_label) && group.len() <= 190,
            "--group: {group:?} cannot be an API group: use a domain name in lower case, such as shop.example.com"
        );
        let is_of_kubernetes = [".k8s.io", ".kubernetes.io"].iter().any(|it| format!(".{group}").ends_with(it));
        ensure!(!is_of_kubernetes, "--group: {group} belongs to the Kubernetes project: use a domain of your own");

        let kind = kind.unwrap_or(EXAMPLE_KIND);
        let is_word =
            kind.starts_with(|c: char| c.is_ascii_uppercase()) && kind.chars().all(|c| c.is_ascii_alphanumeric());
        ensure!(
            is_word && kind.len() <= 50,
            "--kind: {kind:?} cannot be a kind: use up to 50 letters and digits, starting with a capital, such as WebApp"
        );
        Ok(Self { plugin: plugin.into(), group, kind: kind.into() })
    }

    pub(super) fn singular(&self) -> String {
        self.kind.to_ascii_lowercase()
    }

    /// As the SDKs for Python and JavaScript make it.
    fn plural(&self) -> String {
        let singular = self.singular();
        match singular.strip_suffix('y') {
            Some(stem) if stem.ends_with(|c| !"aeiou".contains(c)) => format!("{stem}ies"),
            _ if ["s", "x", "z", "ch", "sh"].iter().any(|ending| singular.ends_with(ending)) => singular + "es",
            _ => singular + "s",
        }
    }

    pub(super) fn put_into_text(&self, text: &str) -> String {
        replace_all(text, &self.in_any_text())
    }

    /// The variables get names that suit any kind, since one made from the kind could be a keyword or be taken.
    pub(super) fn put_into_code(&self, code: &str) -> String {
        if self.kind == EXAMPLE_KIND {
            return self.put_into_text(code);
        }
        let mut words = code.split(|c: char| !c.is_ascii_alphanumeric()).chain(RESERVED);
        let type_ =
            if words.any(|word| word == self.kind) { format!("{}Object", self.kind) } else { self.kind.clone() };
        let mut pairs = vec![
            ("\"Greeting\"", format!("\"{}\"", self.kind)),
            ("\"greetings\"", format!("\"{}\"", self.plural())),
            ("\"greeting\"", format!("\"{}\"", self.singular())),
            ("each Greeting", format!("each {}", self.kind)),
            (EXAMPLE_KIND, type_),
            ("greetings", "owners".into()),
            ("greeting", "owner".into()),
        ];
        pairs.extend(self.in_any_text());
        replace_all(code, &pairs)
    }

    /// A scheme takes a kind from the name of its type, which in a package of its own clashes with nothing.
    pub(super) fn put_into_go(&self, text: &str) -> String {
        let mut pairs =
            vec![("greetings", self.plural()), ("singular: greeting", format!("singular: {}", self.singular()))];
        if self.kind != EXAMPLE_KIND {
            pairs.push(("greeting", "owner".into()));
        }
        pairs.extend(self.in_any_text());
        replace_all(text, &pairs)
    }

    fn in_any_text(&self) -> [(&'static str, String); 3] {
        [
            ("example.bulkhead.dev", self.group.clone()),
            ("greeter", self.plugin.clone()),
            (EXAMPLE_KIND, self.kind.clone()),
        ]
    }
}

fn is_label(text: &str) -> bool {
    let plain = text.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-');
    plain && (1..=63).contains(&text.len()) && !text.starts_with('-') && !text.ends_with('-')
}

/// In one pass, so that a new name which has an old one in it stays as it is. Of two that begin alike, the first wins.
fn replace_all(mut text: &str, pairs: &[(&str, String)]) -> String {
    let mut replaced = String::new();
    loop {
        let found = pairs.iter().filter_map(|(old, new)| Some((text.find(old)?, old, new)));
        let Some((start, old, new)) = found.min_by_key(|(start, ..)| *start) else { return replaced + text };
        replaced.push_str(&text[..start]);
        replaced.push_str(new);
        text = &text[start + old.len()..];
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_that_a_package_or_the_api_server_would_refuse_is_refused() {
        for plugin in ["", "Mine", "my_plugin", "1st", "a-", "a b", "a\"", &"a".repeat(51)] {
            assert!(Names::new(plugin, None, None).is_err(), "{plugin}");
        }
        for group in ["", "shop", "Shop.example", "shop..example", "shop.example/v1", "k8s.io", "a.kubernetes.io"] {
            assert!(Names::new("mine", Some(group), None).is_err(), "{group}");
        }
        for kind in ["", "webApp", "Web-App", "Web\"", "Größe"] {
            assert!(Names::new("mine", None, Some(kind)).is_err(), "{kind}");
        }
        assert!(Names::new("mine", Some("cluster.x-k8s.io"), Some("S3Bucket")).is_ok());
    }

    #[test]
    fn a_kind_gives_the_type_and_the_plural_and_clashes_with_nothing() {
        let code = r#"Plugin: resource!(Greeting, "example.bulkhead.dev/v1", "Greeting", "greetings"); greeting"#;
        for (kind, type_, plural) in [
            ("Policy", "Policy", "policies"),
            ("Gateway", "Gateway", "gateways"),
            ("Match", "Match", "matches"),
            ("Plugin", "PluginObject", "plugins"),
            ("GreetingCard", "GreetingCard", "greetingcards"),
        ] {
            let names = Names::new("mine", Some("greeter.example"), Some(kind)).unwrap();
            let expected = format!(r#"Plugin: resource!({type_}, "greeter.example/v1", "{kind}", "{plural}"); owner"#);
            assert_eq!(names.put_into_code(code), expected);
        }
    }
}
