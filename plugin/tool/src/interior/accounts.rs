//! Counts what became of every sample and thread trace.

use std::path::Path;
use std::sync::atomic::Ordering;

use roctap_timeline::{Event, Name, Notice, Sample, Sink, ThreadTraceSummary, Timeline, Timestamp};

use super::{SAMPLING, THREAD_TRACING, locked, samples};
use crate::guest::say;
use crate::plugin;

/// Losses are shown in the trace at most this often.
const NOTICE_PERIOD_NANOS: u64 = 100_000_000;

#[derive(Default)]
pub(super) struct Accounts {
    samples: u64,
    samples_without_kernel: u64,
    samples_without_code: u64,
    /// The lost samples that the trace shows, and when it last showed any.
    shown_losses: (u64, u64),
    pub(super) traces_selected: u64,
    traces_saved: u64,
    traces_decoded: u64,
    traces_partial: u64,
}

fn notice(timeline: &mut Timeline<impl Sink>, text: &str, lost_events: u64) {
    let (time, text) = (Timestamp(plugin::now()), Name::new(text));
    timeline.emit(&Event::Notice(&Notice { time, text, lost_events }));
}

impl Accounts {
    /// Puts them on the timeline.
    pub(super) fn add_samples(&mut self, samples: &[Sample], timeline: &mut Timeline<impl Sink>) {
        for sample in samples {
            self.samples_without_kernel += u64::from(!timeline.sample(sample));
            let is_absolute = sample.location.address.is_none_or(|(object, _)| object == 0);
            self.samples_without_code += u64::from(is_absolute);
        }
        if self.samples == 0 {
            locked(&samples::DESCRIPTIONS).iter().for_each(|text| notice(timeline, text, 0));
        }
        self.samples += samples.len() as u64;
    }

    pub(super) fn note_losses(&mut self, timeline: &mut Timeline<impl Sink>) {
        if plugin::now().saturating_sub(self.shown_losses.1) >= NOTICE_PERIOD_NANOS {
            self.show_losses(timeline);
        }
    }

    fn show_losses(&mut self, timeline: &mut Timeline<impl Sink>) {
        let total = samples::LOST.load(Ordering::Relaxed);
        let lost = total - self.shown_losses.0;
        if lost > 0 {
            self.shown_losses = (total, plugin::now());
            notice(timeline, &format!("{lost} PC samples lost: they came too fast"), lost);
        }
    }

    pub(super) fn add_trace(&mut self, is_saved: bool, summary: Option<&ThreadTraceSummary>) {
        self.traces_saved += u64::from(is_saved);
        self.traces_decoded += u64::from(summary.is_some());
        self.traces_partial += u64::from(summary.is_some_and(|summary| summary.partial));
    }

    /// Says the totals, and shows those of the samples in the trace too.
    pub(super) fn close(&mut self, folder: &Path, timeline: &mut Timeline<impl Sink>) {
        if SAMPLING.load(Ordering::SeqCst) {
            self.show_losses(timeline);
            let loss = match self.shown_losses.0 {
                0 => "none lost".to_owned(),
                lost => format!("{lost} LOST (raise --pc-sampling-interval)"),
            };
            let text = format!(
                "{} PC samples ({} in no known kernel, {} in no known code); {} more were invalid, {loss}",
                self.samples,
                self.samples_without_kernel,
                self.samples_without_code,
                samples::INVALID.load(Ordering::Relaxed),
            );
            notice(timeline, &text, 0);
            say(text);
        }
        match self.traces_selected {
            _ if !THREAD_TRACING.load(Ordering::SeqCst) => {}
            0 => say("no thread trace: no dispatch was selected"),
            selected => say(format_args!(
                "{selected} thread traces: {} saved in {}, {} decoded ({} partial)",
                self.traces_saved,
                folder.display(),
                self.traces_decoded,
                self.traces_partial
            )),
        }
    }
}
