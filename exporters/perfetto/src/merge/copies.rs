//! Takes a run once when `convert` has made copies of it.

use foldhash::HashMap;
use roctap_protos::marker::Kind;

use super::survey::Part;

fn is_complete(segments: &[Part<'_>]) -> bool {
    segments.last().is_some_and(|part| part.ending == Some(Kind::End))
        && segments.iter().zip(0..).all(|(part, nth)| part.is_whole() && part.begin.segment == nth)
}

fn size(segments: &[Part<'_>]) -> u64 {
    segments.iter().map(|part| part.bytes.end - part.bytes.start).sum()
}

/// The largest complete copy stands for its run: it has all that the source has, and the thread
/// traces that were decoded since.
pub(super) fn keep_one_of_each(processes: &mut Vec<&[Part<'_>]>, warnings: &mut Vec<String>) {
    let mut largest: HashMap<u64, &[Part<'_>]> = HashMap::default();
    for &segments in processes.iter().filter(|segments| is_complete(segments)) {
        if let Some(source) = segments[0].begin.copy_of {
            let kept = largest.entry(source).or_insert(segments);
            *kept = std::cmp::max_by_key(segments, *kept, |segments| size(segments));
        }
    }
    processes.retain(|segments| {
        let Part { path, begin, .. } = &segments[0];
        let kept = largest.get(&begin.copy_of.unwrap_or(begin.process)).map(|kept| &kept[0]);
        let other = kept.filter(|kept| kept.begin.process != begin.process);
        warnings.extend(other.map(|other| {
            format!(
                "{}: the same run as {}; it is taken once",
                path.display(),
                other.path.display()
            )
        }));
        other.is_none()
    });
}
