//! The commands that examine, build and load a precompiled header, for gcc and clang.

use super::family::PchLoading;
use super::flags::Maps;
use super::pch_quirks::PchQuirks;
use super::{Arg, Invocation, Language, Role, pch_flags};
use crate::bytes::{AnyOf, as_bytes, concat};
use crate::depfile::without_leading_dots;
use crate::process::{Command, Finished, Stderr};
use crate::reason::Declined;
use crate::reason::pch::{NoPch, Refusal};
use bstr::{BString, ByteSlice};
use std::path::Path;

/// gcc reads this in place of a PCH that it declines, and stops at once.
const DECLINED: &str = "sdfg-launch-pch-declined";

/// What gcc's module flags define. The witness text shows if a compiler has another value.
const MODULES_MACRO: &str = "-D__cpp_modules=201810L";

const RENAME: &[u8] = b"-fdebug-prefix-map=";

/// A `-D` or `-U`.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct MacroFlag(BString);

impl MacroFlag {
    pub fn name(&self) -> &[u8] {
        crate::inputs::text::identifier(&self.0[2..]).0
    }

    /// Whatever follows the name.
    pub fn body(&self) -> &[u8] {
        &self.0[2 + self.name().len()..]
    }
}

impl Invocation {
    /// Whether this is C++ for the host, from a compiler whose PCHs we know.
    pub fn is_host_cxx(&self) -> bool {
        self.quirks().our_pch.is_some() && self.language == Language::Cxx
    }

    pub fn pch_quirks(&self) -> PchQuirks {
        self.quirks().our_pch.unwrap_or_default()
    }

    /// Fails if no PCH of ours can stand in for a header here.
    pub fn check_pch(&self) -> Result<(), NoPch> {
        if !self.is_host_cxx() {
            Err(NoPch::Language)
        } else if self.has_own_pch() {
            Err(NoPch::OwnPch)
        } else if self.has(Role::RecordsCommand) {
            Err(NoPch::RecordedCommand)
        } else {
            Ok(())
        }
    }

    /// Fails with the flag under which even a PCH of the source's own first lines might show in the outputs.
    pub fn check_automatic_pch(&self) -> Result<(), Refusal> {
        let quirks = self.pch_quirks();
        let is_safe = |arg: &Arg| {
            pch_flags::is_safe(arg, quirks.keeps_lto_code)
                && !quirks.unsafe_flags.iter().any(|flag| arg.text().starts_with_str(flag))
                && !arg.records_macros()
        };
        let mut own = self.args.iter().filter(|arg| !is_safe(arg) && !self.is_about_modules(arg));
        // A wrapper would put its forced include into the PCH, where nothing has examined it.
        match own.next().or_else(|| self.hidden.iter().find(|arg| !is_safe(arg) || arg.role == Role::Force)) {
            Some(arg) => Err(NoPch::Flag.with(arg.text())),
            None if self.pch_reorders_debug_info() && self.is_optimised() => Err(NoPch::OptimisedDebugInfo.into()),
            None => Ok(()),
        }
    }

    /// Whether the object after a PCH has other bytes, for its debug information.
    pub fn pch_reorders_debug_info(&self) -> bool {
        self.pch_quirks().reorders_debug_info && self.has_debug_info()
    }

    /// Whether no flag compresses the line table, or leaves it to the linker or to another assembler.
    pub fn has_plain_line_table(&self) -> bool {
        let hides_it = |word: &BString| {
            word.starts_with_any(&["-gz", "-flto"]) && word != "-gz=none"
                || word.contains_any(&["no-integrated-as", "-compress-debug-sections"])
        };
        !self.all_args().flat_map(|arg| &arg.words).any(hides_it)
    }

