//! Simulated traces of the fixtures, through AMD's decoder.

use roctap_decode::{Capture, CodeObject, CodeObjects, DecodeError, Decoder};
use roctap_timeline::{Interval, Timestamp};
use roctap_wave_model::{Dispatch, Kernel, thread_trace};

use crate::placing::place;
use crate::{BASE, fixture, line_of, skip};

const DISPATCH: Dispatch = Dispatch {
    code_object_id: 3,
    load_delta: BASE,
    load_size: 0x10000,
    engine: 0,
    target_cu: 1,
    simd_mask: 0xf,
    start_nanos: 5_000_000,
    nanos: 20_000,
};

fn decoder(test: &str) -> Option<Decoder> {
    let folder = std::env::var_os("ROCTAP_ATT_LIBRARY_PATH").map(Into::into);
    let Ok(decoder) = Decoder::find(folder.as_slice()) else {
        skip(test, "no decoder in ROCTAP_ATT_LIBRARY_PATH");
        return None;
    };
    let mut objects = loaded();
    objects.locate(3, kernel("gemm").steps[0].address, Timestamp(1));
    if objects.lacks_disassembler_for().is_some() {
        skip(test, "no comgr or LLVM for gfx942");
        return None;
    }
    Some(decoder)
}

fn kernel(symbol: &str) -> Kernel {
    Kernel::of(&fixture("gfx942"), symbol).unwrap()
}

fn loaded() -> CodeObjects {
    let mut objects = CodeObjects::default();
    objects.insert(CodeObject::new(3, fixture("gfx942"), BASE, 0x10000, BASE as i64));
    objects
}

fn decode(
    decoder: &Decoder,
    trace: &[u8],
    objects: &mut CodeObjects,
) -> Result<Capture, DecodeError> {
    decoder.decode([(0, trace)].into_iter(), objects, None, Timestamp(1))
}

#[test]
fn every_simulated_wave_is_decoded_to_the_path_that_it_took() {
    let Some(decoder) = decoder("simulated waves") else { return };
    let gelu = "_ZN11activations4geluIfEEvPKT_PS1_";
    for symbol in ["gemm", "attention", "layer_norm", "softmax", "adam_step", gelu] {
        for code_object_id in [3, 0] {
            let kernel = kernel(symbol);
            let trace = thread_trace(&kernel, &Dispatch { code_object_id, ..DISPATCH });
            let capture = decode(&decoder, &trace, &mut loaded()).unwrap();
            let (waves, occupancy) = place(&capture, Interval::new(1000, 21_000));
            let path: Vec<_> = kernel.steps.iter().map(|step| Some((3, step.address))).collect();
            assert!(waves.len() >= 32 && occupancy.len() > 8 * waves.len(), "{symbol}");
            for wave in waves {
                let taken: Vec<_> =
                    wave.instructions.iter().map(|each| each.location.address).collect();
                assert_eq!(taken, path, "{symbol}");
                assert!(!wave.dispatch.fitted && !wave.dispatch.partial, "{symbol}");
                assert_eq!(wave.interval.nanos(), wave.cycles / 2, "the model's clock is 2 GHz");
            }
        }
    }
}

#[test]
fn the_summary_leads_to_the_line_that_waits_for_memory() {
    let Some(decoder) = decoder("most stalled line") else { return };
    let trace = thread_trace(&kernel("attention"), &DISPATCH);
    let capture = decode(&decoder, &trace, &mut loaded()).unwrap();
    let (worst, _) = &capture.summary().most_stalled[0];
    assert!(worst.instruction.as_ref().unwrap().starts_with("s_waitcnt vmcnt"));
    assert_eq!(worst.line().unwrap().1, line_of("dot +="));
    assert_eq!(capture.kernel().as_deref(), Some("attention"));
}

#[test]
fn a_load_address_is_worked_out_and_checked() {
    let Some(decoder) = decoder("unknown load address") else { return };
    let (softmax, absolute) = (kernel("softmax"), Dispatch { code_object_id: 0, ..DISPATCH });
    let decode = |dispatch, name| {
        let mut objects = CodeObjects::default();
        objects.insert(CodeObject::unplaced(3, fixture("gfx942")));
        let engines = [(0, thread_trace(&softmax, &dispatch))].into_iter();
        decoder.decode(engines, &mut objects, Some(name), Timestamp(1)).unwrap()
    };
    assert_eq!(decode(absolute, "softmax").unlocated_instructions(), 0);
    // Here softmax begins where gemm would, were the object loaded at a page boundary.
    let load_delta = BASE + kernel("gemm").steps[0].address - softmax.steps[0].address;
    let misled = decode(Dispatch { load_delta, ..absolute }, "gemm");
    assert_eq!(misled.unlocated_instructions(), misled.summary().instructions);
}

#[test]
fn a_cut_trace_is_partial_and_other_bytes_are_refused() {
    let Some(decoder) = decoder("cut traces") else { return };
    let trace = thread_trace(&kernel("attention"), &DISPATCH);
    let mut objects = loaded();
    for bytes in (1..40).map(|part| trace.len() * part / 41) {
        let capture = decode(&decoder, &trace[..bytes], &mut objects).unwrap();
        assert!(capture.summary().partial && capture.summary().instructions > 0, "{bytes}");
    }
    for other in [&b""[..], b"abc", b"This is no thread trace, whatever its name says."] {
        assert!(matches!(decode(&decoder, other, &mut objects), Err(DecodeError::Refused)));
    }
}

#[test]
fn a_damaged_trace_never_ends_the_process() {
    let Some(decoder) = decoder("damaged traces") else { return };
    let whole = thread_trace(&kernel("softmax"), &Dispatch { nanos: 0, ..DISPATCH });
    let mut objects = loaded();
    for seed in 1..300_usize {
        let mut trace = whole.clone();
        for change in 0..seed % 7 + 1 {
            trace[8 + (seed * 7919 + change * 104_729) % (whole.len() - 8)] =
                (seed * 31 + change * 97) as u8;
        }
        if let Ok(capture) = decode(&decoder, &trace, &mut objects) {
            let (waves, _) = place(&capture, Interval::new(1000, 9000));
            assert_eq!(waves.len() as u64, capture.summary().waves);
        }
    }
}

#[test]
fn a_library_that_is_not_the_decoder_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let library = folder.path().join("librocprof-trace-decoder.so");
    std::fs::write(&library, "text").unwrap();
    let message = Decoder::find(&[folder.path().into()]).err().unwrap().to_string();
    for part in
        [library.to_str().unwrap(), "github.com/ROCm/rocprof-trace-decoder", "roctap convert"]
    {
        assert!(message.contains(part), "{message}");
    }
}
