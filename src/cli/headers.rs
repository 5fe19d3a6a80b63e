//! `headers`: a source and all that it includes, for NVRTC.

use crate::bytes::as_bytes;
use crate::cache::Cache;
use crate::depfile::{self, Layout};
use crate::headers::{Bundle, Flags, Request, Version, render};
use crate::inputs::Stamp;
use anyhow::{Context, Result, ensure};
use bstr::BString;
use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};

/// Bundle a CUDA source with every header that it needs, so that NVRTC compiles it in one call
#[derive(clap::Args)]
#[command(after_help = "Without a format, lists each header's name and where it came from.\n\n\
                        Example:  sdfg-launch headers kernel.cu -Iinclude -arch=sm_80 --cpp -o kernel.h")]
pub struct Args {
    /// The source, and NVRTC's options: -I, -D, -U, -include, -std, -arch and the rest
    #[arg(required = true, value_name = "SOURCE AND OPTIONS")]
    words: Vec<OsString>,
    /// Write the source, the headers and the options as JSON
    #[arg(long, group = "format")]
    json: bool,
    /// Write them as C++ arrays for nvrtcCreateProgram
    #[arg(long, group = "format")]
    cpp: bool,
    /// Paste the headers into the source; alone, write just that text
    #[arg(long)]
    flatten: bool,
    /// The namespace of the arrays
    #[arg(long, requires = "cpp", default_value = "nvrtc_bundle")]
    name: String,
    /// Write here instead of to standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Write a Makefile rule that names the files read
    #[arg(long, value_name = "FILE", requires = "output")]
    depfile: Option<PathBuf>,
    /// NVRTC's version, such as 12.6 [default: that of the toolkit found]
    #[arg(long, value_name = "VERSION")]
    cuda: Option<Version>,
    /// Leave out the built-in stand-ins for standard headers
    #[arg(long)]
    no_stand_ins: bool,
}

/// Moves all but our own options behind a `--`: clap cannot read options such as `-std=c++17`.
pub fn set_nvrtc_options_apart(mut words: impl Iterator<Item = OsString>) -> Vec<OsString> {
    let mut definition = <Args as clap::Args>::augment_args(clap::Command::new("headers"));
    definition.build();
    let (mut ours, mut theirs) = (Vec::new(), vec![OsString::from("--")]);
    while let Some(word) = words.next() {
        let text = word.to_string_lossy().into_owned();
        let (name, has_value) = text.split_once('=').map_or((&text[..], false), |(name, _)| (name, true));
        let is_named = |arg: &&clap::Arg| {
            arg.get_long().is_some_and(|long| name == format!("--{long}"))
                || arg.get_short().is_some_and(|short| name == format!("-{short}"))
        };
        match definition.get_arguments().find(is_named) {
            Some(arg) => {
                ours.push(word);
                ours.extend((arg.get_action().takes_values() && !has_value).then(|| words.next()).flatten());
            }
            None => theirs.extend((word != "--").then_some(word)),
        }
    }
    [ours, theirs].concat()
}

impl Args {
    pub fn run(self, out: &mut dyn Write) -> Result<u8> {
        let flags = Flags::parse(&self.words.iter().map(|word| as_bytes(word).into()).collect::<Vec<BString>>())?;
        let version = self.cuda.unwrap_or_else(|| Version::detect(&flags.folders));
        let request = Request { flags, version, stand_ins: !self.no_stand_ins, flatten: self.flatten };
        let bundle = bundle(&request)?;
        let text = if self.json {
            render::json(&bundle, &request.flags.options)?
        } else if self.cpp {
            render::cpp(&bundle, &request.flags.options, &self.name)?
        } else if self.flatten {
            bundle.source.text.to_vec()
        } else {
            render::list(&bundle)
        };
        let Some(output) = &self.output else { return Ok(out.write_all(&text).map(|()| 0)?) };
        if let Some(path) = &self.depfile {
            let rule = depfile::render(&[depfile::escape(as_bytes(output))], &bundle.inputs, true, Layout::Gcc);
            write(path, &rule, &bundle)?;
        }
        write(output, &text, &bundle).map(|()| 0)
    }
}

/// A cache that cannot be used only costs time.
fn bundle(request: &Request) -> Result<Bundle> {
    let opened = super::config_here().and_then(|config| Ok((Cache::open(&config)?, config)));
    match opened.inspect_err(|error| log::warn!("bundling without the cache: {error:#}")) {
        Ok((cache, config)) if !config.disable => request.cached_bundle(&config, &cache),
        _ => request.bundle(),
    }
}

fn write(path: &Path, text: &[u8], bundle: &Bundle) -> Result<()> {
    let old = Stamp::identity_of(as_bytes(path));
    let is_input = old.is_some() && bundle.inputs.iter().any(|input| Stamp::identity_of(input) == old);
    ensure!(!is_input, "{} is one of the bundle's own files, and would be overwritten", path.display());
    std::fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))
}