    /// The flag with which debug information calls the file at `path` what it would call `header`.
    pub fn renaming_flag(&self, path: &[u8], header: &[u8]) -> std::io::Result<BString> {
        if path.contains(&b'=') {
            return Err(std::io::Error::other("the path of the cache has an equals sign"));
        }
        let maps = self.all_args().filter(|arg| matches!(arg.role, Role::PrefixMap(maps) if maps != Maps::Macros));
        let mapped = maps.filter_map(|arg| {
            let (old, new) = arg.value.split_once_str("=")?;
            Some(concat(&[new, header.strip_prefix(old)?]))
        });
        // An older clang chooses otherwise among several maps, which the trial of the PCH shows.
        Ok(concat(&[RENAME, path, b"=", &mapped.last().unwrap_or_else(|| header.into())]))
    }

    /// Whether gcc follows each variable through all of the code, and writes location lists.
    pub fn tracks_variables(&self) -> bool {
        let verdict = |arg: &Arg| match arg.text().as_slice() {
            b"-fvar-tracking" => Some(true),
            b"-fno-var-tracking" => Some(false),
            _ => None,
        };
        let is_on = self.args.iter().rev().chain(self.hidden.iter().rev()).find_map(verdict);
        let mut debug_flags = self.all_args().filter(|arg| arg.role == Role::Debug);
        let describes_variables = self.has_debug_info() && !debug_flags.all(|arg| matches!(arg.name, "-g1" | "-ggdb1"));
        describes_variables && is_on.unwrap_or_else(|| self.is_optimised())
    }

    pub fn is_optimised(&self) -> bool {
        let is_level = |text: &BString| text.starts_with_any(&["-O", "--optimize"]);
        let last_level = |args: &[Arg]| args.iter().map(Arg::text).rfind(is_level);
        // nvcc puts its own level after those in `-Xcompiler`, as a driver puts the user's after a configuration file's.
        last_level(&self.args).or_else(|| last_level(&self.hidden)).is_some_and(|level| level != "-O0")
    }

    /// Whether the compiler looks for unused private fields, and forgets them in a PCH.
    pub fn warns_of_private_fields(&self) -> bool {
        let verdict = |word: &BString| match pch_flags::enabled_warning(word) {
            Some(name) => pch_flags::covers_private_fields(name).then_some(true),
            None => (word == "-Wno-unused-private-field").then_some(false),
        };
        let last_word =
            |args: &[Arg]| args.iter().flat_map(|arg| &arg.words).filter_map(verdict).next_back() == Some(true);
        self.pch_quirks().forgets_private_fields
            && !self.is_silenced()
            && (last_word(&self.args) || last_word(&self.hidden))
    }

    /// `-w`
    pub fn is_silenced(&self) -> bool {
        self.all_args().any(|arg| arg.words == ["-w"])
    }

    /// The flags that a PCH depends on, apart from macros.
    pub fn pch_flags(&self) -> impl Iterator<Item = &BString> {
        self.args.iter().filter(|arg| self.shapes_pch(arg) || self.enables_modules(arg)).flat_map(|arg| &arg.words)
    }

    pub fn forced_includes(&self) -> impl Iterator<Item = &BString> {
        self.values(Role::Force)
    }

    pub fn module_mapper(&self) -> Option<BString> {
        let mut words = self.args.iter().flat_map(|arg| &arg.words).rev();
        words.find_map(|word| word.strip_prefix(b"-fmodule-mapper=")).map(|path| without_leading_dots(path).into())
    }

