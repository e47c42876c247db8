//! The ways in which the built-in client reaches a server.

use crate::server::{Cluster, Server};
use crate::wrap::check_that_changes_win;
use crate::{HOUR, failure, fill, in_namespace, keys, read};
use std::path::Path;
use std::process::Command;
use storagecache::ErrorKind::{CommandFailed, InvalidArgument, Unavailable};
use storagecache::{Cache, Options};

#[test]
fn users_databases_and_unix_sockets_lead_to_the_same_data() {
    let server = Server::with("--requirepass other");
    server.run("ACL SETUSER app on >p@ss/word ~ns* +@all -@dangerous");
    let open = |url: String| Cache::open(url, &in_namespace("ns"));
    let over_tcp = |db| open(format!("REDIS://app:p%40ss%2Fword@localhost:{}/{db}\n", server.port));
    let socket = server.socket().display().to_string();
    let over_unix = open(format!("redis+unix://{socket}?db=2&user=app&pass=p@ss/word")).unwrap();

    over_tcp(2).unwrap().write(b"k", b"v", HOUR).unwrap();
    assert_eq!(read(&over_unix, "k").unwrap(), "v");
    assert_eq!(read(&over_tcp(0).unwrap(), "k"), None);
    assert!(failure(over_tcp(99), CommandFailed).contains("out of range"));
    over_unix.clear().unwrap();
    assert_eq!(read(&over_unix, "k"), None);
}

#[test]
fn a_refused_password_is_not_repeated() {
    let server = Server::start();
    server.run("ACL SETUSER app on >right");
    for login in [":secret", "app:secret", "secret:secret"] {
        let url = format!("redis://{login}@127.0.0.1:{}", server.port);
        let message = failure(Cache::open(url, &Options::default()), CommandFailed);
        assert!(!message.contains("secret"), "{message}");
    }
}

#[test]
fn more_threads_than_connections_all_get_their_turn() {
    let server = Server::start();
    let cache = server.cache("ns");
    let connections_before = server.count("total_connections_received");
    server.run("CLIENT PAUSE 60000 WRITE");
    std::thread::scope(|scope| {
        for _ in 0..100 {
            scope.spawn(|| cache.incr(b"n", 1, storagecache::Ttl::NONE).unwrap());
        }
        let mut questions = 0;
        crate::wait_until("64 calls are in flight at once", || {
            questions += 1;
            server.count("blocked_clients") == 64
        });
        // The cache had one connection already; the pause and this question take one each.
        let made = server.count("total_connections_received") - connections_before - questions - 2;
        server.run("CLIENT UNPAUSE");
        assert_eq!(made, 63);
    });
    assert_eq!(read(&cache, "n").unwrap(), "100");
}

/// Makes `name`.pem and `name`.key.
fn certificate(directory: &Path, name: &str, more: &str) {
    let arguments = format!(
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN={name} \
         -keyout {name}.key -out {name}.pem {more}"
    );
    let mut openssl = Command::new("openssl");
    let made = openssl.args(arguments.split_whitespace()).current_dir(directory).output().unwrap();
    assert!(made.status.success(), "{}", String::from_utf8_lossy(&made.stderr));
}

/// Makes ca.pem and a certificate for 127.0.0.1, and gives the settings that use them.
fn tls_settings(files: &Path) -> String {
    certificate(files, "ca", "");
    let leaf = "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    certificate(files, "server", &format!("-CA ca.pem -CAkey ca.key {leaf}"));
    format!(
        "--tls-auth-clients no --tls-ca-cert-file {0}/ca.pem \
         --tls-cert-file {0}/server.pem --tls-key-file {0}/server.key",
        files.display()
    )
}

#[test]
fn a_tls_cluster_serves_a_user_with_only_the_documented_rights() {
    let directory = tempfile::tempdir().unwrap();
    let tls = tls_settings(directory.path());
    let cluster = Cluster::with(&format!("--port 0 --tls-port FIRST_PORT --tls-cluster yes {tls}"));
    let rights = "~ns* +@read +@write +multi +exec +eval +cluster|slots +cluster|nodes +asking";
    cluster.0.iter().for_each(|node| node.run(&format!("ACL SETUSER app on >secret {rights}")));
    let options =
        Options { tls_ca_file: Some(directory.path().join("ca.pem")), ..in_namespace("ns") };
    let url = format!("rediss+cluster://app:secret@127.0.0.1:{}", cluster.0[0].port);
    let cache = Cache::open(url, &options).unwrap();

    fill(&cache, 100);
    assert!(cluster.sizes().iter().all(|&size| size > 0));
    assert_eq!(keys(&cache, "").len(), 100);
    assert_eq!(cache.incr(b"n", 2, HOUR).unwrap(), 2);
    assert!(cache.touch(b"n", HOUR).unwrap() && cache.info(b"n").unwrap().is_some());
    assert_eq!(cache.take(b"n").unwrap().unwrap(), b"2");
    check_that_changes_win(&cache, &cache, "");
    cache.clear().unwrap();
    assert_eq!(cluster.sizes(), [0; 3]);
    for node in &cluster.0 {
        assert_eq!(node.ask::<Vec<redis::Value>>("ACL LOG"), [], "a command was refused");
    }
}

#[test]
fn tls_checks_the_authority_and_the_name() {
    let directory = tempfile::tempdir().unwrap();
    let files = directory.path();
    certificate(files, "stranger", "");
    let mut server = Server::with(&format!("--tls-port SECOND_PORT {}", tls_settings(files)));
    let port = server.second_port;
    let open = |host: &str, ca: Option<&str>| {
        let options = Options { tls_ca_file: ca.map(|ca| files.join(ca)), ..in_namespace("ns") };
        Cache::open(format!("rediss://{host}:{port}"), &options)
    };

    assert!(failure(open("127.0.0.1", Some("stranger.pem")), Unavailable).contains("certificate"));
    assert!(failure(open("localhost", Some("ca.pem")), Unavailable).contains("certificate"));
    assert!(failure(open("127.0.0.1", Some("absent.pem")), InvalidArgument).contains("absent.pem"));
    assert!(open("127.0.0.1", None).err().unwrap().to_string().contains("certificate"));

    let (cache, large) = (open("127.0.0.1", Some("ca.pem")).unwrap(), "x".repeat(3 << 20));
    server.restart();
    cache.write(b"k", large.as_bytes(), HOUR).unwrap();
    let connections = server.count("total_connections_received");
    assert!(read(&cache, "k").unwrap() == large);
    assert_eq!(server.count("total_connections_received"), connections + 1, "only the question's");
}
