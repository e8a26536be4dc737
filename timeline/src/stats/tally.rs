//! Sums by key, for a bounded number of keys.

use std::hash::Hash;

use foldhash::HashMap;

/// Sums by key. Keys that first appear after [`Self::MOST_KEYS`] others share one sum.
pub struct Tally<K, V> {
    known: HashMap<K, V>,
    rest: Option<V>,
}

impl<K, V> Default for Tally<K, V> {
    fn default() -> Self {
        Self { known: HashMap::default(), rest: None }
    }
}

impl<K: Clone + Eq + Hash, V: Default> Tally<K, V> {
    /// Far above any program's kernels; reached by ranges named after a request or a step.
    pub const MOST_KEYS: usize = 100_000;

    pub(super) fn entry(&mut self, key: &K) -> &mut V {
        let full = self.known.len() >= Self::MOST_KEYS;
        if !self.known.contains_key(key) && !full {
            self.known.insert(key.clone(), V::default());
        }
        self.known.get_mut(key).unwrap_or_else(|| self.rest.get_or_insert_default())
    }

    /// Every sum, in no order. The shared one has no key.
    pub fn iter(&self) -> impl Iterator<Item = (Option<&K>, &V)> {
        let known = self.known.iter().map(|(key, sum)| (Some(key), sum));
        known.chain(self.rest.iter().map(|sum| (None, sum)))
    }
}
