//! `pch`: listing precompiled headers, and suggesting one.

use crate::bytes::{as_bytes, shell_line};
use crate::compiler::{read_database, sample};
use crate::explain::text::seconds;
use crate::pch::{Catalogue, Survey};
use anyhow::{Context, Result};
use bytesize::ByteSize;
use std::io::Write;
use std::path::{Path, PathBuf};

/// More sources change the answer little, and each takes a preprocessor run.
const SURVEYED_SOURCES: usize = 150;

/// List the precompiled headers, or suggest one for a project
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show each precompiled header with its size, uses and the time that it has saved
    List {
        /// Print a JSON array
        #[arg(long)]
        json: bool,
    },
    /// Find the stable headers that cost a build most, and write a header for pch_header
    Suggest {
        /// A build folder with a compile_commands.json
        build_dir: PathBuf,
        /// Where to write the header [default: BUILD_DIR/sdfg-launch-pch.h]
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
    },
}

impl Args {
    pub fn run(self, out: &mut dyn Write) -> Result<u8> {
        match self.action {
            Action::List { json } => list(json, out)?,
            Action::Suggest { build_dir, output } => {
                let header = output.unwrap_or_else(|| build_dir.join("sdfg-launch-pch.h"));
                suggest(&build_dir, &std::path::absolute(header)?, out)?;
            }
        }
        Ok(0)
    }
}

fn list(json: bool, out: &mut dyn Write) -> Result<()> {
    let (_, store) = super::open_here()?;
    let catalogue = Catalogue::load(&store);
    let pchs: Vec<_> = catalogue.stored(&store).collect();

    if json {
        let describe = |pch: &&crate::pch::Pch| {
            serde_json::json!({
                "name": pch.name(), "size_bytes": pch.size, "uses": pch.uses, "saved_seconds": seconds(pch.saved_ms),
                "build_seconds": seconds(pch.build_ms), "compiler": pch.compiler.to_string(),
                "directives": pch.directives.iter().map(ToString::to_string).collect::<Vec<_>>(),
            })
        };
        return Ok(writeln!(out, "{:#}", pchs.iter().map(describe).collect::<serde_json::Value>())?);
    }
    if pchs.is_empty() {
        return Ok(writeln!(out, "There are no precompiled headers yet.")?);
    }
    writeln!(out, "{:8}  {:>9}  {:>5}  {:>9}  {:>7}  Compiler", "Name", "Size", "Uses", "Saved", "Cost")?;
    for pch in pchs {
        let (size, saved, cost) = (ByteSize(pch.size).to_string(), seconds(pch.saved_ms), seconds(pch.build_ms));
        writeln!(out, "{}  {size:>9}  {:5}  {saved:7.1} s  {cost:5.1} s  {}", pch.name(), pch.uses, pch.compiler)?;
        pch.directives.iter().try_for_each(|directive| writeln!(out, "          {directive}"))?;
    }
    Ok(())
}

fn suggest(build_dir: &Path, header: &Path, out: &mut dyn Write) -> Result<()> {
    let all = read_database(build_dir)?;
    let (total, entries) = (all.len(), sample(all, SURVEYED_SOURCES));
    let progress = indicatif::ProgressBar::new(entries.len() as u64);
    let mut survey = Survey::new(total as f64 / entries.len() as f64);
    for entry in progress.wrap_iter(entries.iter()) {
        if let Err(error) = survey.add(entry) {
            progress.suspend(|| eprintln!("sdfg-launch: left out {}: {error:#}", entry.file.display()));
        }
    }
    progress.finish_and_clear();
    let Some(suggestion) = survey.suggest()? else {
        return Ok(writeln!(out, "No stable header is used widely enough to pay for a PCH.")?);
    };
    std::fs::write(header, &suggestion.text).with_context(|| format!("cannot write {}", header.display()))?;
    writeln!(out, "Wrote {}, with:", header.display())?;
    for (name, percent) in &suggestion.headers {
        writeln!(out, "  <{name}>, read by {percent}% of the C++ sources")?;
    }
    let (saved, cost) = (suggestion.saved_seconds, suggestion.build_seconds);
    writeln!(
        out,
        "Predicted gain: {:.1} s of CPU per cold build ({saved:.1} s saved, less {cost:.1} s for the PCHs).",
        saved - cost
    )?;
    writeln!(out, "To use it: export SDFG_LAUNCH_PCH_HEADER={}", shell_line([as_bytes(header)]))?;
    if !suggestion.define_first.is_empty() {
        writeln!(
            out,
            "These define a macro before an #include, which the header would now precede; pch_sources can leave them out:"
        )?;
        suggestion.define_first.iter().try_for_each(|source| writeln!(out, "  {}", source.display()))?;
    }
    Ok(())
}
