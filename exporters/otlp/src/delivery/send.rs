//! Delivering OTLP JSON-lines files.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use super::{Delivery, Request, Signal};
use crate::variables::Variables;
use crate::{Error, Lookup, Report};

/// The specification's limit for a request. roctap's own lines are below 1 MiB.
const LONGEST_LINE: usize = 64 << 20;

/// Delivers the spans and metrics in `files`, which stay as they are. What the collector does not
/// take counts as saved.
///
/// A torn last line is a message. Any other bad line is an error that names it, once the rest has
/// been sent: one damaged line must not hold back a day's spans.
pub fn send(files: &[impl AsRef<Path>], lookup: Lookup<'_>) -> Result<Report, Error> {
    let failed = |path: &Path, cause: String| Error::File { path: path.to_owned(), cause };
    for path in files.iter().map(AsRef::as_ref) {
        std::fs::metadata(path).map_err(|error| failed(path, error.to_string()))?;
    }
    let mut delivery = Delivery::without_file(&Signal::ALL, &mut Variables::new(lookup))?;
    let mut first_fault = None;
    for path in files.iter().map(AsRef::as_ref) {
        let mut fault = |cause| _ = first_fault.get_or_insert((path, cause));
        if let Err(error) = post_lines(path, &mut delivery, &mut fault) {
            fault(error.to_string());
        }
    }
    let report = delivery.finish();
    match first_fault {
        Some((path, cause)) if report.produced == 0 => Err(failed(path, cause)),
        Some((path, cause)) => Err(failed(path, format!("{cause}; the rest held {report}"))),
        None => Ok(report),
    }
}

fn post_lines(
    path: &Path,
    delivery: &mut Delivery,
    fault: &mut impl FnMut(String),
) -> io::Result<()> {
    let mut reader = BufReader::new(File::open(path)?);
    let mut line = Vec::new();
    for number in 1u64.. {
        line.clear();
        match reader.by_ref().take(LONGEST_LINE as u64).read_until(b'\n', &mut line)? {
            0 => break,
            LONGEST_LINE => return Err(io::Error::other(format!("line {number} is over 64 MiB"))),
            _ => {}
        }
        // A crash can leave zeros where the end of a file was not yet on the disk.
        let written = line.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
        let text = line[..written].trim_prefix("\u{feff}".as_bytes()).trim_ascii();
        if text.is_empty() {
            continue;
        }
        match Request::from_json(text) {
            Ok(request) => delivery.post(request),
            Err(error) if error.is_eof() && !line.ends_with(b"\n") => {
                let path = path.display();
                delivery.ledger.note(format!("{path}: line {number} is cut off and was skipped"));
            }
            Err(error) => {
                let cause = error.to_string().replace(" at line 1 column", " at column");
                fault(format!("line {number} is not an OTLP JSON request: {cause}"));
            }
        }
    }
    Ok(())
}
