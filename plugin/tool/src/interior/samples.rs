//! PC samples, from the SDK's buffers to the worker.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{LazyLock, Mutex};

use crossbeam_channel::{Receiver, Sender};
use roctap_decode::CodeObjects;
use roctap_sdk::{Error, Issue, PcSample, SampleBuffer, SampleReceiver, Samples};
use roctap_timeline::{GpuId, Sample, Timestamp, WaveState};

use super::budget::{Budget, Held};
use super::code_objects::Loaded;
use super::findings::Finding;
use super::{SAMPLING, locked};
use crate::binding::Binding;
use crate::gate::{self, Condition};
use crate::plugin;

/// The SDK takes 34 times as much for each GPU.
const BUFFER_BYTES: usize = 64 << 10;
/// Half a million samples, for the time that reading a code object's debug information takes.
const MOST_QUEUED_BYTES: usize = 16 << 20;
const BATCH: usize = 4096;

/// What is kept of a sample while it waits.
struct Raw {
    time: u64,
    offset: u64,
    dispatch_id: u64,
    code_object: u32,
    state: WaveState,
}

enum Message {
    Load(Loaded),
    Unload(u64, Timestamp),
    Samples(Option<GpuId>, Held<Raw>),
    /// Flush the buffer with this index, and then the later ones.
    Flush(usize),
    End,
}

/// Bounded by [`QUEUED`], and by the code objects that the program loads.
static QUEUE: LazyLock<(Sender<Message>, Receiver<Message>)> =
    LazyLock::new(crossbeam_channel::unbounded);
static QUEUED: Budget = Budget::new();
/// Locked during a flush, and emptied by the last.
static BUFFERS: Mutex<Vec<(&Binding, SampleBuffer)>> = Mutex::new(Vec::new());
/// How each GPU is sampled, in words.
pub(super) static DESCRIPTIONS: Mutex<Vec<String>> = Mutex::new(Vec::new());
/// The samples that the GPU marked as invalid.
pub(super) static INVALID: AtomicU64 = AtomicU64::new(0);
/// The samples for which there was no room.
pub(super) static LOST: AtomicU64 = AtomicU64::new(0);

fn send(message: Message) {
    if SAMPLING.load(Ordering::Relaxed) {
        // The receiver lives as long as the sender.
        let _ = QUEUE.0.send(message);
    }
}

/// The receiver of one GPU's samples.
struct Source {
    binding: &'static Binding,
    /// Its number is not settled before HSA starts.
    agent: u64,
    dropped_by_sdk: AtomicU64,
}

impl SampleReceiver for Source {
    fn receive(&self, samples: Samples<'_>, dropped: u64) {
        if gate::holds(Condition::Ended) {
            return;
        }
        let count = samples.len();
        let copy = |into: &mut Vec<Raw>| into.extend(samples.flatten().map(Raw::of));
        let earlier = self.dropped_by_sdk.fetch_max(dropped, Ordering::Relaxed);
        let mut lost = dropped.saturating_sub(earlier);
        match QUEUED.hold(MOST_QUEUED_BYTES, count, copy) {
            Some(valid) => {
                INVALID.fetch_add((count - valid.len()) as u64, Ordering::Relaxed);
                let gpu = self.binding.gpu(self.agent).map(|number| GpuId(number.into()));
                send(Message::Samples(gpu, valid));
            }
            None => lost += count as u64,
        }
        LOST.fetch_add(lost, Ordering::Relaxed);
    }
}

impl Raw {
    #[inline]
    fn of(sample: PcSample) -> Self {
        let stall = |reason: u8| WaveState::STALLS.get(usize::from(reason).checked_sub(1)?);
        Self {
            time: sample.time,
            offset: sample.pc.code_object_offset,
            dispatch_id: sample.dispatch_id,
            code_object: sample.pc.code_object_id.try_into().unwrap_or(u32::MAX),
            state: match sample.issue {
                Issue::Unknown => WaveState::Unknown,
                Issue::Issued => WaveState::Issued,
                Issue::Stalled(reason) => stall(reason).copied().unwrap_or(WaveState::Unknown),
            },
        }
    }
}

pub(super) fn buffer(
    binding: &'static Binding,
    context: u64,
    agent: u64,
) -> Result<SampleBuffer, Error> {
    let source = Box::leak(Box::new(Source { binding, agent, dropped_by_sdk: AtomicU64::new(0) }));
    binding.sdk.sample_buffer(context, BUFFER_BYTES, source)
}

/// Says that a GPU is sampled into `buffer`.
pub(super) fn add_buffer(binding: &'static Binding, buffer: SampleBuffer, description: String) {
    locked(&BUFFERS).push((binding, buffer));
    locked(&DESCRIPTIONS).push(description);
}

pub(super) fn add_code_object(object: &Loaded) {
    send(Message::Load(object.clone()));
}

pub(super) fn remove_code_object(id: u64) {
    send(Message::Unload(id, Timestamp(plugin::now())));
}

/// Asks for all samples taken so far. [`Finding::Flushed`] follows them.
pub(super) fn request_flush() {
    send(Message::Flush(0));
}

/// Returns whether there is such a buffer.
fn flush(index: usize) -> bool {
    let buffers = locked(&BUFFERS);
    let Some((binding, buffer)) = buffers.get(index) else { return false };
    if !binding.is_finalized() && !gate::holds(Condition::Ended) {
        // It fails only while the GPU's runtime is not up, when there is nothing to flush.
        let _ = binding.sdk.flush(*buffer);
    }
    true
}

/// Only during this SDK's call of `finalize`.
pub(super) fn flush_for_the_last_time(binding: &Binding) {
    for (_, buffer) in locked(&BUFFERS).extract_if(.., |(owner, _)| std::ptr::eq(*owner, binding)) {
        let _ = binding.sdk.flush(buffer);
    }
}

/// Ends the thread once it has passed on what is queued.
pub(super) fn end() {
    send(Message::End);
}

/// The thread's work. It ends early if the worker is gone.
pub(super) fn symbolise(worker: &Sender<Finding>) -> Option<()> {
    let mut objects = CodeObjects::default();
    let mut batch = Vec::new();
    let pass_on = |batch: &mut Vec<Sample>| match batch.is_empty() {
        true => Some(()),
        false => worker.send(Finding::Samples(std::mem::take(batch))).ok(),
    };
    loop {
        match QUEUE.1.recv().ok()? {
            Message::Load(object) => objects.insert(object.code_object()),
            Message::Unload(id, time) => objects.unload(id, time),
            Message::Samples(gpu, samples) => {
                if batch.len() + samples.len() > BATCH {
                    pass_on(&mut batch)?;
                }
                batch.reserve_exact(BATCH.saturating_sub(batch.len()));
                batch.extend(samples.iter().map(|raw| Sample {
                    time: Timestamp(raw.time),
                    gpu,
                    dispatch_id: raw.dispatch_id,
                    correlation: None,
                    location: objects.locate(
                        raw.code_object.into(),
                        raw.offset,
                        Timestamp(raw.time),
                    ),
                    state: raw.state,
                }));
            }
            // The next flush queues up behind this one's samples, which make room for its own.
            Message::Flush(index) if flush(index) => send(Message::Flush(index + 1)),
            Message::Flush(_) => {
                pass_on(&mut batch)?;
                worker.send(Finding::Flushed).ok()?;
            }
            Message::End => return pass_on(&mut batch),
        }
    }
}
