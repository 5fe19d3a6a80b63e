//! What an invocation reads and writes besides its source and output, and which paths it shows.

use super::flags::{Arg, Maps, Role, Search};
use super::{Family, Invocation, Language, Toolchain};
use crate::bytes::{as_bytes, as_path, concat, join, split_path, variable};
use crate::digest::{Digest, Hasher};
use crate::inputs::{Reading, SearchPath};
use crate::reason::{Declined, Reason};
use bstr::{BString, ByteSlice};
use std::io::IsTerminal;

pub(super) const INCLUDE_VARIABLES: [&str; 3] = ["CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH"];
const OTHER_VARIABLES: [&str; 4] = ["GCC_EXEC_PREFIX", "COMPILER_PATH", "SDKROOT", "MACOSX_DEPLOYMENT_TARGET"];

/// These make a compiler write files, or change its flags behind our back.
const REFUSED_VARIABLES: [&str; 8] = [
    "DEPENDENCIES_OUTPUT",
    "SUNPRO_DEPENDENCIES",
    "GCC_COMPARE_DEBUG",
    "CCC_OVERRIDE_OPTIONS",
    "CC_PRINT_OPTIONS",
    "CC_PRINT_HEADERS",
    "CC_PRINT_PROC_STAT",
    "CC_LOG_DIAGNOSTICS",
];

/// Which paths the outputs can show. Each level includes the ones before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exposure {
    /// Only those that the code asks for, as with `__FILE__`.
    OnRequest,
    /// The sources and the working directory, in debug information that prefix maps rewrite.
    DebugInfo,
    /// Any, the output's too.
    Everything,
}

/// A digest of what changes how diagnostics look, and nothing else.
pub fn presentation() -> Digest {
    const ALWAYS: [&str; 10] = [
        "LANG",
        "LANGUAGE",
        "LC_ALL",
        "LC_CTYPE",
        "LC_MESSAGES",
        "GCC_COLORS",
        "GCC_URLS",
        "TERM_URLS",
        "NO_COLOR",
        "GCC_EXTRA_DIAGNOSTIC_OUTPUT",
    ];
    let on_terminal: &[&str] = if std::io::stderr().is_terminal() { &["TERM", "COLORTERM", "COLUMNS"] } else { &[] };
    let mut hasher = Hasher::new("presentation");
    hasher.add_all(ALWAYS.iter().chain(on_terminal).map(|name| format!("{:?}", variable(name))));
    if !on_terminal.is_empty() {
        // gcc takes the width from stdin, clang from stderr.
        let sizes = [rustix::termios::tcgetwinsize(std::io::stdin()), rustix::termios::tcgetwinsize(std::io::stderr())];
        hasher.add_all(sizes.map(|size| size.map_or(0, |size| size.ws_col).to_le_bytes()));
    }
    hasher.finish()
}

impl Invocation {
    pub(super) fn check_variables(&self) -> Result<(), Declined> {
        REFUSED_VARIABLES
            .iter()
            .find(|name| variable(name).is_some())
            .map_or(Ok(()), |name| Err(Reason::Variable.with(name)))
    }

    /// The variables that are set and can change the outputs.
    pub fn variables(&self) -> Vec<(String, BString)> {
        let names = INCLUDE_VARIABLES.iter().chain(&OTHER_VARIABLES).chain(self.driver.family.rules().variables());
        // A valid date matters only to code that reads the clock, which is never cached.
        let bad_epoch = variable("SOURCE_DATE_EPOCH").is_some_and(|epoch| epoch.to_str_lossy().parse::<u32>().is_err());
        let names = names.copied().chain(bad_epoch.then_some("SOURCE_DATE_EPOCH"));
        names.filter_map(|name| Some((name.to_owned(), variable(name)?))).collect()
    }

    pub fn exposure(&self) -> Exposure {
        let shows_everything = |arg: &Arg| {
            use Role::*;
            matches!(arg.role, Opaque | MayRead | Reads | Side(_) | Profile | RecordsCommand | IncludePch)
        };
        // nvcc hashes the source's absolute path into symbol names, and assembly quotes paths in comments.
        if self.driver.family == Family::Nvcc
            || self.makes_pch()
            || self.has(Role::Action("s"))
            || self.all_args().any(shows_everything)
        {
            Exposure::Everything
        } else if self.has_debug_info() {
            Exposure::DebugInfo
        } else {
            Exposure::OnRequest
        }
    }

