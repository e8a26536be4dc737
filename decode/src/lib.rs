//! What goes on inside a kernel: program counters become source lines, and thread traces waves.
//!
//! ```
//! use roctap_decode::{CodeObject, CodeObjects};
//! use roctap_timeline::Timestamp;
//!
//! let elf = std::fs::read("fixtures/training.gfx942.hsaco")?;
//! let mut objects = CodeObjects::default();
//! objects.insert(CodeObject::new(1, &elf[..], 0x7f00_0000_0000, 0x10000, 0x7f00_0000_0000));
//! let location = objects.locate(0, 0x7f00_0000_1234, Timestamp(5));
//! assert_eq!(location.address, Some((1, 0x1234)));
//! # Ok::<(), std::io::Error>(())
//! ```

mod code_object;
mod disassembly;
mod libraries;
mod thread_trace;

pub use code_object::{CodeObject, CodeObjects, FileRange, Image, Storage, bare_name};
pub use disassembly::load_disassembler;
pub use thread_trace::*;
