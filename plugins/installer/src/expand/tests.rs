use fastrand::Rng;

use super::*;

fn with(value: &str, text: &str) -> Result<String, Error> {
    expand(text, &|name| if name == "V" { value } else { "" })
}

fn problem(value: &str, text: &str) -> Problem {
    with(value, text).unwrap_err().problem
}

#[test]
fn each_form_gives_its_result() {
    for (value, text, result) in [
        ("né", "${V} ${#V} <${UNSET}> ${#UNSET}", "né 3 <> 0"),
        ("x", "$V $(V) $$ $${V} $$${V} } \\/ a$", "$V $(V) $ ${V} $x } \\/ a$"),
        ("", "${V:=a}${V:-b}${V=c}${V:?d}${V:+e}${V:=}${V}", "abcde"),
        ("x", "${V:=a}${V:-b}${V=c}${V:?d}${V:+e}", "xxxxx"),
        ("x", "${A:=:9443} ${A:=\"\"} ${A:-<${B:-${V}}>} ${A:-$$\\/}", ":9443 \"\" <x> $\\/"),
        ("éa", "${V^} ${V^^}", "Éa ÉA"),
        ("AB", "${V,} ${V,,} ${A^}", "aB ab "),
        ("abcdef", "${V:2} ${V:1:2} ${V:4:9} <${V:9}${V:1:0}${V:99999999999999999999}>", "cdef bc ef <>"),
        ("a/b/c", "${V#*/} ${V##*/} ${V%/*} ${V%%/*} ${V#?} ${V#x}", "b/c c a/b a /b/c a/b/c"),
        ("a-a-a", "${V/a/b} ${V//a/b} ${V/#a/b} ${V/%a/b} ${V//-/}", "b-a-a b-b-b b-a-a a-a-b aaa"),
        ("a/*", "${V/\\//-} ${V/a/\\/} ${V/*/x/y} ${V/#*/x} ${V//${A}/x}", "a-* //* a/x/y a/* a/*"),
    ] {
        assert_eq!(with(value, text).as_deref(), Ok(result), "{text}");
    }
}

#[test]
fn any_other_form_is_refused_with_its_line() {
    let forms = "${ ${} ${V ${V-d} ${V+d} ${V:} ${V:1:} ${V:1:-1} ${V:a} ${#} ${#V:1} ${!V} ${V^^^} ${V#} ${V/a} \
                 ${V///b} ${V.x} ${V:=open ${V:=${}}";
    for form in forms.split(' ') {
        let error = with("set", &format!("a\n${{V}}\n{form}\nb"));
        assert_eq!(error, Err(Error { line: 3, problem: Problem::Malformed }), "{form}");
    }
    assert_eq!(problem("é", "${V:1}"), Problem::SplitCharacter);
}

#[test]
fn nesting_is_limited() {
    let nested = |depth| format!("{}x{}", "${A:-".repeat(depth), "}".repeat(depth));
    assert_eq!(with("", &nested(MAX_DEPTH)).as_deref(), Ok("x"));
    assert_eq!(problem("", &nested(100_000)), Problem::TooDeep);
}

#[test]
fn size_and_work_are_limited() {
    let mebibyte = "a".repeat(1 << 20);
    assert_eq!(with(&mebibyte, &"${V}".repeat(64)).map(|text| text.len()), Ok(MAX_BYTES));
    assert_eq!(problem(&mebibyte, &"${V}".repeat(65)), Problem::TooLarge);
    assert_eq!(problem(&mebibyte, &format!("${{V##{}}}", "*".repeat(100))), Problem::TooLarge);
    let exponential = format!("{}a{}", "${V//a/".repeat(20), "}".repeat(20));
    assert_eq!(problem(&mebibyte[..1000], &exponential), Problem::TooLarge);
}

const SYNTAX: &str = "$${{}}VV:=-#%/\\^,*?1é\n";

