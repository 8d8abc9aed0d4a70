//! Which names Kubernetes accepts, for checking settings and names found inside objects.

/// Whether this can name a namespace: at most 63 lower-case letters, digits and inner `-`.
pub fn is_namespace(text: &str) -> bool {
    text.len() <= 63 && is_dns_word(text)
}

/// Whether this can name a Secret, a ConfigMap or a custom resource: a DNS subdomain of at most 253 characters.
pub fn is_object_name(text: &str) -> bool {
    text.len() <= 253 && text.split('.').all(is_dns_word)
}

/// Whether this can be a label's value: at most 63 letters, digits and inner `-`, `_` or `.`, or nothing.
pub fn is_label_value(text: &str) -> bool {
    text.is_empty() || (text.len() <= 63 && is_word(text, |c| c.is_ascii_alphanumeric(), "-_."))
}

/// Whether this can be a label's key, such as `example.com/tier`. An annotation's key may also have capitals before the
/// slash.
pub fn is_label_key(text: &str) -> bool {
    let (prefix, name) = text.split_once('/').map_or((None, text), |(prefix, name)| (Some(prefix), name));
    prefix.is_none_or(is_object_name) && !name.is_empty() && is_label_value(name)
}

fn is_dns_word(text: &str) -> bool {
    is_word(text, |c| c.is_ascii_lowercase() || c.is_ascii_digit(), "-")
}

fn is_word(text: &str, anywhere: fn(char) -> bool, inside: &str) -> bool {
    text.starts_with(anywhere) && text.ends_with(anywhere) && text.chars().all(|c| anywhere(c) || inside.contains(c))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_name_has_its_own_alphabet_and_length() {
        let (longest, too_long) = ("a".repeat(63), "a".repeat(64));
        for (text, expected) in [
            ("web-1", [true, true, true, true]),
            (&longest, [true, true, true, true]),
            (&too_long, [false, true, false, false]),
            ("tls.crt", [false, true, true, true]),
            ("Web_1", [false, false, true, true]),
            ("a..b", [false, false, true, true]),
            ("example.com/Tier", [false, false, false, true]),
            ("", [false, false, true, false]),
            ("web-", [false; 4]),
            ("..", [false; 4]),
            ("a b", [false; 4]),
            ("a/", [false; 4]),
            ("a/b/c", [false; 4]),
        ] {
            let checks = [is_namespace, is_object_name, is_label_value, is_label_key];
            assert_eq!(checks.map(|check| check(text)), expected, "{text:?}");
        }
    }
}
