//! The commands that `nvcc --dryrun` prints, read as steps with the files that each writes.

use super::temporary::TEMPORARY;
use crate::bytes::{as_path, concat, join, split_path};
use crate::compiler::nvcc_shell_words;
use crate::process::Command;
use bstr::{BString, ByteSlice};

/// `tmpxft_`, the process id and a counter.
const STEM_LENGTH: usize = 24;
const TUNABLES: &str = "GLIBC_TUNABLES";
pub const MODULE_ID: &str = "--module_id_file_name";
pub const MAKES_MODULE_ID: &str = "--gen_module_id_file";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tool {
    /// The host compiler with `-E`, once for the host and once per architecture.
    Preprocessor,
    /// nvcc's own code, which writes the depfile from the preprocessed files.
    DepfileFilter,
    /// Rewrites the host's code as plain C++.
    Cudafe,
    /// Compiles the device's code to PTX, and writes the host's stubs for its kernels.
    Cicc,
    Ptxas,
    Fatbinary,
    HostCompiler,
}

impl Tool {
    /// The options that name a file to write, with the main output first.
    fn output_options(self) -> &'static [&'static str] {
        match self {
            Self::Preprocessor | Self::DepfileFilter | Self::Ptxas | Self::HostCompiler => &["-o"],
            Self::Cudafe => &["--gen_c_file_name", MODULE_ID],
            Self::Cicc => {
                &["-o", "-olto", "--stub_file_name", "--gen_c_file_name", "--gen_device_file_name", MODULE_ID]
            }
            Self::Fatbinary => &["--embedded-fatbin", "--create"],
        }
    }
}

#[derive(Debug)]
pub struct NvccStep {
    pub tool: Tool,
    pub command: Command,
    pub writes: Vec<BString>,
    /// The earlier steps that must have succeeded.
    pub needs: Vec<usize>,
}

impl NvccStep {
    /// The value of `--option VALUE` or `--option=VALUE`.
    pub fn value(&self, option: &str) -> Option<&[u8]> {
        let args = &self.command.args;
        args.iter().enumerate().rev().find_map(|(at, word)| match word.strip_prefix(option.as_bytes())? {
            [] => args.get(at + 1).map(|value| value.as_slice()),
            [b'=', value @ ..] => Some(value),
            _ => None,
        })
    }

    pub fn has(&self, flag: &str) -> bool {
        self.command.args.iter().any(|word| word == flag)
    }

    /// The command with another word in the place of `old`.
    pub fn replacing(&self, old: &[u8], new: &[u8]) -> Command {
        let args = self.command.args.iter().map(|word| if word == old { new.into() } else { word.clone() });
        Command { args: args.collect(), ..self.command.clone() }
    }
}

#[derive(Debug)]
pub struct Pipeline {
    /// What nvcc says about its flags before the first step.
    pub warnings: Vec<u8>,
    /// They are in nvcc's order. Only the last one and the depfile's write a file that stays.
    pub steps: Vec<NvccStep>,
    /// What the paths of all temporary files start with.
    pub stem: BString,
}

impl Pipeline {
    /// `None` for a plan of unknown shape. The steps get the variables of `nvcc`, and those that it sets.
    pub fn parse(report: &[u8], nvcc: &Command) -> Option<Self> {
        let mut pipeline = Self { warnings: Vec::new(), steps: Vec::new(), stem: BString::default() };
        let mut nvcc = nvcc.without_args();
        for whole_line in report.lines_with_terminator() {
            let Some(line) = whole_line.strip_prefix(b"#$ ") else {
                if !pipeline.steps.is_empty() || !whole_line.starts_with(b"nvcc warning") {
                    return None;
                }
                pipeline.warnings.extend(whole_line);
                continue;
            };
            let line = line.strip_suffix(b"\n")?;
            if let Some((name, value)) = assignment(line) {
                nvcc.environment.set(name, value);
            } else if !line.starts_with(b"rm ") {
                let (tool, command) = command(line, &nvcc)?;
                let step = pipeline.next_step(tool, command)?;
                pipeline.steps.push(step);
            }
        }
        let (folder, name) = split_path(pipeline.steps.first()?.writes.first()?);
        pipeline.stem = join(folder, name.get(..STEM_LENGTH).filter(|stem| stem.starts_with(TEMPORARY.as_bytes()))?);
        let (last, earlier) = pipeline.steps.split_last_mut()?;
        last.needs = (0..earlier.len()).collect();
        let count = |tool| earlier.iter().filter(|step| step.tool == tool).count();
        let is_known = earlier.first()?.tool == Tool::Preprocessor
            && !last.writes.is_empty()
            && count(Tool::HostCompiler) == 0
            && count(Tool::Cudafe) == usize::from(last.tool == Tool::HostCompiler)
            && count(Tool::Fatbinary) <= 1;
        if is_known { Some(pipeline) } else { None }
    }

