//! A small program that compiles with the real NVRTC.

use crate::sandbox::Sandbox;
use serde_json::Value;

/// Arguments: the library, a bundle as JSON, and more options. It prints the PTX.
const PROGRAM: &str = r#"
import ctypes, json, sys
nvrtc, job = ctypes.CDLL(sys.argv[1]), json.load(open(sys.argv[2], encoding="utf-8"))
def array(texts):
    return (ctypes.c_char_p * len(texts))(*(text.encode() for text in texts))
def fetch(what):
    size = ctypes.c_size_t()
    getattr(nvrtc, f"nvrtcGet{what}Size")(program, ctypes.byref(size))
    text = ctypes.create_string_buffer(size.value)
    getattr(nvrtc, f"nvrtcGet{what}")(program, text)
    return text.value
program, source, options = ctypes.c_void_p(), job["source"], job["options"] + sys.argv[3:]
contents, names = (array([header[part] for header in job["headers"]]) for part in ("content", "name"))
nvrtc.nvrtcCreateProgram(ctypes.byref(program), source["content"].encode(), source["name"].encode(), len(names), contents, names)
failed = nvrtc.nvrtcCompileProgram(program, len(options), array(options))
sys.stderr.buffer.write(fetch("ProgramLog"))
sys.exit(1) if failed else sys.stdout.buffer.write(fetch("PTX"))
"#;

pub struct Nvrtc {
    /// The toolkit's folder of headers.
    pub include: String,
    pub library: String,
}

/// CUDA 13 and 12, or the end of the test.
#[macro_export]
macro_rules! need_nvrtc {
    () => {{
        $crate::need!("python3");
        [$crate::need!("cuda13/lib/libnvrtc.so"), $crate::need!("cuda12/lib/libnvrtc.so")].map(Nvrtc::new)
    }};
}

impl Nvrtc {
    pub fn new(library: String) -> Self {
        let include = std::fs::canonicalize(&library).unwrap().ancestors().nth(2).unwrap().join("include");
        Self { include: include.to_str().unwrap().to_owned(), library }
    }

    /// A sandbox where this is the toolkit.
    pub fn sandbox(&self) -> Sandbox {
        let mut sandbox = Sandbox::new();
        sandbox.set("CUDA_HOME", self.include.strip_suffix("/include").unwrap());
        sandbox
    }

    /// The command that compiles a bundle in an empty folder, where no header can be found on disk.
    pub fn line(&self, sandbox: &Sandbox, bundle: &Value, options: &str) -> String {
        let [program, job] = ["nvrtc.py", "job.json"].map(|name| sandbox.home().join(name));
        sandbox.write(&program, PROGRAM);
        sandbox.write(&job, bundle.to_string());
        format!("env -C / python3 {} {} {} {options}", program.display(), self.library, job.display())
    }

    /// The PTX from reading the headers on disk. Paths in `options` must be absolute.
    #[track_caller]
    pub fn on_disk(&self, sandbox: &Sandbox, source: &str, options: &str) -> String {
        let source = serde_json::json!({"name": sandbox.root.join(source), "content": sandbox.read(source)});
        sandbox.run(&self.line(sandbox, &serde_json::json!({"source": source, "headers": [], "options": []}), options))
    }

    #[track_caller]
    pub fn bundled(&self, sandbox: &Sandbox, arguments: &str) -> String {
        sandbox.run(&self.line(sandbox, &super::bundle(sandbox, arguments), ""))
    }

    /// Requires that the bundle compiles without a warning.
    #[track_caller]
    pub fn silently(&self, sandbox: &Sandbox, arguments: &str) {
        let output = sandbox.output(&self.line(sandbox, &super::bundle(sandbox, arguments), ""));
        let log = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success() && log.is_empty(), "{} {arguments}\n{log}", self.library);
    }

    /// Requires the same PTX from the disk, from a bundle and from a flattened source.
    #[track_caller]
    pub fn agree(&self, sandbox: &Sandbox, source: &str, options: &str) -> String {
        let expected = self.on_disk(sandbox, source, options);
        assert_eq!(self.bundled(sandbox, &format!("{source} {options}")), expected);
        assert_eq!(self.bundled(sandbox, &format!("{source} {options} --flatten")), expected);
        expected
    }
}
