//! Who a compiler is: its family, and the programs, folders and hidden flags behind its name.

use super::effects::INCLUDE_VARIABLES;
use super::{Arg, Clock, ClockWatch, Family, Invocation, Language, Role, clang, gcc, hipcc, nvcc, nvhpc};
use crate::bytes::{as_bytes, as_path, join, split_path, variable};
use crate::digest::{Digest, Hasher};
use crate::process::{Command, Finished, Stderr, anonymous_file, find_program, is_script};
use crate::reason::{Declined, Reason};
use bstr::{BString, ByteSlice};
use serde::{Deserialize, Serialize};
use std::io::Write;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Driver {
    pub family: Family,
    /// A script or a program such as `mpicxx`. What is behind it can change while it stays the
    /// same, so every compile takes a glance at that.
    pub is_wrapper: bool,
}

/// What a driver does for one language and set of target flags.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Toolchain {
    /// The commands that it would run, without temporary names. They show the CPU behind
    /// `-march=native`, and the effect of specs and configuration files.
    pub description: Vec<BString>,
    /// The programs, libraries and data whose contents make up its identity.
    pub files: Vec<BString>,
    /// Other paths where a change calls for a new probe.
    pub watched: Vec<BString>,
    /// Something can change that no path shows.
    pub volatile: bool,
    /// The built-in include folders.
    pub folders: Vec<BString>,
    /// Some of `folders` are searched before the user's.
    pub reorders_folders: bool,
    /// Headers that it includes before every source.
    pub forced: Vec<BString>,
    /// Flags that a wrapper adds.
    pub added_flags: Vec<BString>,
    pub looks_for_gch: bool,
    pub clock: Clock,
    /// The compiler of the host's code, where that is another one.
    pub host: Option<Family>,
    /// How many of its passes could run side by side.
    pub parallel_passes: usize,
}

impl Driver {
    /// By predefined macros, never by name.
    pub fn probe(compiler: &Command) -> Result<Self, Declined> {
        let compiler = Command { args: Vec::new(), ..compiler.clone() };
        let answer = ask(compiler.clone().args(["-E", "-dM", "-v", "-x", "c", "/dev/null"]).env(hipcc::VERBOSE, "1"))?;
        let defines = |name: &str| answer.status.success() && answer.stdout.contains_str(format!("#define {name} "));
        let unknown = || Reason::Compiler.with(&compiler.program);
        let (family, real) =
            if defines("__NVCC__") || !defines("__GNUC__") && !defines("__clang__") && !defines("__NVCOMPILER") {
                return nvcc::identify(&compiler)?.ok_or_else(unknown);
            } else if defines("__NVCOMPILER") {
                (Family::Nvhpc, nvhpc::is_real_driver(&compiler.program).then(|| compiler.program.clone()))
            } else if defines("__INTEL_LLVM_COMPILER") {
                (Family::Intel, clang::real_driver(&answer.stderr))
            } else if defines("__INTEL_COMPILER") {
                return Err(unknown());
            } else if answer.stdout.contains_str(hipcc::SIGN) {
                (Family::Hipcc, None)
            } else if defines("__clang__") {
                (Family::Clang, clang::real_driver(&answer.stderr))
            } else {
                (Family::Gcc, gcc::real_driver(&answer.stderr))
            };
        // A script named gcc is the gcc that PATH leads to, and still a wrapper.
        let may_be_real = |_: &BString| family == Family::Nvhpc || !is_script(as_path(&compiler.program));
        Ok(Self::behind(&compiler, family, real.filter(may_be_real)))
    }

    /// `real` is the driver that answered when `compiler` was called.
    pub(super) fn behind(compiler: &Command, family: Family, real: Option<BString>) -> Self {
        let resolve = |path: &[u8]| as_path(path).canonicalize().ok();
        Self { family, is_wrapper: real.is_none_or(|real| resolve(&real) != resolve(&compiler.program)) }
    }
}

impl Invocation {
    pub fn probe_toolchain(&self) -> Result<Toolchain, Declined> {
        let mut toolchain = self.driver.family.rules().probe(self)?;
        toolchain.files.insert(0, self.command.program.clone());
        toolchain.reorders_folders |= self.driver.is_wrapper;
        Ok(toolchain)
    }