    fn next_step(&self, tool: Tool, command: Command) -> Option<NvccStep> {
        let mut step = NvccStep { tool, command, writes: Vec::new(), needs: Vec::new() };
        let options = tool.output_options().iter().filter(|&&option| option != MODULE_ID || step.has(MAKES_MODULE_ID));
        step.writes = options.filter_map(|option| step.value(option)).map(BString::from).collect();
        let names = |file: &BString| step.command.args.iter().any(|word| word.ends_with(file));
        let is_needed = |earlier: &NvccStep| match tool {
            Tool::DepfileFilter => earlier.tool == Tool::Preprocessor,
            _ => earlier.writes.iter().any(names),
        };
        step.needs = (0..self.steps.len()).filter(|&index| is_needed(&self.steps[index])).collect();
        let written = || self.steps.iter().chain([&step]).flat_map(|step| &step.writes);
        let is_unexplained = |word: &BString| {
            word.contains_str(concat(&[b"/", TEMPORARY.as_bytes()])) && !written().any(|file| word.ends_with(file))
        };
        let writes_twice = self.steps.iter().flat_map(|step| &step.writes).any(|file| step.writes.contains(file));
        let is_known = step.needs.is_empty() == (tool == Tool::Preprocessor)
            && (tool == Tool::Ptxas || !step.writes.is_empty())
            && !step.command.args.iter().any(is_unexplained)
            && !writes_twice;
        if is_known { Some(step) } else { None }
    }

    /// Whether the cubins get line information, and with it the time of each source.
    pub fn records_times(&self) -> bool {
        let has_lines = |step: &NvccStep| ["--generate-line-info", "-g", "-lineinfo"].iter().any(|flag| step.has(flag));
        self.with_tool(Tool::Ptxas).any(|(_, step)| has_lines(step))
    }

    pub fn with_tool(&self, tool: Tool) -> impl DoubleEndedIterator<Item = (usize, &NvccStep)> {
        self.steps.iter().enumerate().filter(move |(_, step)| step.tool == tool)
    }
}

fn assignment(line: &[u8]) -> Option<(&str, &[u8])> {
    let (name, value) = line.split_once_str("=")?;
    let is_name = name.iter().all(|&byte| byte.is_ascii_alphanumeric() || byte == b'_');
    if is_name { Some((name.to_str().ok()?, value)) } else { None }
}

/// nvcc gives each line to a shell. `None` where that would do more than split and unquote it.
fn command(line: &[u8], nvcc: &Command) -> Option<(Tool, Command)> {
    if let Some(depfile) = line.strip_prefix(b"-- Filter Dependencies -- > ") {
        return Some((Tool::DepfileFilter, Command::default().args([b"-o", depfile])));
    }
    let variable = |wanted: &str| nvcc.environment.get(wanted);
    let words = match line.strip_prefix(b"\"$CICC_PATH/cicc\" ") {
        Some(rest) => [vec![join(variable("CICC_PATH")?, b"cicc")], nvcc_shell_words(rest)?].concat(),
        None => nvcc_shell_words(line)?,
    };
    let (name, args) = words.split_first()?;
    let has = |flag: &str| args.iter().any(|word| word == flag);
    let tool = match split_path(name).1 {
        b"cudafe++" => Tool::Cudafe,
        b"cicc" => Tool::Cicc,
        b"ptxas" => Tool::Ptxas,
        b"fatbinary" => Tool::Fatbinary,
        _ if has("-E") && has("-x") => Tool::Preprocessor,
        _ if has("-c") && has("-x") => Tool::HostCompiler,
        _ => return None,
    };
    let program = if name.contains(&b'/') { name.clone() } else { search(variable("PATH")?, name)? };
    let mut command = Command { name: Some(name.clone()), ..nvcc.with_program(program).args(args) };
    // These two spend much of their time on page faults, and glibc can ask for huge pages for their heap.
    if matches!(tool, Tool::Cudafe | Tool::Cicc) && variable(TUNABLES).is_none() {
        command = command.env(TUNABLES, "glibc.malloc.hugetlb=1");
    }
    Some((tool, command))
}

