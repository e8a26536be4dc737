//! Puts thread traces under their kernels, or one after another where those are unknown.

use foldhash::{HashMap, HashSet};
use roctap_decode::{Capture, Gfx9Family, Placement};
use roctap_timeline::{Gpu, GpuId, Interval, Name, Sink, Timeline, demangle, short_name};

use super::Loaded;
use crate::Error;
use crate::store::WorkRow;

/// Between traces whose times are unknown.
const GAP_NANOS: u64 = 1000;

/// A kernel of the recording.
pub(crate) struct RecordedKernel {
    pub(crate) name: Name,
    short_name: Name,
    gpu: GpuId,
    ran: Interval,
}

pub(crate) struct ThreadTrace {
    pub(crate) capture: Capture,
    pub(crate) dispatch_id: u64,
    pub(crate) kernel: Option<RecordedKernel>,
    /// What is known without that.
    pub(crate) agent: u64,
    pub(crate) architecture: Option<String>,
    pub(crate) name: Option<String>,
}

pub(super) struct Placed {
    pub(super) capture: Capture,
    placement: Placement,
}

#[derive(Default)]
pub(super) struct ThreadTraces {
    /// By dispatch id.
    of_kernels: HashMap<u64, Placed>,
    pub(super) alone: Vec<Placed>,
}

impl ThreadTraces {
    #[inline]
    pub(super) fn of(&self, row: &WorkRow) -> Option<&Placed> {
        self.of_kernels.get(&row.dispatch_or_bytes).filter(|_| row.copy == 0)
    }
}

impl Placed {
    pub(super) fn play(&self, timeline: &mut Timeline<impl Sink>) -> Result<(), Error> {
        let played =
            self.capture.place(self.placement.clone(), |part| timeline.emit(&part.event()));
        played.map_err(|cause| Error::Temporary { cause })
    }
}

impl Loaded {
    pub(crate) fn warnings_mut(&mut self) -> &mut Vec<String> {
        &mut self.summary.warnings
    }

    /// The dispatches whose waves a trace of roctap's has drawn already.
    pub(crate) fn drawn_dispatches(&self) -> HashSet<u64> {
        self.waves.dispatch_ids().collect()
    }

    /// The kernels with these dispatch ids, but for those that have no times, have a trace already
    /// or share their id.
    pub(crate) fn kernels(
        &self,
        ids: impl Iterator<Item = u64>,
    ) -> Result<HashMap<u64, RecordedKernel>, Error> {
        let mut found: HashMap<u64, (u64, WorkRow)> =
            ids.map(|id| (id, Default::default())).collect();
        for rows in [&self.work.joined, &self.work.alone] {
            let mut rows = rows.cursor()?;
            while let Some(row) = rows.next()? {
                if let Some(known) = found.get_mut(&row.dispatch_or_bytes).filter(|_| row.copy == 0)
                {
                    *known = (known.0 + 1, row);
                }
            }
        }
        let kernel = |(id, (count, row)): (u64, (u64, WorkRow))| {
            if count != 1
                || row.start == 0
                || row.end <= row.start
                || self.thread_traces.of(&row).is_some()
            {
                return None;
            }
            let symbol = &self.tables.symbols[row.symbol as usize];
            let (name, short_name) = (symbol.name.clone(), symbol.short_name.clone());
            let ran = Interval::new(row.start, row.end);
            Some((id, RecordedKernel { name, short_name, gpu: self.gpus.of(row.agent)?, ran }))
        };
        Ok(found.into_iter().filter_map(kernel).collect())
    }

    pub(crate) fn add_thread_traces(&mut self, traces: Vec<ThreadTrace>) {
        let mut gpus: HashMap<u64, GpuId> = traces
            .iter()
            .filter_map(|trace| Some((trace.agent, trace.kernel.as_ref()?.gpu)))
            .collect();
        for ThreadTrace { capture, dispatch_id, kernel, agent, architecture, name } in traces {
            self.summary.events += capture.summary().waves + capture.summary().instructions;
            if let Some(RecordedKernel { short_name, gpu, ran, .. }) = kernel {
                let placement = Placement { gpu, dispatch_id, kernel: Some(short_name), ran };
                self.thread_traces.of_kernels.insert(dispatch_id, Placed { capture, placement });
                continue;
            }
            let start = self.span.map_or(0, |span| span.end.0).saturating_add(GAP_NANOS);
            let ran = Interval::new(start, start.saturating_add(capture.nanos()));
            self.span = Some(self.span.map_or(ran, |span| span.hull(ran)));
            let gpu = *gpus.entry(agent).or_insert_with(|| self.add_gpu(architecture));
            let kernel = name.map(|name| Name::new(&short_name(&demangle(&name))));
            let placement = Placement { gpu, dispatch_id, kernel, ran };
            self.thread_traces.alone.push(Placed { capture, placement });
        }
    }

    fn add_gpu(&mut self, architecture: Option<String>) -> GpuId {
        let id =
            GpuId(self.gpus.all.iter().map(|gpu| gpu.id.0.saturating_add(1)).max().unwrap_or(0));
        let model =
            architecture.as_deref().and_then(Gfx9Family::of).map(|family| family.to_string());
        self.gpus.all.push(Gpu { id, model, architecture, pci_address: None, name: None });
        id
    }
}