    /// A digest of everything that goes into `probe_toolchain`.
    pub fn probe_key(&self, cwd: &[u8]) -> Result<Digest, Declined> {
        let mut hasher = Hasher::new("toolchain");
        hasher.add_all(self.driver.family.rules().glance(self)?);
        hasher.add_all(self.probe_flags().into_iter().flat_map(|arg| &arg.words));
        hasher.add(&self.command.program).add(self.language_name());
        hasher.add_all(self.hidden.iter().filter(|arg| is_target_flag(arg)).flat_map(|arg| &arg.words));
        let variables = self.variables();
        let variables = variables.iter().filter(|(name, _)| !INCLUDE_VARIABLES.contains(&name.as_str()));
        hasher.add_all(variables.flat_map(|(name, value)| [name.as_bytes(), value]));
        hasher.add_all(["PATH", "LD_LIBRARY_PATH", "LD_PRELOAD"].map(|name| variable(name).unwrap_or_default()));
        let mut paths = self.values(Role::TargetPath).chain([&self.command.program]);
        if paths.any(|path| !path.starts_with(b"/")) {
            hasher.add(cwd);
        }
        Ok(hasher.finish())
    }

    /// Takes in the flags that a wrapper adds, so that their files and effects count.
    pub fn reveal(&mut self, toolchain: &Toolchain) -> Result<(), Declined> {
        self.parallel_passes = toolchain.parallel_passes;
        let added = toolchain.host.unwrap_or(self.driver.family).rules();
        let added = added.split(&toolchain.added_flags, &mut Default::default())?;
        if let Some(arg) = added.iter().find(|arg| matches!(arg.role, Role::Dep(_) | Role::Source)) {
            return Err(Reason::Flag.with(format_args!("{}, added by {}", arg.text(), self.command.program)));
        }
        super::flags::refusal(added.iter())?;
        self.hidden.extend(added);
        Ok(())
    }

    /// The flags to probe with. A wrapper may react to any flag, so it sees all that are not about
    /// this one source.
    pub(super) fn probe_flags(&self) -> Vec<&Arg> {
        let is_general =
            |arg: &Arg| matches!(arg.role, Role::Plain | Role::Debug | Role::Opaque) && arg.name != "-frandom-seed=";
        self.args.iter().filter(|arg| is_target_flag(arg) || self.driver.is_wrapper && is_general(arg)).collect()
    }

    /// The driver with `probe_flags` and `-x`.
    pub(super) fn probe_command(&self) -> Command {
        let language = match self.language {
            Language::Cxx | Language::CxxHeader => "c++",
            Language::Cuda => "cuda",
            Language::Hip => "hip",
            Language::AssemblerWithCpp => "assembler-with-cpp",
            // Its compiler or assembler is that of one of the others, and C++ has all three.
            Language::Unpreprocessed if self.source.ends_with(b".ii") => "c++",
            _ => "c",
        };
        let flags = self.probe_flags().into_iter().flat_map(|arg| &arg.words);
        Command { args: flags.cloned().collect(), ..self.command.clone() }.args(["-x", language])
    }

    /// Those of `seen`, the flags that reached the real compiler in a probe, that we did not pass.
    pub(super) fn added_by_wrapper(&self, seen: Vec<Arg>) -> Vec<BString> {
        let given = self.probe_flags();
        let ours = |arg: &Arg| {
            matches!(arg.role, Role::Action(_) | Role::Output | Role::Language | Role::Decline(Reason::Query))
                || arg.value == "/dev/null"
                || given.iter().any(|given| (given.name, &given.value) == (arg.name, &arg.value))
        };
        seen.into_iter().filter(|arg| self.driver.is_wrapper && !ours(arg)).flat_map(|arg| arg.words).collect()
    }
}

fn is_target_flag(arg: &Arg) -> bool {
    matches!(arg.role, Role::Target | Role::TargetPath)
}

/// Runs a probe in English, and without the user's include folders.
pub(super) fn ask(mut command: Command) -> Result<Finished, Declined> {
    command = INCLUDE_VARIABLES.iter().fold(command.env("LC_ALL", "C"), |command, name| command.env(name, ""));
    command
        .capture(Stderr::NoTerminal)
        .map_err(|error| Reason::Compiler.with(format_args!("{}: {error}", command.program)))
}

