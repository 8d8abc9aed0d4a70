//! Removes a prefix or suffix that matches a pattern, in which `*` is any text and `?` one character.

#[derive(Clone, Copy)]
pub enum Side {
    Start,
    End,
}

#[derive(Clone, Copy)]
pub enum Extent {
    Shortest,
    Longest,
}

/// Takes time in proportion to the two lengths multiplied, whatever the pattern.
pub fn trim<'a>(value: &'a str, pattern: &str, side: Side, extent: Extent) -> &'a str {
    match side {
        Side::Start => &value[matched_bytes(value.chars(), pattern.chars(), extent)..],
        Side::End => &value[..value.len() - matched_bytes(value.chars().rev(), pattern.chars().rev(), extent)],
    }
}

fn matched_bytes(value: impl Iterator<Item = char>, pattern: impl Iterator<Item = char>, extent: Extent) -> usize {
    let value: Vec<char> = value.collect();
    // `matches[n]`: the pattern so far matches exactly the first `n` characters.
    let mut matches = vec![false; value.len() + 1];
    matches[0] = true;
    for wanted in pattern {
        if wanted == '*' {
            matches.iter_mut().skip_while(|matched| !**matched).for_each(|matched| *matched = true);
        } else {
            for (n, &found) in value.iter().enumerate().rev() {
                matches[n + 1] = matches[n] && (wanted == '?' || wanted == found);
            }
            matches[0] = false;
        }
    }
    let characters = match extent {
        Extent::Shortest => matches.iter().position(|&matched| matched),
        Extent::Longest => matches.iter().rposition(|&matched| matched),
    };
    value[..characters.unwrap_or(0)].iter().map(|c| c.len_utf8()).sum()
}
