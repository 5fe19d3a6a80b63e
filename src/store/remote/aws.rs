//! AWS's standard settings: its variables, then a profile in its two files. Nothing else is asked, so
//! there is no instance metadata, single sign-on or credential process.

use anyhow::{Context, Result, bail, ensure};
use rusty_s3::Credentials;
use std::collections::BTreeMap;
use std::io::Read;
use std::path::PathBuf;

const MAX_FILE_BYTES: u64 = 1 << 20;

#[derive(Default)]
pub struct Profile {
    variables: BTreeMap<String, String>,
    values: BTreeMap<String, String>,
}

impl Profile {
    pub fn load() -> Result<Self> {
        let variables = std::env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
            .filter(|(name, value)| name.starts_with("AWS_") && !value.is_empty());
        let mut profile = Self { variables: variables.collect(), values: BTreeMap::new() };
        let name = profile.variable("AWS_PROFILE").unwrap_or_else(|| "default".to_owned());
        let config = profile.read_file("AWS_CONFIG_FILE", "config")?;
        let credentials = profile.read_file("AWS_SHARED_CREDENTIALS_FILE", "credentials")?;
        profile.values.extend(section(&config, &name));
        profile.values.extend(section(&config, &format!("profile {name}")));
        profile.values.extend(section(&credentials, &name));
        ensure!(name == "default" || !profile.values.is_empty(), "there is no AWS profile `{name}`");
        Ok(profile)
    }

    pub fn region(&self) -> Option<String> {
        self.first(["AWS_REGION", "AWS_DEFAULT_REGION"], "region")
    }

    pub fn endpoint(&self) -> Option<String> {
        self.first(["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"], "endpoint_url")
    }

    /// All three parts come from the same place.
    pub fn credentials(&self) -> Result<Option<Credentials>> {
        let names = ["aws_access_key_id", "aws_secret_access_key", "aws_session_token"];
        let from_variables = names.map(|name| self.variable(&name.to_uppercase()));
        for parts in [from_variables, names.map(|name| self.values.get(name).cloned())] {
            match parts {
                [Some(key), Some(secret), None] => return Ok(Some(Credentials::new(key, secret))),
                [Some(key), Some(secret), Some(token)] => {
                    return Ok(Some(Credentials::new_with_token(key, secret, token)));
                }
                [None, None, _] => {}
                _ => bail!("only one of the AWS access key and its secret is set"),
            }
        }
        Ok(None)
    }

    fn variable(&self, name: &str) -> Option<String> {
        self.variables.get(name).cloned()
    }

    fn first(&self, variables: [&str; 2], name: &str) -> Option<String> {
        variables.into_iter().find_map(|variable| self.variable(variable)).or_else(|| self.values.get(name).cloned())
    }

    fn read_file(&self, variable: &str, name: &str) -> Result<String> {
        let path =
            self.variable(variable).map(PathBuf::from).or_else(|| Some(dirs::home_dir()?.join(".aws").join(name)));
        let Some(path) = path.filter(|path| path.exists()) else { return Ok(String::new()) };
        let mut bytes = Vec::new();
        let size = std::fs::File::open(&path).and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes));
        let size = size.with_context(|| format!("cannot read {}", path.display()))?;
        ensure!(size as u64 <= MAX_FILE_BYTES, "{} is larger than 1 MiB", path.display());
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }
}

/// The values under `[wanted]`. Lines indented below a name with no value belong to that name.
fn section(text: &str, wanted: &str) -> Vec<(String, String)> {
    let mut values = Vec::new();
    let (mut inside, mut parent_indent) = (false, None);
    for line in text.trim_start_matches('\u{feff}').lines() {
        let indent = line.len() - line.trim_start().len();
        let line = line.trim();
        if let Some((title, _)) = line.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            (inside, parent_indent) = (title.split_whitespace().eq(wanted.split_whitespace()), None);
        } else if let Some((name, value)) = line.split_once('=')
            && inside
            && !line.starts_with(['#', ';'])
            && parent_indent.is_none_or(|parent| indent <= parent)
        {
            parent_indent = value.is_empty().then_some(indent);
            if !value.is_empty() {
                values.push((name.trim().to_lowercase(), value.trim().to_owned()));
            }
        }
    }
    values
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_section_is_read_as_people_save_it() {
        let text =
            "\u{feff}[profile  ci] # ours\r\n# region = no\r\ns3 =\r\n  region = nested\r\nREGION = a=b \r\n[x]\r\ny=z";
        assert_eq!(super::section(text, "profile ci"), [("region".to_owned(), "a=b".to_owned())]);
    }
}
