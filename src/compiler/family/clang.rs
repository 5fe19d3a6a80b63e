//! clang, and the compilers made from it.

use super::{Fails, PchLoading, Quirks, Rules, clang_config, offload};
use crate::bytes::{AnyOf, lines_after, split_path};
use crate::compiler::ask::plan_of;
use crate::compiler::flags::{self, Flag, Role, UNKNOWN, table};
use crate::compiler::response::{ResponseFiles, split_words};
use crate::compiler::{Arg, Invocation, Language, Steps, Toolchain, gnu_flags, header_log, steps};
use crate::config::Config;
use crate::depfile::Layout;
use crate::process::Command;
use crate::reason::{Declined, Reason};
use Role::{ChecksFolders, Decline, Force, Forwards, IncludePch, Plain, RecordsCommand, Target, TargetPath};
use bstr::{BString, ByteSlice};

#[rustfmt::skip]
const FLAGS: &[Flag] = table! {
    Separate Forwards,                       Known  Unsafe Comments Hidden  => "-Xclang" "-Xpreprocessor" "-Xarch_host"
        "-Xarch_device";
    Equals   Forwards,                       Known  Unsafe Comments Any     => "-mllvm";
    Separate IncludePch,                     Known  Unsafe Comments Any     => "-include-pch";
    Nothing  Plain,                          Known  Unsafe Comments Any     => "-emit-llvm";
    Equals   TargetPath,                     Known  Safe   Tokens   Hidden  => "--config";
    Nothing  Target,                         Known  Safe   Tokens   Hidden  => "--no-default-config";
    Equals   Target,                         Known  Safe   Tokens   Hidden  => "--stdlib" "--gcc-triple";
    Nothing  ChecksFolders,                  Traced Unsafe Comments Hidden  => "-Weverything";
    Nothing  RecordsCommand,                 Known  Unsafe Comments Any     => "-grecord-gcc-switches"
        "-grecord-command-line";
    Nothing  Plain,                          Known  Safe   Tokens   Hidden  => "--start-no-unused-arguments"
        "--end-no-unused-arguments" "-frtlib-add-rpath";
    Joined   Plain,                          Known  Safe   Tokens   Hidden  => "--unwindlib=" "--ld-path="
        "-unwindlib=" "--offload-jobs=" "-fcrash-diagnostics-dir=";
    Either   UNKNOWN                         => "-MJ";
    Separate UNKNOWN                         => "--serialize-diagnostics";
    Joined   UNKNOWN                         => "-object" "-objc";
    Separate Decline(Reason::Language)       => "-module-dir";
    Joined   Decline(Reason::Modules)        => "-module";
};

/// What may follow `-Xclang` or `-Xpreprocessor`.
#[rustfmt::skip]
const FRONT_END_FLAGS: &[Flag] = table! {
    Separate Force,                          Known  Unsafe Comments Hidden  => "-include";
    Separate IncludePch,                     Known  Unsafe Comments Any     => "-include-pch";
    Nothing  Plain,                          Known  Unsafe Comments Any     => "-emit-pch" "-fno-pch-timestamp";
    Nothing  Plain,                          Known  Unsafe Comments Hidden  => "-fopenmp" "-fcolor-diagnostics";
};

pub const QUIRKS: Quirks = Quirks {
    vector_report: &["-Rpass=loop-vectorize"],
    records_file_contents: true,
    deletes_seeded_counts: false,
    depfile_layout: Layout::Clang,
    our_pch: Some(crate::compiler::pch_quirks::CLANG),
    pch_loading: PchLoading::ByFlag,
    gains_from_allocator: true,
    ..Quirks::USUAL
};

pub struct Clang;

