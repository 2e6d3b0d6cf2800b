//! Checks a server's certificate as the clients of PostgreSQL and MySQL do.
//!
//! The recipes in their manuals make certificates that the rules for web sites refuse: one that is its own root, one
//! of X.509 version 1, and one whose host is only its common name.

use std::path::Path;

use rustls::{
    CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{WebPkiSupportedAlgorithms, verify_tls13_signature_with_raw_key},
    pki_types::{
        CertificateDer, ServerName, SignatureVerificationAlgorithm, SubjectPublicKeyInfoDer, UnixTime,
    },
    server::ParsedCertificate,
};
use webpki::RawPublicKeyEntity;
use x509_cert::{
    Certificate, Version,
    der::{
        Decode, Encode,
        oid::db::{rfc4519::COMMON_NAME, rfc5280::ID_KP_SERVER_AUTH},
    },
    ext::pkix::{
        BasicConstraints, ExtendedKeyUsage, KeyUsage, NameConstraints, SubjectAltName, name::GeneralName,
    },
};

const MAX_CHAIN_LENGTH: usize = 6;

#[derive(Debug)]
pub enum Check {
    /// The connection is encrypted, to whoever answers.
    Nothing,
    Issuer(Roots),
    IssuerAndName(Roots),
}

#[derive(Debug)]
pub struct Roots {
    certificates: Vec<CertificateDer<'static>>,
    store: RootCertStore,
}

impl Roots {
    /// Loads the roots in this file and no others, or without a file those of the system.
    pub fn load(file: Option<&Path>) -> Result<Self, String> {
        let certificates = match file {
            Some(file) => crate::certificates_in(file)?,
            None => rustls_native_certs::load_native_certs().certs,
        };
        let mut store = RootCertStore::empty();
        store.add_parsable_certificates(able_to_issue(&certificates, UnixTime::now()));
        match certificates.is_empty() {
            true => Err("there is no root certificate to check the server against".into()),
            false => Ok(Self { certificates, store }),
        }
    }
}

#[derive(Debug)]
pub(crate) struct Verifier {
    pub check: Check,
    pub algorithms: WebPkiSupportedAlgorithms,
}

impl Verifier {
    fn check_issuer(
        &self,
        roots: &Roots,
        der: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<(), Error> {
        let (certificate, is_root) = (parsed(der)?, roots.certificates.contains(der));
        let usage =
            certificate.tbs_certificate.get::<KeyUsage>().map_err(|_| CertificateError::BadEncoding)?;
        if usage.is_some_and(|(_, key)| {
            !(key.digital_signature() || key.key_encipherment() || key.key_agreement())
        }) {
            return Err(CertificateError::InvalidPurpose.into());
        }
        if !is_root
            && certificate.tbs_certificate.version != Version::V1
            && authority_depth(&certificate).is_none()
        {
            let certificate = ParsedCertificate::try_from(der)?;
            return verify_server_cert_signed_by_trust_anchor(
                &certificate,
                &roots.store,
                &able_to_issue(intermediates, now),
                now,
                self.algorithms.all,
            );
        }
        if !is_current(&certificate, now) {
            return Err(CertificateError::Expired.into());
        }
        if !is_for_servers(&certificate) {
            return Err(CertificateError::InvalidPurpose.into());
        }
        let [roots, intermediates] = [&roots.certificates[..], intermediates]
            .map(|all| Vec::from_iter(able_to_issue(all, now).iter().filter_map(|der| parsed(der).ok())));
        let mut reached = &certificate;
        for depth in 0..=intermediates.len().min(MAX_CHAIN_LENGTH) {
            let has_issued = |issuer: &&Certificate| self.has_signed(issuer, reached).is_some();
            if is_root || roots.iter().any(|root| may_sign_for_any_server(root) && has_issued(&root)) {
                return Ok(());
            }
            let may_issue = |issuer: &&Certificate| {
                may_sign_for_any_server(issuer) && authority_depth(issuer).is_some_and(|most| depth <= most)
            };
            let Some(issuer) = intermediates.iter().filter(may_issue).find(has_issued) else { break };
            reached = issuer;
        }
        Err(CertificateError::UnknownIssuer.into())
    }

    fn has_signed(&self, issuer: &Certificate, certificate: &Certificate) -> Option<HandshakeSignatureValid> {
        let (signed, named) =
            (certificate.tbs_certificate.to_der().ok()?, certificate.signature_algorithm.to_der().ok()?);
        let algorithms =
            self.algorithms.all.iter().filter(|algorithm| named.ends_with(&algorithm.signature_alg_id()));
        let is_issuer = issuer.tbs_certificate.subject == certificate.tbs_certificate.issuer;
        check_signature(issuer, algorithms, &signed, certificate.signature.as_bytes()?)
            .ok()
            .filter(|_| is_issuer)
    }
}

fn parsed(der: &CertificateDer<'_>) -> Result<Certificate, Error> {
    Certificate::from_der(der).map_err(|_| CertificateError::BadEncoding.into())
}

/// How many further certificate authorities may stand below this one. Returns `None` if it is not an
/// authority itself.
fn authority_depth(certificate: &Certificate) -> Option<usize> {
    let (_, basic) = certificate.tbs_certificate.get::<BasicConstraints>().ok()??;
    basic.ca.then(|| basic.path_len_constraint.map_or(usize::MAX, usize::from))
}

fn is_for_servers(certificate: &Certificate) -> bool {
    let purposes = certificate.tbs_certificate.get::<ExtendedKeyUsage>();
    purposes.is_ok_and(|found| found.is_none_or(|(_, purposes)| purposes.0.contains(&ID_KP_SERVER_AUTH)))
}

/// Leaves out the certificates that have expired or may not sign others, since the library does not check all
/// of that.
fn able_to_issue<'c>(all: &[CertificateDer<'c>], now: UnixTime) -> Vec<CertificateDer<'c>> {
    let is_unable = |one: Certificate| {
        !is_current(&one, now)
            || matches!(one.tbs_certificate.get::<KeyUsage>(), Ok(Some((_, usage))) if !usage.key_cert_sign())
            || matches!(one.tbs_certificate.get::<BasicConstraints>(), Ok(Some((_, basic))) if !basic.ca)
    };
    all.iter().filter(|der| !parsed(der).is_ok_and(is_unable)).cloned().collect()
}