fn search(path: &[u8], name: &[u8]) -> Option<BString> {
    let can_run = |file: &BString| {
        as_path(file).is_file() && rustix::fs::access(as_path(file), rustix::fs::Access::EXEC_OK).is_ok()
    };
    path.split_str(":").map(|folder| join(if folder.is_empty() { b"." } else { folder }, name)).find(can_run)
}

#[cfg(test)]
mod tests {
    use super::*;

    const REPORT: &str = r#"nvcc warning : said first
#$ CICC_PATH=/cuda/nvvm
#$ /bin/gcc -D__CUDA_ARCH__=800 -E -x c++ "a b.cu" -o "T-7_a.cpp1.ii"
#$ /bin/gcc -E -x c++ "a b.cu" -o "T-5_a.cpp4.ii"
#$ -- Filter Dependencies -- > a b.d
#$ /cuda/cudafe++ --gen_c_file_name "T-6_a.cudafe1.cpp" --gen_module_id_file --module_id_file_name "T-4_a.module_id" "T-5_a.cpp4.ii"
#$ "$CICC_PATH/cicc" --module_id_file_name "T-4_a.module_id" --stub_file_name "T-6_a.stub.c" "T-7_a.cpp1.ii" -o "T-6_a.ptx"
#$ /cuda/ptxas -arch=compute_80 "T-6_a.ptx"
#$ /cuda/fatbinary "--image3=kind=ptx,sm=80,file=T-6_a.ptx" --embedded-fatbin="T-3_a.fatbin.c"
#$ rm T-3_a.fatbin
#$ /bin/gcc -c -x c++ "T-6_a.cudafe1.cpp" -o "a.o"
"#;

    fn parse(report: &str) -> Option<Pipeline> {
        Pipeline::parse(report.replace("T-", "/tmp/tmpxft_00005056_00000000-").as_bytes(), &Command::default())
    }

    #[test]
    fn a_step_needs_those_that_write_its_files() {
        let pipeline = parse(REPORT).unwrap();
        let needs: Vec<&[usize]> = pipeline.steps.iter().map(|step| step.needs.as_slice()).collect();
        assert_eq!(needs, [&[][..], &[], &[0, 1], &[1], &[0, 3], &[4], &[4], &[0, 1, 2, 3, 4, 5, 6]]);
        assert_eq!(pipeline.warnings, b"nvcc warning : said first\n");
        assert_eq!(pipeline.steps[4].command.program, "/cuda/nvvm/cicc");
        assert_eq!(pipeline.stem, "/tmp/tmpxft_00005056_00000000");
    }

    #[test]
    fn a_plan_of_another_shape_is_left_to_nvcc() {
        for (old, new) in [
            ("/cuda/ptxas", "/cuda/tileiras"),
            ("-arch=compute_80", "--side-output T-9_a.new"),
            ("-arch=compute_80", "-arch=$ARCH"),
            ("-arch=compute_80", "> log"),
            ("#$ rm", "nvcc note: rm"),
            ("T-", "a.o."),
            ("#$ /cuda/cudafe++", "#$ rm"),
        ] {
            assert!(parse(&REPORT.replace(old, new)).is_none(), "{new}");
        }
    }
}
