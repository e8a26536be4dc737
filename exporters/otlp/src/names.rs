//! Names short enough for a backend. A checksum of the whole keeps shortened names apart.

use std::borrow::Cow;

use roctap_timeline::KernelSymbol;

/// The most bytes in a span's name.
pub(crate) const LONGEST_NAME: usize = 128;
/// A kernel keeps its template arguments and parameters in a name of up to this many bytes.
const LONGEST_SIGNATURE: usize = 64;

/// `text` in at most `limit` bytes.
pub(crate) fn shorten(text: &str, limit: usize) -> Cow<'_, str> {
    if text.len() <= limit { text.into() } else { abbreviate(text, text, limit).into() }
}

/// The name of a kernel's spans and metrics.
pub(crate) fn kernel_label(symbol: &KernelSymbol) -> Cow<'_, str> {
    if symbol.name.len() <= LONGEST_SIGNATURE || symbol.name == symbol.short_name {
        shorten(symbol.name.strip_prefix("void ").unwrap_or(&symbol.name), LONGEST_NAME)
    } else {
        abbreviate(&symbol.short_name, &symbol.name, LONGEST_NAME).into()
    }
}

/// The last `limit` bytes of a path.
pub(crate) fn tail(path: &str, limit: usize) -> &str {
    &path[path.ceil_char_boundary(path.len().saturating_sub(limit))..]
}

fn abbreviate(shown: &str, whole: &str, limit: usize) -> String {
    let mut checksum = flate2::Crc::new();
    checksum.update(whole.as_bytes());
    let head = &shown[..shown.floor_char_boundary(limit - " #12345678".len())];
    format!("{head} #{:08x}", checksum.sum())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn label(name: &str) -> String {
        kernel_label(&KernelSymbol::new(1, name, None)).into_owned()
    }

    #[test]
    fn short_signatures_stay_whole() {
        assert_eq!(label("void add<float>(float*, int)"), "add<float>(float*, int)");
    }

    #[test]
    fn kernels_that_differ_late_keep_different_labels() {
        for head in [format!("void fill<{}", "T, ".repeat(900)), "é".repeat(900)] {
            let (first, second) = (label(&format!("{head}1>()")), label(&format!("{head}2>()")));
            assert_ne!(first, second);
            assert!(first.len() <= LONGEST_NAME, "{first}");
        }
    }
}
