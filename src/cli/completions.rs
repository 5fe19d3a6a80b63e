//! `completions`: a script for a shell, from the definitions behind `--help`.

use bstr::ByteSlice;
use std::io::Write;

/// Print a shell's completion script
#[derive(clap::Args)]
#[command(
    after_help = "Example:  sdfg-launch completions bash > ~/.local/share/bash-completion/completions/sdfg-launch"
)]
pub struct Args {
    /// The shell that will read it
    shell: clap_complete::Shell,
}

impl Args {
    pub fn run(self, mut program: clap::Command, out: &mut dyn Write) -> anyhow::Result<u8> {
        // The generator panics if it cannot write.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut program, "sdfg-launch", &mut script);
        // For bash it spells a name with a hyphen in two ways, and then completes no subcommand's options.
        out.write_all(&script.replace("sdfg__subcmd__launch", "sdfg__launch"))?;
        Ok(0)
    }
}
