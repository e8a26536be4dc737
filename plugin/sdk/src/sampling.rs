//! PC sampling, and the buffers that deliver its samples.

use std::ffi::{c_int, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::abi::{
    self, AsyncCorrelationId, BufferCallback, ConfigurationsCallback, HostTrapSample, Pc,
    RecordHeader, SamplingConfiguration, Status, StochasticSample,
};
use crate::functions::functions;
use crate::{Error, Sdk};

functions! {
    query_pc_sampling_agent_configurations(u64, ConfigurationsCallback, *mut c_void) -> Status;
    configure_pc_sampling_service(u64, u64, u32, u32, u64, u64, c_int) -> Status;
    create_buffer(u64, usize, usize, u32, BufferCallback, *mut c_void, *mut u64) -> Status;
    create_callback_thread(*mut u64) -> Status;
    assign_callback_thread(u64, u64) -> Status;
    flush_buffer(u64) -> Status;
}

/// A valid sample, by either method.
#[derive(Clone, Copy, Debug)]
pub struct PcSample {
    /// When.
    pub time: u64,
    /// Where. The offset is from the object's load base, or absolute if its id is 0.
    pub pc: Pc,
    /// The sampled dispatch; 0 if unknown.
    pub dispatch_id: u64,
    /// That of the launching call; 0 if unknown.
    pub correlation: AsyncCorrelationId,
    /// What the wave was doing.
    pub issue: Issue,
}

/// Whether a sampled wave issued its instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Issue {
    /// Host-trap sampling does not tell.
    Unknown,
    /// It did.
    Issued,
    /// It did not, for the reason with this number of the SDK's.
    Stalled(u8),
}

/// The samples of one delivery. `None` is one that is invalid, or of a kind unknown here.
pub struct Samples<'a>(std::slice::Iter<'a, *const RecordHeader>);

impl Iterator for Samples<'_> {
    type Item = Option<PcSample>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        // SAFETY: only `deliver` makes one, from headers that live as long as the slice.
        self.0.next().map(|header| unsafe { read_sample(&**header) })
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.0.size_hint()
    }
}

impl ExactSizeIterator for Samples<'_> {}

/// # Safety
/// The header's payload is a record of its category and kind.
#[inline]
unsafe fn read_sample(header: &RecordHeader) -> Option<PcSample> {
    let sample = |time, pc, dispatch_id, correlation, issue| {
        Some(PcSample { time, pc, dispatch_id, correlation, issue })
    };
    match (header.category, header.kind) {
        (abi::buffer::CATEGORY_PC_SAMPLING, abi::sample_kind::HOST_TRAP_V0_SAMPLE) => {
            // SAFETY: the caller's promise.
            let raw: HostTrapSample = unsafe { abi::read_sized(header.payload) };
            sample(raw.timestamp, raw.pc, raw.dispatch_id, raw.correlation_id, Issue::Unknown)
        }
        (abi::buffer::CATEGORY_PC_SAMPLING, abi::sample_kind::STOCHASTIC_V0_SAMPLE) => {
            // SAFETY: the caller's promise.
            let raw: StochasticSample = unsafe { abi::read_sized(header.payload) };
            let issue = match raw.wave_issued & StochasticSample::ISSUED_MASK {
                0 => Issue::Stalled((raw.snapshot & StochasticSample::REASON_MASK) as u8),
                _ => Issue::Issued,
            };
            sample(raw.timestamp, raw.pc, raw.dispatch_id, raw.correlation_id, issue)
        }
        _ => None,
    }
}

/// Takes the samples of one buffer.
pub trait SampleReceiver: Sync {
    /// Runs on the buffer's own thread, while its producers spin: copy and return, and never flush.
    /// `dropped` is the number of records that the buffer has lost since it was made.
    fn receive(&self, samples: Samples<'_>, dropped: u64);
}

unsafe extern "C" fn deliver<R: SampleReceiver>(
    _context: u64,
    _buffer: u64,
    headers: *const *const RecordHeader,
    count: usize,
    receiver: *mut c_void,
    dropped: u64,
) {
    // SAFETY: the SDK passes `count` headers, and the receiver that `sample_buffer` gave it.
    let (headers, receiver) = unsafe {
        let headers = if count == 0 { &[] } else { std::slice::from_raw_parts(headers, count) };
        (headers, &*receiver.cast::<R>())
    };
    // A panic must not reach the SDK; the panic hook has already reported it.
    let _ = catch_unwind(AssertUnwindSafe(|| receiver.receive(Samples(headers.iter()), dropped)));
}

/// A lossless buffer of samples.
#[derive(Clone, Copy, Debug)]
pub struct SampleBuffer {
    handle: u64,
    flush: unsafe extern "C" fn(u64) -> Status,
}

impl Sdk {
    /// The ways in which a GPU can be sampled now; maybe none.
    pub fn sampling_configurations(&self, agent: u64) -> Result<Vec<SamplingConfiguration>, Error> {
        unsafe extern "C" fn collect(
            configurations: *const SamplingConfiguration,
            count: usize,
            into: *mut c_void,
        ) -> Status {
            // SAFETY: the SDK passes `count` of them, and `into` is the vector below.
            unsafe {
                // A later SDK's may be larger.
                let nth = |index| configurations.byte_add(index * (*configurations).size as usize);
                let all = (0..count).map(|index| nth(index).read());
                (*into.cast::<Vec<SamplingConfiguration>>()).extend(all);
            }
            abi::status::SUCCESS
        }
        let query = Functions::resolve(self.library())?.query_pc_sampling_agent_configurations;
        let mut configurations = Vec::<SamplingConfiguration>::new();
        // SAFETY: the callback runs before the call returns, while `configurations` lives.
        self.check(unsafe { query(agent, collect, (&raw mut configurations).cast()) })?;
        Ok(configurations)
    }

