//! `roctap env`.

use std::io::Write;
use std::os::unix::ffi::OsStrExt;

use anyhow::Result;
use clap::{ArgMatches, Args};
use roctap_options::PluginOptions;

use crate::{plugin_environment, rocm, say};

#[derive(Args)]
#[command(after_help = "Use it as: eval \"$(roctap env --hip-trace)\"")]
pub(crate) struct Env {
    #[command(flatten)]
    options: PluginOptions,
}

impl Env {
    pub(crate) fn execute(self, flags: &ArgMatches) -> Result<()> {
        let sdk = rocm::find(None).inspect_err(|error| say(format_args!("warning: {error}"))).ok();
        let mut script = Vec::new();
        for (name, value) in plugin_environment::variables(&self.options, flags, sdk.as_ref())? {
            let value = shlex::bytes::try_quote(value.as_bytes())?;
            script.extend([b"export ", name.as_bytes(), b"=", value.as_ref(), b"\n"].concat());
        }
        Ok(std::io::stdout().write_all(&script)?)
    }
}
