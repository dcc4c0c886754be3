//! Serves over TLS, with HTTP/2 on offer, as a hosted provider does.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use axum::Router;
use axum::serve::Listener;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use hyper_util::service::TowerToHyperService;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;

/// There is room for all runs on one connection, so that no client has to queue them.
const MAX_STREAMS: u32 = 1000;

/// Makes a certificate for the loopback address, and writes that of its issuer to a file.
pub fn acceptor(issuer_file: &Path) -> common::Result<TlsAcceptor> {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let name = &mut authority.distinguished_name;
    name.push(DnType::CommonName, "The benchmark's authority");
    let issuer = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;
    fs::write(issuer_file, issuer.pem())?;

    let key = KeyPair::generate()?;
    let certificate = CertificateParams::new(["127.0.0.1".into()])?.signed_by(&key, &issuer)?;
    let mut config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(vec![certificate.into()], key.into())?;
    config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    Ok(Arc::new(config).into())
}

/// Serves the routes until the process ends.
pub async fn serve(mut listener: impl Listener, acceptor: TlsAcceptor, routes: Router) {
    let mut server = auto::Builder::new(TokioExecutor::new());
    server.http2().max_concurrent_streams(MAX_STREAMS);

    loop {
        let (socket, _) = listener.accept().await;
        let handshake = acceptor.accept(socket);
        let service = TowerToHyperService::new(routes.clone());
        let server = server.clone();
        tokio::spawn(async move {
            let connection = TokioIo::new(handshake.await?);
            server.serve_connection(connection, service).await
        });
    }
}
