//! gcc's `-pipe`, with which the assembler works while the compiler is still writing.

use super::flags::{Dep, Paths};
use super::response::ResponseFiles;
use super::{Family, Invocation, Language, Role};
use crate::bytes::{AnyOf, as_path, concat};
use crate::inputs::programs::is_compiler;
use crate::process::{Command, Finished};
use crate::trace::Trace;
use bstr::ByteSlice;

/// GNU's assembler says this before its first message.
const ASSEMBLER_HEADING: &str = "Assembler messages";

impl Invocation {
    /// Whether the compile gives an object, and the same outputs wherever that is written.
    pub fn can_pipe(&self) -> bool {
        self.family == Family::Gcc
            && matches!(self.language, Language::C | Language::Cxx)
            && self.has(Role::Action("o"))
            && self.all_args().all(|arg| arg.effects.paths != Paths::Any)
            && self.all_args().all(|arg| !matches!(arg.role, Role::Side(ending) if ending != "ddi"))
            && self.response_files.is_empty()
            && self.all_args().all(|arg| arg.name != "-pipe")
            && self.has_english_messages()
    }

    /// Only then can the assembler's messages be told from the compiler's.
    fn has_english_messages(&self) -> bool {
        let names = ["LANGUAGE", "LC_ALL", "LC_MESSAGES", "LANG"];
        let values = names.into_iter().filter_map(|name| self.command.environment.get(name));
        let mut languages = values.flat_map(|value| value.split_str(":"));
        languages.all(|it| it.is_one_of(&["", "C", "POSIX", "en"]) || it.starts_with_any(&["C.", "en_"]))
    }

    /// `compile` with a pipe, and with `object` in place of its output.
    pub fn piped(&self, compile: &Command, object: &[u8]) -> Option<Command> {
        let args = self.family.rules().split(&compile.args, &mut ResponseFiles::default()).ok()?;
        let has = |dep: Dep| args.iter().any(|arg| arg.role == Role::Dep(dep));
        // The driver names the depfile and its target after the output, unless it is told otherwise.
        let driver_writes_depfile = args.iter().any(|arg| matches!(arg.name, "-MD" | "-MMD"));
        if driver_writes_depfile && !has(Dep::File) {
            return None;
        }
        let mut piped =
            compile.without_args().args(args.iter().filter(|it| it.role != Role::Output).flat_map(|it| &it.words));
        if driver_writes_depfile && !has(Dep::Target) && !has(Dep::QuotedTarget) {
            piped = piped.args([b"-MQ".as_slice(), &self.output]);
        }
        // It does the same for the list of modules, which CMake has it write for every source in C++20.
        if args.iter().any(|arg| arg.name == "-fdeps-format=") {
            piped = piped.args([
                concat(&[b"-fdeps-file=", &self.beside_output("ddi")]),
                concat(&[b"-fdeps-target=", &self.beside_output("o")]),
            ]);
        }
        Some(piped.args([b"-pipe".as_slice(), b"-o", object]))
    }
}

/// Whether the driver has run the compiler, then GNU's assembler, and nothing else.
pub fn ends_in_gnu_assembler(trace: &Trace) -> bool {
    let [_, (compiler, _), (assembler, _)] = &trace.runs[..] else { return false };
    is_compiler(compiler) && std::fs::read(as_path(assembler)).is_ok_and(|code| code.contains_str("GNU assembler"))
}

/// The compiler has no other stdout than the pipe.
pub fn has_assembler_messages(finished: &Finished) -> bool {
    finished.stderr.contains_str(ASSEMBLER_HEADING) || !finished.stdout.is_empty()
}

/// Whether the assembler took no part in what was printed, or in a failure. Without a pipe, it names another input,
/// speaks after the compiler, and does not run at all after an error.
pub fn is_as_without_pipe(finished: &Finished) -> bool {
    let is_compilers_error = || {
        finished.status.code() == Some(1) && !finished.stderr.contains_any(&["terminated program", "cannot execute"])
    };
    !has_assembler_messages(finished) && (finished.status.success() || is_compilers_error())
}
