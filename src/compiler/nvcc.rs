//! nvcc, which preprocesses once for the host and once per architecture, through a host compiler.

use super::flags::{Dep, Role, Search};
use super::nvcc_flags::{self, FOREIGN, HOST_OPTIONS, forward, host_words, list_items};
use super::response::{ResponseFiles, split_words};
use super::toolchain::answer;
use super::{Arg, Clock, Driver, Family, Invocation, Language, Rules, Steps, Toolchain, gnu_flags};
use crate::bytes::{as_path, join, split_path, variable};
use crate::config::{Config, NvccDepfile};
use crate::process::Command;
use crate::reason::{Declined, Reason};
use bstr::{BString, ByteSlice};

const FLAG_VARIABLES: [&str; 2] = ["NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"];

pub struct Nvcc;

impl Rules for Nvcc {
    fn split(&self, words: &[BString], files: &mut ResponseFiles) -> Result<Vec<Arg>, Declined> {
        nvcc_flags::split(words, files, 0)
    }

    fn adjust(&self, invocation: &mut Invocation, config: &Config) -> Result<(), Declined> {
        let original = invocation.args.clone();
        if config.repair {
            forward_foreign_flags(invocation);
            take_over_host_depfile(invocation);
        }
        let repaired = invocation.args != original;
        if repaired {
            invocation.command = invocation.command_with(|_| true);
        }
        invocation.hidden = unpack(invocation)?;
        let extra: Vec<_> =
            configured_host_flags(invocation, config).iter().flat_map(|flag| forward(flag).words).collect();
        if !extra.is_empty() {
            invocation.add(&extra)?;
            invocation.hidden = unpack(invocation)?;
        }
        if !config.repair
            && invocation.args.iter().any(|arg| matches!(arg.role, Role::Dep(_)))
            && needs_escapes(invocation)
        {
            invocation.hidden.push(refused("a depfile that needs repair"));
        }
        Ok(())
    }

    fn probe(&self, invocation: &Invocation) -> Result<Toolchain, Declined> {
        let flags = invocation.probe_flags().into_iter().filter(|arg| arg.name != HOST_OPTIONS && arg.name != FOREIGN);
        let command = Command { args: flags.flat_map(|arg| arg.words.clone()).collect(), ..invocation.command.clone() };
        let report = answer(command.args(["--dryrun", "-x", "cu", "-c", "/dev/null", "-o", "probe.o"]))?.stderr;
        let plan =
            DryRun::parse(&report).ok_or_else(|| Reason::Compiler.with("nvcc --dryrun names no preprocessor"))?;
        let mut toolchain = probe_host(invocation, &plan.preprocess[0])?;
        let preprocess = gnu_flags::split(&[], &plan.preprocess[1..]);
        let values = |wanted: fn(Role) -> bool| {
            preprocess.iter().filter(move |arg| wanted(arg.role)).map(|arg| arg.value.clone())
        };
        toolchain.folders.extend(values(|role| matches!(role, Role::Search(_))));
        toolchain.forced.extend(values(|role| role == Role::Force));
        toolchain.reorders_folders = true;
        toolchain.description.extend(plan.lines);
        toolchain.files.extend(plan.files);
        Ok(toolchain)
    }

