//! The worker's chores: capture windows, the SDK's leak, and steps of the wall clock.

use std::time::{Duration, Instant, SystemTime};

use roctap_timeline::{ClockPair, Timestamp, UnixNanos};

use super::translate::Translator;
use crate::capture_requests::CaptureRequests;
use crate::gate::{self, Condition};
use crate::guest::say;
use crate::plugin::{self, Plugin};
use crate::shared_ids::{self, BYTES_PER_ID};

/// A smaller change of the wall clock against the boot clock is noise of reading the two.
const CLOCK_STEP_NANOS: u64 = 1_000_000;

pub(super) struct Supervisor {
    plugin: &'static Plugin,
    started: Instant,
    last_look: Instant,
    requests: Option<CaptureRequests>,
    capture: Option<(Instant, Duration)>,
    was_open: bool,
    boot_epoch: u64,
}

fn unix_nanos() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64
}

/// The wall-clock time of the boot. A reading that was interrupted is late, so the least counts.
fn boot_epoch() -> u64 {
    let read = |_| {
        let boot = roctap_sdk::boot_nanos();
        unix_nanos().wrapping_sub(boot)
    };
    (0..3).map(read).min().unwrap_or_default()
}

pub(super) fn clock_pair() -> ClockPair {
    let (epoch, boot) = (boot_epoch(), Timestamp(plugin::now()));
    ClockPair { boot, unix: UnixNanos(epoch.wrapping_add(roctap_sdk::boot_nanos())) }
}

impl Supervisor {
    pub(super) fn new(plugin: &'static Plugin) -> Self {
        let windows = &plugin.options.windows;
        let listen = || {
            CaptureRequests::listen()
                .inspect_err(|error| say(format_args!("`roctap capture` will not work: {error}")))
                .ok()
        };
        let requests = (windows.paused || windows.is_periodic()).then(listen).flatten();
        let now = Instant::now();
        Self {
            plugin,
            started: now,
            last_look: now,
            requests,
            capture: None,
            was_open: gate::is_open(),
            boot_epoch: boot_epoch(),
        }
    }

    pub(super) fn look_around(&mut self, translator: &mut Translator) {
        let now = Instant::now();
        self.open_and_close_windows(now);
        if self.was_open != gate::is_open() && !gate::holds(Condition::Ended) {
            self.was_open = !self.was_open;
            translator.note_gate(self.was_open);
        }
        if now - self.last_look < Duration::from_millis(20) {
            return;
        }
        self.last_look = now;
        shared_ids::reconsider();
        self.check_leak(translator);
        let epoch = boot_epoch();
        if epoch.abs_diff(self.boot_epoch) > CLOCK_STEP_NANOS {
            self.boot_epoch = epoch;
            translator.note_clock(clock_pair());
        }
    }

    fn open_and_close_windows(&mut self, now: Instant) {
        let windows = &self.plugin.options.windows;
        if windows.is_periodic() {
            gate::set(Condition::OutsidePeriod, !windows.period_is_open(now - self.started));
        }
        let Some(requests) = &self.requests else { return };
        if let Some(length) = requests.pending() {
            self.capture = Some((now, length));
            gate::set(Condition::Capturing, true);
            requests.acknowledge();
        } else if self.capture.take_if(|(opened, length)| now - *opened >= *length).is_some() {
            gate::set(Condition::Capturing, false);
        }
    }

    fn check_leak(&self, translator: &mut Translator) {
        let limit = self.plugin.options.sdk_leak_limit;
        let (work, calls) = shared_ids::ids_leaked();
        // While calls are traced through the SDK, work has their ids.
        for (ids, condition, what) in [
            (calls, Condition::CallsLeaked, "HSA calls and HIP calls newer than roctap"),
            (work, Condition::WorkLeaked, "kernels, copies and allocations"),
        ] {
            if (ids * BYTES_PER_ID) >> 20 >= limit && ids > 0 && !gate::holds(condition) {
                gate::set(condition, true);
                let text = format!(
                    "{what} are no longer traced: rocprofiler-sdk has leaked {limit} MiB for them (see --sdk-leak-limit)"
                );
                say(&text);
                translator.notice(&text);
                return shared_ids::restart_work_count();
            }
        }
    }
}
