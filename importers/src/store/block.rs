//! Neighbouring rows as they are stored: most of their bytes are the same, and are kept once.

use bytemuck::{Pod, bytes_of, bytes_of_mut, pod_read_unaligned};

/// The places of the bytes that are not 0.
fn places(differences: &[u8]) -> impl Iterator<Item = usize> {
    (0..differences.len()).filter(|place| differences[*place] != 0)
}

/// Appends the first row, the bits in which any other differs from it, and then, for each byte
/// that has such a bit, that byte of every row.
pub(super) fn pack<R: Pod>(rows: &[R], out: &mut Vec<u8>) {
    let (first, mut differences) = (bytes_of(&rows[0]), R::zeroed());
    for row in rows {
        let pairs = bytes_of(row).iter().zip(first);
        for (difference, (own, first)) in bytes_of_mut(&mut differences).iter_mut().zip(pairs) {
            *difference |= own ^ first;
        }
    }
    out.extend_from_slice(first);
    out.extend_from_slice(bytes_of(&differences));
    for place in places(bytes_of(&differences)) {
        out.extend(rows.iter().map(|row| bytes_of(row)[place]));
    }
}

/// Replaces `rows` with the `count` that were packed.
pub(super) fn unpack<R: Pod>(packed: &[u8], count: usize, rows: &mut Vec<R>) {
    let (first, rest) = packed.split_at(size_of::<R>());
    let (differences, columns) = rest.split_at(size_of::<R>());
    rows.clear();
    rows.resize(count, pod_read_unaligned(first));
    for (place, column) in places(differences).zip(columns.chunks_exact(count)) {
        rows.iter_mut().zip(column).for_each(|(row, byte)| bytes_of_mut(row)[place] = *byte);
    }
}
