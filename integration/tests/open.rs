//! `roctap open`, with a plain client and with the Perfetto UI.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use roctap_integration::command::{built, roctap, run, succeed};
use roctap_integration::{install, tool};

const UI: &str = "https://ui.perfetto.dev";
/// One empty packet.
const TRACE: &str = "\n\0";

struct Opened {
    child: Child,
    link: String,
}

impl Opened {
    fn new(folder: &Path, variables: &[(&str, &str)]) -> Self {
        fs::write(folder.join("a b#.pftrace"), TRACE).unwrap();
        let mut command = roctap(folder);
        command.args(["open", "--no-browser", "--port", "0", "a b#.pftrace"]);
        command.env_remove("SSH_CONNECTION").envs(variables.iter().copied());
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let link = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Self { child, link }
    }

    /// The port and the path that the link tells the UI to fetch.
    fn address(&self) -> (u16, &str) {
        let address = self.link.strip_prefix(&format!("{UI}/#!/?url=http://127.0.0.1:")).unwrap();
        let (port, path) = address.split_at(address.find('/').unwrap());
        (port.parse().unwrap(), path)
    }
}

impl Drop for Opened {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

fn request(port: u16, method: &str, path: &str, origin: Option<&str>) -> String {
    let mut stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
    let origin = origin.map(|origin| format!("Origin: {origin}\r\n")).unwrap_or_default();
    write!(
        stream,
        "{method} {path} HTTP/1.1\r\nHost: 127.0.0.1\r\n{origin}Connection: close\r\n\r\n"
    )
    .unwrap();
    let mut response = String::new();
    stream.read_to_string(&mut response).unwrap();
    response
}

#[test]
fn serves_only_the_trace_and_only_to_the_ui() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("notes.txt"), "private").unwrap();
    let mut opened = Opened::new(folder.path(), &[]);
    let (port, path) = opened.address();
    let (secret, name) = path.rsplit_once('/').unwrap();
    for (path, origin) in [
        (path, None),
        (path, Some("https://ui.perfetto.dev.example")),
        (&format!("/{name}"), Some(UI)),
        (&format!("{secret}/notes.txt"), Some(UI)),
        ("/", Some(UI)),
    ] {
        let refusal = request(port, "GET", path, origin);
        assert!(
            refusal.starts_with("HTTP/1.1 404") && !refusal.contains("Access-Control"),
            "{refusal}"
        );
    }
    // A listener on every address would hold this one too.
    TcpListener::bind(("127.0.0.2", port)).expect("it listens on 127.0.0.1 alone");

    let permission = format!("Access-Control-Allow-Origin: {UI}\r\n");
    assert!(request(port, "OPTIONS", path, Some(UI)).contains(&permission));
    let response = request(port, "GET", path, Some(UI));
    assert!(
        response.contains(&permission) && response.ends_with(&format!("\r\n\r\n{TRACE}")),
        "{response}"
    );
    assert!(opened.child.wait().unwrap().success());
}

#[test]
fn over_ssh_it_prints_a_forwarding_command_for_its_port() {
    let folder = tempfile::tempdir().unwrap();
    let mut opened = Opened::new(folder.path(), &[("SSH_CONNECTION", "set"), ("USER", "me")]);
    let mut said = BufReader::new(opened.child.stderr.take().unwrap()).lines();
    let line = said.nth(1).unwrap().unwrap();
    let (port, login) =
        line.split_once("ssh -N -L 9001:127.0.0.1:").unwrap().1.split_once(' ').unwrap();
    let (browsers_port, path) = opened.address();
    assert!(browsers_port == 9001 && login.starts_with("me@"), "{line}");
    assert!(request(port.parse().unwrap(), "GET", path, Some(UI)).ends_with(TRACE));
}

#[test]
fn says_why_it_cannot_open_something() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("empty.pftrace"), "").unwrap();
    fs::write(folder.path().join("results.json"), "{}").unwrap();
    fs::create_dir(folder.path().join("bare")).unwrap();
    fs::create_dir(folder.path().join("killed")).unwrap();
    for name in ["killed/0.pftrace", "killed/1.pftrace"] {
        fs::write(folder.path().join(name), "").unwrap();
    }
    for (input, message) in [
        ("empty.pftrace", "empty.pftrace: is empty"),
        ("results.json", "results.json: not a Perfetto trace"),
        ("bare", "bare: holds no .pftrace file"),
        ("missing", "missing: No such file"),
        ("killed", "no trace to read: killed/0.pftrace"),
    ] {
        let ran = run(roctap(folder.path()).args(["open", "--no-browser", "--port", "0", input]));
        assert!(!ran.status.success() && ran.stderr.contains(message), "{ran:?}");
    }
}

#[test]
fn the_ui_shows_a_folder_of_traces() {
    install("ui");
    let folder = tempfile::tempdir().unwrap();
    for _ in 0..2 {
        succeed(roctap(folder.path()).arg("demo"));
    }
    let mut browser = Command::new(tool("ui-shot"));
    browser.current_dir(folder.path()).arg("--roctap").arg(built("roctap"));
    let said = succeed(browser.args(["--slice", "attention*", "roctap-out", "ui.png"])).stderr;
    assert!(
        said.contains("2 files with 2 processes") && said.contains("the browser has the trace"),
        "{said}"
    );
    assert!(!said.contains("import errors"), "{said}");
}
