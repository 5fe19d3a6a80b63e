//! From one remote of the `remote` setting to a backend, and from the `farm` setting to an endpoint. No message here
//! quotes them: they may hold a password.

use super::Backend;
use super::file::SharedFolder;
use super::http::{Http, Layout, add_login};
use super::redis::Redis;
use super::s3::S3;
use super::shards::{self, Shard, Sharded};
use super::tls::Tls;
use super::url_parts::decoded;
use crate::bytes::as_path;
use crate::config::{TUNING_ATTRIBUTES, split_remotes};
use crate::digest::{Digest, Hasher};
use anyhow::{Context, Result, bail, ensure};
use ureq::http::{HeaderMap, HeaderName, HeaderValue};
use url::{Position, Url};

/// What one setting allows.
struct Syntax {
    schemes: &'static [&'static str],
    bad_scheme: &'static str,
    bad_attribute: &'static str,
}

const REMOTE: Syntax = Syntax {
    schemes: &["file", "redis", "rediss", "redis+unix", "http", "https", "s3"],
    bad_scheme: "it must start with file://, redis://, rediss://, redis+unix://, http://, https:// or s3://",
    bad_attribute: "after `|` comes read-only, shards=, layout=, header=, bearer-token=, ca=, cert= or key=; \
                    in a password, write | as %7C",
};
const FARM: Syntax = Syntax {
    schemes: &["grpc", "grpcs"],
    bad_scheme: "it must start with grpc:// or grpcs://",
    bad_attribute: "after `|` comes header=, bearer-token=, ca=, cert= or key=; in a password, write | as %7C",
};

/// A gRPC server, and what it takes to be let in.
pub struct Endpoint {
    /// An IPv6 address has its brackets.
    pub host: String,
    pub port: u16,
    pub tls: Option<Tls>,
    pub headers: HeaderMap,
}

impl Endpoint {
    pub fn of_farm(text: &str, token: Option<&str>) -> Result<Self> {
        Self::parse(text, token).context("bad value for `farm`")
    }

    fn parse(text: &str, token: Option<&str>) -> Result<Self> {
        let [text] = &split_remotes(text)[..] else { bail!("it must name one server") };
        let Address { url, shards, read_only, token: own_token, mut headers, tls, .. } =
            Address::parse_as(text, &FARM)?;
        ensure!(shards.is_empty() && !read_only, FARM.bad_attribute);
        ensure!(matches!(url.path(), "" | "/") && url.query().is_none(), "it ends after the port; see `farm_instance`");
        add_login(&url, own_token.as_deref().or(token), &mut headers)?;
        let tls = (url.scheme() == "grpcs").then_some(tls);
        let port = url.port().unwrap_or(if tls.is_some() { 443 } else { 80 });
        Ok(Self { host: url.host_str().context("it has no host")?.to_owned(), port, tls, headers })
    }
}

/// A remote's URL and its attributes.
pub struct Address {
    /// With `shards`, this is the first one's.
    url: Url,
    shards: Vec<(Shard, Url)>,
    pub read_only: bool,
    pub token: Option<String>,
    layout: Layout,
    headers: HeaderMap,
    tls: Tls,
}

impl Address {
    pub fn parse(text: &str) -> Result<Self> {
        Self::parse_as(text, &REMOTE)
    }

    fn parse_as(text: &str, syntax: &Syntax) -> Result<Self> {
        let mut parts = text.split('|');
        let pattern = parts.next().unwrap_or_default();
        let mut shards = Vec::new();
        if let Some(list) = parts.clone().find_map(|part| part.strip_prefix("shards=")) {
            ensure!(pattern.contains('*'), "`shards` needs a * in the URL");
            for shard in shards::parse(list)? {
                let url = parse_url(&pattern.replacen('*', &shard.name, 1), syntax)?;
                shards.push((shard, url));
            }
        }
        let url = match shards.first() {
            Some((_, url)) => url.clone(),
            None => parse_url(pattern, syntax)?,
        };
        let (layout, headers, tls) = Default::default();
        let mut address = Self { url, shards, read_only: false, token: None, layout, headers, tls };
        parts.filter(|part| !part.is_empty()).try_for_each(|attribute| address.set(attribute, syntax))?;
        ensure!(address.tls.key.is_none() || address.tls.certificate.is_some(), "`key` needs `cert`");
        Ok(address)
    }

