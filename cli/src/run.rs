//! `roctap run`.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, bail};
use clap::{ArgMatches, Args};
use roctap_options::PluginOptions;

use crate::{plugin_environment, rocm, say};

#[derive(Args)]
pub(crate) struct Run {
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM", value_hint = clap::ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
    #[command(flatten)]
    options: PluginOptions,
}

/// The program could not be started.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub(crate) struct NotStarted(std::io::Error);

impl NotStarted {
    /// A shell's.
    pub(crate) fn exit_code(&self) -> ExitCode {
        ExitCode::from(if self.0.kind() == ErrorKind::NotFound { 127 } else { 126 })
    }
}

/// Refuses a launcher that starts ranks on other machines. The plugin's path may not exist there,
/// and the SDK aborts a program whose tool it cannot load.
fn check_launcher(program: &Path, arguments: &[OsString]) -> Result<()> {
    let name = program.file_name().unwrap_or_default().to_string_lossy();
    let is_mpi = ["mpirun", "mpiexec", "orterun", "prterun"]
        .iter()
        .any(|launcher| name.starts_with(launcher));
    let host_flags = ["H", "host", "hosts", "hostfile", "machinefile", "f", "rankfile"];
    let names_hosts = |argument: &OsString| {
        let flag = argument
            .to_str()
            .and_then(|text| text.strip_prefix('-')?.trim_start_matches('-').split('=').next());
        flag.is_some_and(|flag| host_flags.contains(&flag))
    };
    let in_allocation = ["SLURM_JOB_ID", "PBS_NODEFILE", "LSB_HOSTS"]
        .iter()
        .any(|name| std::env::var_os(name).is_some());
    if ["srun", "sbatch", "jsrun", "aprun", "ibrun", "flux"].contains(&&*name)
        || (is_mpi && (in_allocation || arguments.iter().any(names_hosts)))
    {
        bail!(
            "{name} starts ranks on other machines, where the plugin may be missing and the program would abort.\n\
             Put roctap inside the launcher, as in: srun roctap run -- PROGRAM"
        );
    }
    Ok(())
}

impl Run {
    /// Returns only if the program cannot be started.
    pub(crate) fn execute(self, flags: &ArgMatches) -> Result<()> {
        let (program, arguments) = self.command.split_first().context("no program given")?;
        let program = Path::new(program);
        check_launcher(program, arguments)?;
        let sdk = match rocm::find(Some(program)) {
            Err(_) if self.options.tracing.ucx_trace => None,
            found => Some(found?),
        };
        if let Some(sdk) = sdk.as_ref().filter(|sdk| sdk.roctx().is_none()) {
            say(format_args!(
                "{} has no librocprofiler-sdk-roctx, so the ranges of programs linked to libroctx64 are not traced",
                sdk.folder.display()
            ));
        }
        let variables = plugin_environment::variables(&self.options, flags, sdk.as_ref())?;
        let error = Command::new(program).args(arguments).envs(variables).exec();
        Err(NotStarted(error)).with_context(|| format!("cannot start {}", program.display()))
    }
}
