//! Which parts of an invocation decide its toolchain, and what the toolchain adds to it.

use super::{Arg, Invocation, Language, Role, Toolchain};
use crate::digest::{Digest, Hasher};
use crate::inputs::Purpose;
use crate::process::{Command, as_shell_finds};
use crate::reason::{Declined, Reason};
use bstr::BString;

impl Invocation {
    pub fn probe_toolchain(&self) -> Result<Toolchain, Declined> {
        let mut toolchain = self.family.rules().probe(self)?;
        toolchain.files.insert(0, self.command.program.clone());
        toolchain.reorders_folders |= self.quirks().adds_flags;
        Ok(toolchain)
    }

    /// Whether the driver makes other commands of it without these variables. `toolchain` was probed with them.
    pub fn takes_flags_from<'a>(&self, names: impl Iterator<Item = &'a BString>, toolchain: &Toolchain) -> bool {
        let mut without = self.clone();
        names.for_each(|name| without.command.environment.remove(name));
        !without.probe_toolchain().is_ok_and(|other| other.description == toolchain.description)
    }

    /// A digest of everything that goes into `probe_toolchain`.
    pub fn probe_key(&self, cwd: &[u8]) -> Result<Digest, Declined> {
        let mut hasher = Hasher::new("toolchain");
        hasher.add_all(self.family.rules().per_call_fingerprint(self)?);
        hasher.add_all(self.probe_flags().into_iter().flat_map(|arg| &arg.words));
        hasher.add(&self.command.program).add(self.language.name());
        hasher.add_all(self.hidden.iter().filter(|arg| is_target_flag(arg)).flat_map(|arg| &arg.words));
        let variables = self.variables();
        let variables = variables.iter().filter(|(name, _)| Purpose::of(name.as_bytes()) != Some(Purpose::Include));
        hasher.add_all(variables.flat_map(|(name, value)| [name.as_bytes(), value]));
        hasher.add_all(self.driver_variables()).add([u8::from(self.probes_with_all_flags)]);
        // gcc, clang and nvcc look for their own files where `argv[0]` leads.
        let called = self.command.name.as_ref().map(|name| as_shell_finds(name).unwrap_or_default());
        let called = called.as_ref().unwrap_or(&self.command.program);
        hasher.add(called);
        let mut paths = self.values(Role::TargetPath).chain([&self.command.program, called]);
        if paths.any(|path| !path.starts_with(b"/")) {
            hasher.add(cwd);
        }
        Ok(hasher.finish())
    }

    /// Takes in the flags that the toolchain adds, so that their files and effects count.
    pub fn add_toolchain_flags(&mut self, toolchain: &Toolchain) -> Result<(), Declined> {
        self.is_old_clang = toolchain.clang_version().is_some_and(|major| major < 16);
        if toolchain.takes_flags_from_variables {
            let names = bstr::join(" or ", toolchain.variables.iter().map(|(name, _)| name));
            return Err(Reason::Flag.with(format_args!("those in {}", BString::from(names))));
        }
        if let Some(word) = &toolchain.unfollowed {
            return Err(Reason::Flag.with(format_args!("{word}, in a specs or configuration file")));
        }
        let added = toolchain.host.unwrap_or(self.family).rules();
        let added = added.split(&toolchain.added_flags, &mut Default::default())?;
        if let Some(arg) = added.iter().find(|arg| matches!(arg.role, Role::Dep(_) | Role::Source)) {
            return Err(Reason::Flag.with(format_args!("{}, added by {}", arg.text(), self.command.program)));
        }
        super::flags::refusal(added.iter())?;
        self.hidden.extend(added);
        if toolchain.describes_command && self.has_debug_info() {
            self.hidden.push(Arg::recorded_command());
        }
        if toolchain.is_like_microsoft {
            self.hidden.push(Arg::microsoft_target());
        }
        if toolchain.host.is_some() && self.records_file_contents(toolchain) {
            // An earlier release overlooked the host compiler's checksums, so its results must not be found.
            self.key_notes.push("(with checksums)".into());
        }
        Ok(())
    }

    #[must_use]
    pub fn probing_with_all_flags(&self) -> Self {
        Self { probes_with_all_flags: true, ..self.clone() }
    }

    /// The flags to probe with. A driver that adds flags may react to any, so it sees all that are
    /// not about this one source.
    pub(super) fn probe_flags(&self) -> Vec<&Arg> {
        let is_general = |arg: &Arg| {
            matches!(arg.role, Role::Plain | Role::Debug) && arg.name != "-frandom-seed=" && !arg.is_for_module_scan()
        };
        self.args.iter().filter(|arg| is_target_flag(arg) || self.probes_with_all_flags && is_general(arg)).collect()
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
        self.command.without_args().args(flags).args(["-x", language])
    }

    /// Those of `seen`, the flags that reached the real compiler in a probe, that we did not pass.
    pub(super) fn added_by_driver(&self, seen: Vec<Arg>) -> Vec<BString> {
        let given = self.probe_flags();
        let ours = |arg: &Arg| {
            matches!(arg.role, Role::Action(_) | Role::Output | Role::Language | Role::Decline(Reason::Query))
                || arg.value == "/dev/null"
                || given.iter().any(|given| (given.name, &given.value) == (arg.name, &arg.value))
        };
        seen.into_iter().filter(|arg| !ours(arg)).flat_map(|arg| arg.words).collect()
    }
}

fn is_target_flag(arg: &Arg) -> bool {
    matches!(arg.role, Role::Target | Role::TargetPath)
}
