//! Certificates as the manuals of PostgreSQL and MySQL have people make them, with the `openssl` program.

use std::{fs, os::unix::fs::PermissionsExt, process::Command};

use tempfile::TempDir;

/// A folder that any user may read. Each certificate is `NAME.crt`, and all have the key `all.key`.
///
/// | name | is |
/// | --- | --- |
/// | `root` | its own issuer, for `localhost` by its common name |
/// | `old` | of X.509 version 1, issued by `root`, for `localhost` by its common name |
/// | `new` | of version 3, issued by `root`, for the name `localhost` |
/// | `chained` | like `old`, but issued by an intermediate authority, which follows it in the file |
/// | `forged` | like `chained`, but its issuer is `new`, which is no authority |
/// | `addressed` | like `chained`, but of version 3, and it lists an IP address |
/// | `limited` | like `chained`, but of version 3, and its issuer may sign only for other names |
/// | `unfit` | like `new`, but its issuer's key is not for certificates |
/// | `stranger` | another root of the same name, with a key of its own |
pub struct Certificates(TempDir);

impl Certificates {
    pub fn make() -> Self {
        let folder = tempfile::tempdir().expect("a scratch folder");
        let script = "set -e
            openssl genrsa -out all.key 2048
            openssl req -new -x509 -key all.key -subj /O=root/CN=localhost -out root.crt
            openssl req -new -x509 -nodes -keyout stranger.key -subj /O=root/CN=localhost -out stranger.crt
            openssl req -new -key all.key -subj /CN=localhost -out request
            issue='openssl x509 -req -in request -CA root.crt -CAkey all.key -CAcreateserial'
            $issue -out old.crt
            echo subjectAltName=DNS:localhost > names
            $issue -extfile names -out new.crt
            echo basicConstraints=CA:TRUE > authority
            openssl req -new -key all.key -subj /CN=middle | openssl x509 -req -CA root.crt -CAkey all.key -extfile authority -out middle.crt
            for pair in middle:chained new:forged; do
                openssl x509 -req -in request -CA ${pair%:*}.crt -CAkey all.key -CAcreateserial | cat - ${pair%:*}.crt > ${pair#*:}.crt
            done
            below() {
                printf '%s\\n' basicConstraints=CA:TRUE $2 > authority; echo $3 > names
                openssl req -new -key all.key -subj /CN=middle | openssl x509 -req -CA root.crt -CAkey all.key -extfile authority -out above
                openssl x509 -req -in request -CA above -CAkey all.key -CAcreateserial -extfile names | cat - above > $1.crt
            }
            below addressed keyUsage=keyCertSign subjectAltName=IP:127.0.0.1
            below limited 'nameConstraints=permitted;DNS:corp.example' basicConstraints=CA:FALSE
            below unfit keyUsage=digitalSignature subjectAltName=DNS:localhost
            chmod a+r *";
        let made = Command::new("sh").args(["-c", script]).current_dir(&folder).output().expect("sh starts");
        assert!(made.status.success(), "{}", String::from_utf8_lossy(&made.stderr));
        fs::set_permissions(&folder, fs::Permissions::from_mode(0o755)).expect("the folder is ours");
        Self(folder)
    }

    pub fn path(&self, file: &str) -> String {
        self.0.path().join(file).display().to_string()
    }
}