    fn variables(&self) -> &'static [&'static str] {
        &[
            "NVCC_PREPEND_FLAGS",
            "NVCC_APPEND_FLAGS",
            "NVCC_CCBIN",
            "INCLUDES",
            "SYSTEM_INCLUDES",
            "CUDAFE_FLAGS",
            "PTXAS_FLAGS",
            "NVVM_FLAGS",
            "OCG_FLAGS",
            "NV_NVVM_VERSION",
            "EDG_BASE",
            "USR_INCLUDE",
        ]
    }

    fn steps(&self, invocation: &Invocation, config: &Config, spare_depfile: &[u8]) -> Steps {
        let mut steps = super::steps::with_depfile_flags(invocation, spare_depfile);
        let Some(request) = &invocation.depfile else { return steps };
        steps.rewrite_depfile = config.repair;
        if invocation.needs_steps() || config.nvcc_depfile == NvccDepfile::Split {
            // -M, because -E runs only the first architecture's pass.
            let pass = if request.system_headers { "-M" } else { "-MM" };
            steps.compile = invocation.command_with(|arg| !matches!(arg.role, Role::Dep(_)));
            steps.list = Some(invocation.without_outputs().args([pass, "-MT", "listing", "-MF"]).args([&request.path]));
            steps.rewrite_depfile = true;
        }
        steps
    }

    /// `nvcc -E` runs only the first architecture's pass, so these come from its own plan.
    fn preprocess(&self, invocation: &Invocation) -> Option<Vec<Command>> {
        let report =
            answer(invocation.command_with(|arg| !matches!(arg.role, Role::Dep(_))).args(["--dryrun"])).ok()?.stderr;
        let commands = super::gcc::lines_after(&report, "#$ ").filter_map(shlex::bytes::split);
        let pass = |words: Vec<Vec<u8>>| {
            let [program, args @ .., flag, _] = &words[..] else { return None };
            let command = Command {
                program: crate::process::find_program(program)?,
                name: None,
                args: Vec::new(),
                ..invocation.command.clone()
            };
            (flag == b"-o").then(|| command.args(args))
        };
        let passes: Option<Vec<_>> =
            commands.filter(|words| words.iter().any(|word| word == b"-E")).map(pass).collect();
        passes.filter(|passes| !passes.is_empty())
    }

    fn fingerprint(&self, output: &std::path::Path) -> std::io::Result<crate::digest::Digest> {
        let mut start = Vec::new();
        std::io::Read::read_to_end(&mut std::io::Read::take(std::fs::File::open(output)?, 32 << 20), &mut start)?;
        Ok(without_temporary_names(&start))
    }

    fn read_depfile(&self, text: &[u8]) -> Option<Vec<BString>> {
        // nvcc escapes only blanks.
        crate::depfile::parse(&text.replace("$", "$$"))
    }
}

/// A digest of an output less the process id in the names of nvcc's temporary files.
pub fn without_temporary_names(output: &[u8]) -> crate::digest::Digest {
    let pieces =
        output.split_str("tmpxft_").enumerate().map(|(n, piece)| piece.get(n.min(1) * 8..).unwrap_or_default());
    crate::digest::Hasher::new("output").add_all(pieces).finish()
}

fn refused(what: &str) -> Arg {
    Arg { role: Role::Decline(Reason::Flag), name: "", value: what.into(), words: vec![what.into()] }
}

fn needs_escapes(invocation: &Invocation) -> bool {
    let is_path = |arg: &&Arg| matches!(arg.role, Role::Source | Role::Output | Role::Search(_) | Role::Dep(_));
    invocation.args.iter().filter(is_path).any(|arg| arg.value.find_byteset(" #$").is_some())
}

/// Wraps in `-Xcompiler` the host flags on which nvcc would fail. They count as target flags, so
/// the probe shows whether the host compiler takes them; if not, the user's own command runs.
fn forward_foreign_flags(invocation: &mut Invocation) {
    let forwards_itself =
        invocation.args.iter().any(|arg| arg.name.contains("forward-unknown") && !arg.name.ends_with("linker"));
    for arg in invocation.args.iter_mut().filter(|arg| arg.name == FOREIGN) {
        let fatal_anyway =
            arg.value.starts_with(b"-O") || arg.value.starts_with(b"-Werror") || arg.value.contains(&b' ');
        let is_host_flag = gnu_flags::split(&[], &arg.words).iter().all(|host| !matches!(host.role, Role::Decline(_)));
        if is_host_flag && (fatal_anyway || !forwards_itself) {
            *arg = Arg { role: Role::Target, ..forward(&arg.value) };
        }
    }
}