/// The checks in this file do not apply name constraints. So an authority that has them is trusted only for
/// the certificates that the library checks.
fn may_sign_for_any_server(issuer: &Certificate) -> bool {
    is_for_servers(issuer) && !limits_names(issuer)
}

fn limits_names(issuer: &Certificate) -> bool {
    !matches!(issuer.tbs_certificate.get::<NameConstraints>(), Ok(None))
}

/// Whether some authority that may stand above this certificate is limited to some names.
fn is_under_limits(der: &CertificateDer<'_>, intermediates: &[CertificateDer<'_>], roots: &Roots) -> bool {
    let Ok(chain) = [der].into_iter().chain(intermediates).map(parsed).collect::<Result<Vec<_>, _>>() else {
        return true;
    };
    let is_issuer = |root: &Certificate| {
        chain.iter().any(|one| one.tbs_certificate.issuer == root.tbs_certificate.subject)
    };
    let mut roots = roots.certificates.iter().filter_map(|der| parsed(der).ok()).filter(is_issuer);
    chain[1..].iter().any(limits_names) || roots.any(|root| limits_names(&root))
}

fn is_current(certificate: &Certificate, now: UnixTime) -> bool {
    let validity = certificate.tbs_certificate.validity;
    let [from, until] =
        [validity.not_before, validity.not_after].map(|time| time.to_unix_duration().as_secs());
    (from..=until).contains(&now.as_secs())
}

fn key_of(certificate: &Certificate) -> Result<SubjectPublicKeyInfoDer<'static>, Error> {
    let key = certificate.tbs_certificate.subject_public_key_info.to_der();
    Ok(key.map_err(|_| CertificateError::BadEncoding)?.into())
}

fn check_signature<'a>(
    signer: &Certificate,
    mut algorithms: impl Iterator<Item = &'a &'static dyn SignatureVerificationAlgorithm>,
    message: &[u8],
    signature: &[u8],
) -> Result<HandshakeSignatureValid, Error> {
    let key = key_of(signer)?;
    let key = RawPublicKeyEntity::try_from(&key).map_err(|_| CertificateError::BadEncoding)?;
    let is_valid = algorithms.any(|algorithm| key.verify_signature(*algorithm, message, signature).is_ok());
    is_valid.then(HandshakeSignatureValid::assertion).ok_or(CertificateError::BadSignature.into())
}

/// A looser check of the host's name, for when the library has not found it. The common name counts only if
/// the certificate lists no alternative name of the host's kind.
fn has_name_in_text(certificate: &Certificate, name: &ServerName<'_>) -> bool {
    let Ok(listed) = certificate.tbs_certificate.get::<SubjectAltName>() else { return false };
    let (listed, is_address) =
        (listed.map(|(_, names)| names.0).unwrap_or_default(), matches!(name, ServerName::IpAddress(_)));
    let has_own_kind = listed.iter().any(|one| match one {
        GeneralName::DnsName(_) => !is_address,
        other => is_address && matches!(other, GeneralName::IpAddress(_)),
    });
    let mut subject = certificate.tbs_certificate.subject.0.iter().flat_map(|part| part.0.iter());
    let common =
        subject.find(|part| part.oid == COMMON_NAME && !has_own_kind).map(|common| common.value.value());
    let hosts = listed
        .iter()
        .filter_map(|one| if let GeneralName::DnsName(host) = one { Some(host.as_bytes()) } else { None });
    let host = name.to_str();
    let wildcard = host.split_once('.').filter(|_| !is_address).map(|(_, rest)| format!("*.{rest}"));
    hosts.chain(common).any(|text| {
        [Some(&*host), wildcard.as_deref()]
            .into_iter()
            .flatten()
            .any(|name| text.eq_ignore_ascii_case(name.as_bytes()))
    })
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if let Check::Issuer(roots) | Check::IssuerAndName(roots) = &self.check {
            self.check_issuer(roots, certificate, intermediates, now)?;
        }
        // The library applies an authority's name constraints only to the names that it recognises, so the
        // looser check is not allowed under such an authority.
        if let Check::IssuerAndName(roots) = &self.check
            && ParsedCertificate::try_from(certificate)
                .and_then(|own| verify_server_name(&own, name))
                .is_err()
            && (!has_name_in_text(&parsed(certificate)?, name)
                || is_under_limits(certificate, intermediates, roots))
        {
            return Err(CertificateError::NotValidForName.into());
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let of_scheme = self.algorithms.mapping.iter().filter(|(scheme, _)| *scheme == signed.scheme);
        let algorithms = of_scheme.flat_map(|(_, algorithms)| *algorithms);
        check_signature(&parsed(certificate)?, algorithms, message, signed.signature())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature_with_raw_key(
            message,
            &key_of(&parsed(certificate)?)?,
            signed,
            &self.algorithms,
        )
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
