//! An HTTP cache in memory, whose answers a test can replace.

use super::mock::Mock;
use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::sync::{Arc, Mutex};

#[derive(Clone)]
pub struct Request {
    pub method: String,
    pub path: String,
    pub query: String,
    pub body: Vec<u8>,
}

pub struct Web {
    pub url: String,
    requests: Arc<Mutex<Vec<Request>>>,
}

/// `status` may go on with more header lines.
pub fn reply(status: &str, body: impl AsRef<[u8]>) -> Vec<u8> {
    let body = body.as_ref();
    [format!("HTTP/1.1 {status}\r\nContent-Length: {}\r\n\r\n", body.len()).as_bytes(), body].concat()
}

impl Web {
    /// What `intercept` returns is sent in place of the cache's answer. An empty one closes the connection.
    pub fn new(intercept: impl Fn(&mut Request) -> Option<Vec<u8>> + Send + Sync + 'static) -> Self {
        let requests = Arc::new(Mutex::new(Vec::new()));
        let (log, entries) = (Arc::clone(&requests), Mutex::new(HashMap::new()));
        let mock = Mock::serving(move |mut socket| {
            let mut reader = BufReader::new(socket.try_clone()?);
            while let Some(mut request) = read_request(&mut reader) {
                log.lock().unwrap().push(request.clone());
                let answer = intercept(&mut request).unwrap_or_else(|| {
                    let mut entries = entries.lock().unwrap();
                    if request.method == "PUT" {
                        entries.insert(request.path, request.body);
                        return reply("200 OK", "");
                    }
                    entries.get(&request.path).map_or(reply("404 Not Found", ""), |body| reply("200 OK", body))
                });
                if answer.is_empty() {
                    break;
                }
                socket.write_all(&answer)?;
            }
            Ok(())
        });
        Self { url: format!("http://127.0.0.1:{}", mock.port), requests }
    }

    /// How many entries were written, once or more.
    pub fn names_put(&self) -> usize {
        std::collections::BTreeSet::from_iter(self.requests("PUT").into_iter().map(|request| request.path)).len()
    }

    pub fn requests(&self, method: &str) -> Vec<Request> {
        self.requests.lock().unwrap().iter().filter(|request| request.method == method).cloned().collect()
    }
}

fn read_request(reader: &mut BufReader<impl Read>) -> Option<Request> {
    let head: Vec<String> = reader.lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let mut words = head.first()?.split(' ');
    let (method, target) = (words.next()?.to_owned(), words.next()?);
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let length = head.iter().find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    reader.read_exact(&mut body).ok()?;
    Some(Request { method, path: path.to_owned(), query: query.to_owned(), body })
}