impl Rules for Clang {
    fn quirks(&self) -> &'static Quirks {
        &QUIRKS
    }

    fn split(&self, words: &[BString], files: &mut ResponseFiles) -> Result<Vec<Arg>, Declined> {
        split(&[], words, files)
    }

    fn adjust(&self, invocation: &mut Invocation, config: &Config, _fails: Fails) -> Result<(), Declined> {
        if invocation.language.has_device_passes() {
            offload::adjust(invocation, config);
        } else if let Some(arg) = invocation.args.iter_mut().find(|arg| arg.name.ends_with("-arch=")) {
            // OpenMP then has a pass for each device, and the depfile lists the headers of one pass only.
            arg.role = Role::Decline(Reason::Flag);
        }
        Ok(())
    }

    fn probe(&self, invocation: &Invocation) -> Result<Toolchain, Declined> {
        let adds_flags = invocation.quirks().adds_flags;
        let (mut toolchain, plan) = probe_recording_flags(invocation)?;
        if invocation.language.has_device_passes() {
            offload::complete_probe(&mut toolchain, &plan);
        }
        for path in lines_after(&plan, "Configuration file: ") {
            let mut files = ResponseFiles::default();
            let args = clang_config::read(path, &mut files, 0).and_then(|words| {
                invocation.family.rules().split(&words, &mut files).map_err(|declined| declined.detail.into())
            });
            files.paths.iter().for_each(|path| toolchain.add_flag_file(path));
            toolchain.add_flags_of_files(args);
        }
        // The target may come from a flag, a configuration file or the program's name, so only the plan is sure of it.
        let mut triples = toolchain.description.windows(2).filter(|pair| pair[0] == "-triple");
        toolchain.is_like_microsoft = triples.any(|pair| pair[1].contains_any(&["-windows-msvc", "-uefi"]));
        toolchain.describes_command =
            toolchain.is_like_microsoft || toolchain.description.iter().any(|word| word == "-dwarf-debug-flags");
        if toolchain.is_like_microsoft {
            // An earlier release overlooked the wider search, so its results must not be found.
            toolchain.description.push("is like Microsoft's".into());
        }
        toolchain.watch_home_of(&invocation.command.program);
        // clang takes its C++ library from the newest gcc that is installed.
        let gcc_versions =
            toolchain.folders.iter().filter_map(|folder| Some(split_path(folder.split_once_str("/../../../")?.0).0));
        toolchain.watched.extend(gcc_versions.map(BString::from).collect::<Vec<_>>());
        if !adds_flags {
            return Ok(toolchain);
        }
        let recorded = toolchain.description.iter().skip_while(|word| *word != "-record-command-line").nth(1);
        let mut seen = recorded.and_then(|line| split_words(line, b"")).unwrap_or_default();
        // Ours is one of them. A second is the driver's.
        if let Some(ours) = seen.iter().position(|word| word == "-frecord-command-line") {
            seen.remove(ours);
        }
        if offload::is_hidden_in(&seen) && !invocation.language.has_device_passes() {
            return Err(Reason::Compiler.with("it compiles this source for a GPU too"));
        }
        let seen = invocation.family.rules().split(seen.get(1..).unwrap_or_default(), &mut Default::default())?;
        toolchain.added_flags.extend(invocation.added_by_driver(seen));
        Ok(toolchain)
    }

    fn per_call_fingerprint(&self, invocation: &Invocation) -> Result<Vec<BString>, Declined> {
        let asks_the_gpu = invocation.args.iter().any(|arg| arg.name.ends_with("-arch=") && arg.value == "native");
        if asks_the_gpu { plan(invocation) } else { Ok(Vec::new()) }
    }

    fn steps(&self, invocation: &Invocation, config: &Config, spare_depfile: &[u8]) -> Steps {
        let steps = steps::with_depfile_flags(invocation, spare_depfile);
        if invocation.language.has_device_passes() { offload::steps(invocation, config, steps) } else { steps }
    }

    fn list_command(&self, invocation: &Invocation, depfile: &[u8]) -> Command {
        if !invocation.language.has_device_passes() {
            return steps::listing(invocation, depfile).args(["-Qunused-arguments"]);
        }
        let host_listing = offload::preprocess_only(invocation).args([b"-MD".as_slice(), b"-MF", depfile]);
        header_log::of_all_headers(host_listing, &header_log::beside(depfile))
    }

    fn preprocess(&self, invocation: &Invocation) -> Option<Vec<Command>> {
        (!invocation.language.has_device_passes()).then(|| vec![invocation.without_outputs().args(["-E"])])
    }
}

