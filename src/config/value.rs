//! A setting's value, read from text as people write it.

use super::{NvccDepfile, PchMode, Relocate};
use crate::bytes::{as_bytes, as_path, split_shell_line};
use crate::technique::Technique;
use anyhow::{Context, Result, anyhow, bail, ensure};
use bstr::{BString, ByteSlice};
use std::path::{Path, PathBuf};
use std::time::Duration;

pub struct Value<'a> {
    pub text: &'a [u8],
    pub base: Option<&'a Path>,
}

impl Value<'_> {
    fn choice<T: Clone>(&self, choices: &[(&str, T)]) -> Result<T> {
        match choices.iter().find(|(name, _)| self.text.eq_ignore_ascii_case(name.as_bytes())) {
            Some((_, choice)) => Ok(choice.clone()),
            None => {
                let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
                bail!("`{}` is none of {}", self.text.as_bstr(), names.join(", "))
            }
        }
    }

    pub fn switch(&self) -> Result<bool> {
        let pairs = [("true", "false"), ("1", "0"), ("yes", "no"), ("on", "off")];
        self.choice(pairs.map(|(yes, no)| [(yes, true), (no, false)]).as_flattened())
    }

    pub fn pch_mode(&self) -> Result<PchMode> {
        match self.switch() {
            Ok(on) => Ok(if on { PchMode::Auto } else { PchMode::Off }),
            Err(_) => self.choice(&[
                ("auto", PchMode::Auto),
                ("eager", PchMode::Eager),
                ("broad", PchMode::Broad),
                ("off", PchMode::Off),
            ]),
        }
    }

    pub fn nvcc_depfile(&self) -> Result<NvccDepfile> {
        self.choice(&[("auto", NvccDepfile::Auto), ("split", NvccDepfile::Split)])
    }

    pub fn size(&self) -> Result<u64> {
        let text = self.text.to_str_lossy();
        let size = text.parse::<bytesize::ByteSize>();
        Ok(size.map_err(|_| anyhow!("`{text}` is not a size such as 500M, 5G or 5 GiB"))?.as_u64())
    }

    pub fn duration(&self) -> Result<Duration> {
        self.duration_up_to(60)
    }

    pub fn long_duration(&self) -> Result<Duration> {
        self.duration_up_to(3600)
    }

    fn duration_up_to(&self, seconds: u64) -> Result<Duration> {
        let text = self.text.to_str_lossy();
        let allowed = Duration::from_millis(1)..=Duration::from_secs(seconds);
        let duration = humantime::parse_duration(&text).ok().filter(|duration| allowed.contains(duration));
        duration.with_context(|| format!("`{text}` is not a time from 1ms to {seconds}s, such as 500ms or 5s"))
    }

    pub fn jobs(&self) -> Result<Option<usize>> {
        const MAX_JOBS: usize = 1024;
        let Some(text) = self.text()? else { return Ok(None) };
        let jobs = text.parse().ok().filter(|&jobs| jobs <= MAX_JOBS);
        jobs.map(Some).with_context(|| format!("`{text}` is not a number from 0 to {MAX_JOBS}"))
    }

    /// Reads `NAME=VALUE` pairs, and sorts them as the Remote Execution API requires.
    pub fn properties(&self) -> Result<Vec<(String, String)>> {
        let mut properties = Vec::new();
        for word in self.words()? {
            let pair = word.to_str()?.split_once('=').filter(|(name, _)| !name.is_empty());
            let (name, value) = pair.with_context(|| format!("`{word}` is not NAME=VALUE"))?;
            properties.push((name.to_owned(), value.to_owned()));
        }
        properties.sort();
        Ok(properties)
    }

    pub fn path(&self) -> Result<PathBuf> {
        let path = as_path(self.text);
        let path = match path.strip_prefix("~") {
            Ok(below) => dirs::home_dir().context("there is no home folder for `~`")?.join(below),
            Err(_) => self.base.unwrap_or(Path::new("")).join(path),
        };
        Ok(std::path::absolute(path)?.components().collect())
    }

    /// Gives `<name>`, or an absolute path.
    pub fn header(&self) -> Result<Option<BString>> {
        let header: BString = match self.text {
            [] => return Ok(None),
            [b'<', _, .., b'>'] => self.text.into(),
            [b'"', text @ .., b'"'] | text => as_bytes(&Value { text, base: self.base }.path()?).into(),
        };
        ensure!(header.find_byteset("\"\r\n").is_none(), "#include cannot name `{header}`");
        Ok(Some(header))
    }

    pub fn relocate(&self) -> Result<Relocate> {
        match (self.text, self.switch()) {
            (b"auto", _) | (_, Ok(true)) => Ok(Relocate::Auto),
            (_, Ok(false)) => Ok(Relocate::Off),
            _ => self.path().map(Relocate::Root),
        }
    }

    pub fn text(&self) -> Result<Option<String>> {
        Ok(Some(self.text.to_str()?.to_owned()).filter(|text| !text.is_empty()))
    }

    /// Only a list from a file quotes its URLs. Elsewhere a quote is part of a password.
    pub fn remotes(&self) -> Result<Option<String>> {
        let is_quoted = self.text.fields_with(char::is_whitespace).any(|word| word.starts_with(b"'"));
        if is_quoted { Value { text: &bstr::join(" ", self.words()?), base: None }.text() } else { self.text() }
    }

    pub fn words(&self) -> Result<Vec<BString>> {
        split_shell_line(self.text).context("a quote is not closed")
    }

    pub fn techniques(&self) -> Result<Vec<Technique>> {
        let words = self.words()?;
        let names = words.iter().flat_map(|word| word.split_str(",")).filter(|name| !name.is_empty());
        let choices = Vec::from_iter(Technique::ALL.iter().map(|&technique| (technique.name(), technique)));
        names.map(|text| Value { text, base: None }.choice(&choices)).collect()
    }

    pub fn globs(&self) -> Result<Vec<glob::Pattern>> {
        let words = self.words()?;
        let globs = words.iter().flat_map(|word| word.split_str(",")).filter(|glob| !glob.is_empty());
        globs.map(|glob| Ok(glob::Pattern::new(glob.to_str()?)?)).collect()
    }
}
