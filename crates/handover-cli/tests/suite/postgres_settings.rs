//! What a URL for Postgres leaves out comes from where `psql` takes it.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use crate::support::cluster::{Cluster, PASSWORD};
use crate::support::process::Finish;
use crate::support::provided;
use crate::support::sandbox::Sandbox;

/// Returns a home folder with password files and a service file for the database `shop`.
fn home_for(port: u16) -> Sandbox {
    let home = Sandbox::empty();
    let passwords = format!("localhost:1:*:*:wrong\nlocalhost:{port}:shop:postgres:{PASSWORD}\n");
    for (name, mode) in [(".pgpass", 0o600), ("private", 0o600), ("public", 0o644)] {
        home.write(name, &passwords);
        fs::set_permissions(home.path(name), Permissions::from_mode(mode)).unwrap();
    }
    let service = format!("host=localhost\nport={port}\nuser=postgres\ndbname=shop");
    let services = format!("[other]\nport=1\n\n[shop]\n# Ours.\n{service}\n[last]\nuser=x\n");
    home.write(".pg_service.conf", &services);
    home
}

#[test]
#[ignore = "needs Postgres"]
fn a_connection_succeeds_exactly_where_that_of_psql_does() {
    let cluster = Cluster::start();
    cluster.execute("CREATE DATABASE shop");
    let port = cluster.port();
    let home = home_for(port);
    let psql = Path::new(&provided("HANDOVER_TEST_POSTGRES")).join("psql");

    let base = format!("PGHOST=localhost PGPORT={port} PGUSER=postgres PGDATABASE=shop");
    let password = format!("PGPASSWORD={PASSWORD}");
    let cases = [
        ("", "", true),
        ("localhost", "PGHOST=/nowhere", true),
        ("postgres@/shop", "PGUSER=nobody PGDATABASE=none", true),
        (&format!(":{port}"), "PGPORT=1", true),
        ("", &format!("PGHOST=/nowhere,localhost {password}"), true),
        ("/postgres", "", false),
        ("/postgres", &password, true),
        ("", "PGPASSWORD=wrong", false),
        ("", "PGPASSFILE=private", true),
        ("", "PGPASSFILE=public", false),
        ("?passfile=private", "PGPASSFILE=public", true),
        ("", "PGSERVICE=shop PGPORT=1 PGUSER=nobody", true),
        ("?service=none", "", false),
        ("", "PGSSLMODE=disable", false),
        ("", "PGOPTIONS=-cno_such_setting=1", false),
    ];

    for (rest, variables, connects) in cases {
        let url = format!("postgres://{rest}");
        let mut ours = home.command("threads list");
        ours.args(["--store", &url]);
        let mut theirs = home.program(&psql);
        theirs.args(["--no-password", "--command=SELECT 1", &url]);

        for command in [&mut theirs, &mut ours] {
            let words = base.split(' ').chain(variables.split(' '));
            command.envs(words.filter_map(|word| word.split_once('=')));
            let run = command.env("HOME", home.path("")).finish();
            assert_eq!(run.status.success(), connects, "{command:?}: {run:?}");
        }
    }
}