    /// A buffer of `bytes`, with a thread of its own that delivers it whenever it is half full.
    /// The SDK takes about 34 times that much memory. Samples name no GPU, so give each its own.
    pub fn sample_buffer<R: SampleReceiver>(
        &self,
        context: u64,
        bytes: usize,
        receiver: &'static R,
    ) -> Result<SampleBuffer, Error> {
        let functions = Functions::resolve(self.library())?;
        let receiver = std::ptr::from_ref(receiver).cast_mut().cast();
        let policy = abi::buffer::POLICY_LOSSLESS;
        let (mut handle, mut thread) = (0, 0);
        // SAFETY: both handles are valid for the write, and `receiver` is an `R` for ever.
        unsafe {
            let create = functions.create_buffer;
            let into = &raw mut handle;
            self.check(create(context, bytes, bytes / 2, policy, deliver::<R>, receiver, into))?;
            self.check((functions.create_callback_thread)(&raw mut thread))?;
            self.check((functions.assign_callback_thread)(handle, thread))?;
        }
        Ok(SampleBuffer { handle, flush: functions.flush_buffer })
    }

    /// Has a GPU sampled into `buffer` every `interval`, by the method and unit of one of its
    /// [configurations](Self::sampling_configurations).
    pub fn sample(
        &self,
        context: u64,
        agent: u64,
        configuration: &SamplingConfiguration,
        interval: u64,
        buffer: SampleBuffer,
    ) -> Result<(), Error> {
        let configure = Functions::resolve(self.library())?.configure_pc_sampling_service;
        let SamplingConfiguration { method, unit, .. } = *configuration;
        // SAFETY: the SDK checks every handle and value.
        self.check(unsafe { configure(context, agent, method, unit, interval, buffer.handle, 0) })
    }

    /// Delivers what the buffer and the runtime hold, and waits for that. Nothing else does so
    /// before the buffer is half full, not even the process's exit.
    pub fn flush(&self, buffer: SampleBuffer) -> Result<(), Error> {
        // SAFETY: the SDK checks the handle.
        self.check(unsafe { (buffer.flush)(buffer.handle) })
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;

    use super::*;

    type Seen = Mutex<Vec<Option<(u64, u64, Issue)>>>;

    impl SampleReceiver for Seen {
        fn receive(&self, samples: Samples<'_>, _: u64) {
            let brief = |sample: PcSample| (sample.time, sample.dispatch_id, sample.issue);
            self.lock().unwrap().extend(samples.map(|sample| sample.map(brief)));
        }
    }

    #[test]
    fn each_kind_of_record_is_read() {
        let trap = HostTrapSample { size: 88, timestamp: 1, dispatch_id: 7, ..Default::default() };
        let stochastic = |timestamp, wave_issued| StochasticSample {
            size: 104,
            timestamp,
            dispatch_id: 8,
            wave_issued,
            snapshot: 0xffff_fff3,
            ..Default::default()
        };
        let (issued, stalled) = (stochastic(2, 0b11), stochastic(3, 0b10));
        let header = |kind, payload| RecordHeader { category: 2, kind, payload };
        let headers = [
            header(2, (&raw const trap).cast()),
            header(3, (&raw const issued).cast()),
            header(1, std::ptr::from_ref(&8_u64).cast()),
            header(3, (&raw const stalled).cast()),
            header(9, std::ptr::null()),
        ];
        let pointers = headers.each_ref().map(std::ptr::from_ref);
        let seen = Seen::default();
        // SAFETY: the records are as the SDK passes them.
        unsafe {
            deliver::<Seen>(0, 0, pointers.as_ptr(), 5, (&raw const seen).cast_mut().cast(), 0)
        };
        let expected = [
            Some((1, 7, Issue::Unknown)),
            Some((2, 8, Issue::Issued)),
            None,
            Some((3, 8, Issue::Stalled(3))),
            None,
        ];
        assert_eq!(*seen.lock().unwrap(), expected);
    }
}
