//! Queries a trace with Perfetto's trace processor.

use std::path::Path;
use std::process::Command;
use std::sync::Once;

use serde_json::Value;

/// What the trace processor could not import as it was written.
const IMPORT_ERRORS: &str = "select name, value from stats where severity != 'info' and value > 0";

/// Loads `trace` once and returns each query's rows, as a JSON array of objects.
///
/// # Panics
/// If the trace does not load, has an import error, or a query is wrong.
#[track_caller]
pub fn query<const N: usize>(trace: &Path, queries: [&str; N]) -> [Value; N] {
    let mut answers = run(trace, &[&[IMPORT_ERRORS], &queries[..]].concat());
    let errors = answers.remove(0);
    assert_eq!(errors, Value::Array(Vec::new()), "import errors in {}", trace.display());
    answers.try_into().expect("one answer per query")
}

/// The one integer that each query selects; SQL's null is 0. Panics as [`query`] does.
#[track_caller]
pub fn numbers<const N: usize>(trace: &Path, queries: [&str; N]) -> [i64; N] {
    query(trace, queries).map(|rows| match &column(&rows)[..] {
        [Value::Null] => 0,
        [value] if let Some(number) = value.as_i64() => number,
        _ => panic!("not one integer: {rows}"),
    })
}

/// The values of an answer that has one column.
pub fn column(rows: &Value) -> Vec<Value> {
    let rows = rows.as_array().into_iter().flatten();
    rows.filter_map(Value::as_object).flat_map(|row| row.values().cloned()).collect()
}

/// Panics unless `trace` loads without an import error.
#[track_caller]
pub fn assert_imports_cleanly(trace: &Path) {
    query(trace, []);
}

#[track_caller]
fn run(trace: &Path, queries: &[&str]) -> Vec<Value> {
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| crate::install("tpq"));
    let output =
        Command::new(crate::tool("tpq")).arg(trace).args(queries).output().expect("tpq starts");
    let log = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "tpq {}: {log}", trace.display());
    let answers = serde_json::Deserializer::from_slice(&output.stdout).into_iter();
    answers.collect::<Result<_, _>>().expect("tpq prints JSON")
}
