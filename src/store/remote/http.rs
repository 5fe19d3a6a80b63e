//! `http://` and `https://`: any server that answers GET and PUT below one path.

use super::client::{Client, basic_login};
use super::tls::Tls;
use super::url_parts::decoded;
use super::{Backend, Meter, bazel};
use anyhow::{Result, anyhow, bail};
use ureq::http::header::AUTHORIZATION;
use ureq::http::{HeaderMap, HeaderValue};
use url::Url;

/// Where entries lie below the URL's path.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Layout {
    #[default]
    Flat,
    /// They lie in folders named by an entry's first two letters.
    Subdirs,
    /// They lie in the action cache of a server for Bazel.
    Bazel,
}

impl Layout {
    pub fn named(name: &str) -> Result<Self> {
        Ok(match name {
            "flat" => Self::Flat,
            "subdirs" => Self::Subdirs,
            "bazel" => Self::Bazel,
            _ => bail!("`layout` is flat, subdirs or bazel"),
        })
    }
}

/// The token is the password if the URL has a user, and otherwise a bearer token. A header that is given goes first.
pub fn add_login(url: &Url, token: Option<&str>, headers: &mut HeaderMap) -> Result<()> {
    let password = url.password().map(decoded).or(token.map(Vec::from)).unwrap_or_default();
    let authorization = if !url.username().is_empty() || url.password().is_some() {
        Some(basic_login(&decoded(url.username()), &password))
    } else {
        token.map(|token| format!("Bearer {token}"))
    };
    if let Some(text) = authorization {
        let value = HeaderValue::try_from(text).map_err(|_| anyhow!("the token holds a control character"))?;
        headers.entry(AUTHORIZATION).or_insert(value);
    }
    Ok(())
}

pub struct Http {
    base: Url,
    layout: Layout,
    client: Client,
}

impl Http {
    pub fn new(url: &Url, token: Option<&str>, layout: Layout, mut headers: HeaderMap, tls: Tls) -> Result<Self> {
        add_login(url, token, &mut headers)?;
        let mut base = url.clone();
        let _ = (base.set_username(""), base.set_password(None));
        Ok(Self { base, layout, client: Client::new(tls, headers) })
    }

    fn url(&self, name: &str) -> Url {
        let below = match self.layout {
            Layout::Flat => name.to_owned(),
            Layout::Subdirs => format!("{}/{name}", &name[..2]),
            Layout::Bazel => bazel::path(name),
        };
        let mut url = self.base.clone();
        url.set_path(&format!("{}/{below}", self.base.path().trim_end_matches('/')));
        url
    }
}

impl Backend for Http {
    fn get(&mut self, name: &str, meter: &Meter) -> Result<Option<Vec<u8>>> {
        let found = self.client.get(&self.url(name), meter)?;
        Ok(if self.layout == Layout::Bazel { found.map(|message| bazel::unwrap(&message)) } else { found })
    }

    fn put(&mut self, name: &str, bytes: &[u8]) -> Result<()> {
        match self.layout {
            Layout::Bazel => self.client.put(&self.url(name), &bazel::wrap(bytes)),
            _ => self.client.put(&self.url(name), bytes),
        }
    }
}
