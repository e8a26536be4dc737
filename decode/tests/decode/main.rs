//! Code objects and thread traces, on the fixtures and with the real libraries where there are any.

mod code_objects;
mod names;
mod placing;
mod thread_traces;

use std::io::Write;

const BASE: u64 = 0x7f12_3450_0000;

fn fixture_path(variant: &str) -> String {
    format!("{}/fixtures/training.{variant}.hsaco", env!("CARGO_MANIFEST_DIR"))
}

fn fixture(variant: &str) -> Vec<u8> {
    std::fs::read(fixture_path(variant)).unwrap()
}

/// The number of the line of `training.hip` that has `text`.
fn line_of(text: &str) -> u32 {
    let mut lines = include_str!("../../fixtures/training.hip").lines();
    lines.position(|line| line.contains(text)).unwrap() as u32 + 1
}

fn skip(what: &str, why: &str) {
    let _ = writeln!(std::io::stderr(), "skipped: {what} ({why})");
}
