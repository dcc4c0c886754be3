//! A Postgres cluster that lives as long as one test.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::thread;

use rustix::process::geteuid;

use super::http::free_port;
use super::sandbox::Sandbox;
use super::{list_folder, provided};

/// The password of the user `postgres`.
pub const PASSWORD: &str = "open-sesame";

/// The id of the user and the group `nobody`. Postgres refuses to run as root.
pub const NOBODY: u32 = 65534;

/// A running cluster, which accepts only TLS connections with a password.
pub struct Cluster {
    folder: Sandbox,
    port: u16,
}

impl Cluster {
    /// Creates and starts a cluster on a free port.
    pub fn start() -> Self {
        let cluster = Self {
            folder: Sandbox::empty(),
            port: free_port(),
        };
        cluster.write_configuration();
        cluster.run("initdb -D data -U postgres -E UTF8 --pwfile=password --no-sync");

        let port = cluster.port;
        let access_rules = cluster.folder.path("hba.conf");
        let settings = format!(
            "-p {port} -h 127.0.0.1 -k '' -l -c hba_file={} \
             -c ssl_cert_file=../server.crt -c ssl_key_file=../server.key",
            access_rules.display()
        );
        cluster.run(&format!(r#"pg_ctl -D data -l log -o "{settings}" start"#));
        cluster
    }

    /// Restarts the cluster as after a crash: with no checkpoint, and no word to its clients.
    pub fn crash_and_restart(&self) {
        self.run("pg_ctl -D data -l log -m immediate restart");
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// Returns all that the server has logged.
    pub fn log(&self) -> String {
        self.folder.read("log")
    }

    /// Returns the URL of the default database.
    pub fn url(&self) -> String {
        self.url_of("postgres")
    }

    pub fn url_of(&self, database: &str) -> String {
        let port = self.port;
        format!("postgres://postgres:{PASSWORD}@localhost:{port}/{database}")
    }

    /// Returns the server's self-signed certificate for `localhost`, in PEM form.
    pub fn certificate(&self) -> String {
        self.folder.read("server.crt")
    }

    /// Executes SQL statements, or a whole dump, in the default database.
    pub fn execute(&self, sql: &str) {
        self.folder.write("script.sql", sql);
        self.run(&format!(
            "psql {} -v ON_ERROR_STOP=1 -f script.sql",
            self.url()
        ));
    }

    fn write_configuration(&self) {
        let folder = &self.folder;
        let identity = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
        folder.write("password", PASSWORD);
        folder.write("hba.conf", "hostssl all all 127.0.0.1/32 scram-sha-256");
        folder.write("server.crt", &identity.cert.pem());
        folder.write("server.key", &identity.signing_key.serialize_pem());

        // Postgres refuses a key that other users can read.
        fs::set_permissions(folder.path("server.key"), Permissions::from_mode(0o600)).unwrap();

        if geteuid().is_root() {
            let root = folder.path(".");
            for path in list_folder(&root).iter().chain([&root]) {
                chown(path, Some(NOBODY), Some(NOBODY)).unwrap();
            }
        }
    }

    /// Runs one of the programs of Postgres in the cluster's folder, and asserts that it succeeds.
    fn run(&self, command_line: &str) {
        let words = shlex::split(command_line).unwrap();
        let (program, arguments) = words.split_first().unwrap();
        let programs = provided("HANDOVER_TEST_POSTGRES");
        let folder = self.folder.path(".");

        let mut command = Command::new(Path::new(&programs).join(program));
        command
            .args(arguments)
            .current_dir(&folder)
            .env("HOME", &folder)
            .env("LC_ALL", "C");
        if geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        let output = command.output().unwrap();

        // A second panic, while the cluster of a failed test is dropped, would abort all tests.
        if !thread::panicking() {
            let stderr = String::from_utf8_lossy(&output.stderr);
            let log = self.folder.read("log");
            assert!(output.status.success(), "{stderr}{log}");
        }
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.run("pg_ctl -D data -m immediate stop");
    }
}
