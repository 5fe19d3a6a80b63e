//! From one remote of the `remote` setting to a backend. No message here quotes it: it may hold a password.

use super::Backend;
use super::file::SharedFolder;
use super::http::{Http, Layout};
use super::redis::Redis;
use super::s3::S3;
use super::tls::Tls;
use super::url_parts::decoded;
use crate::bytes::as_path;
use crate::digest::{Digest, Hasher};
use anyhow::{Context, Result, bail, ensure};
use ureq::http::{HeaderMap, HeaderName, HeaderValue};
use url::{Position, Url};

const SCHEMES: &str = "it must start with file://, redis://, rediss://, redis+unix://, http://, https:// or s3://";
const ATTRIBUTES: &str = "after `|` comes read-only, layout=, header=, bearer-token=, ca=, cert= or key=; \
                          in a password, write | as %7C";

/// A remote's URL and its attributes.
pub struct Address {
    url: Url,
    pub read_only: bool,
    pub token: Option<String>,
    layout: Layout,
    headers: HeaderMap,
    tls: Tls,
}

impl Address {
    pub fn parse(text: &str) -> Result<Self> {
        let mut parts = text.split('|');
        let url = match Url::parse(parts.next().unwrap_or_default()) {
            Err(url::ParseError::RelativeUrlWithoutBase) => bail!(SCHEMES),
            parsed => parsed.context("it is no URL; in a password, write / ? # | as %2F %3F %23 %7C")?,
        };
        ensure!(url.fragment().is_none(), "write # as %23");
        // The start of such a password would be taken for the host.
        let has_late_at = url.has_host() && url[Position::BeforePath..].contains('@');
        ensure!(!has_late_at, "in a password write / ? as %2F %3F, and in a path @ as %40");
        let (layout, headers, tls) = Default::default();
        let mut address = Self { url, read_only: false, token: None, layout, headers, tls };
        parts.filter(|part| !part.is_empty()).try_for_each(|attribute| address.set(attribute))?;
        Ok(address)
    }

    fn set(&mut self, attribute: &str) -> Result<()> {
        let (name, value) = attribute.split_once('=').unwrap_or((attribute, "true"));
        let value = String::from_utf8(decoded(value)).ok().context("an attribute is not UTF-8")?;
        let schemes: &[&str] = match name {
            "layout" | "header" => &["http", "https"],
            "bearer-token" => &["http", "https", "redis", "rediss", "redis+unix"],
            "ca" | "cert" | "key" => &["https", "rediss", "s3"],
            _ => &[self.url.scheme()],
        };
        ensure!(schemes.contains(&self.url.scheme()), "`{name}` is only for {}://", schemes.join("://, "));
        let path = || {
            ensure!(value.starts_with('/'), "`{name}` needs an absolute path");
            Ok(Some(as_path(value.as_bytes()).to_owned()))
        };
        match name {
            "read-only" => self.read_only = value.parse().ok().context("`read-only` is true or false")?,
            "bearer-token" => self.token = Some(value),
            "layout" => self.layout = Layout::named(&value)?,
            "header" => {
                let (name, value) = value.split_once('=').context("write a header as header=NAME=VALUE")?;
                let name = HeaderName::try_from(name).ok().context("a header's name is not valid in HTTP")?;
                let value = HeaderValue::try_from(value).ok().context("a header holds a control character")?;
                self.headers.append(name, value);
            }
            "ca" => self.tls.authorities = path()?,
            "cert" => self.tls.certificate = path()?,
            "key" => self.tls.key = path()?,
            _ => bail!(ATTRIBUTES),
        }
        Ok(())
    }

    pub fn takes_token(&self) -> bool {
        !matches!(self.url.scheme(), "file" | "s3")
    }

    /// Names the place that entries go to, whichever login is used.
    pub fn place(&self) -> Digest {
        let url = &self.url;
        let query = url.query().filter(|_| !url.scheme().starts_with("http"));
        let place = &url[Position::BeforeHost..Position::AfterPath];
        Hasher::new("remote").add(url.scheme()).add(place).add_all(query).finish()
    }

    pub fn into_backend(self) -> Result<Box<dyn Backend>> {
        let Self { url, token, layout, headers, tls, .. } = self;
        ensure!(tls.key.is_none() || tls.certificate.is_some(), "`key` needs `cert`");
        Ok(match url.scheme() {
            "file" => Box::new(SharedFolder::new(&url)?),
            "redis" | "rediss" | "redis+unix" => Box::new(Redis::new(&url, token.as_deref(), tls)?),
            "http" | "https" => Box::new(Http::new(&url, token.as_deref(), layout, headers, tls)?),
            "s3" => Box::new(S3::new(&url, tls)?),
            _ => bail!(SCHEMES),
        })
    }
}