    /// Whether preprocessed code can learn its own path or column from the compiler proper.
    pub fn asks_where_it_is(&self, preprocessed: &[u8]) -> bool {
        const BUILTINS: [&str; 4] = ["__builtin_FILE", "__builtin_COLUMN", "__builtin_source_location", "#pragma omp"];
        // clang names a lambda or an unnamed type by its place.
        const IN_CLANG: [&str; 4] = ["__PRETTY_FUNCTION__", "__FUNCSIG__", "__builtin_FUNC", "__builtin_dump_struct"];
        let also = if self.driver.family == Family::Gcc { &[][..] } else { &IN_CLANG };
        BUILTINS.iter().chain(also).any(|name| preprocessed.contains_str(name))
    }

    pub fn has_debug_info(&self) -> bool {
        self.values(Role::Debug).last().is_some_and(|level| level != "0")
    }

    /// `-g3`: every macro is then part of the output.
    pub fn has_macro_debug_info(&self) -> bool {
        let records_macros =
            |arg: &Arg| arg.name == "-fdebug-macro" || arg.value.ends_with(b"3") && !arg.value.starts_with(b"dwarf");
        self.all_args().any(|arg| arg.role == Role::Debug && records_macros(arg))
    }

    /// The old side of each prefix map, and whether it covers debug information.
    pub fn prefix_maps(&self) -> impl Iterator<Item = (&[u8], bool)> {
        self.all_args().filter_map(|arg| match arg.role {
            Role::PrefixMap(maps) => Some((arg.value.split_str("=").next()?, maps != Maps::Macros)),
            _ => None,
        })
    }

    /// Makes the outputs name `folder` as `shown`. Of nvcc's, that is `__FILE__` and the host's debug information.
    pub fn map_prefix(&mut self, toolchain: &Toolchain, folder: &[u8], shown: &[u8]) -> Result<(), Declined> {
        if !self.host_rules(toolchain).maps_prefixes() || folder.contains(&b'=') {
            return Ok(());
        }
        self.add_for_host(&concat(&[b"-ffile-prefix-map=", folder, b"=", shown]))
    }

    /// Asks which loops were vectorised.
    pub fn report_vectors(&mut self, toolchain: &Toolchain) -> Result<(), Declined> {
        let has_loops = matches!(self.language, Language::C | Language::Cxx | Language::Cuda | Language::Hip);
        let mut flags = self.host_rules(toolchain).vector_report().iter().filter(|_| has_loops);
        flags.try_for_each(|flag| self.add_for_host(flag.as_bytes()))
    }

