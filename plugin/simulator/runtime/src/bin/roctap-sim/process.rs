//! What a script does to its process.

use std::cell::RefCell;
use std::ffi::{c_int, c_void};
use std::fs::File;
use std::io;
use std::os::fd::IntoRawFd;
use std::os::unix::process::CommandExt;
use std::process::Command;

use crate::fail;
use crate::interpreter::{Program, Script};
use crate::script::Process;

pub(crate) fn perform(program: &Program, operation: &Process) {
    let checked = |what: &str, result: io::Result<()>| {
        result.unwrap_or_else(|error| fail(format!("{what}: {error}")))
    };
    match operation {
        Process::Sleep(time) => std::thread::sleep(*time),
        Process::Print(text) => println!("{text}"),
        Process::Chdir(folder) => checked(folder, std::env::set_current_dir(folder)),
        Process::LoadTools => program.backend.load_tools().unwrap_or_else(|error| fail(error)),
        // SAFETY: scripts do this before they start a thread.
        Process::ShowGpus(list) => unsafe { std::env::set_var("HIP_VISIBLE_DEVICES", list) },
        Process::Exit(status) => std::process::exit(*status),
        // SAFETY: it only ends the process.
        Process::ExitAtOnce(status) => unsafe { libc::_exit(*status) },
        Process::Abort => std::process::abort(),
        // SAFETY: nothing is mapped at 0, so the write faults and changes nothing.
        Process::Segfault => unsafe { std::arch::asm!("mov byte ptr [{}], 0", in(reg) 0_usize) },
        Process::Rss(label) => program.note(label, memory_kib("VmRSS").into()),
        Process::WaitForInput => {
            checked("stdin", io::stdin().read_line(&mut String::new()).map(drop))
        }
        Process::System(command) => {
            checked(command, Command::new("sh").args(["-c", command]).status().map(drop))
        }
        Process::Exec(following) => checked("exec", exec(*following)),
        Process::Reopen(path) => checked(path, reopen(path)),
    }
}

/// Runs this program again with the same flags, and the last `following` arguments as its script.
fn exec(following: usize) -> io::Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let takes_value = |nth: usize| ["--rocm", "--stand-in"].contains(&&*arguments[nth]);
    let is_flag =
        |&nth: &usize| arguments[nth].starts_with("--") || (nth > 0 && takes_value(nth - 1));
    let kept = (0..arguments.len())
        .take_while(is_flag)
        .chain(arguments.len() - following..arguments.len());
    Err(Command::new(std::env::current_exe()?).args(kept.map(|nth| &arguments[nth])).exec())
}

fn reopen(path: &str) -> io::Result<()> {
    // SAFETY: this program has no descriptor of its own open; a tool must cope with losing its.
    (3..1024).for_each(|descriptor| _ = unsafe { libc::close(descriptor) });
    let file = File::options().create(true).append(true).open(path)?.into_raw_fd();
    // SAFETY: as above.
    (3..64).for_each(|descriptor| _ = unsafe { libc::dup2(file, descriptor) });
    Ok(())
}

pub(crate) fn in_child(body: impl FnOnce()) {
    let mut status = 0;
    // SAFETY: what a child of a threaded process may do is what the script is there to try.
    match unsafe { libc::fork() } {
        -1 => fail(io::Error::last_os_error()),
        0 => {
            body();
            std::process::exit(0);
        }
        // SAFETY: `status` is valid for the write.
        child => unsafe { libc::waitpid(child, &raw mut status, 0) },
    };
    if status != 0 {
        fail(format!("the child ended with wait status {status:#x}"));
    }
}

/// Runs its script when it is dropped.
struct Deferred(&'static Program, Script);

impl Drop for Deferred {
    fn drop(&mut self) {
        self.0.run(self.1);
    }
}

pub(crate) fn at_exit(program: &'static Program, script: Script) {
    unsafe extern "C" {
        fn on_exit(handler: extern "C" fn(c_int, *mut c_void), data: *mut c_void) -> c_int;
    }
    extern "C" fn handler(_: c_int, deferred: *mut c_void) {
        // SAFETY: it is the box below.
        drop(unsafe { Box::from_raw(deferred.cast::<Deferred>()) });
    }
    // SAFETY: the handler is called once, with this box.
    unsafe { on_exit(handler, Box::into_raw(Box::new(Deferred(program, script))).cast()) };
}

pub(crate) fn at_thread_exit(program: &'static Program, script: Script) {
    thread_local! {
        static DEFERRED: RefCell<Vec<Deferred>> = const { RefCell::new(Vec::new()) };
    }
    DEFERRED.with_borrow_mut(|deferred| deferred.push(Deferred(program, script)));
}

pub(crate) fn thread_cpu_nanos() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is valid for the write.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &raw mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// A field of `/proc/self/status`.
pub(crate) fn memory_kib(field: &str) -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    status
        .lines()
        .find_map(|line| line.strip_prefix(field))?
        .split_whitespace()
        .nth(1)?
        .parse()
        .ok()
}
