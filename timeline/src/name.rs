//! Shared text that is cheap to copy, hash and compare.

use std::fmt;
use std::hash::{BuildHasher, Hash, Hasher};
use std::ops::Deref;
use std::sync::Arc;

use foldhash::quality::FixedState;

/// Text with its hash. It is counted by reference, so no table grows with a program's endless names.
#[derive(Clone)]
pub struct Name {
    text: Arc<str>,
    hash: u64,
}

fn hash_of(text: &str) -> u64 {
    FixedState::default().hash_one(text)
}

impl Name {
    /// Copies `text`. [`Names`] avoids the copy for text that repeats.
    pub fn new(text: &str) -> Self {
        Self { text: text.into(), hash: hash_of(text) }
    }

    /// The text.
    pub fn as_str(&self) -> &str {
        &self.text
    }
}

impl Deref for Name {
    type Target = str;

    fn deref(&self) -> &str {
        &self.text
    }
}

impl PartialEq for Name {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.text, &other.text) || (self.hash == other.hash && self.text == other.text)
    }
}

impl Eq for Name {}

impl PartialOrd for Name {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Name {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        self.text.cmp(&other.text)
    }
}

impl Hash for Name {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.hash);
    }
}

impl fmt::Display for Name {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text.fmt(formatter)
    }
}

impl fmt::Debug for Name {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text.fmt(formatter)
    }
}

/// Interns text in a cache of fixed size: a name that recurs is allocated once.
pub struct Names {
    slots: Box<[Option<Name>]>,
}

impl Names {
    const SLOTS: usize = 4096;
    /// Longer text is not kept, which bounds the cache at 4 MiB.
    const LONGEST: usize = 1024;

    /// The name for `text`.
    pub fn intern(&mut self, text: &str) -> Name {
        let hash = hash_of(text);
        let slot = &mut self.slots[hash as usize % Self::SLOTS];
        if let Some(name) = slot.as_ref().filter(|name| name.hash == hash && name.as_str() == text)
        {
            return name.clone();
        }
        let name = Name { text: text.into(), hash };
        if text.len() <= Self::LONGEST {
            *slot = Some(name.clone());
        }
        name
    }
}

impl Default for Names {
    fn default() -> Self {
        Self { slots: vec![None; Self::SLOTS].into() }
    }
}
