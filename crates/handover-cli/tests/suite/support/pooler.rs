//! A PgBouncer in transaction mode that lives as long as one test.

use std::fs::{self, Permissions};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use rustix::process::geteuid;

use super::cluster::{Cluster, NOBODY, PASSWORD};
use super::http::free_port;
use super::sandbox::Sandbox;
use super::wait_until;

/// A running PgBouncer. It has two sessions for all of its clients, so they must share them.
pub struct Pooler {
    process: Child,
    port: u16,
    _folder: Sandbox,
}

impl Pooler {
    /// Starts a pooler in front of a cluster's default database.
    pub fn start(cluster: &Cluster) -> Self {
        let port = free_port();
        let folder = Sandbox::empty();
        let settings = format!(
            "[databases]\n\
             postgres = host=127.0.0.1 port={}\n\
             [pgbouncer]\n\
             listen_addr = 127.0.0.1\n\
             listen_port = {port}\n\
             unix_socket_dir =\n\
             auth_type = scram-sha-256\n\
             auth_file = users.txt\n\
             server_tls_sslmode = require\n\
             server_login_retry = 1\n\
             pool_mode = transaction\n\
             default_pool_size = 2\n",
            cluster.port()
        );
        folder.write("pgbouncer.ini", &settings);
        folder.write("users.txt", &format!("\"postgres\" \"{PASSWORD}\"\n"));
        fs::set_permissions(folder.path("."), Permissions::from_mode(0o755)).unwrap();

        // Debian installs the program in a folder that only root has on its path.
        let path = format!("{}:/usr/sbin", std::env::var("PATH").unwrap());
        let mut command = Command::new("pgbouncer");
        command
            .arg("pgbouncer.ini")
            .env("PATH", path)
            .current_dir(folder.path("."))
            .stderr(Stdio::null());
        if geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        let pooler = Self {
            process: command.spawn().expect("pgbouncer is installed"),
            port,
            _folder: folder,
        };

        wait_until(|| TcpStream::connect(("127.0.0.1", port)).is_ok());
        pooler
    }

    pub fn url(&self) -> String {
        let port = self.port;
        format!("postgres://postgres:{PASSWORD}@127.0.0.1:{port}/postgres")
    }
}

impl Drop for Pooler {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
