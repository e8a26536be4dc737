//! One thread for each recorded thread. Only one runs at a time, so the recorded order holds.

use std::collections::HashMap;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread::JoinHandle;

use roctap_timeline::{LaunchId, ThreadId};

use super::action::{Action, Stage};

const LONGEST_TURN: usize = 4096;
/// Beyond this many, the threads that have no range open are ended, and started again at need.
const MOST_THREADS: usize = 256;

/// Actions with their times.
type Turn = Vec<(u64, Action)>;

struct Actor {
    turns: SyncSender<Turn>,
    thread: JoinHandle<()>,
    open_ranges: usize,
}

impl Actor {
    fn start(stage: &'static Stage, id: ThreadId) -> Self {
        let (turns, received) = sync_channel::<Turn>(0);
        let act = move || {
            (stage.driver.link.set_thread_id)(id.0.into());
            received.into_iter().flatten().for_each(|(time, action)| stage.perform(time, action));
        };
        let thread = std::thread::Builder::new().name("replayed".into()).spawn(act);
        Self { turns, thread: thread.expect("a thread can be started"), open_ranges: 0 }
    }

    fn end(self) {
        drop(self.turns);
        // A panic has been reported already.
        let _ = self.thread.join();
    }
}

pub(super) struct Threads {
    stage: &'static Stage,
    actors: HashMap<ThreadId, Actor>,
    current: ThreadId,
    turn: Turn,
    /// Reported after the turn, and from the calling thread.
    completions: Vec<(LaunchId, u64, u64)>,
    /// The time that the tool's own threads are shown after that.
    progress: u64,
}

impl Threads {
    /// Stands for a thread that the recording does not name. It keeps its real id.
    pub(super) const UNKNOWN: ThreadId = ThreadId(0);

    pub(super) fn new(stage: &'static Stage) -> Self {
        let (turn, completions) = (Vec::new(), Vec::new());
        Self {
            stage,
            actors: HashMap::new(),
            current: Self::UNKNOWN,
            turn,
            completions,
            progress: 0,
        }
    }

    pub(super) fn act(&mut self, thread: ThreadId, time: u64, action: Action) {
        if thread != self.current || self.turn.len() >= LONGEST_TURN {
            self.flush();
            self.current = thread;
        }
        if self.actors.len() >= MOST_THREADS && !self.actors.contains_key(&thread) {
            self.actors
                .extract_if(|_, actor| actor.open_ranges == 0)
                .for_each(|(_, actor)| actor.end());
        }
        let actor = self.actors.entry(thread).or_insert_with(|| Actor::start(self.stage, thread));
        match action {
            Action::Push(_) | Action::Start(..) => actor.open_ranges += 1,
            Action::Pop | Action::Stop(_) => {
                actor.open_ranges = actor.open_ranges.saturating_sub(1)
            }
            _ => {}
        }
        self.turn.push((time, action));
    }

    pub(super) fn has_open_range(&self, thread: ThreadId) -> bool {
        self.actors.get(&thread).is_some_and(|actor| actor.open_ranges > 0)
    }

    pub(super) fn complete(&mut self, id: LaunchId, start: u64, end: u64) {
        self.completions.push((id, start, end));
    }

    pub(super) fn advance(&mut self, time: u64) {
        self.progress = time;
    }

    fn flush(&mut self) {
        if let Some(actor) = self.actors.get(&self.current) {
            // The thread takes the empty turn only when it is done with the first.
            let _ = actor
                .turns
                .send(std::mem::take(&mut self.turn))
                .and_then(|()| actor.turns.send(Vec::new()));
        }
        self.completions.drain(..).for_each(|(id, start, end)| self.stage.complete(id, start, end));
        (self.stage.driver.link.advance_time)(self.progress);
    }

    pub(super) fn finish(mut self) {
        self.flush();
        self.stage.abandon_all();
        self.actors.into_values().for_each(Actor::end);
    }
}