/// As `ask`, for a probe that must succeed.
pub(super) fn answer(command: Command) -> Result<Finished, Declined> {
    let finished = ask(command)?;
    if finished.status.success() {
        return Ok(finished);
    }
    let complaint = finished.stderr.lines().find(|line| line.contains_str("error") || line.contains_str("fatal"));
    Err(Reason::Flag.with(complaint.unwrap_or(b"the compiler refuses its flags").as_bstr()))
}

impl Toolchain {
    /// The part of a probe that gcc and clang share. `compiler` ends in `-x LANGUAGE`. Returns what
    /// `-###` printed.
    pub(super) fn probe_gnu_style(&mut self, compiler: &Command) -> Result<Vec<u8>, Declined> {
        let mut verbose = compiler.clone().args(["-E", "-v", "/dev/null"]);
        let watch = ClockWatch::start(Clock::Zone, &mut verbose)?;
        // Side by side, since the first compile on every new CI runner waits for all three.
        let (verbose, loads_zone, plan) = std::thread::scope(|scope| {
            let (verbose, loads_zone) =
                (scope.spawn(|| answer(verbose)), scope.spawn(|| loads_zone_for_time(compiler)));
            let plan = self.follow_plan(compiler);
            (verbose.join(), loads_zone.join(), plan)
        });
        let verbose = verbose.map_err(|_| Reason::Compiler)??;
        self.read_folders(&verbose.stderr)?;
        if !watch.tripped(&verbose) && loads_zone.map_err(|_| Reason::Compiler)?? {
            self.clock = Clock::Zone;
        }
        let (plan, description) = plan?;
        self.description.extend(description);
        Ok(plan)
    }

    /// Adds the programs that `-###` names. Returns what it printed, and its lasting words.
    fn follow_plan(&mut self, compiler: &Command) -> Result<(Vec<u8>, Vec<BString>), Declined> {
        let (plan, description) = plan_of(compiler)?;
        if description.is_empty() {
            return Err(Reason::Compiler.with(&compiler.program));
        }
        plan.lines().filter_map(command_words).try_for_each(|words| self.add_program(&words[0]).map(drop))?;
        Ok((plan, description))
    }

    fn read_folders(&mut self, report: &[u8]) -> Result<(), Declined> {
        // There is a list for each pass.
        let starts = report.split_str("#include \"...\" search starts here:\n").skip(1);
        let lists: Vec<_> = starts.filter_map(|rest| Some(rest.split_once_str("End of search list.")?.0)).collect();
        if lists.is_empty() {
            return Err(Reason::Compiler.with("it does not list its include folders"));
        }
        for folder in lists.iter().flat_map(|list| list.lines()).filter_map(|line| line.strip_prefix(b" ")) {
            if !folder.ends_with(b"(framework directory)") && !self.folders.iter().any(|known| known == folder) {
                self.folders.push(folder.into());
            }
        }
        let missing = report
            .lines()
            .filter_map(|line| line.strip_prefix(b"ignoring nonexistent directory \"")?.strip_suffix(b"\""));
        self.watched.extend(missing.map(BString::from));
        self.description.extend(self.folders.clone());
        Ok(())
    }

    /// Adds a program that the driver runs, with the libraries that hold its code generator.
    pub(super) fn add_program(&mut self, name: &[u8]) -> Result<BString, Declined> {
        const LIBRARIES: [&str; 7] = ["libLLVM", "libclang", "libbfd", "libisl", "libmpfr", "libmpc", "libgmp"];
        let path = find_program(name).ok_or_else(|| Reason::Compiler.with(name.as_bstr()))?;
        if !name.contains(&b'/') {
            let search_path = variable("PATH").unwrap_or_default();
            self.watched.extend(
                search_path.split_str(":").map(|folder| join(folder, name)).take_while(|earlier| *earlier != path),
            );
        }
        if self.files.contains(&path) {
            return Ok(path);
        }
        self.files.push(path.clone());
        if is_script(as_path(&path)) {
            self.volatile = true;
        } else if cfg!(target_os = "linux") {
            // The loader lists the libraries and runs nothing. A static program prints its version.
            let loaded =
                ask(Command::new(path.clone()).args(["--version"]).env("LD_TRACE_LOADED_OBJECTS", "1"))?.stdout;
            let libraries =
                loaded.lines().filter_map(|line| Some(line.split_once_str(" => ")?.1.rsplit_once_str(" (")?.0));
            let generates_code = |path: &&[u8]| LIBRARIES.iter().any(|start| split_path(path).1.starts_with_str(start));
            self.files.extend(libraries.filter(generates_code).map(BString::from));
        }
        Ok(path)
    }

