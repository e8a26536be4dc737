//! `docs/options.md` is made from the table of options.

use std::fmt::Write;

use roctap_options::PluginOptions;

const INTRODUCTION: &str = "# Options

`run`, `demo`, `replay` and `env` take all of these, and `convert` takes those for output. Without the
command, the plugin reads the variables: each flag's is `ROCTAP_` and its name, such as
`ROCTAP_HIP_TRACE=1`.
";

#[test]
fn the_manual_matches_the_table() {
    let (mut page, mut heading) = (INTRODUCTION.to_owned(), "");
    let table = PluginOptions::table();
    let mut options: Vec<_> = table.get_arguments().collect();
    options.sort_by_key(|option| {
        table
            .get_arguments()
            .position(|first| first.get_help_heading() == option.get_help_heading())
    });
    for option in options {
        if std::mem::replace(&mut heading, option.get_help_heading().unwrap()) != heading {
            write!(page, "\n## {heading}\n\n| Flag | Meaning |\n|---|---|\n").unwrap();
        }
        let short = option.get_short().map(|short| format!("-{short}, ")).unwrap_or_default();
        let (mut value, mut help) = (String::new(), option.get_help().unwrap().to_string());
        if option.get_action().takes_values() {
            value = format!(" {}", option.get_value_names().unwrap()[0]);
            let choices: Vec<_> = option
                .get_possible_values()
                .iter()
                .map(|choice| format!("`{}`", choice.get_name()))
                .collect();
            help.extend((!choices.is_empty()).then(|| format!(": {}", choices.join(", "))));
            help.extend(
                option
                    .get_default_values()
                    .iter()
                    .map(|default| format!(" [default: {}]", default.display())),
            );
        }
        writeln!(page, "| `{short}--{}{value}` | {help} |", option.get_long().unwrap()).unwrap();
    }
    let made = concat!(env!("CARGO_TARGET_TMPDIR"), "/options.md");
    std::fs::write(made, &page).unwrap();
    assert!(page == include_str!("../../../docs/options.md"), "copy {made} to docs/");
}
