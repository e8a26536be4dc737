//! Thread traces: raw `.att` files, and the folders that rocprofv3 has decoded them to.

mod code_objects;
mod decoded;
mod raw;
mod runs;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use roctap_decode::{Capture, Decoder, DecoderNotFound, bare_name};
use runs::Dispatch;
pub(crate) use runs::{Run, attach, recognise};

use crate::input::Input;
use crate::play::{RecordedKernel, ThreadTrace};
use crate::store::Store;
use crate::{Error, Loaded};

/// Each holds one shader engine's bytes, and its own copy of the debug information.
const MOST_READERS: usize = 4;

/// A process that has nothing but the thread traces that are added to it.
pub(crate) fn empty_process(path: &Path) -> Result<Loaded, Error> {
    let mut loaded = Loaded::new(Store::new(path))?;
    loaded.warnings_mut().clear();
    Ok(loaded)
}

/// Decodes each dispatch of `run` and adds it to `loaded`. Fails for want of the decoder only if
/// nothing else is there to show.
pub(crate) fn load(run: &Run, loaded: &mut Loaded) -> Result<(), Error> {
    let drawn = loaded.drawn_dispatches();
    let is_new = |dispatch: &&Dispatch| dispatch.id.is_none_or(|id| !drawn.contains(&id));
    let dispatches: Vec<&Dispatch> = run.dispatches.iter().filter(is_new).collect();
    let mut kernels = loaded.kernels(dispatches.iter().filter_map(|dispatch| dispatch.id))?;
    let decoder = Decoder::find(run.options.att_library_path.as_slice());
    let kernels: Vec<_> = dispatches.iter().map(|dispatch| kernels.remove(&dispatch.id?)).collect();
    let read = read_dispatches(run, &dispatches, &kernels, &decoder);
    let (mut warnings, mut failures) = (Vec::new(), Vec::new());
    let mut traces: Vec<ThreadTrace> = Vec::new();
    for (((number, dispatch), kernel), found) in (1..).zip(dispatches).zip(kernels).zip(read) {
        let mut found = match found {
            Ok(found) => found,
            Err(error @ Error::Temporary { .. }) => return Err(error),
            Err(error) => {
                failures.push(error);
                continue;
            }
        };
        warnings.append(&mut found.warnings);
        // Only its place ties a decoded folder to a kernel trace, so the kernels must agree too.
        let kernel = kernel.filter(|kernel| {
            let same = |traced: &str| bare_name(traced) == bare_name(&kernel.name);
            run.prefix.is_some() || found.capture.kernel().is_some_and(|traced| same(&traced))
        });
        if kernel.is_none() && loaded.summary().events > 0 {
            let path = dispatch.path().display();
            warnings
                .push(format!("{path}: its kernel is not in the trace, so it is shown at the end"));
        }
        traces.push(ThreadTrace {
            capture: found.capture,
            dispatch_id: dispatch.id.or(found.dispatch_id).unwrap_or(number),
            agent: dispatch.agent,
            architecture: found.architecture,
            name: found.kernel,
            kernel,
        });
    }
    if traces.is_empty() && loaded.summary().events == 0 && !failures.is_empty() {
        return Err(failures.swap_remove(0));
    }
    if let (Err(_), [first, _, ..]) = (&decoder, &failures[..]) {
        warnings.push(format!("{first} ({} dispatches are left out)", failures.len()));
    } else {
        warnings.extend(failures.iter().map(|failure| format!("{failure} (it is left out)")));
    }
    loaded.warnings_mut().append(&mut warnings);
    loaded.add_thread_traces(traces);
    Ok(())
}

/// Reads several at a time. The SDK, too, lets its tools call the decoder from any thread.
fn read_dispatches(
    run: &Run,
    dispatches: &[&Dispatch],
    kernels: &[Option<RecordedKernel>],
    decoder: &Result<Decoder, DecoderNotFound>,
) -> Vec<Result<Found, Error>> {
    let (next, done) =
        (AtomicUsize::new(0), Mutex::new(BTreeMap::<usize, Result<Found, Error>>::new()));
    let work = || {
        let mut reader = decoder.as_ref().map(|decoder| raw::Reader::new(decoder, run));
        while let index = next.fetch_add(1, Ordering::Relaxed)
            && let Some(dispatch) = dispatches.get(index)
        {
            let name = kernels[index].as_ref().map(|kernel| kernel.name.as_str());
            let raw = match &mut reader {
                _ if dispatch.raw.is_empty() => None,
                Ok(reader) => Some(reader.read(dispatch, name)),
                Err(missing) => Some(Err(Error::file(dispatch.path(), missing))),
            };
            let found = better(raw, dispatch.decoded.as_deref());
            let mut done = done.lock().expect("no reader has panicked");
            let found = found.and_then(|mut found| {
                if let Some(other) = done.values().flatten().next() {
                    found
                        .capture
                        .store_with(&other.capture)
                        .map_err(|cause| Error::Temporary { cause })?;
                }
                Ok(found)
            });
            done.insert(index, found);
        }
    };
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    std::thread::scope(|scope| {
        for _ in 1..cores.min(MOST_READERS).min(dispatches.len()) {
            // Without a further thread, the others do its share.
            let _ = std::thread::Builder::new().spawn_scoped(scope, work);
        }
        work();
    });
    done.into_inner().expect("no reader has panicked").into_values().collect()
}

/// What one form of a dispatch holds.
struct Found {
    capture: Capture,
    warnings: Vec<String>,
    architecture: Option<String>,
    /// What a list beside the trace says.
    kernel: Option<String>,
    dispatch_id: Option<u64>,
}

/// The raw form has the more, unless it cannot be read, or its code is missing and the decoded
/// form is whole.
fn better(raw: Option<Result<Found, Error>>, decoded: Option<&Path>) -> Result<Found, Error> {
    let has_code = |raw: &Found| raw.capture.unlocated_instructions() == 0;
    match (raw, decoded) {
        (Some(Ok(raw)), Some(folder)) if !has_code(&raw) => {
            let whole = decoded::read(folder).ok().filter(|found| found.warnings.is_empty());
            Ok(whole.unwrap_or(raw))
        }
        (Some(Err(_)) | None, Some(folder)) => decoded::read(folder),
        (Some(raw), _) => raw,
        (None, None) => unreachable!("a dispatch is made from a file of one form"),
    }
}

fn partial_warning(path: &Path) -> String {
    format!(
        "{}: the capture was cut off or overflowed; its waves are marked as partial",
        path.display()
    )
}

/// All that `input` has, up to a tear.
fn read_all(input: &mut Input<'_>) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    while input.extend()? {
        bytes.extend_from_slice(input.window());
        input.consume(input.window().len());
    }
    Ok(bytes)
}

fn read_text(path: &Path) -> Result<Vec<u8>, Error> {
    read_all(&mut Input::text(path, &|_| {})?)
}