    /// Adds a specs or configuration file. Any flag that it names may reach the compiler, so those
    /// that read or write files count as given.
    pub(super) fn add_flag_file(&mut self, path: &[u8]) {
        let text = std::fs::read(as_path(path)).unwrap_or_default();
        let words = text.split(|byte| byte.is_ascii_whitespace() || b"{}:;|".contains(byte));
        let flags: Vec<BString> =
            words.filter(|word| word.starts_with(b"-") && !word.contains(&b'%')).map(BString::from).collect();
        // A whole specs file mentions every flag; one that stands alone on a line is given.
        let is_given = |arg: &Arg| {
            text.lines().any(|line| !line.contains(&b'%') && line.contains_str(&arg.words[0])) || text.len() < 1024
        };
        let matters = |arg: &Arg| {
            use Role::*;
            matches!(
                arg.role,
                Debug | Opaque | Reads | Side(_) | Profile | RecordsCommand | Decline(Reason::Timing | Reason::Modules)
            )
        };
        let args = flags.chunks(1).flat_map(|flag| super::gnu_flags::split(&[], flag));
        self.added_flags.extend(args.filter(|arg| matters(arg) && is_given(arg)).flat_map(|arg| arg.words));
        // clang's can include others, which it does not name.
        self.volatile |= text.lines().any(|line| line.trim_ascii_start().starts_with(b"@"));
        self.reorders_folders = true;
        self.files.push(path.into());
    }

    /// Watches the folder that a program really lies in, where it may find files of its own.
    pub(super) fn watch_home_of(&mut self, program: &[u8]) {
        let real = as_path(program).canonicalize().ok();
        self.watched.extend(real.as_deref().and_then(std::path::Path::parent).map(|folder| as_bytes(folder).into()));
    }
}

/// What `-###` prints for `compiler`, and the words of its commands that are the same every time.
pub(super) fn plan_of(compiler: &Command) -> Result<(Vec<u8>, Vec<BString>), Declined> {
    // clang really makes the temporary files that it names.
    let scratch = tempfile::tempdir()?;
    let command = compiler.clone().args(["-###", "-c", "/dev/null", "-o", "probe.o"]);
    let plan = answer(command.env("TMPDIR", as_bytes(scratch.path())))?.stderr;
    let varies = |word: &BString| {
        word.contains_str(as_bytes(scratch.path()))
            || word.ends_with(b".s")
            || word.contains_str("-compilation-dir=")
            || ["-cuid=", "-coverage-"].iter().any(|start| word.starts_with_str(start))
    };
    let description = plan.lines().filter_map(command_words).flatten().filter(|word| !varies(word)).collect();
    Ok((plan, description))
}

fn loads_zone_for_time(compiler: &Command) -> Result<bool, Declined> {
    let mut source = anonymous_file()?;
    source.write_all(b"__TIME__\n")?;
    let path = format!("/proc/{}/fd/{}", std::process::id(), std::os::fd::AsRawFd::as_raw_fd(&source));
    let mut command = compiler.clone().args(["-E", &path]);
    let watch = ClockWatch::start(Clock::Zone, &mut command)?;
    Ok(watch.tripped(&ask(command)?))
}

/// A command in the output of `-###` or `-v` is a line that starts with a blank.
pub(super) fn command_words(line: &[u8]) -> Option<Vec<BString>> {
    let words = shlex::bytes::split(line.strip_prefix(b" ").filter(|line| !line.starts_with(b"("))?)?;
    (words.len() > 1).then(|| words.into_iter().map(BString::from).collect())
}
