//! Real servers on loopback, each with a folder of its own, killed when dropped.

use super::SECRET;
use crate::sandbox::wait_until;
use std::fs;
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use tempfile::TempDir;

pub struct Server {
    process: Child,
    pub folder: TempDir,
    pub port: u16,
    /// With a certificate for 127.0.0.1 from the authority in `ca.pem`.
    pub tls_port: u16,
}

impl Server {
    /// Also listens on `redis.sock`. The user `reader` may only read.
    pub fn redis(program: &str) -> Self {
        Self::redis_with(program, "tls-auth-clients no")
    }

    pub fn redis_with(program: &str, setting: &str) -> Self {
        Self::redis_in(folder_with_certificates(), program, setting)
    }

    /// The folder has `server.pem` and `server.key`.
    pub fn redis_in(folder: TempDir, program: &str, setting: &str) -> Self {
        let [port, tls_port] = free_ports();
        let config = format!(
            "bind 127.0.0.1\nport {port}\nunixsocket redis.sock\nsave \"\"\nrequirepass {SECRET}/@\n\
             user reader on >{SECRET} ~sdfg-launch:* +get +select\n\
             tls-port {tls_port}\ntls-cert-file server.pem\ntls-key-file server.key\n{setting}\n"
        );
        fs::write(folder.path().join("redis.conf"), config).unwrap();
        Self::start(program, "redis.conf", folder, port, tls_port)
    }

    /// WebDAV below `/open`, `/basic`, `/bearer`, `/guarded` (only PUT needs a login), `/small` (which takes 4 kB),
    /// `/team` (which needs a header) and `/certified` (which needs a client certificate).
    pub fn nginx(program: &str) -> Self {
        let (folder, [port, tls_port]) = (folder_with_certificates(), free_ports());
        let config = format!(
            "daemon off; master_process off; pid nginx.pid; events {{}}
             http {{
               access_log access.log;
               client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp;
               uwsgi_temp_path tmp; scgi_temp_path tmp;
               server {{
                 listen 127.0.0.1:{port}; listen 127.0.0.1:{tls_port} ssl;
                 ssl_certificate server.pem; ssl_certificate_key server.key;
                 ssl_client_certificate ca.pem; ssl_verify_client optional;
                 root data; dav_methods PUT; create_full_put_path on; client_max_body_size 256m;
                 location /basic/ {{ auth_basic cache; auth_basic_user_file users; }}
                 location /guarded/ {{ limit_except GET {{ auth_basic cache; auth_basic_user_file users; }} }}
                 location /bearer/ {{ if ($http_authorization != 'Bearer {SECRET}') {{ return 401; }} }}
                 location /team/ {{ if ($http_x_team != 'a {SECRET}') {{ return 403; }} }}
                 location /certified/ {{ if ($ssl_client_verify != SUCCESS) {{ return 403; }} }}
                 location /small/ {{ client_max_body_size 4k; }}
               }}
             }}"
        );
        fs::write(folder.path().join("nginx.conf"), config).unwrap();
        fs::write(folder.path().join("users"), format!("ci:{{PLAIN}}{SECRET}/@\n")).unwrap();
        Self::start(program, "-p . -c nginx.conf", folder, port, tls_port)
    }

    /// S3 with the key `ci`. It makes a bucket at the first upload to it.
    pub fn seaweedfs(program: &str) -> Self {
        let (folder, [port, others @ ..]) = (TempDir::new().unwrap(), free_ports::<8>());
        let identities = serde_json::json!({"identities": [{
            "name": "ci",
            "credentials": [{"accessKey": "ci", "secretKey": SECRET}],
            "actions": ["Admin", "Read", "Write", "List"],
        }]});
        fs::write(folder.path().join("s3.json"), identities.to_string()).unwrap();
        let names = "s3.port.grpc master.port master.port.grpc volume.port volume.port.grpc filer.port filer.port.grpc";
        let ports: String = names.split(' ').zip(others).map(|(name, port)| format!(" -{name}={port}")).collect();
        let args = format!(
            "server -dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -master.peers=none \
             -master.volumeSizeLimitMB=16 -volume.max=30 -volume.minFreeSpace=0 -filer.localSocket=filer.sock \
             -s3 -s3.config=s3.json -s3.localSocket=s3.sock -s3.port.iceberg=0 -s3.port={port}{ports}"
        );
        Self::start(program, &args, folder, port, 0)
    }

    /// It wants the login `ci`, and allows tunnels only to `tunnel_port`, as most proxies do only to 443.
    pub fn tinyproxy(program: &str, tunnel_port: u16) -> Self {
        let (folder, [port]) = (TempDir::new().unwrap(), free_ports());
        let config = format!(
            "Listen 127.0.0.1\nPort {port}\nTimeout 30\nLogLevel Connect\nBasicAuth ci {SECRET}\nConnectPort {tunnel_port}\n"
        );
        fs::write(folder.path().join("proxy.conf"), config).unwrap();
        Self::start(program, "-d -c proxy.conf", folder, port, 0)
    }

