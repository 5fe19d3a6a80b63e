//! nvcc, which preprocesses once for the host and once per architecture, through a host compiler.

use super::flags::{Dep, Role, Search};
use super::nvcc_flags::{self, FOREIGN, HOST_OPTIONS, forward};
use super::nvcc_plan::{DryRun, TEMPORARY};
use super::nvcc_quoting::{host_words, macros, paths, shell_words};
use super::response::{ResponseFiles, split_words};
use super::toolchain::{answer, ask};
use super::{Arg, Clock, Driver, Family, Invocation, Language, Rules, Steps, Toolchain, gnu_flags};
use crate::bytes::{as_path, concat, variable};
use crate::config::{Config, NvccDepfile};
use crate::process::{Command, find_program, is_script};
use crate::reason::{Declined, Reason};
use bstr::{BString, ByteSlice};

const FLAG_VARIABLES: [&str; 2] = ["NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"];

pub struct Nvcc;

impl Rules for Nvcc {
    fn split(&self, words: &[BString], files: &mut ResponseFiles) -> Result<Vec<Arg>, Declined> {
        nvcc_flags::split(words, files, 0)
    }

    /// `-x` holds wherever it stands.
    fn language(&self, args: &[Arg], _source: &[u8]) -> Option<Language> {
        Language::named(&args.iter().rfind(|arg| arg.role == Role::Language)?.value)
    }

    fn adjust(&self, invocation: &mut Invocation, config: &Config) -> Result<(), Declined> {
        // Behind a project's script the command is not ours to change.
        let is_ours = invocation.front.is_none();
        let original = invocation.args.clone();
        if config.repair && is_ours {
            forward_foreign_flags(invocation);
            take_over_host_depfile(invocation);
        }
        if invocation.args != original {
            invocation.command = invocation.command_with(|_| true);
        }
        settle_depfile_target(invocation);
        invocation.hidden = unpack(invocation)?;
        let extra: Vec<_> =
            configured_host_flags(invocation, config).iter().flat_map(|flag| forward(flag).words).collect();
        if !extra.is_empty() && is_ours {
            invocation.add(&extra)?;
            invocation.hidden = unpack(invocation)?;
        }
        let writes_depfile = invocation.args.iter().any(|arg| matches!(arg.role, Role::Dep(_)));
        if !config.repair && writes_depfile && needs_escapes(invocation) {
            invocation.hidden.push(Arg::refused("a depfile that needs repair"));
        }
        // nvcc warns about these, and keys leave depfile flags out.
        if invocation.has(Role::Dep(Dep::Overridden)) || invocation.values(Role::Dep(Dep::File)).count() > 1 {
            invocation.hidden.push(Arg::refused("a repeated -MT or -MF"));
        }
        invocation.note_real_source();
        Ok(())
    }

    fn probe(&self, invocation: &Invocation) -> Result<Toolchain, Declined> {
        let plan = dry_run(invocation)?;
        let mut toolchain = probe_host(invocation, &plan)?;
        let preprocess = gnu_flags::split(&[], &plan.preprocessing().next().unwrap_or_default()[1..]);
        if invocation.driver.is_wrapper {
            check_added_flags(&preprocess)?;
        }
        let values = |wanted: fn(Role) -> bool| {
            preprocess.iter().filter(move |arg| wanted(arg.role)).map(|arg| arg.value.clone())
        };
        toolchain.folders.extend(values(|role| matches!(role, Role::Search(_))));
        toolchain.forced.extend(values(|role| role == Role::Force));
        toolchain.reorders_folders = true;
        toolchain.parallel_passes = plan.parallel_passes();
        toolchain.description.extend(plan.description());
        toolchain.files.extend(plan.files());
        Ok(toolchain)
    }

