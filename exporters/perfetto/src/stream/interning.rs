//! Text that a sequence states once and then refers to by number.

use foldhash::HashMap;
use roctap_protos::{InternedData, InternedString};
use roctap_timeline::Name;

/// The memory that interned text may take before the sequence is replaced.
const MOST_BYTES: usize = 6 << 20;
/// What an entry costs beside its text.
const ENTRY_BYTES: usize = 96;

/// A kind of interned text.
#[derive(Clone, Copy)]
pub(crate) enum Table {
    Categories,
    EventNames,
    ArgumentNames,
    ArgumentValues,
    Functions,
}

#[derive(Default)]
pub(crate) struct Interned {
    names: [HashMap<Name, u64>; 5],
    /// Categories and argument names, by the address of their text.
    words: [HashMap<(usize, usize), u64>; 5],
    last_iids: [u64; 5],
    bytes: usize,
    pub(super) unwritten: Option<InternedData>,
}

impl Interned {
    pub(crate) fn is_full(&self) -> bool {
        self.bytes > MOST_BYTES
    }

    /// Counts an entry that lasts as long as the sequence.
    pub(crate) fn remember(&mut self, bytes: usize) {
        self.bytes += bytes + ENTRY_BYTES;
    }

    #[inline]
    pub(super) fn name(&mut self, table: Table, name: &Name) -> u64 {
        if let Some(&iid) = self.names[table as usize].get(name) {
            return iid;
        }
        let iid = self.define(table, name);
        self.names[table as usize].insert(name.clone(), iid);
        iid
    }

    #[inline]
    pub(super) fn word(&mut self, table: Table, word: &'static str) -> u64 {
        let key = (word.as_ptr() as usize, word.len());
        if let Some(&iid) = self.words[table as usize].get(&key) {
            return iid;
        }
        let iid = self.define(table, word);
        self.words[table as usize].insert(key, iid);
        iid
    }

    /// Interns text without keeping it; the caller does.
    #[cold]
    pub(crate) fn define(&mut self, table: Table, text: &str) -> u64 {
        self.last_iids[table as usize] += 1;
        let iid = self.last_iids[table as usize];
        self.remember(text.len());
        let data = self.unwritten();
        let list = match table {
            Table::Categories => &mut data.event_categories,
            Table::EventNames => &mut data.event_names,
            Table::ArgumentNames => &mut data.debug_annotation_names,
            Table::ArgumentValues => &mut data.debug_annotation_string_values,
            Table::Functions => &mut data.function_names,
        };
        list.push(InternedString { iid: Some(iid), text: Some(text.to_owned()) });
        iid
    }

    /// What is defined ahead of the event under construction.
    pub(crate) fn unwritten(&mut self) -> &mut InternedData {
        self.unwritten.get_or_insert_default()
    }
}