/// Probes with `-frecord-command-line` where that works, since it shows the flags that a driver before clang adds.
fn probe_recording_flags(invocation: &Invocation) -> Result<(Toolchain, Vec<u8>), Declined> {
    const RECORD: &str = "-frecord-command-line";
    let probe = |flags: &[&str]| {
        Toolchain::probe_gnu_style(&invocation.probe_command().args(flags).args(["-Qunused-arguments"]))
    };
    let adds_flags = invocation.quirks().adds_flags;
    // CUDA's device side refuses the flag, and so do targets other than ELF and Mach-O.
    if invocation.language == Language::Cuda {
        return if adds_flags { Err(Reason::Language.with(&invocation.source)) } else { probe(&[]) };
    }
    match probe(&[RECORD]) {
        Err(declined) if declined.detail.contains(RECORD) && !adds_flags => probe(&[]),
        probed => probed,
    }
}

/// For clang and, with `own_flags`, for the compilers made from it.
pub fn split(own_flags: &[Flag], words: &[BString], files: &mut ResponseFiles) -> Result<Vec<Arg>, Declined> {
    Ok(unpack(gnu_flags::split_by(
        &[own_flags, FLAGS, offload::FLAGS, gnu_flags::FLAGS],
        &files.expand(words, true, 0)?,
    )))
}

/// The commands that the driver would run for an empty source.
pub fn plan(invocation: &Invocation) -> Result<Vec<BString>, Declined> {
    Ok(plan_of(&invocation.probe_command().args(["-Qunused-arguments"]), None)?.1)
}

/// Gives forwarded flags their own roles. A flag's value comes with an `-Xclang` of its own.
fn unpack(args: Vec<Arg>) -> Vec<Arg> {
    let mut args = args.into_iter().peekable();
    let mut unpacked = Vec::new();
    while let Some(mut arg) = args.next() {
        match arg.name {
            _ if arg.role != Forwards => {}
            "-mllvm" if is_tuning(&arg.value) => arg.role = Plain,
            "-mllvm" if measures(&arg.value) => arg.role = Decline(Reason::Timing),
            "-Xarch_host" | "-Xarch_device" => {
                let inner = gnu_flags::split(&[], std::slice::from_ref(&arg.value)).remove(0);
                if inner.role == Plain && !inner.shows_every_path() {
                    (arg.role, arg.effects) = (Plain, inner.effects);
                }
            }
            "-Xclang" | "-Xpreprocessor" => {
                let next = args.peek().filter(|next| next.name == arg.name);
                let values: Vec<BString> = [&arg].into_iter().chain(next).map(|arg| arg.value.clone()).collect();
                match flags::take(&[FRONT_END_FLAGS], &mut values.as_slice()) {
                    Some(inner) if inner.words.len() == 2 => {
                        arg.words.extend(args.next().into_iter().flat_map(|next| next.words));
                        arg = Arg { words: arg.words, ..inner };
                    }
                    Some(inner) if inner.role != Role::Source => (arg.role, arg.effects) = (inner.role, inner.effects),
                    _ => {}
                }
            }
            _ => {}
        }
        if arg.role == Forwards {
            (arg.role, arg.effects) = (UNKNOWN, flags::Effects::UNKNOWN);
        }
        unpacked.push(arg);
    }
    unpacked
}

fn measures(option: &[u8]) -> bool {
    option.contains_str("time-") || option.contains_str("track-memory")
}

/// An LLVM option that sets a number or a switch, and reports nothing.
fn is_tuning(option: &[u8]) -> bool {
    let (name, value) = option.split_once_str("=").unwrap_or((option, b"true"));
    let reports = name.contains_any(&["time", "stat", "dump", "print", "dot", "view"]);
    !reports && (value.iter().all(u8::is_ascii_digit) || value == b"true" || value == b"false")
}
