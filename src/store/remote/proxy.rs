//! Proxies, chosen by the variables and the rules that curl has.

use anyhow::{Context, Result, ensure};
use std::net::IpAddr;
use ureq::unversioned::transport::{Buffers, ConnectionDetails, Connector, NextTimeout, Transport};
use url::Url;

const SCHEMES: [&str; 6] = ["http", "https", "socks4", "socks4a", "socks5", "socks5h"];
const DEFAULT_PORT: u16 = 1080;

/// The proxy for requests to `url`, with its port filled in.
pub fn from_environment(url: &Url) -> Result<Option<Url>> {
    let first_set = |names: &[&'static str]| {
        names.iter().find_map(|&name| Some((name, std::env::var(name).ok().filter(|value| !value.is_empty())?)))
    };
    // `HTTP_PROXY` does not count, since a web server sets it from a request's `Proxy` header.
    let for_scheme: &[&str] = if url.scheme() == "https" { &["https_proxy", "HTTPS_PROXY"] } else { &["http_proxy"] };
    let Some((name, text)) = first_set(for_scheme).or_else(|| first_set(&["all_proxy", "ALL_PROXY"])) else {
        return Ok(None);
    };
    let host = url.host_str().unwrap_or_default();
    if first_set(&["no_proxy", "NO_PROXY"]).is_some_and(|(_, list)| is_exempt(host, &list)) {
        return Ok(None);
    }
    parse(text.trim()).map(Some).with_context(|| format!("bad value for {name}"))
}

fn parse(text: &str) -> Result<Url> {
    let (scheme, rest) = text.split_once("://").unwrap_or(("http", text));
    let mut proxy = Url::parse(&format!("{scheme}://{rest}")).ok().filter(Url::has_host).context("it is no URL")?;
    ensure!(SCHEMES.contains(&proxy.scheme()), "a proxy's scheme is one of {}", SCHEMES.join(", "));
    // `Url` forgets a port that is its scheme's default, and this scheme has none.
    let has_port = Url::parse(&format!("proxy://{rest}")).is_ok_and(|url| url.port().is_some());
    if !has_port && proxy.scheme() != "https" {
        let _ = proxy.set_port(Some(DEFAULT_PORT));
    }
    Ok(proxy)
}

/// Whether `no_proxy` lists the host, a domain above it, or a range of addresses that holds it.
fn is_exempt(host: &str, list: &str) -> bool {
    let host = host.trim_matches(['[', ']']).trim_end_matches('.').to_lowercase();
    let covers = |entry: &str| match host.parse() {
        Ok(address) => range_holds(entry, address).unwrap_or(false),
        Err(_) => {
            let domain = entry.trim_matches('.').to_lowercase();
            host.strip_suffix(&domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
        }
    };
    list == "*" || list.split([',', ' ', '\t']).any(covers)
}

fn range_holds(range: &str, address: IpAddr) -> Option<bool> {
    let (network, prefix) = range.split_once('/').map_or((range, None), |(network, prefix)| (network, Some(prefix)));
    let (difference, width) = match (network.parse().ok()?, address) {
        (IpAddr::V4(network), IpAddr::V4(address)) => (u128::from(network.to_bits() ^ address.to_bits()), 32u32),
        (IpAddr::V6(network), IpAddr::V6(address)) => (network.to_bits() ^ address.to_bits(), 128),
        _ => return None,
    };
    let free_bits = prefix.map_or(Some(0), |prefix| width.checked_sub(prefix.parse().ok()?))?;
    Some(difference.checked_shr(free_bits).unwrap_or(0) == 0)
}

/// Turns `GET /path` into `GET http://server/path`, the form that a proxy forwards. It holds `http://server`.
#[derive(Debug)]
pub struct AbsoluteTarget(pub String);

#[derive(Debug)]
pub struct Forwarding<T> {
    inner: T,
    origin: String,
    /// Whether the next bytes to go out start a request.
    is_between_requests: bool,
}

impl<T: Transport> Connector<T> for AbsoluteTarget {
    type Out = Forwarding<T>;

    fn connect(&self, _: &ConnectionDetails, inner: Option<T>) -> Result<Option<Self::Out>, ureq::Error> {
        Ok(inner.map(|inner| Forwarding { inner, origin: self.0.clone(), is_between_requests: true }))
    }
}

impl<T: Transport> Transport for Forwarding<T> {
    fn transmit_output(&mut self, mut amount: usize, timeout: NextTimeout) -> Result<(), ureq::Error> {
        if std::mem::take(&mut self.is_between_requests) {
            let (output, origin) = (self.inner.buffers().output(), self.origin.as_bytes());
            let path = memchr::memchr(b'/', &output[..amount]).filter(|_| amount + origin.len() <= output.len());
            let path = path.ok_or_else(|| std::io::Error::other("the request is too long for a proxy"))?;
            output.copy_within(path..amount, path + origin.len());
            output[path..][..origin.len()].copy_from_slice(origin);
            amount += origin.len();
        }
        self.inner.transmit_output(amount, timeout)
    }

    fn await_input(&mut self, timeout: NextTimeout) -> Result<bool, ureq::Error> {
        self.is_between_requests = true;
        self.inner.await_input(timeout)
    }

    fn buffers(&mut self) -> &mut dyn Buffers {
        self.inner.buffers()
    }

    fn is_open(&mut self) -> bool {
        self.inner.is_open()
    }

    fn is_tls(&self) -> bool {
        self.inner.is_tls()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_proxy_takes_domains_and_ranges() {
        let list = "Corp.test, .lab.test.,10.0.0.0/8 192.168.1.1,fd00::/8,,172.16.0.0/99";
        for host in ["corp.test", "a.corp.test.", "lab.test", "10.2.3.4", "192.168.1.1", "[fd12::1]"] {
            assert!(is_exempt(host, list), "{host}");
        }
        for host in ["acorp.test", "test", "11.0.0.1", "192.168.1.11", "[fe80::1]", "172.16.0.0"] {
            assert!(!is_exempt(host, list), "{host}");
        }
        assert!(is_exempt("any.test", "*") && !is_exempt("any.test", "*.test"));
    }

    #[test]
    fn a_proxy_without_a_scheme_or_port_gets_curls() {
        let parsed = ["p.test", "p.test:80", "https://p.test", "socks5h://p.test"].map(|text| parse(text).unwrap());
        assert_eq!(parsed.each_ref().map(Url::port_or_known_default), [1080, 80, 443, 1080].map(Some));
        assert!(parse("ftp://p.test").is_err());
    }
}
