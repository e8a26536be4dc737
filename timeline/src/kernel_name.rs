//! Kernel names: from the symbol to the full name, and from that to a short one.

/// The C++ name of a kernel symbol, which may end in `.kd`. Other symbols stay as they are.
pub fn demangle(symbol: &str) -> String {
    let symbol = symbol.strip_suffix(".kd").unwrap_or(symbol);
    // The demangler would also read a C name such as `f` as a type.
    let parsed = symbol.starts_with("_Z").then(|| cpp_demangle::Symbol::new(symbol).ok()).flatten();
    parsed.and_then(|parsed| parsed.demangle().ok()).unwrap_or_else(|| symbol.to_owned())
}

/// A name that fits a slice: no return type, template arguments or parameters.
pub fn short_name(full: &str) -> String {
    let full = full.replace("(anonymous namespace)::", "");
    let head = full.split(['<', '(']).next().unwrap_or_default();
    head.strip_prefix("void ").unwrap_or(head).to_owned()
}
