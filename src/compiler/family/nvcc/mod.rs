//! nvcc, which preprocesses once for the host and once per architecture, through a host compiler.

mod configured;
mod dry_run;
mod flags;
mod host;
mod quoting;
mod repairs;
mod tool_flags;
pub mod wrapper;

pub use quoting::shell_words;

use crate::compiler::family::{Fails, Quirks, Rules};
use crate::compiler::flags::{Dep, Role};
use crate::compiler::response::ResponseFiles;
use crate::compiler::{Arg, Invocation, Language, Steps, Toolchain, gnu_flags};
use crate::config::{Config, NvccDepfile};
use crate::process::{Command, find_program};
use crate::reason::Declined;
use bstr::{BString, ByteSlice};
use dry_run::{DryRun, TEMPORARY};
use flags::{FOREIGN, HOST_OPTIONS, forward};

#[rustfmt::skip]
const VARIABLES: &[&str] = &[
    "NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "NVCC_CCBIN", "INCLUDES", "SYSTEM_INCLUDES", "CUDAFE_FLAGS",
    "PTXAS_FLAGS", "NVVM_FLAGS", "OCG_FLAGS", "NV_NVVM_VERSION", "EDG_BASE", "USR_INCLUDE",
];

const QUIRKS: Quirks = Quirks {
    variables: VARIABLES,
    // It hashes the source's absolute path into symbol names.
    shows_every_path: true,
    in_generated_code: &["crt/host_runtime.h", "fatbinary_section.h", "math_constants.h", "crt/func_macro.h"],
    gains_from_allocator: true,
    ..Quirks::USUAL
};

pub struct Nvcc;

impl Rules for Nvcc {
    fn quirks(&self) -> &'static Quirks {
        &QUIRKS
    }

    fn split(&self, words: &[BString], files: &mut ResponseFiles) -> Result<Vec<Arg>, Declined> {
        flags::split(words, files, 0)
    }

    /// `-x` holds wherever it stands.
    fn language(&self, _command: &Command, args: &[Arg], _source: &[u8]) -> Option<Language> {
        Language::named(&args.iter().rfind(|arg| arg.role == Role::Language)?.value)
    }

    fn adjust(&self, invocation: &mut Invocation, config: &Config, fails: Fails) -> Result<(), Declined> {
        let original = invocation.args.clone();
        if config.repair {
            repairs::forward_foreign_flags(invocation, fails);
            repairs::take_over_host_depfile(invocation);
        }
        if invocation.args != original {
            invocation.command = invocation.command_with(|_| true);
        }
        repairs::settle_depfile_target(invocation);
        invocation.hidden = host::unpack(invocation)?;
        let extra: Vec<_> =
            configured::host_flags(invocation, config)?.iter().flat_map(|flag| forward(flag).words).collect();
        if !extra.is_empty() {
            invocation.add(&extra)?;
            invocation.hidden = host::unpack(invocation)?;
        }
        let writes_depfile = invocation.args.iter().any(|arg| matches!(arg.role, Role::Dep(_)));
        if !config.repair && writes_depfile && repairs::needs_escapes(invocation) {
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
        host::refuse_given_wrapper(invocation)?;
        let plan = dry_run(invocation)?;
        let mut toolchain = host::probe(invocation, &plan)?;
        let preprocess = gnu_flags::split(&[], &plan.preprocessing().next().unwrap_or_default()[1..]);
        let values = |wanted: fn(Role) -> bool| {
            preprocess.iter().filter(move |arg| wanted(arg.role)).map(|arg| arg.value.clone())
        };
        toolchain.folders.extend(values(|role| matches!(role, Role::Search(_))));
        toolchain.forced.extend(values(|role| role == Role::Force));
        toolchain.reorders_folders = true;
        toolchain.description.extend(plan.description());
        toolchain.files.extend(plan.files());
        Ok(toolchain)
    }

    fn per_call_fingerprint(&self, invocation: &Invocation) -> Result<Vec<BString>, Declined> {
        // `-arch=native` depends on the GPUs that are plugged in.
        let is_native = invocation.values(Role::Target).any(|value| value == "native");
        if !is_native {
            return Ok(Vec::new());
        }
        let plan = dry_run(invocation)?;
        Ok([plan.description(), vec![plan.nvcc()]].concat())
    }

    fn for_host(&self, flag: &[u8]) -> Vec<BString> {
        forward(flag).words
    }

    fn steps(&self, invocation: &Invocation, config: &Config, spare_depfile: &[u8]) -> Steps {
        let mut steps = crate::compiler::steps::with_depfile_flags(invocation, spare_depfile);
        // Asking for a depfile changes what nvcc runs and prints, so a pass of its own lists the headers.
        if invocation.depfile.is_none() && steps.depfile.is_some() {
            steps.compile = invocation.command.clone();
            steps.list = Some(self.list_command(invocation, spare_depfile));
        }
        // An output folder moves the depfile and changes its target.
        let moved = invocation.args.iter().any(|arg| matches!(arg.name, "-odir" | "--output-directory"));
        let request = invocation.depfile.as_ref().filter(|_| !moved);
        steps.rewrite_depfile = config.repair && request.is_some();
        if let Some(request) = request
            && (invocation.needs_steps() || config.nvcc_depfile == NvccDepfile::Split)
        {
            // -M, because -E runs only the first architecture's pass.
            let pass = if request.system_headers { "-M" } else { "-MM" };
            let (targets, path) = (bstr::join(" ", &request.targets), steps.depfile.as_ref().unwrap_or(&request.path));
            steps.compile = invocation.command_with(|arg| !matches!(arg.role, Role::Dep(_)));
            steps.list = Some(invocation.without_outputs().args([pass.as_bytes(), b"-MT", &targets, b"-MF", path]));
            steps.rewrite_depfile = true;
        }
        steps
    }

    /// `nvcc -E` runs only the first architecture's pass, so these come from its own plan.
    fn preprocess(&self, invocation: &Invocation) -> Option<Vec<Command>> {
        let plan = DryRun::of(invocation.command_with(|arg| !matches!(arg.role, Role::Dep(_)))).ok()?;
        let program = find_program(&plan.host_compiler())?;
        let host = invocation.command.with_program(program);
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

fn dry_run(invocation: &Invocation) -> Result<DryRun, Declined> {
    let flags = invocation.probe_flags().into_iter().filter(|arg| arg.name != HOST_OPTIONS && arg.name != FOREIGN);
    DryRun::of_probe(invocation.command.without_args().args(flags.flat_map(|arg| &arg.words)))
}
