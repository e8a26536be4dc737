//! The script's syntax; `operations.txt` describes it.

use std::str::FromStr;
use std::time::Duration;

pub(crate) enum Operation {
    Gpu(Gpu),
    Marker(Marker),
    Block(Block, Vec<Operation>),
    Process(Process),
}

pub(crate) enum Gpu {
    Demo(Option<f64>),
    Init,
    Select(u32),
    Stream(Option<String>),
    StreamHandle(u64),
    DestroyStream,
    Kernel(String),
    Kernels(usize, String),
    Duration(u64),
    Launch(Option<Callee>),
    Dispatch,
    Graph(usize),
    AllReduce,
    Copy(u64),
    CopyBack(u64),
    CopyPeer(u64),
    Malloc(u64),
    Free,
    Scratch(u64),
    Sync,
    Call(Callee),
    Hang(Callee),
}

/// A function's name, and the function once it has been looked up.
pub(crate) struct Callee(
    pub(crate) String,
    pub(crate) std::sync::OnceLock<roctap_simulator::Function>,
);

pub(crate) enum Marker {
    Push(Text),
    Pop,
    Mark(Text),
    Start(Text),
    Stop,
    Level,
    Pause,
    Resume,
    NameThread(Text),
    NameGpu(Text),
}

/// Text, and whether it has a place for a number.
pub(crate) struct Text(pub(crate) String, pub(crate) bool);

pub(crate) enum Block {
    Repeat(u64),
    For(Duration),
    Threads(usize),
    Background(usize),
    Measure(String),
    Fork,
    AtExit,
    AtThreadExit,
}

pub(crate) enum Process {
    Sleep(Duration),
    Print(String),
    Chdir(String),
    LoadTools,
    ShowGpus(String),
    Exit(i32),
    ExitAtOnce(i32),
    Abort,
    Segfault,
    Rss(String),
    WaitForInput,
    System(String),
    /// With the number of arguments that follow it.
    Exec(usize),
    Reopen(String),
}

/// What follows an operation's `=`.
#[derive(Clone, Copy)]
struct Value<'a>(Option<&'a str>);

impl Value<'_> {
    fn get<T: FromStr>(self) -> Option<T> {
        self.0?.parse().ok()
    }

    fn or<T: FromStr>(self, default: T) -> Option<T> {
        if self.0.is_some() { self.get() } else { Some(default) }
    }

    fn text(self) -> Option<Text> {
        self.0.map(|text| Text(text.into(), text.contains("{}")))
    }

    fn callee(self) -> Option<Callee> {
        self.get().map(|name| Callee(name, Default::default()))
    }

    fn millis(self) -> Option<Duration> {
        self.get().map(Duration::from_millis)
    }
}

fn gpu(name: &str, value: Value<'_>) -> Option<Gpu> {
    Some(match name {
        "demo" if value.0.is_none() => Gpu::Demo(None),
        "demo" => Gpu::Demo(Some(value.get()?)),
        "init" => Gpu::Init,
        "gpu" => Gpu::Select(value.get()?),
        "stream" => Gpu::Stream(value.get()),
        "stream-handle" => Gpu::StreamHandle(value.get().filter(|&handle| handle <= 2)?),
        "destroy-stream" => Gpu::DestroyStream,
        "kernel" => Gpu::Kernel(value.get()?),
        "kernels" => {
            let (count, name) = value.0?.split_once(':')?;
            Gpu::Kernels(count.parse().ok()?, name.into())
        }
        "duration" if value.0 == Some("never") => Gpu::Duration(u64::MAX),
        "duration" => Gpu::Duration(value.get::<u64>()?.checked_mul(1000)?),
        "launch" => Gpu::Launch(value.callee()),
        "dispatch" => Gpu::Dispatch,
        "graph" => Gpu::Graph(value.get()?),
        "all-reduce" => Gpu::AllReduce,
        "copy" => Gpu::Copy(value.or(4096)?),
        "copy-back" => Gpu::CopyBack(value.or(4096)?),
        "copy-peer" => Gpu::CopyPeer(value.or(4096)?),
        "malloc" => Gpu::Malloc(value.or(4096)?),
        "free" => Gpu::Free,
        "scratch" => Gpu::Scratch(value.get()?),
        "sync" => Gpu::Sync,
        "call" => Gpu::Call(value.callee()?),
        "hang" => Gpu::Hang(value.callee()?),
        _ => return None,
    })
}

fn marker(name: &str, value: Value<'_>) -> Option<Marker> {
    Some(match name {
        "push" => Marker::Push(value.text()?),
        "pop" => Marker::Pop,
        "mark" => Marker::Mark(value.text()?),
        "start" => Marker::Start(value.text()?),
        "stop" => Marker::Stop,
        "level" => Marker::Level,
        "pause" => Marker::Pause,
        "resume" => Marker::Resume,
        "name-thread" => Marker::NameThread(value.text()?),
        "name-gpu" => Marker::NameGpu(value.text()?),
        _ => return None,
    })
}

fn block(name: &str, value: Value<'_>) -> Option<Block> {
    Some(match name {
        "repeat" => Block::Repeat(value.or(u64::MAX)?),
        "for" => Block::For(value.millis()?),
        "threads" => Block::Threads(value.get()?),
        "background" => Block::Background(value.get()?),
        "measure" => Block::Measure(value.get()?),
        "fork" => Block::Fork,
        "at-exit" => Block::AtExit,
        "at-thread-exit" => Block::AtThreadExit,
        _ => return None,
    })
}

fn process(name: &str, value: Value<'_>, following: usize) -> Option<Process> {
    Some(match name {
        "sleep" => Process::Sleep(value.millis()?),
        "print" => Process::Print(value.get()?),
        "load-tools" => Process::LoadTools,
        "show-gpus" => Process::ShowGpus(value.get()?),
        "chdir" => Process::Chdir(value.get()?),
        "exit" => Process::Exit(value.get()?),
        "_exit" => Process::ExitAtOnce(value.get()?),
        "abort" => Process::Abort,
        "segfault" => Process::Segfault,
        "rss" => Process::Rss(value.get()?),
        "wait-for-input" => Process::WaitForInput,
        "system" => Process::System(value.get()?),
        "exec" => Process::Exec(following),
        "reopen" => Process::Reopen(value.get()?),
        _ => return None,
    })
}

pub(crate) fn parse(words: &[String]) -> Result<Vec<Operation>, String> {
    let (mut operations, mut open_blocks) = (Vec::new(), Vec::new());
    for (following, word) in (0..words.len()).rev().zip(words) {
        let (name, value) =
            word.split_once('=').map_or((&**word, None), |(name, value)| (name, Some(value)));
        let value = Value(value);
        if word == "end" {
            let (block, outer) = open_blocks.pop().ok_or("an `end` closes no block")?;
            let body = std::mem::replace(&mut operations, outer);
            operations.push(Operation::Block(block, body));
        } else if let Some(block) = block(name, value) {
            open_blocks.push((block, std::mem::take(&mut operations)));
        } else {
            let operation = (gpu(name, value).map(Operation::Gpu))
                .or_else(|| marker(name, value).map(Operation::Marker))
                .or_else(|| process(name, value, following).map(Operation::Process));
            operations
                .push(operation.ok_or_else(|| format!("`{word}` is no operation; see --help"))?);
        }
    }
    if open_blocks.is_empty() { Ok(operations) } else { Err("a block has no `end`".into()) }
}