/// The host compiler's depfile would list nvcc's temporary files and none of the headers. Its flags
/// become arguments without words: they ask for a depfile, and are on no command line.
fn take_over_host_depfile(invocation: &mut Invocation) {
    let is_host = |arg: &Arg| arg.name == HOST_OPTIONS && arg.role == Role::Forwards;
    let words: Option<Vec<_>> =
        invocation.args.iter().filter(|arg| is_host(arg)).map(|arg| host_words(&arg.value)).collect();
    let host_args = gnu_flags::split(&[], &words.unwrap_or_default().concat());
    let (asking, others): (Vec<Arg>, Vec<Arg>) =
        host_args.into_iter().partition(|arg| matches!(arg.role, Role::Dep(_)));
    if !asking.iter().any(|arg| matches!(arg.role, Role::Dep(Dep::All | Dep::UserHeaders))) {
        return;
    }
    invocation.args.retain(|arg| !is_host(arg));
    invocation.args.extend(others.iter().flat_map(|arg| &arg.words).map(|word| forward(word)));
    invocation.args.extend(asking.into_iter().map(|arg| Arg { words: Vec::new(), ..arg }));
}

/// `nvcc_host_flags`, which may be a project's C++ flags as they are.
fn configured_host_flags(invocation: &Invocation, config: &Config) -> Vec<BString> {
    let mut has_pic = invocation.hidden.iter().any(|arg| arg.words == ["-fPIC"]);
    let mut wanted = |arg: &Arg| {
        // On the code that nvcc generates, warnings are noise.
        let is_warning = matches!(arg.name, "-W" | "-w" | "-pedantic" | "--pedantic") && !arg.value.starts_with(b"l,")
            || arg.role == Role::ChecksFolders;
        // A project's file can set this, and must not name a program to run.
        let loads_code = arg.role == Role::TargetPath
            || ["-fplugin", "-fpass-plugin", "-wrapper", "-Xclang", "@"]
                .iter()
                .any(|start| arg.words[0].starts_with_str(start));
        let repeats_pic = arg.words == ["-fPIC"] && std::mem::replace(&mut has_pic, true);
        !is_warning && !loads_code && !repeats_pic && arg.role != Role::Source
    };
    gnu_flags::split(&[], &config.nvcc_host_flags)
        .into_iter()
        .filter(|arg| wanted(arg))
        .flat_map(|arg| arg.words)
        .collect()
}

/// What else reaches nvcc or its host compiler: flags from variables, the items of lists, and host flags.
fn unpack(invocation: &Invocation) -> Result<Vec<Arg>, Declined> {
    let mut hidden = Vec::new();
    for (name, text) in FLAG_VARIABLES.iter().filter_map(|name| Some((name, variable(name)?))) {
        let mut files = ResponseFiles::default();
        let args = split_words(&text, b"\"").map(|words| nvcc_flags::split(&words, &mut files, 0)).transpose()?;
        let changes_the_job = |arg: &Arg| {
            matches!(arg.role, Role::Source | Role::Action(_) | Role::Output | Role::Language | Role::Dep(_))
        };
        let args = args.filter(|args| files.paths.is_empty() && !args.iter().any(changes_the_job));
        hidden.extend(args.unwrap_or_else(|| vec![Arg { role: Role::Decline(Reason::Variable), ..refused(name) }]));
    }
    let (mut items, mut host) = (Vec::new(), Vec::new());
    for arg in invocation.args.iter().chain(&hidden) {
        match arg.role {
            _ if arg.name == HOST_OPTIONS => match host_words(&arg.value) {
                Some(words) => host.extend(words),
                None => items.push(refused(&arg.text().to_str_lossy())),
            },
            _ if arg.name == FOREIGN => host.push(arg.value.clone()),
            Role::Search(Search::Angle | Search::System) | Role::Force | Role::Define => {
                items.extend(
                    list_items(&arg.value)
                        .into_iter()
                        .filter(|item| *item != arg.value)
                        .map(|value| Arg { value, ..arg.clone() }),
                );
            }
            _ => {}
        }
    }
    hidden.extend(items);
    hidden.extend(gnu_flags::split(&[], &host).into_iter().map(|arg| match arg.role {
        Role::Source | Role::Action(_) | Role::Output | Role::Language | Role::Dep(_) => {
            refused(&arg.text().to_str_lossy())
        }
        // Named so that the probe gives them to the host compiler.
        _ => Arg {
            name: if arg.role == Role::Target || arg.role == Role::TargetPath { HOST_OPTIONS } else { arg.name },
            ..arg
        },
    }));
    Ok(hidden)
}

