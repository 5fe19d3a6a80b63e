//! From the `remote` setting to a backend. No message here quotes the URL: it may hold a password.

use super::Backend;
use super::file::SharedFolder;
use super::http::Http;
use super::redis::Redis;
use super::s3::S3;
use anyhow::{Context, Result, bail, ensure};
use url::Url;

const SCHEMES: &str = "it must start with file://, redis://, rediss://, redis+unix://, http://, https:// or s3://";

pub fn backend(text: &str, token: Option<&str>) -> Result<Box<dyn Backend>> {
    ensure!(!text.contains('|'), "it takes no `|` attributes; see remote_token and remote_read_only");
    let url = match Url::parse(text) {
        Err(url::ParseError::RelativeUrlWithoutBase) => bail!(SCHEMES),
        parsed => parsed.context("it is no URL; in a password, write / ? # as %2F %3F %23")?,
    };
    ensure!(url.fragment().is_none(), "write # as %23");
    // The start of such a password would be taken for the host.
    let after_host = &url[url::Position::BeforePath..];
    ensure!(!url.has_host() || !after_host.contains('@'), "in a password write / ? as %2F %3F, and in a path @ as %40");
    Ok(match url.scheme() {
        "file" => Box::new(SharedFolder::new(&url)?),
        "redis" | "rediss" | "redis+unix" => Box::new(Redis::new(&url, token)?),
        "http" | "https" => Box::new(Http::new(&url, token)?),
        "s3" => Box::new(S3::new(&url)?),
        _ => bail!(SCHEMES),
    })
}
