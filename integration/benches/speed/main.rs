//! Prints the tables of `docs/performance.md`, each row beside its peer in the same run.
//!
//! `cargo bench -p roctap-integration --features peer -- [SECTION…]`. With an SDK under `ROCM_PATH`
//! the plugin runs on it, and rocprofv3 is measured too. Nothing runs on a GPU: the runtime is
//! `roctap-sim --instant`, whose functions are empty. A run that loses an event fails.

mod events;
mod files;
mod growth;
mod measure;
mod otlp;
mod perfetto;
#[cfg(feature = "perfetto-sdk")]
mod perfetto_sdk;
mod plugin;
mod program;
mod recordings;
mod samples;
mod symbols;
mod table;
mod thread_trace;
mod ucx;

use std::process::Command;

use roctap_integration::rocm;
use roctap_integration::simulation::Sdk;

/// Each section runs in a process of its own, so that none inherits another's memory or threads.
const SECTION: &str = "ROCTAP_BENCH_SECTION";

type Section = (&'static str, fn(&Sdk));

const BESIDE_PEERS: [Section; 12] = [
    ("calls", plugin::calls),
    ("threads", plugin::threads),
    ("ranges", plugin::ranges),
    ("kernels", plugin::kernels),
    ("rest", plugin::at_rest),
    ("traces", files::traces),
    ("perfetto", |_| perfetto::beside_its_sdk()),
    ("otlp", |_| otlp::beside_its_sdk()),
    ("convert", |_| files::convert()),
    ("samples", |_| samples::on_one_thread()),
    ("att", |_| thread_trace::beside_the_decoder()),
    ("ucx", |_| ucx::beside_no_tool()),
];
const AT_TWO_SIZES: [Section; 3] = [
    ("names", |_| growth::of_the_plugin()),
    ("commands", |_| growth::of_the_commands()),
    ("symbols", |_| symbols::at_two_sizes()),
];

fn main() {
    let chosen: Vec<String> =
        std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let names = BESIDE_PEERS.iter().chain(&AT_TWO_SIZES).map(|(name, _)| *name);
    let names: Vec<&str> = names.collect();
    assert!(chosen.iter().all(|name| names.contains(&&**name)), "the sections are {names:?}");
    let sdk = rocm("rocprofv3's figures").map_or(Sdk::StandIn, Sdk::Real);
    if let Ok(name) = std::env::var(SECTION) {
        let sections = BESIDE_PEERS.iter().chain(&AT_TWO_SIZES);
        return sections.filter(|(known, _)| *known == name).for_each(|(_, section)| section(&sdk));
    }
    println!(
        "On {} SDK, with no GPU.",
        if let Sdk::Real(_) = sdk { "AMD's" } else { "the stand-in" }
    );
    for (head, sections) in
        [(table::PEER_HEAD, &BESIDE_PEERS[..]), (table::GROWTH_HEAD, &AT_TWO_SIZES)]
    {
        println!("\n{head}");
        for (name, _) in sections {
            if chosen.is_empty() || chosen.iter().any(|word| word == name) {
                let mut again = Command::new(std::env::current_exe().expect("a program"));
                assert!(again.env(SECTION, name).status().expect("it starts").success());
            }
        }
    }
}