    fn set(&mut self, attribute: &str, syntax: &Syntax) -> Result<()> {
        let (name, value) = attribute.split_once('=').unwrap_or((attribute, "true"));
        let value = String::from_utf8(decoded(value)).ok().context("an attribute is not UTF-8")?;
        let schemes: &[&str] = match name {
            "layout" => &["http", "https", "file"],
            "header" => &["http", "https", "grpc", "grpcs"],
            "bearer-token" => &["http", "https", "redis", "rediss", "redis+unix", "grpc", "grpcs"],
            "ca" | "cert" | "key" => &["https", "rediss", "s3", "grpcs"],
            _ => syntax.schemes,
        };
        let schemes = Vec::from_iter(schemes.iter().copied().filter(|scheme| syntax.schemes.contains(scheme)));
        ensure!(!schemes.is_empty(), syntax.bad_attribute);
        ensure!(schemes.contains(&self.url.scheme()), "`{name}` is only for {}://", schemes.join("://, "));
        let path = || {
            ensure!(value.starts_with('/'), "`{name}` needs an absolute path");
            Ok(Some(as_path(value.as_bytes()).to_owned()))
        };
        match name {
            "read-only" => self.read_only = value.parse().ok().context("`read-only` is true or false")?,
            "bearer-token" => self.token = Some(value),
            // ccache only reads a folder with this layout.
            "layout" if value == "local" && self.url.scheme() == "file" => self.read_only = true,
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
            "shards" if !self.shards.is_empty() => {}
            _ if TUNING_ATTRIBUTES.contains(&name) => {}
            _ => bail!(syntax.bad_attribute),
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
        if self.shards.is_empty() {
            return self.backend(&self.url);
        }
        let backends = self.shards.iter().map(|(shard, url)| Ok((shard.clone(), self.backend(url)?)));
        Ok(Box::new(Sharded(backends.collect::<Result<_>>()?)))
    }

    fn backend(&self, url: &Url) -> Result<Box<dyn Backend>> {
        let (token, tls) = (self.token.as_deref(), self.tls.clone());
        Ok(match url.scheme() {
            "file" => Box::new(SharedFolder::new(url)?),
            "http" | "https" => Box::new(Http::new(url, token, self.layout, self.headers.clone(), tls)?),
            "s3" => Box::new(S3::new(url, tls)?),
            _ => Box::new(Redis::new(url, token, tls)?),
        })
    }
}

fn parse_url(text: &str, syntax: &Syntax) -> Result<Url> {
    let url = match Url::parse(text) {
        Err(url::ParseError::RelativeUrlWithoutBase) => bail!(syntax.bad_scheme),
        parsed => parsed.context("it is no URL; in a password, write / ? # | as %2F %3F %23 %7C")?,
    };
    ensure!(syntax.schemes.contains(&url.scheme()), syntax.bad_scheme);
    ensure!(url.fragment().is_none(), "write # as %23");
    // The start of such a password would be taken for the host.
    let path = &url[Position::BeforePath..];
    ensure!(!url.has_host() || !path.contains('@'), "in a password write / ? as %2F %3F, and in a path @ as %40");
    // A server logs its paths, so a mistyped attribute must not become part of one.
    let has_blank = url.has_host() && text.rsplit('@').next().is_some_and(|place| place.contains(' '));
    ensure!(!has_blank && !path.contains("bearer-token"), "put | before an attribute, and write a blank as %20");
    Ok(url)
}