    pub fn instantiation_flag(&self) -> Option<&'static str> {
        self.pch_quirks().instantiation_flag
    }

    pub fn macro_flags(&self) -> Vec<MacroFlag> {
        let flags = self.args.iter().filter(|arg| matches!(arg.role, Role::Define | Role::Undefine));
        flags.map(|arg| MacroFlag(concat(&[arg.name.as_bytes(), &arg.value]))).collect()
    }

    /// Preprocesses `header`, showing macro definitions, and lists every file in `depfile`.
    pub fn examine_command(&self, macros: &[MacroFlag], header: &Path, depfile: &Path) -> Command {
        self.header_command(macros)
            .args(["-E", "-dD", "-MD", "-MF"])
            .args([as_bytes(depfile)])
            .args(["-x", "c++"])
            .args([as_bytes(header)])
    }

    /// Has clang print the syntax tree of `header`.
    pub fn dump_command(&self, macros: &[MacroFlag], header: &Path) -> Command {
        let flags = ["-fsyntax-only", "-w", "-fno-color-diagnostics", "-Xclang", "-ast-dump", "-x", "c++"];
        self.header_command(macros).args(flags).args([as_bytes(header)])
    }

    /// Builds the PCH, and lists the user's headers in `depfile`.
    pub fn precompile_command(&self, macros: &[MacroFlag], header: &Path, pch: &Path, depfile: &Path) -> Command {
        self.header_command(macros)
            .args(["-c", "-MMD", "-MF"])
            .args([as_bytes(depfile), b"-o".as_bstr(), as_bytes(pch)])
            .args(self.pch_quirks().build_flags)
            .args(["-x", "c++-header"])
            .args([as_bytes(header)])
    }

    /// Compiles `source` to `output` as text, with the `loading` flags or else as the bare compiler would. No warning
    /// is an error. The bare run lists its files in a depfile that ends in `.bare.d`.
    pub fn witness_command(
        &self,
        macros: &[MacroFlag],
        source: &Path,
        output: &Path,
        loading: Option<&[BString]>,
    ) -> Command {
        let mut command = match loading {
            Some(flags) => self.header_command(macros).args(flags),
            None => {
                let is_kept = |arg: &Arg| {
                    self.shapes_pch(arg) || self.is_about_modules(arg) && !arg.text().starts_with(b"-fdeps-")
                };
                self.command_with(is_kept)
                    .args(macros.iter().map(|flag| &flag.0))
                    .args(["-MD", "-MF"])
                    .args([as_bytes(&source.with_extension("bare.d"))])
            }
        };
        command.args.retain(|word| word != "-w");
        let errors = self.all_args().flat_map(|arg| &arg.words).filter_map(|word| word.strip_prefix(b"-Werror="));
        command
            .args(errors.map(|name| concat(&[b"-Wno-error=", name])))
            .args(["-S", "-Wno-error", "-frandom-seed=witness"])
            // Debug information changes the order in which clang numbers unnamed types.
            .args(["-g0"].iter().filter(|_| !self.pch_reorders_debug_info()))
            .args(self.pch_quirks().witness_flags)
            .args([b"-o".as_bstr(), as_bytes(output), b"-x".as_bstr(), b"c++".as_bstr(), as_bytes(source)])
            .env("LC_ALL", "C")
    }

    /// Prints the preprocessed source with its macro definitions.
    pub fn show_macros_command(&self) -> Command {
        self.header_command(&self.macro_flags())
            .args(self.args.iter().filter(|arg| arg.role == Role::Force).flat_map(|arg| &arg.words))
            .args(["-E", "-dD", "-x", "c++"])
            .args([&self.source])
    }

    /// The `-W` flags that are in effect, as gcc lists them.
    pub fn enabled_warnings(&self) -> std::io::Result<Vec<BString>> {
        let command =
            self.header_command(&[]).args(["-Q", "--help=warnings", "-fsyntax-only", "-x", "c++", "/dev/null"]);
        let printed = command.env("LC_ALL", "C").capture(Stderr::NoTerminal)?.stdout;
        let enabled = printed.lines().filter_map(|line| line.trim_ascii_end().strip_suffix(b"[enabled]"));
        Ok(enabled.map(|flag| flag.trim_ascii().into()).collect())
    }

    /// Prints the macros that are defined at the end of `source`.
    pub fn list_macros_command(&self, macros: &[MacroFlag], source: &Path) -> Command {
        self.header_command(macros).args(["-E", "-dM", "-w", "-fpch-preprocess", "-x", "c++"]).args([as_bytes(source)])
    }

    /// The compile itself, writing only `object` and what goes beside it. Where a PCH changes the debug
    /// information, that is LLVM's intermediate code as text.
    pub fn trial_command(&self, object: &Path) -> Command {
        let writes_elsewhere = |arg: &Arg| {
            matches!(arg.role, Role::Action(_) | Role::Output | Role::Dep(_))
                || ["-fdeps-", "-Wa,-a", "-frandom-seed="].iter().any(|start| arg.text().starts_with_str(start))
        };
        let action: &[&str] = if self.pch_reorders_debug_info() { &["-S", "-emit-llvm"] } else { &["-c"] };
        let command = self.command_with(|arg| !writes_elsewhere(arg)).args(action);
        command.args([b"-frandom-seed=trial".as_slice(), b"-o", as_bytes(object)])
    }

    /// Preprocesses a compile that loads a PCH. gcc then leaves out what the PCH holds.
    pub fn show_later_code_command(&self) -> Command {
        let is_kept = |arg: &Arg| !matches!(arg.role, Role::Action(_) | Role::Output | Role::Dep(_));
        self.command_with(|arg| is_kept(arg) && !self.is_about_modules(arg)).args(["-E", "-w", "-fpch-preprocess"])
    }

    /// Prints the preprocessed source with its `#include` lines.
    pub fn show_includes_command(&self) -> Command {
        self.without_outputs().args(["-E", "-dI"])
    }

    /// The compile itself, writing only `object` and what goes beside it.
    pub fn timing_command(&self, object: &Path) -> Command {
        self.without_outputs().args(["-c", "-o"]).args([as_bytes(object)])
    }

    /// The folders that flags add to the search for `<name>`.
    pub fn include_folders(&self) -> impl Iterator<Item = &BString> {
        self.values(Role::Search(super::flags::Search::Angle))
    }

    fn header_command(&self, macros: &[MacroFlag]) -> Command {
        let modules = self.args.iter().any(|arg| self.enables_modules(arg)).then_some(MODULES_MACRO);
        self.command_with(|arg| self.shapes_pch(arg)).args(modules).args(macros.iter().map(|flag| &flag.0))
    }

    /// A forced include is not among these, as it becomes a directive of the prefix.
    fn shapes_pch(&self, arg: &Arg) -> bool {
        use Role::*;
        !matches!(arg.role, Source | Action(_) | Output | Language | Dep(_) | Define | Undefine | Force)
            && !arg.words.iter().any(|word| word.starts_with(b"-frandom-seed="))
            && !self.is_about_modules(arg)
    }

    fn enables_modules(&self, arg: &Arg) -> bool {
        self.pch_quirks().module_flags.iter().any(|flag| arg.words == [*flag])
    }

    /// Whether it is one of the flags that CMake's module scanning gives gcc.
    fn is_about_modules(&self, arg: &Arg) -> bool {
        let is_for_scanning = |word: &BString| word.starts_with(b"-fmodule-mapper=") || word.starts_with(b"-fdeps-");
        self.enables_modules(arg) || !self.pch_quirks().module_flags.is_empty() && arg.words.iter().any(is_for_scanning)
    }

    /// This compile with the flags that load a PCH. Its depfile names the cache, so it goes to `scratch`,
    /// where no build tool finds it even if we are killed.
    pub fn with_pch(&self, flags: &[BString], scratch: &Path) -> Result<Self, Declined> {
        let mut loading = Self { args: Vec::new(), ..self.clone() };
        loading.add(flags)?;
        if self.args.iter().any(|arg| self.enables_modules(arg)) {
            loading.add(&[MODULES_MACRO.into()])?;
        }
        loading.args.extend(
            self.args.iter().filter(|arg| !matches!(arg.role, Role::Dep(_)) && !self.enables_modules(arg)).cloned(),
        );
        // A warning that the PCH's flags mute must stay so, whatever the command line says, and so must a renamed file.
        let goes_last =
            |word: &BString| (word.starts_with(b"-Wno-") || word.starts_with(RENAME)) && flags.contains(word);
        loading.args.sort_by_key(|arg| arg.words.iter().any(goes_last));
        loading.command = loading.command_with(|_| true);
        if let Some(request) = &mut loading.depfile {
            request.path = as_bytes(&scratch.join("listing")).into();
            let flags =
                [if request.system_headers { "-MD" } else { "-MMD" }.into(), "-MF".into(), request.path.clone()];
            loading.add(&flags)?;
        }
        Ok(loading)
    }

    /// The flags that load `pch`, and then read the text `replay`. The files that they name are in `scratch`.
    pub fn loading_flags(&self, pch: &Path, replay: &[u8], scratch: &Path) -> std::io::Result<Vec<BString>> {
        let mut flags = vec!["-include-pch".into(), as_bytes(pch).into()];
        if self.quirks().pch_loading != PchLoading::ByFlag {
            let (stand_in, link) = (scratch.join("prefix.h"), scratch.join("prefix.h.gch"));
            std::fs::write(&stand_in, format!("#include </{DECLINED}>\n"))?;
            let _ = std::fs::remove_file(&link);
            std::os::unix::fs::symlink(pch, link)?;
            flags = vec!["-include".into(), as_bytes(&stand_in).into()];
        }
        if !replay.is_empty() {
            std::fs::write(scratch.join("replay.h"), replay)?;
            flags.extend(["-include".into(), as_bytes(&scratch.join("replay.h")).into()]);
        }
        Ok(flags)
    }

    /// Whether a compile with a PCH failed for errors in the code, and went on to the end.
    pub fn is_ordinary_failure(&self, finished: &Finished) -> bool {
        let signs = [
            "fatal error",
            "internal compiler error",
            "PLEASE submit",
            "confused by earlier errors",
            "terminated",
            // After a PCH, clang blames this for a conflict between two declarations' sections.
            "#pragma section",
        ];
        // Without its module flags gcc takes an import for an error.
        let lost_modules = self.args.iter().any(|arg| self.enables_modules(arg));
        finished.status.code() == Some(1)
            && !lost_modules
            && !signs.iter().any(|sign| finished.stderr.contains_str(sign))
    }

    /// Whether a compile failed because it would not load the PCH.
    pub fn declined_pch(&self, stderr: &[u8]) -> bool {
        [DECLINED, "PCH file", "precompiled header"].iter().any(|sign| stderr.contains_str(sign))
    }

    /// Whether the warnings of a PCH's build, then those of the compile that loads it, are together
    /// what one compile prints. gcc says "At global scope" as needed.
    pub fn warnings_join(&self, first: &[u8], second: &[u8]) -> bool {
        let enters_function =
            second.lines().next().is_some_and(|line| line.contains_str(&self.source) && line.contains_str(" In "));
        let wraps =
            self.args.iter().any(|arg| arg.text().starts_with(b"-fmessage-length=") && !arg.value.ends_with(b"=0"));
        let joins = !self.pch_quirks().counts_warnings && enters_function && !first.contains_str("cc1plus");
        first.is_empty() || !wraps && (second.is_empty() || joins)
    }
}

/// Whether `compiler` loads a PCH at all. The header warns when it is parsed, and not when it is loaded.
pub fn try_pch(compiler: &[u8]) -> anyhow::Result<()> {
    let folder = tempfile::tempdir()?;
    let paths = ["probe.h", "probe.h.gch", "probe.cpp", "probe.o"].map(|name| folder.path().join(name));
    std::fs::write(&paths[0], "#warning parsed-again\nconst int known = 1;\n")?;
    std::fs::write(&paths[2], "int used = known;\n")?;
    let [header, pch, source, object] = paths.each_ref().map(|path| as_bytes(path).as_bytes());
    let run = |args: &[&[u8]]| {
        let finished = Command::new(compiler).args(args).capture(Stderr::NoTerminal)?;
        let complaint = finished.stderr.lines().find(|line| line.contains_str("error")).unwrap_or(b"it fails");
        anyhow::ensure!(finished.status.success(), "{}", complaint.as_bstr());
        Ok(finished.stderr)
    };
    run(&[b"-x", b"c++-header", header, b"-o", pch])?;
    let warnings = run(&[b"-include", header, b"-c", source, b"-o", object])?;
    anyhow::ensure!(!warnings.contains_str("parsed-again"), "it parses the header again");
    Ok(())
}
