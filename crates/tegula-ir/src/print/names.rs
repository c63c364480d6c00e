//! Names that depend only on the order in which things appear in a kernel.

use std::collections::HashMap;

use cranelift_entity::{EntityRef, SecondaryMap};

/// Gives each entity of one kind its own spelling: `rows`, then `rows.1`, `rows.2` and so on.
pub(super) struct Names<K: EntityRef> {
    spellings: SecondaryMap<K, Option<String>>,
    uses: HashMap<String, usize>,
}

impl<K: EntityRef> Names<K> {
    pub(super) fn of<'a>(entities: impl IntoIterator<Item = (K, &'a String)>) -> Self {
        let mut names = Self { spellings: SecondaryMap::new(), uses: HashMap::new() };
        entities.into_iter().for_each(|(entity, name)| names.add(entity, name));
        names
    }

    pub(super) fn add(&mut self, entity: K, name: &str) {
        let earlier = self.uses.entry(name.to_owned()).or_default();
        self.spellings[entity] = Some(match *earlier {
            0 => spell(name),
            count => format!("{}.{count}", spell(name)),
        });
        *earlier += 1;
    }

    pub(super) fn contains(&self, entity: K) -> bool {
        self.spellings[entity].is_some()
    }

    pub(super) fn get(&self, entity: K) -> &str {
        self.spellings[entity].as_deref().unwrap_or("?")
    }
}

/// Quotes anything but an identifier, so that no name can pass for other text.
pub(super) fn spell(name: &str) -> String {
    let is_identifier = name.starts_with(|first: char| !first.is_numeric())
        && name.chars().all(|letter| letter.is_alphanumeric() || letter == '_');
    if is_identifier { name.to_owned() } else { format!("{name:?}") }
}