    pub fn distccd(program: &str) -> Self {
        let (folder, [port]) = (TempDir::new().unwrap(), free_ports());
        // Started by root, it becomes another user.
        fs::set_permissions(folder.path(), fs::Permissions::from_mode(0o1777)).unwrap();
        let args = format!(
            "--daemon --no-detach --listen 127.0.0.1 --allow 127.0.0.1 --port {port} --jobs 2 --log-stderr --verbose"
        );
        Self::start(program, &args, folder, port, 0)
    }

    /// A server of the Remote Execution API. It starts each action through `bwrap`, which it looks for in `bin` first.
    pub fn buildbox(program: &str, bin: &Path, more: &str) -> Self {
        let (folder, [port]) = (TempDir::new().unwrap(), free_ports());
        let args = format!(
            "PATH={}:/usr/bin:/bin BUILDBOX_STAGER=copy-or-link {program} --bind=127.0.0.1:{port} --buildbox-run={} \
             --jobs=2 --reserved=1M {more} {}/store",
            bin.display(),
            Path::new(program).with_file_name("buildbox-run").display(),
            folder.path().display(),
        );
        Self::start("env", &args, folder, port, 0)
    }

    /// Puts TLS before a gRPC server, and wants a client certificate, the token and the header `x-team`.
    pub fn grpc_proxy(program: &str, target: u16) -> Self {
        let (folder, [port]) = (folder_with_certificates(), free_ports());
        let config = format!(
            "daemon off; master_process off; pid nginx.pid; events {{}}
             http {{
               access_log access.log;
               client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp;
               uwsgi_temp_path tmp; scgi_temp_path tmp;
               server {{
                 listen 127.0.0.1:{port} ssl http2; client_max_body_size 0;
                 ssl_certificate server.pem; ssl_certificate_key server.key;
                 ssl_client_certificate ca.pem; ssl_verify_client on;
                 set $login $http_authorization/$http_x_team;
                 if ($login != 'Bearer {SECRET}/blue') {{ return 401; }}
                 location / {{ grpc_pass 127.0.0.1:{target}; }}
               }}
             }}"
        );
        fs::write(folder.path().join("nginx.conf"), config).unwrap();
        Self::start(program, "-p . -c nginx.conf", folder, port, port)
    }

    fn start(program: &str, args: &str, folder: TempDir, port: u16, tls_port: u16) -> Self {
        let log = fs::File::options().create(true).append(true).open(folder.path().join("log")).unwrap();
        let mut command = Command::new(program);
        command.args(args.split_whitespace()).current_dir(&folder).process_group(0);
        command.env_clear().env("PATH", "/usr/bin:/bin").env("HOME", folder.path()).env("TMPDIR", folder.path());
        let process = command.stdin(Stdio::null()).stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap();
        let mut server = Self { process, folder, port, tls_port };
        wait_until(program, || {
            assert!(server.process.try_wait().unwrap().is_none(), "{program} ended:\n{}", server.read("log"));
            TcpStream::connect(("127.0.0.1", port)).is_ok()
        });
        server
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.path(name)).unwrap()).into_owned()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let group = rustix::process::Pid::from_child(&self.process);
        let _ = rustix::process::kill_process_group(group, rustix::process::Signal::KILL);
        let _ = self.process.wait();
    }
}

/// They lie below the range from which the kernel takes ports for connections, so none is gone before its server starts.
pub fn free_ports<const N: usize>() -> [u16; N] {
    static TRIED: AtomicU32 = AtomicU32::new(0);
    // Test programs that run side by side start far apart.
    let start = std::process::id().wrapping_mul(997) % 20_000;
    let mut ports = std::iter::repeat_with(|| 10_000 + ((start + TRIED.fetch_add(1, Relaxed)) % 20_000) as u16);
    [(); N].map(|()| ports.find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok()).unwrap())
}

/// `ca.pem` has signed `server.pem` and `client.pem`; `other.pem` is an authority that has not.
pub fn folder_with_certificates() -> TempDir {
    let folder = TempDir::new().unwrap();
    certify(folder.path(), "ca", "");
    certify(folder.path(), "other", "");
    let leaf = "-CA ca.pem -CAkey ca.key -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    certify(folder.path(), "server", leaf);
    certify(folder.path(), "client", leaf);
    folder
}

fn certify(folder: &Path, name: &str, more: &str) {
    let args = format!(
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 \
         -subj /CN={name} -keyout {name}.key -out {name}.pem {more}"
    );
    let output = Command::new("openssl").args(args.split_whitespace()).current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}
