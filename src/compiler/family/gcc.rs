//! gcc and g++.

use super::{Fails, Quirks, Rules, specs};
use crate::bytes::{as_path, lines_after};
use crate::compiler::ask::answer;
use crate::compiler::flags::Dep;
use crate::compiler::response::ResponseFiles;
use crate::compiler::{Arg, Clock, Invocation, Language, Role, Toolchain, gnu_flags};
use crate::config::Config;
use crate::process::find_program;
use crate::reason::Declined;
use bstr::{BString, ByteSlice};

const QUIRKS: Quirks = Quirks {
    vector_report: &["-fopt-info-vec-optimized"],
    compiles_device_code: false,
    names_types_by_place: false,
    clock_behind_wrapper: Clock::Epoch,
    preprocessor_names_target: true,
    our_pch: Some(crate::compiler::pch_quirks::GCC),
    gains_from_allocator: true,
    ..Quirks::USUAL
};

fn names_no_module(mapper: &Arg) -> bool {
    let path = as_path(&mapper.value);
    let is_no_module = |line: &[u8]| line.trim_ascii().is_empty() || line.starts_with(b"$root ");
    path.is_file() && std::fs::read(path).is_ok_and(|text| text.lines().all(is_no_module))
}

pub struct Gcc;

impl Rules for Gcc {
    fn quirks(&self) -> &'static Quirks {
        &QUIRKS
    }

    fn split(&self, words: &[BString], files: &mut ResponseFiles) -> Result<Vec<Arg>, Declined> {
        Ok(gnu_flags::split(&[], &files.expand(words, false, 0)?))
    }

    /// A source that neither provides nor imports a module is a plain compile, even after CMake's scan.
    /// With a mapper that names no module, any other source fails.
    fn adjust(&self, invocation: &mut Invocation, _config: &Config, _fails: Fails) -> Result<(), Declined> {
        let mapper = invocation.args.iter().rfind(|arg| arg.name == "-fmodule-mapper=");
        let has_depfile = invocation.has(Role::Dep(Dep::All));
        if has_depfile && invocation.language == Language::Cxx && mapper.is_some_and(names_no_module) {
            for arg in invocation.args.iter_mut().filter(|arg| arg.is_for_module_scan()) {
                arg.role = match arg.name {
                    "-fmodule-mapper=" => Role::Reads,
                    "-fdeps-format=" => Role::Side("ddi"),
                    _ => Role::Plain,
                };
            }
            // The list of modules names the object.
            invocation.key_notes.push(invocation.output.clone());
        }
        Ok(())
    }

    fn probe(&self, invocation: &Invocation) -> Result<Toolchain, Declined> {
        let (mut toolchain, plan) = Toolchain::probe_gnu_style(&invocation.probe_command())?;
        toolchain.looks_for_gch = true;
        toolchain.files.extend(lines_after(&plan, "COLLECT_GCC=").next().and_then(find_program));
        lines_after(&plan, "Reading specs from ").for_each(|path| toolchain.add_flag_file(path));
        if !toolchain.flag_files.is_empty() {
            let built_in = answer(invocation.command.without_args().args(["-dumpspecs"]))?.stdout;
            toolchain.add_flags_of_files(specs::added_flags(&toolchain.flag_text(), &built_in));
        }
        if toolchain.clock == Clock::Text {
            toolchain.clock = QUIRKS.clock_behind_wrapper;
        }
        // A new `as` or `specs` in one of these would be used.
        toolchain
            .watched
            .extend(lines_after(&plan, "COMPILER_PATH=").flat_map(|path| path.split_str(":")).map(BString::from));
        toolchain.watched.extend(invocation.values(Role::TargetPath).cloned());
        Ok(toolchain)
    }
}
