//! Plays what threads do.

use std::cmp::Reverse;

use roctap_timeline::{
    Argument, Call, Category, CorrelationId, Event, Interval, Name, Notice, Oddity, Sink, ThreadId,
    Timestamp, Transfer, Value,
};

use super::{Player, known_thread};
use crate::Error;
use crate::store::{DetailsId, Function, HostRow, Role};

/// A range that has begun.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Open {
    Pushed(ThreadId),
    Started(u64),
}

impl<S: Sink> Player<'_, S> {
    #[inline]
    pub(super) fn host(&mut self, row: &HostRow) -> Result<(), Error> {
        let function = &self.loaded.tables.functions[row.function as usize];
        let thread = known_thread(row.thread).unwrap_or(self.loaded.process().main_thread());
        let time = Timestamp(row.start);
        match function.role {
            Role::Call(category) => self.call(row, function, category, thread)?,
            Role::PushedRange | Role::StartedRange => self.range(row, function, thread)?,
            Role::Mark => {
                let text = self.text(row, function)?;
                self.timeline.mark(thread, time, text);
            }
            Role::Transfer => self.transfer(row, function, thread)?,
            Role::Notice => {
                let notice =
                    Notice { time, text: self.text(row, function)?, lost_events: row.correlation };
                self.timeline.emit(&Event::Notice(&notice));
            }
        }
        self.ordinal += 1;
        Ok(())
    }

    fn text(&mut self, row: &HostRow, function: &Function) -> Result<Name, Error> {
        let text = self.details.text(row.details)?;
        Ok(if text.is_empty() { function.name.clone() } else { text })
    }

    #[inline]
    fn call(
        &mut self,
        row: &HostRow,
        function: &Function,
        category: Category,
        thread: ThreadId,
    ) -> Result<(), Error> {
        let mut call =
            Call::new(category, function.name.clone(), thread, Interval::new(row.start, row.end));
        call.correlation = CorrelationId::new(row.correlation);
        if row.details != DetailsId::NONE {
            (call.arguments, call.stream) = self.details.arguments(row.details)?;
        }
        if !function.unfinished && self.joined.peek().is_none_or(|work| work.order != self.ordinal)
        {
            self.timeline.call(call);
            return Ok(());
        }
        self.timeline.begin_call(call);
        self.launch_joined(thread)?;
        if function.unfinished {
            self.timeline.abandon_calls(thread, Timestamp(row.end));
        } else {
            self.timeline.end_call(thread, Timestamp(row.end), []);
        }
        Ok(())
    }

    fn range(&mut self, row: &HostRow, function: &Function, thread: ThreadId) -> Result<(), Error> {
        let (Interval { start, end }, _) =
            Interval::new(row.start, row.end).repaired(Timestamp(self.now));
        let (text, correlation) = (self.text(row, function)?, CorrelationId::new(row.correlation));
        let crosses = self.crossing.next_if(|range| range.0 == self.ordinal)?.is_some();
        let open = if function.role == Role::PushedRange && !crosses {
            self.timeline.push_range(thread, start, text, correlation);
            Open::Pushed(thread)
        } else {
            self.timeline.start_range(self.ordinal, thread, start, text, correlation);
            Open::Started(self.ordinal)
        };
        // What is left open, the timeline marks as unfinished when it closes.
        if !function.unfinished || self.loaded.span.is_some_and(|span| end < span.end) {
            self.open.push(Reverse((end.0, open)));
        }
        self.launch_joined(thread)
    }

    fn transfer(
        &mut self,
        row: &HostRow,
        function: &Function,
        thread: ThreadId,
    ) -> Result<(), Error> {
        let (mut arguments, _) = self.details.arguments(row.details)?;
        let bytes = arguments.extract_if(.., |argument| argument.key == "bytes").next();
        let (interval, mut oddities) =
            Interval::new(row.start, row.end).repaired(Timestamp(self.now));
        if function.unfinished {
            oddities |= Oddity::Unfinished;
        }
        self.timeline.emit(&Event::Transfer(&Transfer {
            name: function.name.clone(),
            thread,
            interval,
            bytes: if let Some(Argument { value: Value::Unsigned(bytes), .. }) = bytes {
                bytes
            } else {
                0
            },
            correlation: CorrelationId::new(row.correlation),
            arguments,
            oddities,
        }));
        Ok(())
    }

    pub(super) fn end_range(&mut self, open: Open, end: Timestamp) {
        match open {
            Open::Pushed(thread) => {
                self.timeline.pop_range(thread, end);
            }
            Open::Started(key) => _ = self.timeline.stop_range(key, end),
        }
    }
}
