//! Proxy variables, with curl beside the launcher.

use super::mock::Mock;
use super::servers::Server;
use super::web::Web;
use super::*;
use crate::need;
use std::io::{Read, Write};

#[test]
fn a_proxy_is_used_where_curl_uses_it() {
    let curl = need!("curl");
    let (server, proxy) = (Web::new(|_| None), Web::new(|_| None));
    let by_name = server.url.replace("127.0.0.1", "localhost");
    for (url, variables) in [
        (&server.url, "http_proxy=$P"),
        (&server.url, "HTTP_PROXY=$P"),
        (&server.url, "https_proxy=$P"),
        (&server.url, "ALL_PROXY=$P"),
        (&server.url, "http_proxy= all_proxy=$P"),
        (&server.url, "http_proxy=$P no_proxy=127.0.0.0/8"),
        (&server.url, "http_proxy=$P no_proxy=127.0.1.0/24"),
        (&server.url, "http_proxy=$P 'NO_PROXY=a.test, 127.0.0.1'"),
        (&server.url, "http_proxy=$P no_proxy=a.test NO_PROXY=127.0.0.1"),
        (&by_name, "http_proxy=$P no_proxy=*"),
        (&by_name, "http_proxy=$P no_proxy=.LOCALHOST"),
        (&by_name, "http_proxy=$P no_proxy=host,127.0.0.1"),
    ] {
        let sandbox = project(&format!("{url}/cache|read-only"));
        let forwarded = |line: String| {
            let before = proxy.requests("GET").len();
            sandbox.run(&format!("env {} {line}", variables.replace("$P", &proxy.url)));
            proxy.requests("GET").get(before).map(|request| request.path.starts_with(&format!("{url}/cache/")))
        };
        let ours = forwarded(format!("{} gcc -c main.c", crate::sandbox::LAUNCHER));
        assert_eq!(ours, forwarded(format!("{curl} -s {url}/cache/entry")), "{variables}");
    }
}

#[test]
fn a_real_proxy_forwards_http_and_tunnels_https() {
    let server = Server::nginx(&need!("nginx"));
    let proxy = Server::tinyproxy(&need!("tinyproxy"), server.tls_port);
    for (variable, url) in [
        ("http_proxy", format!("http://127.0.0.1:{}/open/plain", server.port)),
        ("HTTPS_PROXY", format!("https://127.0.0.1:{}/open/secure", server.tls_port)),
    ] {
        let mut sandbox = project(&url);
        sandbox.set("SSL_CERT_FILE", server.path("ca.pem"));
        sandbox.set(variable, format!("127.0.0.1:{}", proxy.port));
        assert_refused(&mut sandbox, "407");
        sandbox.set(variable, format!("ftp://ci:{SECRET}@127.0.0.1:{}", proxy.port));
        assert_refused(&mut sandbox, &format!("bad value for {variable}"));
        sandbox.set(variable, format!("http://ci:{SECRET}@127.0.0.1:{}", proxy.port));
        assert_shared(&mut sandbox);
    }
}

/// The mock agrees to SOCKS 5's greeting, and then connects to the cache.
#[test]
fn socks_is_spoken() {
    let server = Web::new(|_| None);
    let place = server.url.trim_start_matches("http://").to_owned();
    let proxy = Mock::serving(move |mut client| {
        for answer in [&[5, 0][..], &[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]] {
            let _ = client.read(&mut [0; 512])?;
            client.write_all(answer)?;
        }
        let mut server = std::net::TcpStream::connect(&place)?;
        let (mut from, mut to) = (client.try_clone()?, server.try_clone()?);
        std::thread::spawn(move || std::io::copy(&mut from, &mut to));
        std::io::copy(&mut server, &mut client).map(drop)
    });
    let mut sandbox = project(&server.url);
    sandbox.set("all_proxy", format!("socks5h://127.0.0.1:{}", proxy.port));
    assert_shared(&mut sandbox);
    assert!(proxy.connections() >= 3);
}
