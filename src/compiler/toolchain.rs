//! The programs, folders and hidden flags behind a compiler's name.

use super::ask::{answer, ask, command_words, is_temporary, plan_of};
use super::clock::loads_zone_for_time;
use super::{Clock, ClockWatch, Family};
use crate::bytes::{AnyOf, as_bytes, as_path, join, split_path};
use crate::inputs::Access;
use crate::inputs::programs::{is_llvm_compiler, is_maths_library};
use crate::process::{Command, find_program, is_script, path_folders};
use crate::reason::{Declined, Reason};
use crate::trace::{Look, Tracer};
use bstr::{BString, ByteSlice};
use serde::{Deserialize, Serialize};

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
    /// Flags that such a file or the driver adds.
    pub added_flags: Vec<BString>,
    pub looks_for_gch: bool,
    pub clock: Clock,
    /// The compiler of the host's code, where that is another one.
    pub host: Option<Family>,
    /// Its specs and configuration files.
    pub flag_files: Vec<BString>,
    /// The variables that are set and not in the table, and whose names occur in its files. Each has a digest.
    pub variables: Vec<(BString, crate::digest::Digest)>,
    /// Those change its commands, in ways that no table of flags has seen.
    pub takes_flags_from_variables: bool,
    /// Something in a specs or configuration file that only a trace can follow.
    pub unfollowed: Option<BString>,
    /// It targets Microsoft's system. So a header is looked for beside every file that is being included, and the name of
    /// an unnamed namespace has a hash of the source's path.
    pub is_like_microsoft: bool,
    /// Its debug information has the command line.
    pub describes_command: bool,
    /// The names of the libraries that its programs load at their start.
    pub libraries: Vec<BString>,
    /// The path of the libm with which LLVM's optimiser works out constants.
    pub maths_library: Option<BString>,
}

impl Toolchain {
    /// The part of a probe that gcc and clang share. `compiler` ends in `-x LANGUAGE`. It also returns what
    /// `-###` printed.
    pub(super) fn probe_gnu_style(compiler: &Command) -> Result<(Self, Vec<u8>), Declined> {
        let mut toolchain = Self::default();
        let (plan, description) = toolchain.ask_for_plan(compiler)?;
        // Spack's wrapper takes -v for a question about the version, and then adds none of its flags.
        let mut verbose = compiler.clone().args(["-E", "--verbose", "/dev/null"]);
        // Without /proc there is no such watch.
        let watch = ClockWatch::start(Clock::Zone, &mut verbose).ok();
        // The three run side by side, since the first compile on every new CI runner waits for them.
        let (verbose, loads_zone, followed) = std::thread::scope(|scope| {
            let verbose = scope.spawn(|| answer(verbose));
            let loads_zone = scope.spawn(|| loads_zone_for_time(compiler));
            let followed = toolchain.follow_plan(&plan);
            (result_of(verbose), result_of(loads_zone), followed)
        });
        let verbose = verbose?;
        toolchain.read_folders(&verbose.stderr)?;
        if watch.is_some_and(|watch| !watch.tripped(&verbose)) && loads_zone? {
            toolchain.clock = Clock::Zone;
        }
        followed?;
        toolchain.description.extend(description);
        Ok((toolchain, plan))
    }

    /// What `-###` prints, and its lasting words.
    fn ask_for_plan(&mut self, compiler: &Command) -> Result<(Vec<u8>, Vec<BString>), Declined> {
        let tracer = crate::trace::is_permitted().then(Tracer::default);
        let (plan, description) = plan_of(compiler, tracer.as_ref()).or_else(|declined| match declined.reason {
            Reason::Compiler if tracer.is_some() => plan_of(compiler, None),
            _ => Err(declined),
        })?;
        // Whatever the driver makes of a file shows in its plan, so a change to any calls for a new probe.
        if let Some(trace) = tracer.as_ref().map(Tracer::trace) {
            let is_bare_folder = |look: &Look| look.access != Access::Read && as_path(look.path).is_dir();
            let looks = trace
                .inputs()
                .into_iter()
                .filter(|look| look.path.starts_with(b"/") && !is_bare_folder(look) && !is_temporary(look.path));
            self.watched.extend(looks.map(|look| look.path.clone()));
        }
        if description.is_empty() {
            return Err(Reason::Compiler.with(&compiler.program));
        } else if description.iter().any(|word| word.is_one_of(&["-MD", "-MMD", "-dependency-file"])) {
            // Each of our other questions would leave one behind.
            return Err(Reason::Flag.with("a specs or configuration file that asks for a depfile"));
        }
        Ok((plan, description))
    }

    /// Adds the programs that `-###` has named.
    fn follow_plan(&mut self, plan: &[u8]) -> Result<(), Declined> {
        for words in plan.lines().filter_map(command_words) {
            self.add_program(&words[0])?;
            // A configuration or specs file can force a header in, and so does clang for a GPU.
            for pair in words.windows(2).filter(|pair| pair[0] == "-include" || pair[0] == "-imacros") {
                if !self.forced.contains(&pair[1]) {
                    self.forced.push(pair[1].clone());
                }
            }
        }
        Ok(())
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
            self.watched
                .extend(path_folders().iter().map(|folder| join(folder, name)).take_while(|earlier| *earlier != path));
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
            self.libraries.extend(
                loaded.lines().filter_map(|line| Some(split_path(line.trim_ascii().split_once_str(" ")?.0).1.into())),
            );
            if is_llvm_compiler(&path) {
                self.maths_library = libraries.clone().find(|path| is_maths_library(path)).map(BString::from);
            }
            let generates_code = |path: &&[u8]| split_path(path).1.starts_with_any(&LIBRARIES);
            self.files.extend(libraries.filter(generates_code).map(BString::from));
        }
        Ok(path)
    }

    /// Before version 17, clang calls a folder by the first spelling that it saw, such as that of an `-I`.
    pub fn has_one_name_per_folder(&self) -> bool {
        self.clang_version().is_some_and(|major| major < 17)
    }

    /// Since version 15, any prefix map has clang drop each `./` from `__FILE__`.
    pub fn tidies_mapped_file_macro(&self) -> bool {
        self.clang_version().is_some_and(|major| major >= 15)
    }

    pub(super) fn clang_version(&self) -> Option<u32> {
        let version = |folder: &BString| {
            let version = folder.strip_suffix(b"/include")?.rsplit_once_str("/clang/")?.1;
            version.split_str(".").next()?.to_str().ok()?.parse::<u32>().ok()
        };
        self.folders.iter().find_map(version)
    }

    /// Watches the folder that a program really lies in, where it may find files of its own.
    pub(super) fn watch_home_of(&mut self, program: &[u8]) {
        let real = as_path(program).canonicalize().ok();
        self.watched.extend(real.as_deref().and_then(std::path::Path::parent).map(|folder| as_bytes(folder).into()));
    }
}

fn result_of<T>(thread: std::thread::ScopedJoinHandle<Result<T, Declined>>) -> Result<T, Declined> {
    thread.join().unwrap_or_else(|_| Err(Reason::Compiler.into()))
}
