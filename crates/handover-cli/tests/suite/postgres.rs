//! The Postgres store, against a cluster that each test makes for itself.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use handover::store::{Postgres, conformance};
use handover::{Code, Store};

use crate::sandbox::*;

const PASSWORD: &str = "open-sesame";
const NOBODY: u32 = 65534;

/// It takes only TLS connections with a password.
pub struct Cluster {
    folder: Sandbox,
    port: u16,
}

impl Cluster {
    pub fn start() -> Self {
        let port = free_port();
        let (cluster, key) = (
            Self {
                folder: Sandbox::empty(),
                port,
            },
            rcgen::generate_simple_self_signed(["localhost".into()]).unwrap(),
        );
        let files = [
            ("password", PASSWORD.into()),
            ("server.crt", key.cert.pem()),
            ("server.key", key.signing_key.serialize_pem()),
            (
                "hba.conf",
                "hostssl all all 127.0.0.1/32 scram-sha-256".into(),
            ),
        ];
        files
            .iter()
            .for_each(|(name, contents)| cluster.folder.write(name, contents));
        if rustix::process::geteuid().is_root() {
            for name in files.iter().map(|(name, _)| *name).chain(["."]) {
                std::os::unix::fs::chown(cluster.path(name), Some(NOBODY), Some(NOBODY)).unwrap();
            }
        }
        cluster.run("chmod", &["600", "server.key"]);
        cluster.tool(
            "initdb",
            &[
                "-D",
                "data",
                "-U",
                "postgres",
                "-E",
                "UTF8",
                "--pwfile=password",
                "--no-sync",
            ],
        );
        let settings = format!(
            "-p {port} -h 127.0.0.1 -k '' -l -c ssl_cert_file=../server.crt -c ssl_key_file=../server.key -c hba_file={}",
            cluster.path("hba.conf").display()
        );
        cluster.tool(
            "pg_ctl",
            &["-D", "data", "-l", "log", "-o", &settings, "start"],
        );
        cluster
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path(name)
    }

    /// Postgres refuses to run as root.
    fn run(&self, program: impl AsRef<std::ffi::OsStr>, args: &[&str]) {
        let mut command = Command::new(program);
        if rustix::process::geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
            .args(args)
            .current_dir(self.path("."))
            .env("HOME", self.path("."))
            .env("LC_ALL", "C");
        let output = command.output().unwrap();
        let is_fine = output.status.success() || std::thread::panicking();
        assert!(
            is_fine,
            "{}{}",
            String::from_utf8_lossy(&output.stderr),
            self.folder.read("log")
        );
    }

    fn tool(&self, name: &str, args: &[&str]) {
        self.run(
            Path::new(&provided("HANDOVER_TEST_POSTGRES")).join(name),
            args,
        );
    }

    /// As after a crash: with no checkpoint, and no word to its clients.
    pub fn restart(&self) {
        self.tool(
            "pg_ctl",
            &["-D", "data", "-l", "log", "-m", "immediate", "restart"],
        );
    }

    pub fn url(&self, database: &str) -> String {
        format!(
            "postgres://postgres:{PASSWORD}@localhost:{}/{database}",
            self.port
        )
    }

    pub fn sql(&self, database: &str, sql: &str) {
        self.tool(
            "psql",
            &[&self.url(database), "-v", "ON_ERROR_STOP=1", "-c", sql],
        );
    }

    pub fn restore(&self, dump: &str) {
        self.folder.write("dump.sql", dump);
        self.tool(
            "psql",
            &[
                &self.url("postgres"),
                "-v",
                "ON_ERROR_STOP=1",
                "-f",
                "dump.sql",
            ],
        );
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.tool("pg_ctl", &["-D", "data", "-m", "immediate", "stop"]);
    }
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn it_passes_the_conformance_suite() {
    let (cluster, made) = (Cluster::start(), AtomicUsize::new(0));
    conformance::check(async |lease_time| {
        let database = format!("d{}", made.fetch_add(1, Relaxed));
        cluster.sql("postgres", &format!("CREATE DATABASE {database}"));
        Postgres::connect(&cluster.url(&database))
            .await
            .unwrap()
            .with_lease_time(lease_time)
    })
    .await;
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn many_may_migrate_at_once_and_a_newer_schema_is_refused() {
    let cluster = Cluster::start();
    let url = cluster.url("postgres");
    futures_util::future::try_join_all((0..12).map(|_| Store::postgres(&url)))
        .await
        .unwrap();

    let first = Store::postgres(&url).await.unwrap();
    first
        .import(
            "t",
            &handover::store::parse_import(r#"[{"role": "user", "content": "Hi."}]"#).unwrap(),
        )
        .await
        .unwrap();
    cluster.sql("postgres", "CREATE SCHEMA two");
    let second = Store::postgres(&format!("{url}?options=-csearch_path%3Dtwo,public"))
        .await
        .unwrap();
    assert_eq!(second.list(None).await.unwrap(), []);

    cluster.sql("postgres", "INSERT INTO handover_schema VALUES (99)");
    assert_eq!(
        Store::postgres(&url).await.err().unwrap().code(),
        Code::NewerFormat
    );
}

#[test]
#[ignore = "needs Postgres"]
fn tls_is_checked_as_the_url_says_and_the_password_is_never_shown() {
    let (cluster, it) = (Cluster::start(), Sandbox::new());
    it.write("ours.pem", &cluster.folder.read("server.crt"));
    it.write(
        "other.pem",
        &rcgen::generate_simple_self_signed(["localhost".into()])
            .unwrap()
            .cert
            .pem(),
    );
    for (host, query, exit) in [
        ("localhost", "", 3),
        ("localhost", "?sslmode=require", 3),
        ("localhost", "?sslmode=verify-full&sslrootcert=ours.pem", 3),
        (
            "127.0.0.1",
            "?sslrootcert=ours.pem&application_name=a&sslmode=verify-ca",
            3,
        ),
        ("127.0.0.1", "?sslmode=verify-full&sslrootcert=ours.pem", 1),
        ("localhost", "?sslmode=require&sslrootcert=other.pem", 1),
        ("localhost", "?sslmode=verify-full", 1),
        ("localhost", "?sslmode=disable", 1),
        ("localhost", "?sslmode=maybe", 2),
        ("localhost", "?colour=red", 2),
    ] {
        let url = cluster.url("postgres").replace("localhost", host) + query;
        let run = it
            .handover(&["run", "team.toml", "Refund me.", "--store", &url])
            .exits(exit);
        assert!(!run.stderr.contains(PASSWORD), "{}", run.stderr);
    }
}
