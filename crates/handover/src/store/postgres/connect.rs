//! From a URL to where and how to connect. The URL may hold a password, so no error repeats it.

use std::error::Error as _;
use std::sync::Arc;
use std::time::Duration;

use handover_core::{Code, Error};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::verify_server_cert_signed_by_trust_anchor;
use rustls::crypto::{
    WebPkiSupportedAlgorithms, aws_lc_rs, verify_tls12_signature, verify_tls13_signature,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use rustls_platform_verifier::BuilderVerifierExt;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;

pub(super) struct Target {
    pub config: Config,
    pub tls: MakeRustlsConnect,
    pub name: String,
}

fn invalid(why: impl std::fmt::Display) -> Error {
    let hint = "write it as postgres://user:password@host:5432/database?sslmode=verify-full, with special characters \
                percent-encoded";
    Error::new(
        Code::InvalidInput,
        format!("the store's URL is not valid: {why}"),
        hint,
    )
}

impl Target {
    pub fn parse(url: &str) -> Result<Self, Error> {
        // The driver knows neither of these two as `psql` does.
        let (base, query) = url.trim().split_once('?').unwrap_or((url.trim(), ""));
        let is_ours =
            |pair: &&str| pair.starts_with("sslmode=") || pair.starts_with("sslrootcert=");
        let rest: Vec<_> = query.split('&').filter(|pair| !is_ours(pair)).collect();
        let value = |name: &str| {
            let given = url::form_urlencoded::parse(query.as_bytes())
                .find(|it| it.0 == name)
                .map(|it| it.1.into_owned());
            given
                .or_else(|| std::env::var(format!("PG{}", name.to_uppercase())).ok())
                .filter(|it| !it.is_empty())
        };

        let config = format!("{base}?{}", rest.join("&")).parse::<Config>();
        let mut config = config.map_err(|error| invalid(error.source().unwrap_or(&error)))?;
        if let (None, Ok(password)) = (config.get_password(), std::env::var("PGPASSWORD")) {
            config.password(password);
        }
        // Without these, a database that vanishes with no word would be waited for for hours.
        config.connect_timeout(
            config
                .get_connect_timeout()
                .copied()
                .unwrap_or(Duration::from_secs(10)),
        );
        config.tcp_user_timeout(
            config
                .get_tcp_user_timeout()
                .copied()
                .unwrap_or(Duration::from_secs(20)),
        );
        config.keepalives_idle(config.get_keepalives_idle().min(Duration::from_secs(15)));

        let roots = value("sslrootcert");
        let mode = value("sslmode").unwrap_or(
            if roots.as_deref() == Some("system") {
                "verify-full"
            } else {
                "prefer"
            }
            .into(),
        );
        config.ssl_mode(match &*mode {
            "disable" => SslMode::Disable,
            "allow" | "prefer" => SslMode::Prefer,
            "require" | "verify-ca" | "verify-full" => SslMode::Require,
            _ => {
                return Err(invalid(
                    "`sslmode` is none of disable, prefer, require, verify-ca and verify-full",
                ));
            }
        });
        let roots = roots
            .filter(|path| path != "system")
            .map(|path| read_roots(&path))
            .transpose()?;
        let name = match config
            .get_hosts()
            .first()
            .ok_or_else(|| invalid("it names no host"))?
        {
            Host::Tcp(host) => format!("on {host}:{}", config.get_ports().first().unwrap_or(&5432)),
            #[cfg(unix)]
            Host::Unix(folder) => format!("in {}", folder.display()),
        };
        Ok(Self {
            config,
            tls: MakeRustlsConnect::new(tls(&mode, roots).map_err(invalid)?),
            name,
        })
    }
}

fn read_roots(path: &str) -> Result<RootCertStore, Error> {
    let certificates =
        CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(
        certificates.map_err(|error| invalid(format!("`sslrootcert` {path}: {error}")))?,
    );
    if roots.is_empty() {
        Err(invalid(format!(
            "`sslrootcert` {path} holds no certificate"
        )))
    } else {
        Ok(roots)
    }
}

fn tls(mode: &str, roots: Option<RootCertStore>) -> Result<ClientConfig, rustls::Error> {
    let provider = Arc::new(aws_lc_rs::default_provider());
    let algorithms = provider.signature_verification_algorithms;
    let builder =
        ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    let builder = match (mode, roots) {
        ("verify-full", Some(roots)) => builder.with_root_certificates(roots),
        ("verify-full" | "verify-ca", None) => builder.with_platform_verifier()?,
        (_, roots) => builder
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(AnyName { roots, algorithms })),
    };
    let mut config = builder.with_no_client_auth();
    config.alpn_protocols = vec![b"postgresql".into()];
    Ok(config)
}

/// The modes below `verify-full`: the host's name is not checked, and its certificate only if there are roots.
#[derive(Debug)]
struct AnyName {
    roots: Option<RootCertStore>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for AnyName {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if let Some(roots) = &self.roots {
            let parsed = ParsedCertificate::try_from(certificate)?;
            verify_server_cert_signed_by_trust_anchor(
                &parsed,
                roots,
                intermediates,
                now,
                self.algorithms.all,
            )?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