fn random_text(rng: &mut Rng, alphabet: &str, longest: usize) -> String {
    let alphabet: Vec<char> = alphabet.chars().collect();
    (0..rng.usize(..=longest)).map(|_| alphabet[rng.usize(..alphabet.len())]).collect()
}

fn for_many_seeds(property: impl Fn(&mut Rng)) {
    (0..3000).for_each(|seed| property(&mut Rng::with_seed(seed)));
}

#[test]
fn doubling_each_dollar_protects_any_text() {
    for_many_seeds(|rng| {
        let text = random_text(rng, SYNTAX, 30);
        assert_eq!(with("value", &text.replace('$', "$$")), Ok(text));
    });
}

#[test]
fn any_text_expands_or_is_refused_on_one_of_its_lines() {
    for_many_seeds(|rng| {
        let text = format!("${{V{}}}", random_text(rng, SYNTAX, 12));
        if let Err(error) = with(&random_text(rng, SYNTAX, 6), &text) {
            assert!((1..=text.lines().count()).contains(&error.line), "{text}");
        }
    });
}

/// A random template, and what it must give when `V` is `value`.
fn template(rng: &mut Rng, value: &str, depth: usize) -> (String, String) {
    let piece = |rng: &mut Rng| match rng.u8(..if depth == 0 { 4 } else { 7 }) {
        0 => {
            let plain = random_text(rng, "ab{:\"é\n ", 4);
            (plain.clone(), plain)
        }
        1 => ("$$".into(), "$".into()),
        2 => ("${V}".into(), value.into()),
        3 => ("${#V}".into(), value.len().to_string()),
        form => {
            let (inner, result) = template(rng, value, depth - 1);
            let operator = rng.choice([":=", ":-", "=", ":?", ":+"]).unwrap();
            match form {
                4 => (format!("${{UNSET{operator}{inner}}}"), result),
                5 => (format!("${{V{operator}{inner}}}"), if value.is_empty() { result } else { value.into() }),
                _ => (format!("${{V//V/{inner}}}"), value.split('V').collect::<Vec<_>>().join(&result)),
            }
        }
    };
    (0..rng.usize(..4)).map(|_| piece(rng)).unzip()
}

#[test]
fn templates_compose_and_values_are_never_scanned_again() {
    for_many_seeds(|rng| {
        let value = random_text(rng, SYNTAX, 8);
        let (text, result) = template(rng, &value, 3);
        assert_eq!(with(&value, &text), Ok(result), "{text} with {value}");
    });
}

fn matches_by_backtracking(pattern: &[char], text: &[char]) -> bool {
    match pattern {
        [] => text.is_empty(),
        ['*', rest @ ..] => (0..=text.len()).any(|skipped| matches_by_backtracking(rest, &text[skipped..])),
        [wanted, rest @ ..] => {
            text.first().is_some_and(|c| *wanted == '?' || wanted == c) && matches_by_backtracking(rest, &text[1..])
        }
    }
}

#[test]
fn trimming_agrees_with_trying_every_cut() {
    for_many_seeds(|rng| {
        let value = random_text(rng, "aé/", 7);
        let pattern = format!("{}{}", rng.choice(['a', '*', '?']).unwrap(), random_text(rng, "aé/*?", 3));
        let matches =
            |part: &str| matches_by_backtracking(&Vec::from_iter(pattern.chars()), &Vec::from_iter(part.chars()));
        let cuts = || (0..=value.len()).filter_map(|at| value.split_at_checked(at));
        let tails = || cuts().filter(|(head, _)| matches(head)).map(|(_, tail)| tail);
        let heads = || cuts().filter(|(_, tail)| matches(tail)).map(|(head, _)| head);
        for (operator, kept) in
            [("#", tails().next()), ("##", tails().next_back()), ("%", heads().next_back()), ("%%", heads().next())]
        {
            let text = format!("${{V{operator}{pattern}}}");
            assert_eq!(with(&value, &text).as_deref(), Ok(kept.unwrap_or(&value)), "{text} with {value}");
        }
    });
}
