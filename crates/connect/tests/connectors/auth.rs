use std::sync::{
    Mutex,
    atomic::{AtomicUsize, Ordering},
};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use crosstie_connect::Needs;
use crosstie_testkit::{Reply, WebServer};
use ring::signature::{
    ECDSA_P256_SHA256_FIXED, RSA_PKCS1_2048_8192_SHA256, RSA_PSS_2048_8192_SHA256, UnparsedPublicKey,
    VerificationAlgorithm,
};
use serde_json::{Value as Json, json};

use crate::support::{Place, assert_says, endpoint, read};

#[test]
fn fixed_credentials_are_sent_and_never_shown_even_by_a_server_that_repeats_them() {
    let server = WebServer::start(|call| Reply::new(400, format!("{:?}", call.headers)));
    for (auth, header, expected) in [
        (r#"{bearer: "${SECRET}"}"#, "authorization", "Bearer hunter two"),
        (r#"{basic: {user: me, password: "${SECRET}"}}"#, "authorization", "Basic bWU6aHVudGVyIHR3bw=="),
        (r#"{header: {name: X-Key, value: "${SECRET}"}}"#, "x-key", "hunter two"),
    ] {
        let fault = read(&*Place::with([("SECRET", "hunter two\n")]).http(
            &server.url,
            &format!("auth: {auth}"),
            "get: /t",
        ))
        .unwrap_err();
        assert_eq!(server.take_calls()[0].header(header), Some(expected));
        assert!(
            fault.to_string().contains(header)
                && !fault.to_string().contains(&expected[expected.len() - 8..]),
            "{fault}"
        );
    }
}

#[test]
fn an_oauth1_header_has_every_parameter() {
    let server = WebServer::start(|_| Reply::ok(json!([])));
    let auth = r#"auth: {oauth1: {realm: r, consumer_key: c, consumer_secret: "${S}", token: t, token_secret: "${S}"}}"#;
    read(&*Place::with([("S", "secret")]).http(&server.url, auth, "get: /t?a=b")).unwrap();
    let header = server.take_calls()[0].header("authorization").unwrap().to_string();
    assert!(header.starts_with(
        r#"OAuth realm="r",oauth_consumer_key="c",oauth_token="t",oauth_signature_method="HMAC-SHA256""#
    ));
    assert!(header.contains("oauth_nonce=") && header.ends_with("%3D\""), "{header}");
}

#[test]
fn an_access_token_is_kept_until_it_is_refused() {
    let issued = AtomicUsize::new(0);
    let server = WebServer::start(move |call| match call.path() {
        "/token" => {
            Reply::ok(json!({"access_token": format!("token-{}", issued.fetch_add(1, Ordering::SeqCst))}))
        }
        _ if call.header("authorization") == Some("Bearer token-1") => Reply::ok(json!([])),
        _ => Reply::new(401, ""),
    });
    let auth = format!(
        r#"auth: {{oauth2: {{token_url: "{}/token", client_id: me, client_secret: "${{S}}", client_auth: basic, scope: all}}}}"#,
        server.url
    );
    let connector = Place::with([("S", "secret")]).http(&server.url, &auth, "get: /t");
    (0..2).for_each(|_| drop(read(&*connector).unwrap()));
    let calls = server.take_calls();
    assert_eq!(
        calls.iter().map(|call| call.path()).collect::<Vec<_>>(),
        ["/token", "/t", "/token", "/t", "/t"]
    );
    assert_eq!(
        (calls[0].body.as_str(), calls[0].header("authorization")),
        ("grant_type=client_credentials&scope=all", Some("Basic bWU6c2VjcmV0"))
    );
}

#[test]
fn a_rotated_refresh_token_is_kept_sealed_for_the_next_run() {
    let valid = Mutex::new("first-token".to_string());
    let server = WebServer::start(move |call| match (call.form("refresh_token"), valid.lock().unwrap()) {
        (None, _) => Reply::ok(json!([])),
        (Some(given), mut valid) if given == *valid || given == "fresh-start" => {
            *valid = format!("after-{given}");
            Reply::ok(json!({"access_token": "access", "refresh_token": *valid}))
        }
        _ => Reply::new(400, "invalid_grant"),
    });
    let auth = format!(
        r#"auth: {{oauth2: {{token_url: "{}/token", client_id: me, refresh_token: "${{R}}"}}}}"#,
        server.url
    );
    let endpoint = endpoint(&format!("{{http: {{base_url: '{}', {auth}}}}}", server.url), "get: /t", "");
    let store = Place::default().store;
    let run = |first, key| {
        let place =
            Place { store: store.clone(), ..Place::with([("R", first), ("CROSSTIE_SECRET_KEY", key)]) };
        read(&*place.try_open("".as_ref(), &endpoint, Needs::default())?)
    };
    assert_says(run("first-token", ""), &["Set CROSSTIE_SECRET_KEY"]);
    (0..3).for_each(|_| drop(run("first-token", "a key of some length").unwrap()));
    assert!(!String::from_utf8_lossy(store.sealed.lock().unwrap().as_ref().unwrap()).contains("token"));
    assert_says(run("first-token", "another key of some length"), &["sealed under another"]);
    run("fresh-start", "another key of some length").unwrap();
}

#[test]
fn a_jwt_assertion_is_signed_with_each_algorithm() {
    let server = WebServer::start(|call| {
        Reply::ok(if call.path() == "/token" { json!({"access_token": "access"}) } else { json!([]) })
    });
    // Neither library here can make an RSA key, and none is to be committed.
    let rsa = std::process::Command::new("openssl")
        .args(["genpkey", "-algorithm", "RSA"])
        .output()
        .expect("openssl is installed");
    let rsa = rcgen::KeyPair::from_pem(&String::from_utf8(rsa.stdout).unwrap()).unwrap();
    let elliptic = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap();
    let algorithms: [(_, _, &'static dyn VerificationAlgorithm); 3] = [
        ("RS256", &rsa, &RSA_PKCS1_2048_8192_SHA256),
        ("PS256", &rsa, &RSA_PSS_2048_8192_SHA256),
        ("ES256", &elliptic, &ECDSA_P256_SHA256_FIXED),
    ];
    for (name, key, algorithm) in algorithms {
        let jwt = format!(r#"{{key: "${{KEY}}", algorithm: {name}, claims: {{iss: me}}}}"#);
        let auth = format!(r#"auth: {{oauth2: {{token_url: "{}/token", jwt: {jwt}}}}}"#, server.url);
        read(&*Place::with([("KEY", &key.serialize_pem())]).http(&server.url, &auth, "get: /t")).unwrap();
        let call = server.take_calls().remove(0);
        assert_eq!(call.form("grant_type").unwrap(), "urn:ietf:params:oauth:grant-type:jwt-bearer");
        let assertion = call.form("assertion").unwrap();
        let parts: Vec<_> =
            assertion.split('.').map(|part| BASE64_URL_SAFE_NO_PAD.decode(part).unwrap()).collect();
        UnparsedPublicKey::new(algorithm, key.public_key_raw())
            .verify(assertion.rsplit_once('.').unwrap().0.as_bytes(), &parts[2])
            .unwrap();
        let [header, claims] = [0, 1].map(|at| serde_json::from_slice::<Json>(&parts[at]).unwrap());
        assert_eq!((&header["alg"], &claims["iss"]), (&json!(name), &json!("me")));
        assert!(claims["exp"].as_i64() > claims["iat"].as_i64());
    }
}

#[test]
fn a_token_url_that_is_briefly_down_is_asked_again_and_one_that_refuses_is_not() {
    for (status, asked) in [(503, 2), (429, 2), (400, 1)] {
        let tries = AtomicUsize::new(0);
        let server = WebServer::start(move |call| match call.path() {
            "/token" if tries.fetch_add(1, Ordering::SeqCst) == 0 => Reply::new(status, ""),
            "/token" => Reply::ok(json!({"access_token": "access"})),
            _ => Reply::ok(json!([])),
        });
        let auth = format!(r#"auth: {{oauth2: {{token_url: "{}/token", client_id: me}}}}"#, server.url);
        assert_eq!(read(&*Place::default().http(&server.url, &auth, "get: /t")).is_ok(), asked == 2);
        assert_eq!(server.take_writes().len(), asked);
    }
}
