//! The commands that examine, build and load a precompiled header, for gcc and clang.

use super::family::PchLoading;
use super::pch_flags;
use super::pch_quirks::PchQuirks;
use super::{Arg, Exposure, Invocation, Language, Role};
use crate::bytes::{as_bytes, concat};
use crate::process::{Command, Stderr};
use crate::reason::Declined;
use bstr::{BString, ByteSlice};
use std::path::Path;

/// gcc reads this in place of a PCH that it declines, and stops at once.
const DECLINED: &str = "sdfg-launch-pch-declined";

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

    /// Why no PCH of ours can stand in for a header here.
    pub fn pch_obstacle(&self) -> Option<&'static str> {
        if !self.is_host_cxx() {
            Some("it is not C++ for the host, compiled by gcc or clang")
        } else if self.has(Role::Force) || self.has(Role::IncludePch) {
            Some("it has a forced include or a PCH of its own")
        } else if self.has(Role::RecordsCommand) {
            Some("its command line is recorded in the object")
        } else {
            None
        }
    }

    /// Why even a PCH of the source's own first lines might show in the outputs.
    pub fn automatic_pch_obstacle(&self) -> Option<String> {
        let keeps_lto_code = self.pch_quirks().reorders_code;
        if let Some(arg) = self.all_args().find(|arg| !pch_flags::is_safe(arg, keeps_lto_code)) {
            return Some(format!("{} is not known to be safe with a PCH", arg.text()));
        }
        (self.exposure() == Exposure::Everything).then(|| "a flag puts more than code into the outputs".into())
    }

    /// Whether clang looks for unused private fields, which it forgets in a PCH.
    pub fn warns_of_private_fields(&self) -> bool {
        let mut warnings =
            self.all_args().flat_map(|arg| &arg.words).filter_map(|word| pch_flags::enabled_warning(word));
        self.pch_quirks().reorders_code && warnings.any(pch_flags::covers_private_fields)
    }

    /// The flags that a PCH depends on, apart from macros.
    pub fn pch_flags(&self) -> impl Iterator<Item = &BString> {
        self.args.iter().filter(|arg| shapes_pch(arg)).flat_map(|arg| &arg.words)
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

    /// Builds the PCH, and lists the user's headers in `depfile`.
    pub fn precompile_command(&self, macros: &[MacroFlag], header: &Path, pch: &Path, depfile: &Path) -> Command {
        self.header_command(macros)
            .args(["-c", "-MMD", "-MF"])
            .args([as_bytes(depfile), b"-o".as_bstr(), as_bytes(pch)])
            .args(self.pch_quirks().build_flags)
            .args(["-x", "c++-header"])
            .args([as_bytes(header)])
    }

    /// Compares the code for `header` with that for nothing after its `pch`.
    pub fn pch_reorders_code(&self, macros: &[MacroFlag], header: &Path, pch: &Path) -> std::io::Result<bool> {
        if !self.pch_quirks().reorders_code {
            return Ok(false);
        }
        let code = |inputs: &[&[u8]]| {
            let flags = ["-S", "-emit-llvm", "-Xclang", "-disable-llvm-passes", "-g0", "-w", "-o", "-", "-x", "c++"];
            let text = self.header_command(macros).args(flags).args(inputs).capture(Stderr::NoTerminal)?.stdout;
            // The rest names the source file, or a place in it.
            let is_code = |line: &&[u8]| !["!", ";", "source_filename"].iter().any(|start| line.starts_with_str(start));
            let lines = text.lines().filter(is_code).filter(|line| !line.contains_str("_GLOBAL__sub_I_"));
            std::io::Result::Ok(bstr::join("\n", lines))
        };
        let bare = code(&[as_bytes(header)])?;
        Ok(bare.is_empty() || bare != code(&[b"-include-pch", as_bytes(pch), b"/dev/null"])?)
    }

    /// Prints the preprocessed source with its `#include` lines.
    pub fn show_includes_command(&self) -> Command {
        self.without_outputs().args(["-E", "-dI"])
    }

    /// Parses `source` with these flags, and writes nothing.
    pub fn trial_command(&self, source: &[u8]) -> Command {
        self.header_command(&self.macro_flags()).args(["-fsyntax-only", "-w", "-x", "c++"]).args([source])
    }

    /// The folders that flags add to the search for `<name>`.
    pub fn include_folders(&self) -> impl Iterator<Item = &BString> {
        self.values(Role::Search(super::flags::Search::Angle))
    }

    fn header_command(&self, macros: &[MacroFlag]) -> Command {
        self.command_with(shapes_pch).args(macros.iter().map(|flag| &flag.0))
    }

    /// This compile with `pch` loaded first. Its depfile names the cache, so it goes to `scratch`,
    /// where no build tool finds it even if we are killed.
    pub fn with_pch(&self, pch: &Path, scratch: &Path) -> Result<Self, Declined> {
        let mut loading = self.clone();
        loading.args.retain(|arg| !matches!(arg.role, Role::Dep(_)));
        loading.command = loading.command_with(|_| true);
        if let Some(request) = &mut loading.depfile {
            request.path = as_bytes(&scratch.join("listing")).into();
            let flags =
                [if request.system_headers { "-MD" } else { "-MMD" }.into(), "-MF".into(), request.path.clone()];
            loading.add(&flags)?;
        }
        if self.quirks().pch_loading == PchLoading::ByFlag {
            loading.add(&["-include-pch".into(), as_bytes(pch).into()])?;
        } else {
            let stand_in = scratch.join("prefix.h");
            std::fs::write(&stand_in, format!("#include </{DECLINED}>\n"))?;
            std::os::unix::fs::symlink(pch, scratch.join("prefix.h.gch"))?;
            loading.force_include(as_bytes(&stand_in))?;
        }
        Ok(loading)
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

fn shapes_pch(arg: &Arg) -> bool {
    use Role::*;
    !matches!(arg.role, Source | Action(_) | Output | Language | Dep(_) | Define | Undefine)
        && arg.name != "-frandom-seed="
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