fn probe_host(invocation: &Invocation, name: &[u8]) -> Result<Toolchain, Declined> {
    let mut located = Toolchain::default();
    let program = located.add_program(name)?;
    let repairs = invocation.args.iter().filter(|arg| arg.name == HOST_OPTIONS && arg.role == Role::Target);
    let repairs: Vec<BString> = repairs.filter_map(|arg| host_words(&arg.value)).flatten().collect();
    let targets = invocation.hidden.iter().filter(|arg| arg.name == HOST_OPTIONS && arg.role != Role::Forwards);
    let source = if invocation.language == Language::C { "probe.c" } else { "probe.cpp" };
    let command = Command { program, name: None, args: Vec::new(), ..invocation.command.clone() };
    if !repairs.is_empty() {
        answer(command.clone().args(repairs).args(["-E", "-x", "c++", "/dev/null"]))?;
    }
    let command = command.args(targets.flat_map(|arg| &arg.words)).args(["-c", source]);
    let driver = Driver::probe(&command)?;
    let mut toolchain = Invocation::parse(driver, command)?.probe_toolchain()?;
    toolchain.watched.extend(located.watched);
    toolchain.clock = if driver.family == Family::Gcc { Clock::Epoch } else { Clock::Text };
    let added = gnu_flags::split(&[], &std::mem::take(&mut toolchain.added_flags));
    toolchain.added_flags = added.iter().flat_map(|arg| &arg.words).flat_map(|word| forward(word).words).collect();
    Ok(toolchain)
}

/// What `nvcc --dryrun` says.
struct DryRun {
    /// The commands, without temporary names.
    lines: Vec<BString>,
    /// The first of them, which runs the host compiler.
    preprocess: Vec<BString>,
    /// The toolkit's programs and data.
    files: Vec<BString>,
}

impl DryRun {
    fn parse(report: &[u8]) -> Option<Self> {
        let lines: Vec<&[u8]> = super::gcc::lines_after(report, "#$ ").collect();
        let setting =
            |name: &str| lines.iter().rev().find_map(|line| line.strip_prefix(name.as_bytes())?.strip_prefix(b"="));
        let commands: Vec<Vec<Vec<u8>>> = lines
            .iter()
            .filter_map(|line| shlex::bytes::split(line))
            .filter(|words| words.len() > 1 && !words[0].contains(&b'='))
            .collect();
        let preprocess = commands.iter().find(|words| words.iter().any(|word| word == b"-E"))?;
        let mut folders: Vec<&[u8]> = setting("CICC_PATH").into_iter().chain(setting("PATH")?.split_str(":")).collect();
        folders.push(setting("_HERE_")?);
        let find = |name: &[u8]| folders.iter().map(|folder| join(folder, name)).find(|path| as_path(path).is_file());
        let tools = commands
            .iter()
            .map(|words| split_path(&words[0]).1)
            .filter(|name| ![split_path(&preprocess[0]).1, b"rm"].contains(name));
        let mut files: Vec<BString> = tools.filter_map(find).collect();
        files.extend(
            [b"nvcc".as_slice(), b"nvcc.profile"].map(|name| join(setting("_HERE_").unwrap_or_default(), name)),
        );
        files.extend(setting("NVVMIR_LIBRARY_DIR").map(|folder| join(folder, b"libdevice.10.bc")));
        files.retain(|path| as_path(path).is_file());
        let lasting =
            |words: &Vec<Vec<u8>>| bstr::join(" ", words.iter().filter(|word| !word.contains_str("tmpxft_"))).into();
        Some(Self {
            lines: commands.iter().map(lasting).collect(),
            preprocess: preprocess.iter().cloned().map(BString::from).collect(),
            files,
        })
    }
}
