//! Reads a dispatch's `.att` files with AMD's decoder.

use std::cell::{Cell, RefCell};

use roctap_decode::{CodeObjects, DecodeError, Decoder, Gfx9Header};
use roctap_timeline::Timestamp;

use super::code_objects::{self, Listed};
use super::runs::{Dispatch, Run};
use super::{Found, partial_warning, read_all};
use crate::Error;
use crate::input::Input;

pub(super) struct Reader<'a> {
    decoder: &'a Decoder,
    run: &'a Run,
    /// Those that lie beside the traces, and the GPU that their names agree on.
    beside: Option<(CodeObjects, Option<String>)>,
}

impl<'a> Reader<'a> {
    pub(super) fn new(decoder: &'a Decoder, run: &'a Run) -> Self {
        Self { decoder, run, beside: None }
    }

    pub(super) fn read(
        &mut self,
        dispatch: &Dispatch,
        kernel: Option<&str>,
    ) -> Result<Found, Error> {
        let path = dispatch.path();
        let Listed { mut objects, kernel: listed_kernel, dispatch_id } =
            code_objects::listed(self.run, dispatch)?;
        let (objects, architecture) = match &mut objects {
            Some(objects) => (objects, None),
            None => {
                let (objects, gpu) =
                    self.beside.get_or_insert_with(|| code_objects::beside(self.run));
                (objects, gpu.as_deref())
            }
        };
        let (failure, header, torn) = (RefCell::new(None), Cell::new(None), Cell::new(false));
        // One engine's bytes at a time: each may be gigabytes.
        let engines = dispatch.raw.iter().filter_map(|(engine, path)| {
            let read = Input::binary(path, &|_| {}).and_then(|mut input| {
                let bytes = read_all(&mut input)?;
                torn.set(torn.get() || input.is_torn());
                Ok(bytes)
            });
            let bytes = read.map_err(|error| failure.replace(Some(error))).ok()?;
            let own = Gfx9Header::parse(&bytes);
            header.set(own.or(header.get()));
            Some((engine.or(own.map(|header| header.engine)).unwrap_or(0), bytes))
        });
        let capture = self.decoder.decode(
            engines,
            objects,
            kernel.or(listed_kernel.as_deref()),
            Timestamp(0),
        );
        failure.into_inner().map_or(Ok(()), Err)?;
        let mut capture = capture.map_err(|error| match error {
            DecodeError::Temporary(cause) => Error::Temporary { cause },
            DecodeError::Refused => Error::file(path, error),
        })?;
        if torn.get() {
            capture.mark_partial();
        }
        let mut warnings = Vec::from_iter(capture.summary().partial.then(|| partial_warning(path)));
        let (unlocated, all) = (capture.unlocated_instructions(), capture.summary().instructions);
        if unlocated > 0 {
            let remedy = match objects.lacks_disassembler_for() {
                Some(gpu) => format!("install a ROCm comgr or an LLVM that knows {gpu}"),
                None => "put its code objects beside it, or name their folder with --code-objects"
                    .into(),
            };
            let path = path.display();
            warnings.push(format!(
                "{path}: {unlocated} of {all} instructions are shown by kind only; {remedy}"
            ));
        }
        let family = header.get().and_then(|header| header.family(architecture).architecture());
        let architecture = architecture.or(family).map(Into::into);
        Ok(Found { capture, warnings, architecture, kernel: listed_kernel, dispatch_id })
    }
}