    fn host_rules(&self, toolchain: &Toolchain) -> &'static dyn super::Rules {
        toolchain.host.unwrap_or(self.driver.family).rules()
    }

    fn add_for_host(&mut self, flag: &[u8]) -> Result<(), Declined> {
        if self.front.is_some() { Ok(()) } else { self.add(&self.driver.family.rules().for_host(flag)) }
    }

    /// The arguments that a key must cover. `portable` rewrites those that are paths to sources.
    pub fn key_args(&self, portable: impl Fn(&[u8]) -> BString) -> Vec<(Role, BString)> {
        let records_command = self.has(Role::RecordsCommand);
        let shows_output = self.exposure() == Exposure::Everything;
        let spell = |arg: &Arg| match arg.role {
            _ if records_command => Some(bstr::join("\0", &arg.words).into()),
            Role::Output if !shows_output => None,
            Role::Dep(super::flags::Dep::UserHeaders) => Some("-MMD".into()),
            Role::Dep(_) => None,
            Role::Source | Role::Search(_) | Role::Force | Role::PrefixMap(_) => {
                Some(concat(&[arg.name.as_bytes(), &portable(&arg.value)]))
            }
            Role::Define | Role::Undefine => Some(concat(&[arg.name.as_bytes(), &arg.value])),
            _ => Some(bstr::join("\0", &arg.words).into()),
        };
        let mut args: Vec<_> = self.args.iter().filter_map(|arg| Some((arg.role, spell(arg)?))).collect();
        args.extend(self.key_notes.iter().map(|note| (Role::Opaque, portable(note))));
        if self.has(Role::ChecksFolders) {
            let folders = self.all_args().filter(|arg| matches!(arg.role, Role::Search(_)));
            let missing = folders.filter(|arg| !as_path(&arg.value).is_dir());
            args.extend(
                missing.map(|arg| (Role::ChecksFolders, concat(&[b"(no folder ", &portable(&arg.value), b")"]))),
            );
        }
        args
    }

    /// Files that the compile may write besides the output and the depfile.
    pub fn side_outputs(&self) -> Vec<BString> {
        let extension = |arg: &Arg| if let Role::Side(extension) = arg.role { Some(extension) } else { None };
        let extensions: std::collections::BTreeSet<_> = self.all_args().filter_map(extension).collect();
        extensions.into_iter().map(|extension| self.beside_output(extension)).collect()
    }

    /// With a fixed seed gcc cannot tell old coverage counts from new, and deletes them.
    pub fn removed_file(&self) -> Option<BString> {
        let seeded = self.all_args().any(|arg| arg.name == "-frandom-seed=");
        let removes =
            !self.driver.family.is_clang() && seeded && self.has(Role::Side("gcno")) && !self.has(Role::Profile);
        removes.then(|| self.beside_output("gcda"))
    }

    /// Files that flags make the compiler read, if they exist.
    pub fn named_inputs(&self, cwd: &[u8]) -> Result<Vec<BString>, Declined> {
        let mut paths = Vec::new();
        for arg in self.all_args() {
            match arg.role {
                // The compiler would go on to search for it in folders of its own.
                Role::Reads | Role::IncludePch if !as_path(&arg.value).is_file() => {
                    return Err(Reason::Flag.with(arg.text()));
                }
                Role::MayRead if as_path(&arg.value).is_dir() => return Err(Reason::Flag.with(arg.text())),
                Role::Reads | Role::IncludePch | Role::MayRead => paths.push(arg.value.clone()),
                Role::Profile => paths.extend(self.profiles(arg.value.strip_prefix(b"=").unwrap_or(&arg.value), cwd)),
                _ => {}
            }
        }
        paths.extend(self.implicit_pchs());
        paths.extend(self.front.iter().map(|script| script.program.clone()));
        Ok(paths)
    }

    /// clang's driver turns `-include NAME` into `-include-pch` if one of these exists.
    fn implicit_pchs(&self) -> impl Iterator<Item = BString> {
        let forced = self.args.iter().find(|arg| arg.role == Role::Force && arg.words[0] != "-Xclang");
        let forced = forced.filter(|_| self.driver.family.is_clang() && !self.makes_pch());
        forced.into_iter().flat_map(|arg| [b".pch", b".gch"].map(|extension| concat(&[&arg.value, extension])))
    }

    /// Whether it is given a PCH of the project's own, as far as the flags show.
    pub fn has_own_pch(&self) -> bool {
        let has_gch = |name: &BString| as_path(&concat(&[name, b".gch"])).exists();
        self.has(Role::IncludePch)
            || self.implicit_pchs().any(|path| as_path(&path).exists())
            || self.values(Role::Force).any(has_gch)
    }

    /// A clang PCH holds its inputs' times, and clang refuses it once they differ.
    pub fn depends_on_times(&self) -> bool {
        self.driver.family.is_clang() && (self.makes_pch() || self.has_own_pch())
    }

    /// Every file that gcc or clang might take for the profile in `place`.
    fn profiles(&self, place: &[u8], cwd: &[u8]) -> Vec<BString> {
        let counts = self.beside_output("gcda");
        let mut paths = vec![join(place, b"default.profdata"), counts.clone()];
        if !place.is_empty() {
            paths.extend([place.into(), concat(&[place, b"/", &counts]), concat(&[place, b"/", &join(cwd, &counts)])]);
            // gcc flattens the object's path into one name.
            let files = std::fs::read_dir(as_path(place)).into_iter().flatten().flatten();
            let mut flattened: Vec<_> = files
                .map(|file| as_bytes(&file.path()).to_owned())
                .filter(|path| path.ends_with(split_path(&counts).1))
                .collect();
            flattened.sort();
            paths.extend(flattened);
        }
        paths
    }

    /// Where and how the compile looks for headers.
    pub fn reading(&self, toolchain: &Toolchain) -> Reading {
        let mut macros = BString::default();
        for definition in self.values(Role::Define) {
            macros.extend(b"#define ".iter().chain(&definition.replacen("=", " ", 1)).chain(b"\n"));
        }
        let preprocessed = self.language != Language::Unpreprocessed;
        Reading {
            source: self.source.clone(),
            search: if preprocessed { self.search_path(toolchain) } else { SearchPath::default() },
            forced: toolchain.forced.iter().chain(self.values(Role::Force)).filter(|_| preprocessed).cloned().collect(),
            macros,
            looks_for_gch: preprocessed && toolchain.looks_for_gch,
            output: self.output.clone(),
            named: Vec::new(),
            // clang lists whatever went into a PCH, and its sanitizers' built-in lists.
            unreached_endings: if self.depends_on_times() && !self.makes_pch() { &[""] } else { &["list.txt"] },
        }
    }

    fn search_path(&self, toolchain: &Toolchain) -> SearchPath {
        let from_variable = |name| {
            let list = variable(name).filter(|list| !list.is_empty());
            let folders = list.iter().flat_map(|list| list.split_str(":"));
            folders.map(|folder| if folder.is_empty() { ".".into() } else { folder.into() }).collect::<Vec<BString>>()
        };
        let from_flags = |kind| self.values(Role::Search(kind)).cloned().collect::<Vec<_>>();
        let is_cxx = matches!(self.language, Language::Cxx | Language::CxxHeader) || self.language.has_device_passes();
        let groups = [
            from_flags(Search::Quote),
            from_flags(Search::Angle),
            from_variable("CPATH"),
            from_flags(Search::System),
            from_variable(if is_cxx { "CPLUS_INCLUDE_PATH" } else { "C_INCLUDE_PATH" }),
            toolchain.folders.clone(),
            from_flags(Search::After),
        ];
        SearchPath { angled_start: groups[0].len(), folders: groups.concat(), unordered: toolchain.reorders_folders }
    }

    /// Writes the depfile that the user asked for, if any, for a compile that read these files.
    pub fn write_depfile(&self, prerequisites: &[BString]) -> std::io::Result<()> {
        let Some(request) = &self.depfile else { return Ok(()) };
        let layout = self.driver.family.rules().depfile_layout();
        let text = crate::depfile::render(&request.targets, prerequisites, request.phony, layout);
        // In place as compilers do, but cut afterwards: ext4 flushes a file that was truncated to nothing.
        let mut file =
            std::fs::File::options().write(true).create(true).truncate(false).open(as_path(&request.path))?;
        std::io::Write::write_all(&mut file, &text)?;
        if file.metadata()?.len() > text.len() as u64 { file.set_len(text.len() as u64) } else { Ok(()) }
    }

    /// The files that one of this compiler's depfiles lists.
    pub fn read_depfile(&self, path: &[u8]) -> Result<Vec<BString>, Declined> {
        let listed = std::fs::read(as_path(path)).ok().and_then(|text| self.driver.family.rules().read_depfile(&text));
        let mut listed = listed.ok_or_else(|| Reason::UnexplainedInput.with("the compiler wrote no depfile"))?;
        if self.language.has_device_passes()
            && let Ok(log) = std::fs::read(as_path(&super::offload::log_beside(path)))
        {
            super::offload::merge(&mut listed, &log);
        }
        Ok(listed)
    }

    /// Whether this is a build system trying the compiler out, and not part of the project.
    pub fn is_build_system_probe(&self, absolute_source: &[u8]) -> bool {
        const FOLDERS: [&str; 5] = ["/CMakeScratch/", "/CMakeTmp/", "/CompilerId", "/meson-private/", "/.sconf_temp/"];
        const NAMES: [&str; 3] = ["conftest.", "CMakeCXXCompiler", "cmTC_"];
        let name = split_path(absolute_source).1;
        FOLDERS.iter().any(|folder| absolute_source.contains_str(folder))
            || NAMES.iter().any(|start| name.starts_with_str(start))
            || self.output.contains_str("/cmTC_")
    }
}
