//! Precompiled headers: which to build, when, and how to use one without it showing.
//!
//! An automatic PCH holds a prefix of a source's own leading directives. The source then runs them
//! again, to no effect, so the compiler sees the same tokens in the same order.

mod build;
mod catalogue;
mod demand;
mod examine;
mod find;
mod forced;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod load;
mod prefix;
mod suggest;
mod survey;

pub use catalogue::{Catalogue, Pch};
pub use forced::force_header;
pub use prefix::{Directive, Prefix};
pub use survey::Survey;

use crate::compiler::{Invocation, Toolchain};
use crate::config::{Config, PchMode};
use crate::digest::{Digest, Hasher};
use crate::inputs::Stamps;
use crate::store::Store;
use serde::{Deserialize, Serialize};

/// One compile, as far as PCHs are concerned.
pub struct Compile<'a> {
    /// Without the `-include` of `pch_header`.
    pub invocation: &'a Invocation,
    pub toolchain: &'a Toolchain,
    /// The compiler's identity.
    pub compiler: Digest,
    pub config: &'a Config,
    pub cwd: &'a [u8],
    pub store: &'a Store,
    pub stamps: &'a Stamps,
}

/// What the last compiles of one source say about using a PCH for it.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct PchHistory {
    /// The CPU time of its latest compile without one.
    pub bare_cpu_ms: Option<u64>,
    /// With this PCH it printed something about a header, and had to be compiled again.
    pub avoid: Option<Digest>,
    printed: bool,
}

impl PchHistory {
    fn entry(compile: &Compile) -> crate::store::Entry {
        let Invocation { source, output, .. } = compile.invocation;
        catalogue::note(Hasher::new("pch history").add(compile.cwd).add(source).add(output).finish())
    }

    pub fn load(compile: &Compile) -> Self {
        compile.store.read(Self::entry(compile)).unwrap_or_default()
    }

    pub fn save(&self, compile: &Compile) {
        let _ = compile.store.write(Self::entry(compile), self);
    }

    pub fn note_bare_compile(&mut self, finished: &crate::process::Finished) {
        self.bare_cpu_ms = Some(finished.cpu.as_millis() as u64);
        // The warning that the PCH was avoided for has been mended.
        if std::mem::replace(&mut self.printed, !finished.is_silent()) && finished.is_silent() {
            self.avoid = None;
        }
    }
}

/// A reproducible build wants the bare compiler's debug information too.
pub fn automatic_is_allowed(config: &Config) -> bool {
    config.pch != PchMode::Off && std::env::var_os("SOURCE_DATE_EPOCH").is_none()
}

impl Compile<'_> {
    /// The directives that an automatic PCH could hold, or why there are none.
    pub fn automatic_prefix(&self, absolute_source: &[u8]) -> Result<Prefix, String> {
        let obstacle = match () {
            () if self.config.pch == PchMode::Off => Some("pch is off"),
            () if !automatic_is_allowed(self.config) => Some("SOURCE_DATE_EPOCH is set"),
            () if self.invocation.is_build_system_probe(absolute_source) => Some("it is a build system's probe"),
            () => self.obstacle(),
        };
        obstacle.map(String::from).or_else(|| self.invocation.automatic_pch_obstacle()).map_or(Ok(()), Err)?;
        let source =
            std::fs::read(crate::bytes::as_path(&self.invocation.source)).map_err(|error| error.to_string())?;
        if bstr::ByteSlice::contains_str(source.as_slice(), "__has_builtin") {
            return Err("a PCH can change the answer of __has_builtin".into());
        }
        let prefix = Prefix::of_source(&source, self);
        if prefix.directives.is_empty() {
            Err("it does not start with an #include that can be precompiled".into())
        } else {
            Ok(prefix)
        }
    }

    /// The one directive of `pch_header`, or why it is not precompiled.
    pub fn forced_prefix(&self, directive: &Directive) -> Result<Prefix, String> {
        self.obstacle().map_or(Ok(()), Err)?;
        Ok(Prefix { directives: vec![directive.clone()], forced: true })
    }

    fn obstacle(&self) -> Option<&'static str> {
        self.invocation
            .pch_obstacle()
            .or((!self.config.prefix.is_empty()).then_some("a PCH cannot travel through prefix"))
    }

    /// Equal for compiles that could share a PCH, macros aside.
    fn family(&self) -> Digest {
        let mut hasher = Hasher::new("pch");
        hasher.add(self.compiler).add(&self.invocation.command.program).add_all(self.invocation.pch_flags());
        hasher.add_all(self.invocation.variables().iter().flat_map(|(name, value)| [name.as_bytes(), value]));
        if self.searches_relative_folders() {
            hasher.add(self.cwd);
        }
        hasher.finish()
    }

    fn searches_relative_folders(&self) -> bool {
        self.invocation.reading(self.toolchain).search.folders.iter().any(|folder| !folder.starts_with(b"/"))
    }
}
