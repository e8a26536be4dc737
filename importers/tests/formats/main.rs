//! Each format, from generated files to the events that a sink receives.

mod csv;
mod damage;
mod discover;
mod hrr;
mod joins;
mod json;
mod rocpd;

use std::path::{Path, PathBuf};

use roctap_importers::{Error, ImportOptions};
use roctap_timeline::{Call, Event, Interval, Value, Work};
use tempfile::TempDir;

/// A temporary folder with these files.
fn folder(files: &[(&str, &[u8])]) -> TempDir {
    let folder = TempDir::new().unwrap();
    for (name, content) in files {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }
    folder
}

/// A line per event and per warning, with file names relative to `input` or its folder.
fn import(input: &Path) -> Result<Vec<String>, String> {
    let folder = if input.is_dir() { input } else { input.parent().unwrap() };
    let relative = |text: String| text.replace(&format!("{}/", folder.display()), "");
    let lines = lines(&[input.into()]).map_err(|error| relative(error.to_string()))?;
    Ok(lines.into_iter().map(relative).collect())
}

fn import_file(name: &str, content: impl AsRef<[u8]>) -> Result<Vec<String>, String> {
    import(&folder(&[(name, content.as_ref())]).path().join(name))
}

fn lines(inputs: &[PathBuf]) -> Result<Vec<String>, Error> {
    let mut lines = Vec::new();
    for recording in roctap_importers::discover(inputs, &ImportOptions::default())? {
        for process in recording.load(&|_| {})? {
            process.play(&mut |event: &Event<'_>| lines.extend(describe(event)))?;
            lines.extend(process.summary().warnings.iter().map(|text| format!("warning {text}")));
        }
    }
    Ok(lines)
}

fn describe(event: &Event<'_>) -> Option<String> {
    let times = |interval: Interval| format!("{}..{}", interval.start.0, interval.end.0);
    let call = |call: &Call| {
        let arguments = call.arguments.iter().map(|argument| match &argument.value {
            Value::Unsigned(number) => format!(" {}={number}", argument.key),
            Value::Signed(number) => format!(" {}={number}", argument.key),
            Value::Pointer(number) => format!(" {}={number:#x}", argument.key),
            Value::Text(text) => format!(" {}={text}", argument.key),
        });
        let (category, arguments) = (call.category.label(), arguments.collect::<String>());
        format!(
            "{category} {} {} thread {}{arguments}",
            call.name,
            times(call.interval),
            call.thread.0
        )
    };
    Some(match event {
        Event::Process(process) => format!("process {} {}", process.pid, process.name),
        Event::Gpu(gpu) => {
            let facts = [&gpu.model, &gpu.pci_address, &gpu.name].into_iter().flatten();
            format!("gpu {} {}", gpu.id.0, facts.cloned().collect::<Vec<_>>().join(" at "))
        }
        Event::Call(whole) | Event::CallEnd(whole) => call(whole),
        Event::RangeEnd { range, end, .. } => {
            format!("{:?} {} {}..{}", range.kind, range.name, range.start.0, end.0)
        }
        Event::Mark(mark) => format!("mark {} {}", mark.name, mark.time.0),
        Event::Executed(execution) => {
            let launch = execution.launch;
            let what = match &launch.work {
                Work::Kernel(kernel) => format!("kernel {} {}", kernel.symbol.name, kernel.grid),
                Work::Copy(copy) => format!("copy {:?} {:?}", copy.direction, copy.bytes),
            };
            let mut line = format!("{what} {}", times(execution.interval));
            line.extend(launch.gpu.map(|gpu| format!(" gpu {}", gpu.0)));
            line.extend(launch.call.and(launch.time).map(|time| format!(" from {}", time.0)));
            line.extend(launch.parent.map(|parent| format!(" in range {}", parent.range.0)));
            line.extend(execution.hotspots.iter().map(|spot| format!(" sampled {}", spot.samples)));
            line
        }
        Event::Allocation(allocation) => {
            format!("{:?} {:#x} {:?}", allocation.operation, allocation.address, allocation.bytes)
        }
        Event::Counter(counter) => {
            format!("counter {} {} {}", counter.name, times(counter.interval), counter.value)
        }
        Event::Sample(sample, _) => {
            let lines = sample.location.frames.iter().filter_map(|frame| frame.line.as_ref());
            let lines: String = lines.map(|(file, line)| format!(" {file}:{line}")).collect();
            let instruction = sample.location.instruction.as_deref().unwrap_or("?");
            format!("sample {} {:?} {instruction}{lines}", sample.time.0, sample.state)
        }
        Event::Notice(notice) => format!("notice {} lost {}", notice.text, notice.lost_events),
        _ => return None,
    })
}

fn gzip(content: &[u8]) -> Vec<u8> {
    use std::io::Write;
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(content).unwrap();
    encoder.finish().unwrap()
}

fn utf16(text: &str) -> Vec<u8> {
    "\u{feff}".encode_utf16().chain(text.encode_utf16()).flat_map(u16::to_le_bytes).collect()
}
