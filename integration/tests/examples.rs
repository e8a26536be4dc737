//! The examples that need no GPU.

use roctap_integration::command::{built, command, roctap, run, succeed, trace};
use roctap_integration::perfetto::{column, query};
use roctap_integration::simulation::Sdk;
use roctap_integration::workspace;
use serde_json::json;

#[test]
fn the_sql_queries_answer_their_questions() {
    let folder = tempfile::tempdir().unwrap();
    let script = "push=light launch pop push=heavy kernel=slow duration=50000 launch kernel=late duration=5 launch pop sync push=hung sleep=1000 abort";
    run(&mut Sdk::StandIn.traced(folder.path(), "", script));
    let sql = ["top_kernels", "launch_delay", "slowest_ranges", "stuck"].map(|name| {
        std::fs::read_to_string(workspace().join(format!("examples/sql/{name}.sql"))).unwrap()
    });
    let answers = query(&trace(folder.path()), sql.each_ref().map(String::as_str));
    assert_eq!(answers.map(|rows| rows[0]["name"].clone()), ["slow", "late", "heavy", "hung"]);
}

#[test]
fn the_python_module_makes_ranges_and_is_harmless_without_roctap() {
    const TRACEPARENT: &str = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01";
    let folder = tempfile::tempdir().unwrap();
    let program = format!(
        "import roctap\n@roctap.range('twice')\ndef f(): print('ran')\nwith roctap.range('batch', ['{TRACEPARENT}']): f(); f()
with roctap.range(3): pass
async def later(): pass
try: roctap.range('refused')(later)
except TypeError: print('refused')"
    );
    let exports = succeed(roctap(folder.path()).arg("env")).stdout;
    for (exports, roctx) in
        [("", None), (exports.as_str(), Some(("LD_PRELOAD", built("libroctap_sim_sdk.so"))))]
    {
        let mut python = command("sh", folder.path());
        python
            .args(["-c", "eval \"$0\"; exec python3 -B -c \"$1\"", exports, &program])
            .envs(roctx);
        assert_eq!(
            succeed(python.env("PYTHONPATH", workspace().join("python"))).stdout,
            "ran\nran\nrefused\n"
        );
    }
    let [names, contexts] = query(
        &trace(folder.path()),
        [
            "select name from slice order by ts",
            "select string_value from args where key = 'debug.traceparent'",
        ],
    );
    assert_eq!(
        json!([column(&names), column(&contexts)]),
        json!([["batch", "twice", "twice", "3"], [TRACEPARENT]])
    );
}
