//! `http://` and `https://`: any server that answers GET and PUT below one path.

use super::url_parts::decoded;
use super::{Backend, Meter, TooLarge, tls};
use anyhow::{Result, anyhow, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use bstr::ByteSlice;
use std::io::Read;
use ureq::http::{HeaderValue, Response, StatusCode};
use ureq::{Agent, Body, RequestBuilder};
use url::Url;

const MAX_ERROR_PAGE_BYTES: u64 = 64 << 10;

pub struct Http {
    base: Url,
    client: Client,
}

impl Http {
    pub fn new(url: &Url, token: Option<&str>) -> Result<Self> {
        let password = url.password().map(decoded).or(token.map(Vec::from)).unwrap_or_default();
        let authorization = if !url.username().is_empty() || url.password().is_some() {
            Some(format!("Basic {}", BASE64_STANDARD.encode([decoded(url.username()), password].join(&b':'))))
        } else {
            token.map(|token| format!("Bearer {token}"))
        };
        let authorization = authorization.map(HeaderValue::try_from).transpose();
        let authorization = authorization.map_err(|_| anyhow!("remote_token holds a control character"))?;
        let mut base = url.clone();
        let _ = (base.set_username(""), base.set_password(None));
        Ok(Self { base, client: Client { agent: None, authorization } })
    }

    fn url(&self, name: &str) -> Url {
        let mut url = self.base.clone();
        url.set_path(&format!("{}/{name}", self.base.path().trim_end_matches('/')));
        url
    }
}

impl Backend for Http {
    fn get(&mut self, name: &str, meter: &Meter) -> Result<Option<Vec<u8>>> {
        self.client.get(&self.url(name), meter)
    }

    fn put(&mut self, name: &str, bytes: &[u8]) -> Result<()> {
        self.client.put(&self.url(name), bytes)
    }
}

/// Requests to one server, over one connection.
#[derive(Default)]
pub struct Client {
    agent: Option<Agent>,
    authorization: Option<HeaderValue>,
}

impl Client {
    pub fn get(&mut self, url: &Url, meter: &Meter) -> Result<Option<Vec<u8>>> {
        let request = self.agent(url)?.get(url.as_str());
        let response = self.authorized(request).call().map_err(without_url)?;
        if response.status() == StatusCode::OK {
            let size = response.body().content_length();
            return meter.read_all(response.into_body().into_reader(), size).map(Some);
        }
        match read_status(response) {
            (StatusCode::NOT_FOUND, code) if code != " (NoSuchBucket)" => Ok(None),
            (status, code) => bail!("GET got {status}{code}"),
        }
    }

    pub fn put(&mut self, url: &Url, bytes: &[u8]) -> Result<()> {
        let request = self.agent(url)?.put(url.as_str()).content_type("application/octet-stream");
        let (status, code) = read_status(self.authorized(request).send(bytes).map_err(without_url)?);
        ensure!(status != StatusCode::PAYLOAD_TOO_LARGE, TooLarge);
        ensure!(status.is_success(), "PUT got {status}{code}");
        Ok(())
    }

    fn authorized<T>(&self, request: RequestBuilder<T>) -> RequestBuilder<T> {
        match &self.authorization {
            Some(value) => request.header("Authorization", value),
            None => request,
        }
    }

    fn agent(&mut self, url: &Url) -> Result<Agent> {
        if let Some(agent) = &self.agent {
            return Ok(agent.clone());
        }
        // A redirect would take requests to a server that the user did not name.
        let mut config = Agent::config_builder()
            .max_redirects(0)
            .http_status_as_error(false)
            .user_agent(concat!("sdfg-launch/", env!("CARGO_PKG_VERSION")));
        if url.scheme() == "https" || ureq::Proxy::try_from_env().is_some_and(|proxy| is_secure(&proxy)) {
            config = config.tls_config(tls::for_http()?);
        }
        Ok(self.agent.insert(config.build().new_agent()).clone())
    }
}

fn is_secure(proxy: &ureq::Proxy) -> bool {
    proxy.protocol() == ureq::ProxyProtocol::Https
}

/// Reads the page too, which frees the connection. Returns S3's error code in brackets, if it has one;
/// the rest may quote credentials.
fn read_status(response: Response<Body>) -> (StatusCode, String) {
    let status = response.status();
    let mut page = Vec::new();
    let _ = response.into_body().into_reader().take(MAX_ERROR_PAGE_BYTES).read_to_end(&mut page);
    let code = page.split_once_str("<Code>").and_then(|(_, rest)| Some(rest.split_once_str("</Code>")?.0));
    let code = code.filter(|code| code.len() < 64 && code.iter().all(u8::is_ascii_alphabetic));
    (status, code.map(|code| format!(" ({})", code.as_bstr())).unwrap_or_default())
}

/// A URL's query may hold a signature.
fn without_url(error: ureq::Error) -> anyhow::Error {
    match error {
        ureq::Error::BadUri(_) => anyhow!("HTTP cannot use this URL"),
        ureq::Error::Io(error) => error.into(),
        other => anyhow!("{other}"),
    }
}
