//! Gathers the parts of each thread trace and saves them, on a thread that nothing else holds up.

use std::io::Write;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};
use foldhash::HashSet;
use roctap_decode::SavedFile;
use roctap_output::SideFiles;
use roctap_timeline::{Interval, Process};

use super::budget::Held;
use super::selection::Selected;
use crate::guest::say;
use crate::plugin::Plugin;

/// The SDK does not say when a trace is whole. It counts as such this long after every engine has
/// delivered and the kernel has run, or this much longer after only some of that.
const SETTLING: Duration = Duration::from_millis(200);
const PATIENCE: Duration = Duration::from_secs(5);

/// A shader engine's data, or a chunk of it.
pub(super) struct Part {
    pub(super) engine: u8,
    pub(super) chunk: u64,
    pub(super) overflowed: bool,
    /// `None` if there was no room for it.
    pub(super) bytes: Option<Held<u8>>,
}

pub(super) enum Message {
    Selected(Box<Selected>),
    /// With its ticket.
    Data(u32, Part),
    /// With its dispatch id.
    Ran(u64, Interval),
    End,
}

/// Where a shader engine's data is.
pub(super) enum Stored {
    File(PathBuf),
    /// It could not be saved.
    Memory(Vec<Held<u8>>),
}

/// All that there is of one dispatch's trace.
pub(super) struct Gathered {
    pub(super) selected: Selected,
    pub(super) ran: Option<Interval>,
    pub(super) engines: Vec<(u8, Stored)>,
    pub(super) is_partial: bool,
}

struct Pending {
    selected: Selected,
    ran: Option<Interval>,
    parts: Vec<Part>,
    /// When it last got data or its times.
    heard: Option<Instant>,
}

/// Bounded by the limit on traces, and its data by their budget.
static QUEUE: LazyLock<(Sender<Message>, Receiver<Message>)> =
    LazyLock::new(crossbeam_channel::unbounded);

pub(super) fn send(message: Message) {
    // The receiver lives as long as the sender.
    let _ = QUEUE.0.send(message);
}

impl Pending {
    fn has_every_engine(&self) -> bool {
        let engines = self.parts.iter().fold(0_u64, |set, part| set | 1 << part.engine);
        engines.count_ones() >= self.selected.gpu.engines
    }

    fn is_whole(&self) -> bool {
        let wait = if self.ran.is_some() && self.has_every_engine() { SETTLING } else { PATIENCE };
        self.heard.is_some_and(|heard| heard.elapsed() >= wait)
    }
}

/// The thread's work.
pub(super) fn gather(plugin: &Plugin, decoder: &Sender<Gathered>) {
    let process = Process { pid: std::process::id(), ..plugin.process.clone() };
    let files = SideFiles::new(&plugin.options.output, &process);
    let mut saver = Saver { files, saved_objects: HashSet::default(), has_failed: false };
    // Without a decoding thread, the files are still saved.
    let mut pass_on = |whole: Pending| drop(decoder.send(saver.save(whole)));
    let mut pending = Vec::<Pending>::new();
    loop {
        let message = match pending.is_empty() {
            true => QUEUE.1.recv().map_err(RecvTimeoutError::from),
            false => QUEUE.1.recv_timeout(SETTLING / 4),
        };
        match message {
            Ok(Message::Selected(selected)) => {
                pending.push(Pending {
                    selected: *selected,
                    ran: None,
                    parts: vec![],
                    heard: None,
                });
            }
            Ok(Message::Data(ticket, part)) => {
                match pending.iter_mut().find(|each| each.selected.ticket == ticket) {
                    Some(each) => {
                        each.parts.push(part);
                        each.heard = Some(Instant::now());
                    }
                    None => say("part of a thread trace came too late, and is LOST"),
                }
            }
            Ok(Message::Ran(id, ran)) => {
                if let Some(each) = pending.iter_mut().find(|each| each.selected.dispatch_id == id)
                {
                    (each.ran, each.heard) = (Some(ran), Some(Instant::now()));
                }
            }
            Err(RecvTimeoutError::Timeout) => {}
            Ok(Message::End) | Err(_) => return pending.into_iter().for_each(pass_on),
        }
        // One at a time, since more of the others may come while it is being saved.
        while QUEUE.1.is_empty()
            && let Some(index) = pending.iter().position(Pending::is_whole)
        {
            pass_on(pending.remove(index));
        }
    }
}

struct Saver {
    files: SideFiles,
    saved_objects: HashSet<u64>,
    has_failed: bool,
}

impl Saver {
    fn save(&mut self, pending: Pending) -> Gathered {
        let mut is_partial = !pending.has_every_engine();
        let Pending { selected, ran, mut parts, .. } = pending;
        let (agent, dispatch_id) = (selected.gpu.agent, selected.dispatch_id);
        if parts.iter().any(|part| part.bytes.is_none()) {
            say(format_args!(
                "the disk does not keep up: part of the thread trace of dispatch {dispatch_id} is LOST"
            ));
        }
        parts.sort_by_key(|part| (part.engine, part.chunk));
        let mut engines = Vec::new();
        for parts in parts.chunk_by_mut(|one, next| one.engine == next.engine) {
            is_partial |= parts.iter().any(|part| part.overflowed || part.bytes.is_none());
            let engine = parts[0].engine;
            // What follows a gap cannot be decoded.
            let chunks: Vec<_> = parts.iter_mut().map_while(|part| part.bytes.take()).collect();
            let bytes = chunks.iter().map(|chunk| chunk.len() as u64).sum();
            if bytes == 0 {
                continue;
            }
            let name = SavedFile::Trace { prefix: self.files.prefix(), agent, engine, dispatch_id };
            let saved = self.files.save(name.to_string(), bytes, |file| {
                chunks.iter().try_for_each(|chunk| file.write_all(chunk))
            });
            engines.push((engine, self.report(saved).map_or(Stored::Memory(chunks), Stored::File)));
        }
        if !engines.is_empty() {
            self.save_code_object(&selected);
        }
        Gathered { selected, ran, engines, is_partial }
    }

    fn save_code_object(&mut self, selected: &Selected) {
        let Some(object) = &selected.code_object else { return };
        if object.image.len() > 0 && self.saved_objects.insert(object.id) {
            let architecture = selected.gpu.description.architecture.as_deref().unwrap_or("gfx");
            let (prefix, id) = (self.files.prefix(), object.id);
            let name = SavedFile::CodeObject { prefix, architecture, id }.to_string();
            let saved =
                self.files.save(name, object.image.len(), |file| object.image.write_to(file));
            self.report(saved);
        }
    }

    /// Tells of the first failure.
    fn report(&mut self, saved: Result<PathBuf, roctap_output::Error>) -> Option<PathBuf> {
        if let Err(error) = &saved
            && !std::mem::replace(&mut self.has_failed, true)
        {
            say(format_args!("a file of a thread trace is not saved: {error}"));
        }
        saved.ok()
    }
}
