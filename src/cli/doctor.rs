//! `doctor`.

#[derive(clap::Args)]
pub struct Args {}

impl Args {
    pub fn run(self, _out: &mut dyn std::io::Write) -> anyhow::Result<u8> {
        anyhow::bail!("`doctor` is not built yet")
    }
}
