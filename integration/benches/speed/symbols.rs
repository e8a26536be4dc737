//! From program counters to source lines, in a code object that clang assembles.

use std::fmt::Write;
use std::hint::black_box;
use std::path::{Path, PathBuf};
use std::process::Command;

use roctap_decode::{CodeObject, CodeObjects, FileRange};
use roctap_integration::command::succeed;
use roctap_integration::skip;
use roctap_timeline::Timestamp;

use crate::{measure, table};

const LINES: u64 = 100;
/// Each line has twelve instructions of four bytes.
const KERNEL_BYTES: u64 = LINES * 48;

/// One unit of debug information covers all code.
const UNIT: &str = "
.Lend:
.section .debug_abbrev
.byte 1, 0x11, 0, 0x10, 0x17, 0x11, 0x01, 0x12, 0x06, 0, 0, 0
.section .debug_info
.long 24
.short 4
.long 0
.byte 8, 1
.long 0
.quad .Lbegin
.long .Lend - .Lbegin
";

fn clang() -> Command {
    Command::new(std::env::var_os("CLANG").unwrap_or("clang".into()))
}

fn assemble(folder: &Path, megabytes: u64) -> PathBuf {
    let mut text = String::from(".text\n.file 1 \"kernels.hip\"\n.Lbegin:\n");
    for kernel in 0..megabytes * 1_000_000 / KERNEL_BYTES {
        let name = format!("_Z6kernelILi{kernel}EEvPKfPfi");
        let _ = writeln!(text, ".globl {name}\n.type {name},@function\n{name}:");
        for line in 1..=LINES {
            let _ = writeln!(text, ".loc 1 {}\ns_nop 0\n.fill 11, 4, 0x68020501", kernel + line);
        }
    }
    let (source, object) = (folder.join("kernels.s"), folder.join("kernels.hsaco"));
    std::fs::write(&source, text + UNIT).expect("the disk has room");
    let flags = ["--target=amdgcn-amd-amdhsa", "-mcpu=gfx90a", "-gdwarf-4", "-o"];
    succeed(clang().args(flags).arg(&object).arg(source));
    object
}

pub(crate) fn at_two_sizes() {
    if clang().arg("--version").output().is_err() {
        return skip("a large code object", "no clang, or CLANG to name one");
    }
    // The first use loads the disassembler.
    roctap_decode::load_disassembler("gfx90a");
    table::at_two_sizes(
        "Code object, MB, with 200 places a MB looked up 100 times",
        100,
        |megabytes| {
            let folder = measure::folder();
            let path = assemble(folder.path(), megabytes);
            let mut random = fastrand::Rng::with_seed(1);
            // The code comes after the symbols.
            let code = megabytes * 50_000..megabytes * 250_000;
            let places: Vec<u64> =
                (0..megabytes * 200).map(|_| random.u64(code.clone()) * 4).collect();
            measure::of(|| {
                let mut objects = CodeObjects::default();
                objects.insert(CodeObject::unplaced(1, FileRange::whole(path)));
                for &place in places.iter().cycle().take(places.len() * 100) {
                    assert!(black_box(objects.locate(1, place, Timestamp(1))).line().is_some());
                }
            })
        },
    );
}
