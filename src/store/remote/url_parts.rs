//! The parts of a remote's URL that several backends read. No message here quotes it.

use anyhow::{Context, Result, bail};
use percent_encoding::percent_decode_str;
use std::path::PathBuf;
use url::Url;

pub fn decoded(part: &str) -> Vec<u8> {
    percent_decode_str(part).collect()
}

pub fn local_path(url: &Url) -> Result<PathBuf> {
    url.to_file_path().ok().context("it needs an absolute path, so three slashes after the colon")
}

/// The values of the query's parameters, which must all be among `names`.
pub fn parameters<const N: usize>(url: &Url, names: [&str; N]) -> Result<[Option<String>; N]> {
    let mut values = [const { None }; N];
    for (name, value) in url.query_pairs() {
        match names.iter().position(|known| *known == name) {
            Some(index) => values[index] = Some(value.into_owned()),
            None if N == 0 => bail!("{}:// takes no query", url.scheme()),
            None => bail!("the query of {}:// takes only {}", url.scheme(), names.join(" and ")),
        }
    }
    Ok(values)
}
