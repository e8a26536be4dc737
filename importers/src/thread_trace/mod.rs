//! Thread traces: raw `.att` files, and the folders that rocprofv3 has decoded them to.

mod code_objects;
mod decoded;
mod raw;
mod runs;

use std::path::Path;

use roctap_decode::{Capture, Decoder, bare_name};
pub(crate) use runs::{Run, attach, recognise};

use crate::input::Input;
use crate::play::ThreadTrace;
use crate::store::Store;
use crate::{Error, Loaded};

/// A process that has nothing but the thread traces that are added to it.
pub(crate) fn empty_process(path: &Path) -> Result<Loaded, Error> {
    let mut loaded = Loaded::new(Store::new(path))?;
    loaded.warnings_mut().clear();
    Ok(loaded)
}

/// Decodes each dispatch of `run` and adds it to `loaded`. Fails for want of the decoder only if
/// nothing else is there to show.
pub(crate) fn load(run: &Run, loaded: &mut Loaded) -> Result<(), Error> {
    let mut kernels = loaded.kernels(run.dispatches.iter().filter_map(|dispatch| dispatch.id))?;
    let decoder = Decoder::find(run.options.att_library_path.as_slice());
    let mut reader = decoder.as_ref().map(|decoder| raw::Reader::new(decoder, run));
    let (mut warnings, mut failures) = (Vec::new(), Vec::new());
    let mut traces: Vec<ThreadTrace> = Vec::new();
    for (number, dispatch) in (1..).zip(&run.dispatches) {
        let kernel = dispatch.id.and_then(|id| kernels.remove(&id));
        let name = kernel.as_ref().map(|kernel| kernel.name.as_str());
        let raw = match &mut reader {
            _ if dispatch.raw.is_empty() => None,
            Ok(reader) => Some(reader.read(dispatch, name)),
            Err(missing) => Some(Err(Error::file(dispatch.path(), missing))),
        };
        let mut found = match better(raw, dispatch.decoded.as_deref()) {
            Ok(found) => found,
            Err(error @ Error::Temporary { .. }) => return Err(error),
            Err(error) => {
                failures.push(error);
                continue;
            }
        };
        warnings.append(&mut found.warnings);
        if let Some(first) = traces.first() {
            found.capture.store_with(&first.capture).map_err(|cause| Error::Temporary { cause })?;
        }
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
