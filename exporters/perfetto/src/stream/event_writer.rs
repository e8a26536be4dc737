//! The fields of one event.

use roctap_timeline::Name;

use super::{Stream, Table};
use crate::wire::{self, field};

/// Appends the fields of one event.
pub(crate) struct EventWriter<'a> {
    pub(super) stream: &'a mut Stream,
    pub(super) packet: usize,
    pub(super) payload: usize,
}

impl EventWriter<'_> {
    #[inline(always)]
    pub(crate) fn number(&mut self, field: u32, value: u64) -> &mut Self {
        wire::number(&mut self.stream.body, field, value);
        self
    }

    #[inline(always)]
    pub(crate) fn fixed64(&mut self, field: u32, value: u64) -> &mut Self {
        wire::fixed64(&mut self.stream.body, field, value);
        self
    }

    #[inline]
    pub(crate) fn bytes(&mut self, field: u32, value: &[u8]) -> &mut Self {
        wire::bytes(&mut self.stream.body, field, value);
        self
    }

    /// All the fields of `message`.
    #[inline]
    pub(crate) fn message(&mut self, message: &impl prost::Message) {
        message.encode_raw(&mut self.stream.body);
    }

    #[inline]
    pub(crate) fn category(&mut self, category: &'static str) -> &mut Self {
        let iid = self.stream.intern_word(Table::Categories, category);
        self.number(field::CATEGORY_IID, iid)
    }

    /// A name that recurs.
    #[inline]
    pub(crate) fn name(&mut self, name: &Name) -> &mut Self {
        let iid = self.stream.intern(Table::EventNames, name);
        self.number(field::NAME_IID, iid)
    }

    pub(crate) fn fixed_name(&mut self, name: &'static str) -> &mut Self {
        let iid = self.stream.intern_word(Table::EventNames, name);
        self.number(field::NAME_IID, iid)
    }

    /// A name that may never come again; deflate takes care of it if it does.
    #[inline]
    pub(crate) fn passing_name(&mut self, name: &str) -> &mut Self {
        self.bytes(field::NAME, name.as_bytes())
    }

    #[inline(always)]
    fn annotation(&mut self, key: &'static str, value: impl FnOnce(&mut Vec<u8>)) -> &mut Self {
        let key = self.stream.intern_word(Table::ArgumentNames, key);
        let annotation = wire::open(&mut self.stream.body, field::ANNOTATION);
        wire::number(&mut self.stream.body, field::ANNOTATION_NAME_IID, key);
        value(&mut self.stream.body);
        wire::close(&mut self.stream.body, annotation);
        self
    }

    /// An argument whose value is a varint in `field`.
    #[inline]
    pub(crate) fn argument(&mut self, key: &'static str, field: u32, value: u64) -> &mut Self {
        self.annotation(key, |out| wire::number(out, field, value))
    }

    /// An unsigned argument, if it has a value.
    #[inline]
    pub(crate) fn unsigned(
        &mut self,
        key: &'static str,
        value: impl Into<Option<u64>>,
    ) -> &mut Self {
        match value.into() {
            Some(value) => self.argument(key, field::UNSIGNED, value),
            None => self,
        }
    }

    /// An argument whose text recurs.
    pub(crate) fn text(&mut self, key: &'static str, value: &Name) -> &mut Self {
        let iid = self.stream.intern(Table::ArgumentValues, value);
        self.argument(key, field::TEXT_IID, iid)
    }

    pub(crate) fn passing_text(&mut self, key: &'static str, value: impl ToString) -> &mut Self {
        self.annotation(key, |out| wire::bytes(out, field::TEXT, value.to_string().as_bytes()))
    }

    /// Appends the fields that `write` gives the first time, and that `cache` holds from then on.
    #[inline]
    pub(crate) fn cached(
        &mut self,
        cache: &mut Vec<u8>,
        write: impl FnOnce(&mut Self),
    ) -> &mut Self {
        if cache.is_empty() {
            let start = self.stream.body.len();
            write(self);
            cache.extend_from_slice(&self.stream.body[start..]);
            self.stream.interned_bytes += cache.len() + 96;
        } else {
            self.stream.body.extend_from_slice(cache);
        }
        self
    }
}

impl Drop for EventWriter<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        wire::close(&mut self.stream.body, self.payload);
        if self.stream.newly_interned.is_some() {
            self.stream.write_interned();
        }
        wire::close(&mut self.stream.body, self.packet);
    }
}
