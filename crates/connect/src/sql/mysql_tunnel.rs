//! TLS to a MySQL server whose certificate is to be checked.
//!
//! The driver would trust every public root beside `ssl-ca`, and refuses the certificates that MySQL's manual has
//! people make. So TLS is set up here, and the driver talks through a socket that only this user can open.

use std::{fs::Permissions, io, os::unix::fs::PermissionsExt, sync::Arc, thread, time::Duration};

use mysql::{Conn, DriverError, Error, Opts, OptsBuilder, consts::CapabilityFlags};
use rustls::{ClientConfig, pki_types::ServerName};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, copy, split},
    net::{TcpStream, UnixListener, UnixStream},
    time::timeout,
};
use tokio_rustls::{TlsConnector, client::TlsStream};

/// The flag for TLS, within the second byte of the capability flags.
const TLS_FLAG: u8 = (CapabilityFlags::CLIENT_SSL.bits() >> 8) as u8;
/// A request for TLS is the first so many bytes of the client's answer to the greeting, which stop short of
/// the user's name.
const REQUEST_BYTES: usize = 32;

pub(super) fn connect(options: Opts, tls: Arc<ClientConfig>) -> Result<Conn, Error> {
    let folder =
        tempfile::Builder::new().permissions(Permissions::from_mode(0o700)).tempdir().map_err(|error| {
            io::Error::other(format!(
                "checking its certificate needs a temporary folder ({error}). Set TMPDIR"
            ))
        })?;
    let socket = folder.path().join("mysql");
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let listener = runtime.block_on(async { UnixListener::bind(&socket) })?;
    let server = options.clone();
    let tunnel = thread::spawn(move || {
        runtime.block_on(async {
            let wait = server.get_tcp_connect_timeout().unwrap_or(Duration::MAX);
            let (mut driver, server) =
                timeout(wait, sign_in(listener, &server, tls)).await.map_err(io::Error::from)??;
            let ((mut from_driver, mut to_driver), (mut from_server, mut to_server)) =
                (driver.split(), split(server));
            tokio::select! {
                _ = copy(&mut from_driver, &mut to_server) => Ok(()),
                _ = copy(&mut from_server, &mut to_driver) => Ok(()),
            }
        })
    });
    Conn::new(OptsBuilder::from_opts(options).socket(Some(socket.to_string_lossy()))).map_err(|error| {
        match error {
            Error::MySqlError(_) => error,
            // The driver has only seen its socket close, so the tunnel's own error says more.
            _ => tunnel.join().ok().and_then(Result::err).unwrap_or(error),
        }
    })
}

/// Relays the driver's sign-in. The request for TLS is an extra packet that the driver does not know of, so
/// later packets are renumbered for each side.
async fn sign_in(
    listener: UnixListener,
    options: &Opts,
    tls: Arc<ClientConfig>,
) -> Result<(UnixStream, TlsStream<TcpStream>), Error> {
    let (mut driver, _) = listener.accept().await?;
    let host = options.get_ip_or_hostname().trim_matches(['[', ']']).to_string();
    let mut plain = TcpStream::connect((host.as_str(), options.get_tcp_port())).await?;
    plain.set_nodelay(true)?;
    let greeting = receive(&mut plain).await?;
    send(&mut driver, 0, &greeting).await?;
    let mut answer = receive(&mut driver).await?;
    // The capabilities follow the server's version, which ends with a zero, and 13 more bytes.
    let capabilities = greeting.splitn(2, |&byte| byte == 0).nth(1).and_then(|rest| rest.get(14));
    if capabilities.is_none_or(|flags| flags & TLS_FLAG == 0) {
        return Err(DriverError::TlsNotSupported.into());
    }
    answer[1] |= TLS_FLAG;
    send(&mut plain, 1, &answer[..REQUEST_BYTES]).await?;
    let name = ServerName::try_from(host).map_err(io::Error::other)?;
    let mut server = TlsConnector::from(tls).connect(name, plain).await?;
    send(&mut server, 2, &answer).await?;
    let mut number = 2u8;
    loop {
        let said = receive(&mut server).await?;
        send(&mut driver, number, &said).await?;
        number = number.wrapping_add(1);
        match said[..] {
            // The server has accepted or refused the sign-in.
            [0x00 | 0xff, ..] => return Ok((driver, server)),
            // `caching_sha2_password` has the password cached. Its verdict follows, with no answer from the
            // driver in between.
            [0x01, 0x03] => {}
            _ => {
                number = number.wrapping_add(1);
                send(&mut server, number, &receive(&mut driver).await?).await?;
            }
        }
    }
}

/// A packet starts with its length in three bytes, and its number in one.
async fn receive(from: &mut (impl AsyncRead + Unpin)) -> io::Result<Vec<u8>> {
    let mut payload = vec![0; (from.read_u32_le().await? & 0xff_ffff) as usize];
    from.read_exact(&mut payload).await.map(|_| payload)
}

async fn send(to: &mut (impl AsyncWrite + Unpin), number: u8, payload: &[u8]) -> io::Result<()> {
    let header = payload.len() as u32 | u32::from(number) << 24;
    to.write_all(&[&header.to_le_bytes(), payload].concat()).await?;
    to.flush().await
}
