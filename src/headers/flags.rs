//! NVRTC's options, as far as they bear on the preprocessor.

use crate::bytes::AnyOf;
use anyhow::{Context, Result, bail, ensure};
use bstr::{BString, ByteSlice};

#[derive(Clone, Copy)]
enum Meaning {
    Folder,
    Forced,
    Define,
    Undefine,
    Standard,
    Architecture,
    NoSourceInclude,
    /// Gives macros these values.
    Sets(&'static [&'static str]),
    /// Takes true or false, for this macro.
    Switch(&'static str),
    /// Takes a value, and changes no macro.
    Valued,
}

use Meaning::*;

#[rustfmt::skip]
const FLAGS: &[(&str, Meaning)] = &[
    ("I include-path isystem", Folder),
    ("include pre-include", Forced),
    ("D define-macro", Define),
    ("U undefine-macro", Undefine),
    ("std", Standard),
    ("arch gpu-architecture", Architecture),
    ("no-source-include", NoSourceInclude),
    ("G device-debug", Sets(&["__CUDACC_DEBUG__ 1"])),
    ("dc device-c", Sets(&["__CUDACC_RDC__ 1"])),
    ("ewp extensible-whole-program", Sets(&["__CUDACC_EWP__ 1"])),
    ("device-int128", Sets(&["__CUDACC_RTC_INT128__ 1"])),
    ("device-float128", Sets(&["__CUDACC_RTC_FLOAT128__ 1"])),
    ("minimal", Sets(&["__CUDACC_RTC_MINIMAL__ 1"])),
    ("enable-tile tile-only simt-only", Sets(&["__CUDACC_TILE__ 1"])),
    ("tile-preview", Sets(&["__CUDACC_TILE_PREVIEW_SIMT__ 1"])),
    ("use_fast_math", Sets(&["__USE_FAST_MATH__ 1", "__CUDA_FTZ 1", "__CUDA_PREC_DIV 0", "__CUDA_PREC_SQRT 0"])),
    ("rdc relocatable-device-code", Switch("__CUDACC_RDC__")),
    ("ftz", Switch("__CUDA_FTZ")),
    ("prec-div", Switch("__CUDA_PREC_DIV")),
    ("prec-sqrt", Switch("__CUDA_PREC_SQRT")),
    ("builtin-move-forward", Switch("__NV_BUILTIN_MOVE_FORWARD")),
    ("builtin-initializer-list", Switch("__NV_BUILTIN_INITIALIZER_LIST")),
    ("default-device device-as-default-execution-space dw device-w lineinfo generate-line-info restrict w \
      disable-warnings extra-device-vectorization dlto dlink-time-opt gen-opt-lto optix-ir pch no-cache \
      err-no display-error-number no-err-no no-display-error-number device-stack-protector Wreorder Wconversion \
      fdevice-syntax-only fno-signed-zeros ffinite-math-only default-tile diagnose-implicit-tile-var utf-8", Sets(&[])),
    ("fmad maxrregcount dopt Xptxas ptxas-options opt-info optimization-info diag-error diag-suppress diag-warn \
      brief-diag brief-diagnostics time split-compile modify-stack-limit jump-table-density Ofc Ofast-compile \
      frandom-seed Werror warning-as-error version-ident dQ pch-dir create-pch use-pch pch-verbose pch-messages \
      instantiate-templates-in-pch jtd fdevice-time-trace fmax-errors use-bundled-headers", Valued),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Architecture {
    /// The architecture's number, such as 90 for `sm_90a`.
    pub number: u32,
    /// The `a` or `f` that may follow the number.
    pub suffix: Option<char>,
}

#[derive(Default, serde::Serialize)]
pub struct Flags {
    pub source: BString,
    pub folders: Vec<BString>,
    pub forced: Vec<BString>,
    pub no_source_include: bool,
    pub cplusplus: Option<u32>,
    pub architectures: Vec<Architecture>,
    /// The flags' effect on macros, as directives.
    pub directives: BString,
    /// What NVRTC must still be given. With several architectures it has no `-arch`, and the program adds one.
    pub options: Vec<BString>,
    /// The options that the table lacks. They are passed on, since a newer NVRTC may take them.
    pub unknown: Vec<BString>,
}

impl Flags {
    pub fn parse(mut words: &[BString]) -> Result<Self> {
        let mut flags = Self::default();
        let mut sources = Vec::new();
        while let Some(word) = words.split_off_first() {
            let Some(body) = word.strip_prefix(b"--").or(word.strip_prefix(b"-")) else {
                sources.push(word);
                continue;
            };
            let (name, value) = match body {
                [b'I' | b'D' | b'U', _, ..] => (&body[..1], Some(body[1..].strip_prefix(b"=").unwrap_or(&body[1..]))),
                _ => body.split_once_str("=").map_or((body, None), |(name, value)| (name, Some(value))),
            };
            let known = FLAGS.iter().find(|(names, _)| name.is_word_of(names));
            let Some(&(_, meaning)) = known else {
                flags.unknown.push(word.clone());
                flags.options.push(word.clone());
                continue;
            };
            let mut option = word.clone();
            let value = match (meaning, value) {
                (Sets(_) | NoSourceInclude, _) => b"",
                (_, Some(value)) => value,
                (_, None) => {
                    let value = words.split_off_first().with_context(|| format!("{word} needs a value"))?;
                    option.extend([if name.len() > 1 { &b"="[..] } else { b"" }, value].concat());
                    &value[..]
                }
            };
            ensure!(value.find_byteset("\r\n").is_none(), "the value of -{} has a line break", name.as_bstr());
            flags.apply(meaning, value).with_context(|| option.to_string())?;
            if !matches!(meaning, Folder | Forced | NoSourceInclude | Architecture) {
                flags.options.push(option);
            }
            if matches!(meaning, Architecture) {
                flags.options.retain(|option| !option.starts_with(b"-arch="));
                if flags.architectures.len() == 1 {
                    flags.options.push([b"-arch=", value].concat().into());
                }
            }
        }
        match sources[..] {
            [source] => Ok(Self { source: source.clone(), ..flags }),
            [] => bail!("name the source to bundle"),
            [one, other, ..] => {
                let hint = flags.unknown.first().map(|option| format!("; if {option} takes a value, join it with ="));
                bail!("a bundle has one source, not both {one} and {other}{}", hint.unwrap_or_default())
            }
        }
    }

    fn apply(&mut self, meaning: Meaning, value: &[u8]) -> Result<()> {
        match meaning {
            Folder => self.folders.push(value.into()),
            Forced => {
                ensure!(!value.contains(&b'"'), "#include cannot name a file with a quote");
                self.forced.push(value.into());
            }
            Define => {
                let (name, body) = value.split_once_str("=").unwrap_or((value, b"1"));
                self.directive("define", &[name, b" ", body].concat());
            }
            Standard => {
                self.cplusplus = Some(match value {
                    b"c++03" => 199711,
                    b"c++11" => 201103,
                    b"c++14" => 201402,
                    b"c++17" => 201703,
                    b"c++20" => 202002,
                    b"c++23" => 202302,
                    _ => bail!("the standards are c++03, c++11, c++14, c++17, c++20 and c++23"),
                });
            }
            Architecture => {
                let architecture = architecture(value).context("expected a name such as sm_80 or compute_90a")?;
                if !self.architectures.contains(&architecture) {
                    self.architectures.push(architecture);
                }
            }
            NoSourceInclude => self.no_source_include = true,
            Sets(definitions) => definitions.iter().for_each(|text| self.directive("define", text.as_bytes())),
            Switch(name) => match value {
                b"true" => self.directive("define", format!("{name} 1").as_bytes()),
                b"false" if name.starts_with("__CUDA_") => self.directive("define", format!("{name} 0").as_bytes()),
                b"false" => self.directive("undef", name.as_bytes()),
                _ => bail!("expected true or false"),
            },
            Undefine => self.directive("undef", value),
            Valued => {}
        }
        Ok(())
    }

    /// The blank keeps a backslash at the end from continuing the line.
    fn directive(&mut self, name: &str, operands: &[u8]) {
        self.directives.extend([b"#", name.as_bytes(), b" ", operands, b" \n"].concat());
    }
}

fn architecture(name: &[u8]) -> Option<Architecture> {
    let name = name.strip_prefix(b"sm_").or(name.strip_prefix(b"compute_"))?.to_str().ok()?;
    let digits = name.strip_suffix(['a', 'f']).unwrap_or(name);
    Some(Architecture { number: digits.parse::<u16>().ok()?.into(), suffix: name[digits.len()..].chars().next() })
}
