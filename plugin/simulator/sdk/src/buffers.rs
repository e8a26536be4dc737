//! Buffers of PC samples. Only the watermark and a flush deliver one; there is no timer.

use std::ffi::c_void;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::sync::{LazyLock, Mutex, MutexGuard, OnceLock, PoisonError};

use roctap_sdk::abi::{BufferCallback, RecordHeader, Status, StochasticSample, buffer, status};

use crate::{
    ERROR_BUFFER_NOT_FOUND, ERROR_FINALIZED, answer, contexts, poison, random_base, registration,
    require,
};

/// Room for a record of any kind, which starts with its size.
pub(crate) type Payload = [u64; size_of::<StochasticSample>() / 8];
/// The GPU's runtime hands samples on in batches of this many.
const BATCH: usize = 512;

#[derive(Clone, Copy)]
pub(crate) struct Record {
    pub(crate) kind: u32,
    pub(crate) payload: Payload,
}

#[derive(Clone, Copy)]
struct Receiver {
    context: u64,
    buffer: u64,
    callback: BufferCallback,
    data: usize,
}

impl Receiver {
    fn deliver(self, mut records: Vec<Record>) {
        let header = |record: &Record| RecordHeader {
            category: buffer::CATEGORY_PC_SAMPLING,
            kind: record.kind,
            payload: record.payload.as_ptr().cast(),
        };
        let headers: Vec<_> = records.iter().map(header).collect();
        let list: Vec<_> = headers.iter().map(std::ptr::from_ref).collect();
        let data = self.data as *mut c_void;
        // SAFETY: the tool's callback, with its data and that many headers.
        unsafe { (self.callback)(self.context, self.buffer, list.as_ptr(), list.len(), data, 0) };
        poison(&mut records);
    }
}

#[derive(Default)]
struct Contents {
    /// Samples that the GPU's runtime still holds.
    held: Vec<Record>,
    buffered: Vec<Record>,
    bytes: usize,
}

pub(crate) struct Buffer {
    receiver: Receiver,
    watermark: usize,
    contents: Mutex<Contents>,
    thread: OnceLock<SyncSender<Vec<Record>>>,
}

static BUFFERS: Mutex<Vec<&Buffer>> = Mutex::new(Vec::new());
static BASE: LazyLock<u64> = LazyLock::new(random_base);

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) fn find(handle: u64) -> Result<&'static Buffer, Status> {
    locked(&BUFFERS).get(handle.wrapping_sub(*BASE) as usize).copied().ok_or(ERROR_BUFFER_NOT_FOUND)
}

impl Buffer {
    pub(crate) fn add(&self, records: impl Iterator<Item = Record>) {
        let mut contents = locked(&self.contents);
        for record in records {
            contents.held.push(record);
            if contents.held.len() >= BATCH {
                self.take_held(&mut contents);
            }
        }
    }

    /// Newest first, so that nothing arrives in order.
    fn take_held(&self, contents: &mut Contents) {
        while let Some(record) = contents.held.pop() {
            contents.bytes += record.payload[0] as usize;
            contents.buffered.push(record);
            if contents.bytes >= self.watermark {
                self.deliver(contents);
            }
        }
    }

    /// Blocks the producer until the callback has returned.
    fn deliver(&self, contents: &mut Contents) {
        let (receiver, records) = (self.receiver, std::mem::take(&mut contents.buffered));
        contents.bytes = 0;
        if records.is_empty() {
            return;
        }
        if registration::is_forked_child() {
            return receiver.deliver(records);
        }
        let thread = self.thread.get_or_init(|| {
            let (sender, batches) = sync_channel::<Vec<Record>>(0);
            let batches = batches.into_iter().filter(|batch| !batch.is_empty());
            std::thread::spawn(move || batches.for_each(|batch| receiver.deliver(batch)));
            sender
        });
        // The thread takes the empty batch only when it is done with the first.
        let _ = thread.send(records).and_then(|()| thread.send(Vec::new()));
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rocprofiler_create_buffer(
    context: u64,
    size: usize,
    watermark: usize,
    policy: u32,
    callback: BufferCallback,
    data: *mut c_void,
    handle: &mut u64,
) -> Status {
    answer(|| {
        registration::initializing_tool()?;
        contexts::index(context)?;
        require(*handle == 0, status::ERROR_SERVICE_ALREADY_CONFIGURED)?;
        require(policy == buffer::POLICY_LOSSLESS, status::ERROR_NOT_IMPLEMENTED)?;
        let mut buffers = locked(&BUFFERS);
        *handle = *BASE + buffers.len() as u64;
        buffers.push(Box::leak(Box::new(Buffer {
            receiver: Receiver { context, buffer: *handle, callback, data: data as usize },
            watermark: watermark.min(size),
            contents: Mutex::default(),
            thread: OnceLock::new(),
        })));
        Ok(())
    })
}

/// Every buffer has a thread of its own anyway.
#[unsafe(no_mangle)]
extern "C" fn rocprofiler_create_callback_thread(thread: &mut u64) -> Status {
    *thread = 1;
    answer(|| registration::initializing_tool().map(drop))
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_assign_callback_thread(buffer: u64, _thread: u64) -> Status {
    answer(|| registration::initializing_tool().and_then(|_| find(buffer)).map(drop))
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_flush_buffer(handle: u64) -> Status {
    answer(|| {
        require(!registration::is_finalized(), ERROR_FINALIZED)?;
        let buffer = find(handle)?;
        let mut contents = locked(&buffer.contents);
        buffer.take_held(&mut contents);
        buffer.deliver(&mut contents);
        Ok(())
    })
}
