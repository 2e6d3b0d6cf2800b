//! What the options of a `mysql://` URL mean. The tests of the store have those of `postgres://`.

use crosstie_testkit::{Certificates, Server};

use crate::{
    sql::{Database, Product, on},
    support::read,
};

/// Whether a connection with these options is encrypted. None if it is refused.
fn is_encrypted(database: &Database, options: &str) -> Option<bool> {
    let mut database = database.clone();
    database.url += &format!("?{options}");
    let query = "SELECT variable_value AS id FROM information_schema.session_status WHERE variable_name = 'SSL_CIPHER'";
    let connector = database.open_for(&format!("table: thing, query: \"{query}\""), &[]).ok()?;
    Some(read(&*connector).unwrap()[0]["id"] != "")
}

#[test]
fn only_a_url_that_asks_for_nothing_reaches_a_server_without_tls() {
    on(&[Product::MySql], |database| {
        database.execute("CREATE TABLE thing (id SERIAL_KEY)");
        let made = Certificates::make();
        for plain in ["", "ssl-mode=PREFERRED", "ssl-mode=disabled", "charset=utf8mb4"] {
            assert_eq!(is_encrypted(database, plain), Some(false), "{plain}");
        }
        for mode in ["", "&ssl-mode=PREFERRED", "&ssl-mode=DISABLED", "&ssl-mode=VERIFY_CA"] {
            assert_eq!(
                is_encrypted(database, &format!("ssl-ca={}{mode}", made.path("root.crt"))),
                None,
                "{mode}"
            );
        }
        assert_eq!(is_encrypted(database, "ssl-mode=REQUIRED"), None);
    });
}

#[test]
fn each_ssl_mode_checks_what_it_says() {
    let made = Certificates::make();
    let [trusted, stranger] = ["root.crt", "stranger.crt"].map(|file| format!("ssl-ca={}", made.path(file)));
    let identity = format!("ssl-cert={}&ssl-key={}", made.path("old.crt"), made.path("all.key"));
    for certificate in ["new.crt", "old.crt", "root.crt", "chained.crt", "forged.crt"] {
        let files = [("cert", certificate), ("key", "all.key"), ("ca", "root.crt")];
        let options = files.map(|(name, file)| format!("--ssl-{name}={}", made.path(file)));
        let Some(server) = Server::launch_mariadb(&options) else { return };
        let database = Database::on(Some(&server));
        database.execute("CREATE TABLE thing (id SERIAL_KEY)");
        let if_sound = (certificate != "forged.crt").then_some(true);
        let verified = format!("{trusted}&ssl-mode=VERIFY_IDENTITY");
        for (options, expected) in [
            ("", Some(true)),
            ("ssl-mode=REQUIRED", Some(true)),
            ("ssl-mode=DISABLED", Some(false)),
            ("ssl-mode=VERIFY_CA", None),
            (&trusted, if_sound),
            (&identity, Some(true)),
            (&stranger, None),
            (&verified, None),
        ] {
            assert_eq!(is_encrypted(&database, options), expected, "{certificate} {options}");
        }
        let mut by_name = database.clone();
        by_name.url = database.url.replace("127.0.0.1", "localhost");
        assert_eq!(is_encrypted(&by_name, &verified), if_sound, "{certificate}");
        server.stop();
        on(&[Product::MySql], |other| {
            other.execute("CREATE TABLE thing (id SERIAL_KEY)");
            let mut second = other.clone();
            second.url = other.url.replace('@', &format!("@127.0.0.1:{},", server.port()));
            assert_eq!(is_encrypted(&second, ""), Some(false), "a host that is down is passed over");
        });
    }
}
