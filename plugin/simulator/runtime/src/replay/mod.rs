//! Plays a recording through the stand-in SDK, on a virtual clock.
//!
//! The events are read twice: first for what the SDK must know before it loads a tool, then to be
//! played. Each recorded thread has a thread of its own, and they take turns.

mod action;
mod director;
mod survey;
mod threads;

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::Path;

use roctap_timeline::Sink;

use crate::runtime::{claim_process, show_all_gpus};
use crate::stand_in::StandIn;
use crate::{Error, Roctx, dispatch_tables, driver};
use action::Stage;
use director::Director;
use survey::Survey;

/// What a replay did.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Replayed {
    /// The calls, ranges, marks, kernels, copies and allocations that were played.
    pub events: u64,
    /// How many of each sort of event no simulated runtime can make.
    pub left_out: BTreeMap<&'static str, u64>,
}

impl Replayed {
    /// One line for each sort that was left out.
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        let line = |(sort, count)| {
            format!("{count} {sort} cannot be replayed; `roctap convert` keeps them")
        };
        self.left_out.iter().map(line)
    }
}

/// Plays the events of one process on the stand-in SDK at `sdk`. `play` is called twice, and hands
/// its sink the same events each time. It changes the environment, like [`crate::Runtime::start`].
pub fn replay<E: Display>(
    sdk: &Path,
    mut play: impl FnMut(&mut dyn Sink) -> Result<(), E>,
) -> Result<Replayed, Error> {
    let mut play = |sink: &mut dyn Sink| play(sink).map_err(|error| Error(error.to_string()));
    let mut survey = Survey::default();
    play(&mut survey)?;
    claim_process()?;
    show_all_gpus();
    let vocabulary = survey.vocabulary();
    // SAFETY: the caller says that this is the stand-in SDK, which is ROCTx too.
    let (driver, roctx) = unsafe {
        let library = driver::open(sdk)?;
        (
            StandIn::new(&library, &survey.gpus(), &vocabulary)?.without_hsa_calls(),
            Roctx::new(&library)?,
        )
    };
    (driver.link.advance_time)(survey.first_time());
    let functions = dispatch_tables::register(&driver, &vocabulary.hip)?;
    driver.start_hsa();
    roctx.wake();
    let stage = Box::leak(Box::new(Stage::new(driver, roctx)));
    let mut director = Director::new(stage, &functions, &vocabulary.hsa, survey.first_time());
    let played = play(&mut director);
    let replayed = director.finish();
    played.map(|()| replayed)
}