    fn glance(&self, invocation: &Invocation) -> Result<Vec<BString>, Declined> {
        // `-arch=native` depends on the GPUs that are plugged in.
        let is_native = invocation.values(Role::Target).any(|value| value == "native");
        if !is_native && !invocation.driver.is_wrapper {
            return Ok(Vec::new());
        }
        let plan = dry_run(invocation)?;
        Ok([plan.description(), vec![plan.nvcc()]].concat())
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
            "NVCC_WRAPPER_SHOW_COMMANDS_BEING_RUN",
        ]
    }

    fn for_host(&self, flag: &[u8]) -> Vec<BString> {
        forward(flag).words
    }

    fn steps(&self, invocation: &Invocation, config: &Config, spare_depfile: &[u8]) -> Steps {
        let mut steps = super::steps::with_depfile_flags(invocation, spare_depfile);
        // An output folder moves the depfile and changes its target.
        let moved = invocation.args.iter().any(|arg| matches!(arg.name, "-odir" | "--output-directory"));
        let request = invocation.depfile.as_ref().filter(|_| !moved);
        steps.rewrite_depfile = config.repair && request.is_some();
        if let Some(front) = &invocation.front {
            steps.compile = front.clone();
            steps.list = request.is_none().then(|| invocation.list_command(spare_depfile));
            return steps;
        }
        let rules_out_threads = |arg: &Arg| match arg.name {
            "-t" | "--threads" | "-res-usage" | "--resource-usage" => true,
            "-Xptxas" | "--ptxas-options" => arg.value.contains_str("-v"),
            _ => false,
        };
        if config.prefix.is_empty() && !config.vector_report && !invocation.all_args().any(rules_out_threads) {
            steps.threads = Some(("--threads", invocation.parallel_passes));
        }
        if let Some(request) = request.filter(|_| invocation.needs_steps() || config.nvcc_depfile == NvccDepfile::Split)
        {
            // -M, because -E runs only the first architecture's pass.
            let pass = if request.system_headers { "-M" } else { "-MM" };
            let outputs = [b"-MT".as_slice(), &bstr::join(" ", &request.targets), b"-MF", &request.path].map(Vec::from);
            steps.compile = invocation.command_with(|arg| !matches!(arg.role, Role::Dep(_)));
            steps.list = Some(invocation.without_outputs().args([pass]).args(outputs));
            steps.rewrite_depfile = true;
        }
        steps
    }

    /// `nvcc -E` runs only the first architecture's pass, so these come from its own plan.
    fn preprocess(&self, invocation: &Invocation) -> Option<Vec<Command>> {
        let plan = DryRun::of(invocation.command_with(|arg| !matches!(arg.role, Role::Dep(_)))).ok()?;
        let program = find_program(&plan.host_compiler())?;
        let host = Command { program, name: None, args: Vec::new(), ..invocation.command.clone() };
        let pass = |words: &[BString]| {
            let [_, args @ .., flag, _] = words else { return None };
            (flag == "-o").then(|| host.clone().args(args))
        };
        plan.preprocessing().map(pass).collect()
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

/// A digest of an output less the names of nvcc's temporary files, which have the process id in them,
/// and a counter that depends on the depfile flags.
pub fn without_temporary_names(output: &[u8]) -> crate::digest::Digest {
    let pieces = output.split_str(TEMPORARY).enumerate().map(|(n, piece)| match n {
        0 => piece,
        _ => piece.get(18..).unwrap_or_default().trim_start_with(|character| character.is_ascii_digit()),
    });
    crate::digest::Hasher::new("output").add_all(pieces).finish()
}

/// For a program that speaks like nvcc.
pub fn identify(compiler: &Command) -> Result<Option<Driver>, Declined> {
    // First, as even its --version fails where nvcc has dropped the script's default architecture.
    if super::kokkos_script::is_one(compiler) {
        return Ok(Some(Driver { family: Family::KokkosScript, is_wrapper: true }));
    }
    if !ask(compiler.clone().args(["--version"]))?.stdout.contains_str("Cuda compilation tools") {
        return Ok(None);
    }
    // The probe's host compiler need not exist, but nvcc names its own folder before it fails.
    let report = ask(compiler.clone().args(["--dryrun", "-x", "cu", "-c", "/dev/null"]))?.stderr;
    let home = super::gcc::lines_after(&report, "#$ _HERE_=").next();
    let home = home.filter(|_| !is_script(as_path(&compiler.program)));
    Ok(Some(Driver::behind(compiler, Family::Nvcc, home.map(|home| concat(&[home, b"/nvcc"])))))
}

fn dry_run(invocation: &Invocation) -> Result<DryRun, Declined> {
    let flags = invocation.probe_flags().into_iter().filter(|arg| arg.name != HOST_OPTIONS && arg.name != FOREIGN);
    DryRun::of_probe(Command { args: flags.flat_map(|arg| arg.words.clone()).collect(), ..invocation.command.clone() })
}

/// A script before nvcc may add `--keep`, or host flags that read or write files.
fn check_added_flags(preprocess: &[Arg]) -> Result<(), Declined> {
    use Role::*;
    let has_effects = |arg: &&Arg| match arg.role {
        Output => !arg.value.contains_str(TEMPORARY),
        Decline(reason) => reason != Reason::Preprocess,
        role => matches!(role, Dep(_) | MayRead | Reads | Side(_) | Profile),
    };
    let added = preprocess.iter().find(has_effects);
    added.map_or(Ok(()), |arg| Err(Reason::Flag.with(format_args!("{}, added by a wrapper", arg.text()))))
}

fn needs_escapes(invocation: &Invocation) -> bool {
    let is_path = |arg: &&Arg| matches!(arg.role, Role::Source | Role::Output | Role::Search(_) | Role::Dep(_));
    invocation.args.iter().filter(is_path).any(|arg| arg.value.find_byteset(" #$").is_some())
}

/// nvcc writes the last `-MT` as it stands, which is broken only where that is the output's own name.
fn settle_depfile_target(invocation: &mut Invocation) {
    let is_nvccs = |arg: &&mut Arg| arg.role == Role::Dep(Dep::Target) && !arg.words.is_empty();
    for (index, arg) in invocation.args.iter_mut().rev().filter(is_nvccs).enumerate() {
        if index > 0 {
            arg.role = Role::Dep(Dep::Overridden);
        } else if arg.value == invocation.output {
            arg.role = Role::Dep(Dep::QuotedTarget);
        }
    }
}

/// Wraps in `-Xcompiler` the host flags on which nvcc would fail. They count as target flags, so
/// the probe shows whether the host compiler takes them; if not, the user's own command runs.
fn forward_foreign_flags(invocation: &mut Invocation) {
    let forwards_itself =
        invocation.args.iter().any(|arg| arg.name.contains("forward-unknown") && !arg.name.ends_with("linker"));
    let repair = |arg: Arg| {
        if arg.name != FOREIGN {
            return vec![arg];
        }
        let fatal_anyway = ["-O", "-Werror", "-std=", "--std"].iter().any(|start| arg.words[0].starts_with_str(start))
            || arg.words.len() > 1
            || arg.words[0].find_byteset(" ()").is_some();
        let host = gnu_flags::split(&[], &arg.words).remove(0);
        if matches!(host.role, Role::Decline(_)) || forwards_itself && !fatal_anyway {
            return vec![arg];
        }
        // The device's front end needs the standard too.
        let for_nvcc = nvcc_flags::without_gnu(&host.value).map(|standard| concat(&[b"-std=", &standard]));
        let for_nvcc =
            for_nvcc.map(|word| Arg { role: Role::Target, name: "-std", value: word.clone(), words: vec![word] });
        let role = if matches!(host.role, Role::Dep(_)) { Role::Forwards } else { Role::Target };
        for_nvcc.into_iter().chain(arg.words.iter().map(|word| Arg { role, ..forward(word) })).collect()
    };
    invocation.args = std::mem::take(&mut invocation.args).into_iter().flat_map(repair).collect();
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
    let is_request = |arg: &Arg| matches!(arg.role, Role::Dep(Dep::All | Dep::UserHeaders));
    if asking.is_empty() || !asking.iter().chain(&invocation.args).any(is_request) {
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
        // nvcc must parse the library's headers under the standard that they were preprocessed for.
        let sets_standard = matches!(arg.name, "-std=" | "--std");
        !is_warning && !loads_code && !repeats_pic && !sets_standard && !matches!(arg.role, Role::Source | Role::Dep(_))
    };
    gnu_flags::split(&[], &config.nvcc_host_flags)
        .into_iter()
        .filter(|arg| wanted(arg))
        .flat_map(|arg| arg.words)
        .collect()
}

/// What else reaches nvcc or its host compiler: flags from variables, the items of lists, and host flags.
fn unpack(invocation: &Invocation) -> Result<Vec<Arg>, Declined> {
    let changes_the_job =
        |arg: &Arg| matches!(arg.role, Role::Source | Role::Action(_) | Role::Output | Role::Language | Role::Dep(_));
    let mut hidden = Vec::new();
    for (name, text) in FLAG_VARIABLES.iter().filter_map(|name| Some((name, variable(name)?))) {
        let mut files = ResponseFiles::default();
        let args = split_words(&text, b"\"").map(|words| nvcc_flags::split(&words, &mut files, 0)).transpose()?;
        let args = args.filter(|args| files.paths.is_empty() && !args.iter().any(changes_the_job));
        hidden
            .extend(args.unwrap_or_else(|| vec![Arg { role: Role::Decline(Reason::Variable), ..Arg::refused(name) }]));
    }
    let (mut items, mut host) = (Vec::new(), Vec::new());
    for arg in invocation.args.iter().chain(&hidden) {
        let values = match arg.role {
            _ if arg.name == HOST_OPTIONS => host_words(&arg.value),
            _ if arg.name == FOREIGN => shell_words(&arg.text()),
            Role::Search(Search::Angle | Search::System) | Role::Force => paths(&arg.value),
            Role::Define | Role::Undefine => macros(&arg.value),
            _ => continue,
        };
        match values {
            None => items.push(Arg::refused(arg.text())),
            Some(words) if [HOST_OPTIONS, FOREIGN].contains(&arg.name) => host.extend(words),
            Some(values) => items
                .extend(values.into_iter().filter(|item| *item != arg.value).map(|value| Arg { value, ..arg.clone() })),
        }
    }
    hidden.extend(items);
    hidden.extend(gnu_flags::split(&[], &host).into_iter().map(|arg| match arg.role {
        _ if changes_the_job(&arg) => Arg::refused(arg.text()),
        // Named so that the probe gives them to the host compiler.
        Role::Target | Role::TargetPath => Arg { name: HOST_OPTIONS, ..arg },
        _ => arg,
    }));
    Ok(hidden)
}

fn probe_host(invocation: &Invocation, plan: &DryRun) -> Result<Toolchain, Declined> {
    let mut located = Toolchain::default();
    let name = plan.host_compiler();
    let program = located.add_program(&name)?;
    let repairs = invocation.args.iter().filter(|arg| arg.name == HOST_OPTIONS && arg.role == Role::Target);
    let repairs: Vec<BString> = repairs.filter_map(|arg| host_words(&arg.value)).flatten().collect();
    let targets = invocation.hidden.iter().filter(|arg| arg.name == HOST_OPTIONS && arg.role != Role::Forwards);
    let (source, language) = if invocation.language == Language::C { ("probe.c", "c") } else { ("probe.cpp", "c++") };
    let command = Command { program, name: None, args: Vec::new(), ..invocation.command.clone() };
    if !repairs.is_empty() {
        // Compiled, as gcc judges some flags only then. With side files it would leave some behind.
        let harmless = gnu_flags::split(&[], &repairs).into_iter().filter(|arg| !matches!(arg.role, Role::Side(_)));
        let check = ["-fsyntax-only", "-w", "-x", language, "/dev/null"];
        answer(command.clone().args(harmless.flat_map(|arg| arg.words)).args(check))?;
    }
    let command = command.args(targets.flat_map(|arg| &arg.words)).args(["-c", source]);
    let driver = Driver::probe(&command)?;
    let mut toolchain = Invocation::parse(driver, command)?.probe_toolchain()?;
    toolchain.watched.extend(located.watched);
    toolchain.watched.extend(plan.own_places(&name).into_iter().filter(|path| !as_path(path).exists()));
    // nvcc's own plan does not show what is behind such a host compiler.
    toolchain.volatile |= driver.is_wrapper;
    toolchain.host = Some(driver.family);
    toolchain.clock = if driver.family == Family::Gcc { Clock::Epoch } else { Clock::Text };
    Ok(toolchain)
}
