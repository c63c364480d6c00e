//! Hints for a name that does not exist.

/// The most names that a hint lists.
const MOST_LISTED: usize = 12;
const MOST_SUGGESTED: usize = 3;

/// Names those of `known` that are close to `wrong`, or else says which there are. `plural` is what they are.
pub(crate) fn hint(wrong: &str, known: &[impl AsRef<str>], plural: &str) -> String {
    let mut close: Vec<_> =
        known.iter().filter_map(|name| Some((distance(wrong, name.as_ref())?, name.as_ref()))).collect();
    close.sort_by_key(|&(distance, _)| distance);
    let close: Vec<_> = close.iter().take(MOST_SUGGESTED).map(|(_, name)| format!("`{name}`")).collect();
    match close.as_slice() {
        [] => format!("the {plural} are {}", listing(known)),
        [only] => format!("did you mean {only}?"),
        [others @ .., last] => format!("did you mean {} or {last}?", others.join(", ")),
    }
}

/// The first few of `names`, and how many more there are.
pub(crate) fn listing(names: &[impl AsRef<str>]) -> String {
    let listed: Vec<_> = names.iter().take(MOST_LISTED).map(|name| format!("`{}`", name.as_ref())).collect();
    match names.len() - listed.len() {
        0 => listed.join(", "),
        more => format!("{} and {more} more", listed.join(", ")),
    }
}

/// How far apart two names are, if one could be a slip for the other.
fn distance(wrong: &str, name: &str) -> Option<usize> {
    let (wrong, name) = (wrong.to_lowercase(), name.to_lowercase());
    let edits = strsim::osa_distance(&wrong, &name);
    let shorter = wrong.len().min(name.len());
    if shorter >= 3 && (name.contains(&wrong) || wrong.contains(&name)) {
        // A missing or extra part, however long, is a likely slip.
        return Some(edits.min(2));
    }
    (edits <= wrong.len() / 3).then_some(edits)
}
